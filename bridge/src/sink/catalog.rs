//! The topics that exist at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::TopicId;

use crate::partitions::{Consumer, PartitionError, PartitionId, Topic};

/// Each topic's id and number of partitions.
pub(super) struct Catalog(BTreeMap<Arc<str>, (TopicId, u32)>);

impl Catalog {
    pub(super) async fn read(consumer: &dyn Consumer) -> Result<Self, PartitionError> {
        let topics = consumer.topics().await?.into_iter();
        Ok(Self(topics.map(|topic| (topic.name, (topic.id, topic.partitions))).collect()))
    }

    /// Replaces what the list says of one topic.
    pub(super) fn correct(&mut self, name: Arc<str>, topic: Option<Topic>) {
        match topic {
            Some(topic) => self.0.insert(name, (topic.id, topic.partitions.get())),
            None => self.0.remove(&name),
        };
    }

    pub(super) fn topic_id(&self, partition: &PartitionId) -> Option<TopicId> {
        self.0.get(&partition.topic).filter(|it| partition.index < it.1).map(|it| it.0)
    }

    pub(super) fn has_topic(&self, topic: &str) -> bool {
        self.0.contains_key(topic)
    }

    /// The partitions of the topics that are wanted, in order.
    pub(super) fn partitions(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> impl Iterator<Item = (PartitionId, TopicId)> {
        self.0.iter().filter(move |(name, _)| is_wanted(name)).flat_map(|(name, &(id, count))| {
            (0..count).map(move |index| (PartitionId::new(name.clone(), index), id))
        })
    }
}
