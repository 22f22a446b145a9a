//! A look at a task's topics before each checkpoint: it opens new ones and notices changed ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{OnError, TopicCreation};
use crate::partitions::{PartitionError, PartitionId, Topic, Writer};
use crate::source::SourceError;
use crate::source::connector::Connector;
use crate::source::records::Shape;

/// A dead letter is most often a message that was too large for its own topic.
const DEAD_LETTER_BYTES: usize = 16 << 20;

/// A topic as it was found.
pub(super) struct Sighting {
    pub(super) name: String,
    /// `None` if it has been deleted.
    pub(super) shape: Option<Shape>,
    /// For each partition, a committed offset at or below whatever is appended from now on.
    pub(super) ends: Vec<i64>,
}

pub(super) struct Survey<'a> {
    pub(super) connector: &'a Connector,
    pub(super) writer: Arc<dyn Writer>,
    /// The topics to look at, each with its shape if this writer has opened it.
    pub(super) topics: BTreeMap<String, Option<Shape>>,
    /// A topic that a message is waiting for.
    pub(super) wanted: Option<String>,
    /// Whether that topic has to be empty unless the connector has written to it.
    pub(super) is_guarded: bool,
}

impl Survey<'_> {
    pub(super) async fn run(mut self) -> Result<Vec<Sighting>, SourceError> {
        self.connector.context.partitions().confirm().await?;
        if let Some(wanted) = self.wanted.take() {
            self.create(&wanted).await?;
            self.topics.entry(wanted).or_default();
        }
        let mut sightings = Vec::new();
        for (name, opened) in &self.topics {
            sightings.push(self.look_at(name, opened.as_ref()).await?);
        }
        Ok(sightings)
    }

    async fn create(&self, name: &str) -> Result<(), SourceError> {
        let (config, partitions) = (&self.connector.config, self.connector.context.partitions());
        let is_for_dead_letters = matches!(&config.on_error, OnError::DeadLetter(it) if it == name);
        let creation = match is_for_dead_letters {
            false => config.topic_creation.clone(),
            true => TopicCreation {
                partitions: Some(1),
                replication_factor: config.topic_creation.replication_factor,
                settings: [("max.message.bytes".into(), DEAD_LETTER_BYTES.to_string())].into(),
            },
        };
        match partitions.create(name, &creation).await {
            Err(cause @ PartitionError::Refused(_)) => {
                return Err(SourceError::Creation { topic: name.to_owned(), cause });
            }
            created => created?,
        };
        if self.is_guarded && !is_for_dead_letters {
            self.connector.expect_unwritten(name).await?;
        }
        self.connector.claim(name);
        Ok(())
    }

    async fn look_at(&self, name: &str, opened: Option<&Shape>) -> Result<Sighting, SourceError> {
        let partitions = self.connector.context.partitions();
        let topic: Option<Topic> = partitions.describe(name).await?;
        let shape = topic.map(Shape::from);
        if opened.is_some_and(|opened| shape.as_ref().is_none_or(|shape| shape.id != opened.id)) {
            return Err(PartitionError::Unavailable(format!("the topic {name} was deleted")).into());
        }
        let count = |shape: Option<&Shape>| shape.map_or(0, |shape| shape.partitions.get());
        let (mut ends, topic) = (Vec::new(), Arc::<str>::from(name));
        for index in 0..count(shape.as_ref()) {
            let partition = PartitionId { topic: topic.clone(), index };
            ends.push(match index < count(opened) {
                true => partitions.offsets(&partition).await?.end,
                false => self.writer.fence(&partition).await?,
            });
        }
        Ok(Sighting { name: name.to_owned(), shape, ends })
    }
}
