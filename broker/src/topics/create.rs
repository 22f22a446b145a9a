//! Creating topics, and giving them more partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::ErrorCode;
use log_store::{Applied, LogConfig, LogName};

use super::{Definition, Topic};
use crate::error::refuse;
use crate::identity::new_id;
use crate::{Broker, Partition, Refusal, metadata};

/// The most partitions that one request may create, as in Kafka.
pub(crate) const MAX_NEW_PARTITIONS: i32 = 10_000;

/// A topic to create. What is not set comes from the broker's settings.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NewTopic {
    /// The name.
    pub name: String,
    /// How many partitions it has.
    pub partitions: Option<i32>,
    /// How many nodes hold each partition.
    pub replication_factor: Option<i16>,
    /// Topic settings, under Kafka's names.
    pub settings: BTreeMap<String, String>,
}

impl NewTopic {
    /// A topic with every default.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Broker {
    /// Creates a topic. Its partitions' files exist by the time this returns.
    pub async fn create_topic(self: &Arc<Self>, new: NewTopic) -> Result<Arc<Topic>, Refusal> {
        self.blocking(move |broker| {
            let _one_at_a_time = broker.topics.changing.lock();
            let definition = broker.define_topic(&new)?;
            warn_of_old_settings(&new.name, &new.settings);
            broker.install(&new.name, definition, None)
        })
        .await
    }

    /// Gives a topic more partitions, so that it has `total`.
    pub async fn create_partitions(
        self: &Arc<Self>,
        name: &str,
        total: i32,
    ) -> Result<Arc<Topic>, Refusal> {
        let name = name.to_owned();
        self.blocking(move |broker| {
            let _one_at_a_time = broker.topics.changing.lock();
            let topic = broker.existing_topic(&name)?;
            broker.install(&name, broker.define_growth(&topic, total)?, Some(&topic))
        })
        .await
    }

    /// What the topic would be. It changes nothing.
    pub(crate) fn define_topic(&self, new: &NewTopic) -> Result<Definition, Refusal> {
        let (name, settings) = (&new.name, &self.config.settings);
        check_name(name)?;
        self.check_name_is_free(name)?;
        let mut definition = Definition::new(new_id(), new.settings.clone());
        definition.config(&self.topic_defaults()?)?;

        let factor = new.replication_factor.unwrap_or(settings.default_replication_factor);
        let partitions = new.partitions.unwrap_or(settings.num_partitions);
        if factor < 1 {
            refuse!(INVALID_REPLICATION_FACTOR, "the replication factor must be at least 1");
        }
        if partitions < 1 {
            refuse!(INVALID_PARTITIONS, "a topic needs at least 1 partition");
        }
        if factor > 1 {
            refuse!(
                INVALID_REPLICATION_FACTOR,
                "replication factor {factor} needs {factor} brokers and there is 1; ask for 1"
            );
        }
        self.place(name, &mut definition, partitions)?;
        Ok(definition)
    }

    /// What the topic would be with `total` partitions. It changes nothing.
    pub(crate) fn define_growth(&self, topic: &Topic, total: i32) -> Result<Definition, Refusal> {
        let (name, present) = (&topic.name, topic.definition.partition_count());
        if total <= present {
            refuse!(
                INVALID_PARTITIONS,
                "topic {name} has {present} partitions, and can only get more"
            );
        }
        let mut definition = topic.definition.clone();
        self.place(name, &mut definition, total - present)?;
        Ok(definition)
    }

    /// Checks a partition's replicas as a client chose them.
    pub(crate) fn check_replicas(&self, nodes: &[i32]) -> Result<(), Refusal> {
        let only = self.identity.node_id;
        if nodes != [only] {
            refuse!(
                INVALID_REPLICA_ASSIGNMENT,
                "a partition cannot be placed on brokers {nodes:?}: the only broker is {only}"
            );
        }
        Ok(())
    }

    fn place(&self, name: &str, definition: &mut Definition, more: i32) -> Result<(), Refusal> {
        if more > MAX_NEW_PARTITIONS {
            refuse!(
                POLICY_VIOLATION,
                "at most {MAX_NEW_PARTITIONS} partitions can be made at once"
            );
        }
        let (present, most) = (self.topics.partition_count(), self.config.settings.max_partitions);
        if present + more as usize > most && !super::is_internal(name) {
            refuse!(
                POLICY_VIOLATION,
                "the broker has {present} partitions, and {more} more would pass max.partitions ({most})"
            );
        }
        definition.replicas.extend((0..more).map(|_| vec![self.identity.node_id]));
        Ok(())
    }

    fn check_name_is_free(&self, name: &str) -> Result<(), Refusal> {
        let index = self.topics.index.read();
        if index.by_name.contains_key(name) {
            refuse!(TOPIC_ALREADY_EXISTS, "Topic '{name}' already exists.");
        }
        let first = (super::folded(name), String::new());
        match index.by_folded.range(&first..).next().filter(|(folded, _)| *folded == first.0) {
            Some((_, other)) => refuse!(
                INVALID_TOPIC_EXCEPTION,
                "topic {name} collides with {other}: names may not differ only in '.' and '_'"
            ),
            None => Ok(()),
        }
    }

    /// Stores the definition and then makes the logs that it adds. In that order a crash leaves a
    /// topic that the next start completes, rather than directories whose settings are unknown.
    fn install(
        &self,
        name: &str,
        definition: Definition,
        before: Option<&Topic>,
    ) -> Result<Arc<Topic>, Refusal> {
        let config = definition.config(&self.topic_defaults()?)?;
        let mut partitions = before.map(|topic| topic.partitions.clone()).unwrap_or_default();
        let added = partitions.len() as i32..definition.partition_count();

        let change = Definition::change(name, Some(&definition));
        let undo = (change.0.clone(), self.metadata.get(&change.0));
        self.metadata.write(&[change])?;
        match self.store.create(name, added, Some(definition.id), Arc::clone(&config)) {
            Ok(logs) => partitions.extend(
                logs.into_iter().map(|log| Partition::new(log, &self.config, &self.metrics)),
            ),
            Err(error) => {
                if let Err(refusal) = self.metadata.write(&[undo]) {
                    tracing::warn!(
                        "topic {name} will get its partitions at the next start: {refusal}"
                    );
                }
                return Err(error.into());
            }
        }
        let noun = if partitions.len() == 1 { "partition" } else { "partitions" };
        tracing::info!("topic {name} has {} {noun}", partitions.len());
        Ok(self.topics.insert(Topic { name: name.to_owned(), definition, config, partitions }))
    }
}

/// Checks that a topic could have this name.
pub(crate) fn check_name(name: &str) -> Result<(), Refusal> {
    if LogName::new(name, 0).is_err() {
        refuse!(
            INVALID_TOPIC_EXCEPTION,
            "{name:?} cannot name a topic: use up to 249 letters, digits, '.', '_' or '-'"
        );
    }
    if [metadata::TOPIC, "__cluster_metadata"].contains(&name) {
        return Err(Refusal::new(
            ErrorCode::INVALID_REQUEST,
            format!("the name {name} is reserved"),
        ));
    }
    Ok(())
}

pub(crate) fn warn_of_old_settings(topic: &str, settings: &BTreeMap<String, String>) {
    for (name, value) in settings {
        if LogConfig::default().set(name, value) == Ok(Applied::Ignored) {
            tracing::warn!("topic {topic}: {name} is from an older Kafka and has no effect");
        }
    }
}
