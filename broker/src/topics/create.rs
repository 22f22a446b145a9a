//! Creating topics, and giving them more partitions.

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster::Site;
use kafka_proto::ErrorCode;
use log_store::{Applied, LogConfig, LogName};

use super::{Definition, Topic};
use crate::error::refuse;
use crate::identity::new_id;
use crate::metadata::Update;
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
    /// The nodes that hold each partition. If there are any, the two counts are not used.
    pub replicas: Vec<Vec<i32>>,
}

impl NewTopic {
    /// A topic with every default.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

impl Broker {
    /// Creates a topic. Its partitions' files on this node exist by the time this returns.
    pub async fn create_topic(self: &Arc<Self>, new: NewTopic) -> Result<Arc<Topic>, Refusal> {
        let create = move |broker: &Self, update: &Update<'_>| {
            let topic = broker.install(update, &new.name, broker.define_topic(&new)?, None)?;
            warn_of_old_settings(&new.name, &new.settings);
            broker.warn_of_few_replicas(&new, &topic.definition);
            Ok(topic)
        };
        self.add_partitions(create).await
    }

    /// Gives a topic more partitions, so that it has `total`.
    pub async fn create_partitions(
        self: &Arc<Self>,
        name: &str,
        total: i32,
    ) -> Result<Arc<Topic>, Refusal> {
        self.grow_topic(name.to_owned(), total, None).await
    }

    /// The same, on these replicas if there are any.
    pub(crate) async fn grow_topic(
        self: &Arc<Self>,
        name: String,
        total: i32,
        replicas: Option<Vec<Vec<i32>>>,
    ) -> Result<Arc<Topic>, Refusal> {
        let grow = move |broker: &Self, update: &Update<'_>| {
            let topic = broker.existing_topic(&name)?;
            let definition = broker.define_growth(&topic, total, replicas.as_deref())?;
            broker.install(update, &name, definition, Some(&topic))
        };
        self.add_partitions(grow).await
    }

    async fn add_partitions(
        self: &Arc<Self>,
        add: impl Fn(&Self, &Update<'_>) -> Result<Arc<Topic>, Refusal> + Send + 'static,
    ) -> Result<Arc<Topic>, Refusal> {
        let topic =
            self.changing(move |broker| broker.metadata.update(|it| add(broker, it))).await?;
        self.first_leaders(&topic).await;
        Ok(topic)
    }

    /// What the topic would be. It changes nothing.
    pub(crate) fn define_topic(&self, new: &NewTopic) -> Result<Definition, Refusal> {
        let (name, sites) = (&new.name, self.sites());
        check_name(name)?;
        self.check_name_is_free(name)?;
        let mut definition = Definition::new(new_id(), new.settings.clone());
        definition.config(&self.topic_defaults()?)?;

        if let Some(first) = new.replicas.first() {
            self.check_assignment(&new.replicas, first.len(), &sites)?;
            self.check_room(name, new.replicas.len())?;
            return Ok(Definition { replicas: new.replicas.clone(), ..definition });
        }
        let factor = self.replication_factor(new, &sites)?;
        let partitions = new.partitions.unwrap_or(self.config.settings.num_partitions);
        if partitions < 1 {
            refuse!(INVALID_PARTITIONS, "a topic needs at least 1 partition");
        }
        self.check_room(name, partitions as usize)?;
        definition.replicas = self.place(partitions, factor, &sites)?;
        Ok(definition)
    }

    /// What the topic would be with `total` partitions. It changes nothing.
    pub(crate) fn define_growth(
        &self,
        topic: &Topic,
        total: i32,
        chosen: Option<&[Vec<i32>]>,
    ) -> Result<Definition, Refusal> {
        let (name, present) = (&topic.name, topic.definition.partition_count());
        if total <= present {
            refuse!(
                INVALID_PARTITIONS,
                "topic {name} has {present} partitions, and can only get more"
            );
        }
        let (added, sites) = (total - present, self.sites());
        self.check_room(name, added as usize)?;
        let first = topic.partitions[0].placement();
        let factor = first.replicas.len() - first.removing.len();
        let mut definition = topic.definition.clone();
        definition.replicas.extend(match chosen {
            None => self.place(added, factor, &sites)?,
            Some(chosen) if chosen.len() == added as usize => {
                self.check_assignment(chosen, factor, &sites).map(|()| chosen.to_vec())?
            }
            Some(chosen) => refuse!(
                INVALID_REPLICA_ASSIGNMENT,
                "{added} partitions are added but {} are assigned",
                chosen.len()
            ),
        });
        Ok(definition)
    }

    fn check_assignment(
        &self,
        chosen: &[Vec<i32>],
        factor: usize,
        sites: &[Site],
    ) -> Result<(), Refusal> {
        self.check_replicas(chosen, sites)?;
        if chosen.iter().any(|nodes| nodes.len() != factor) {
            refuse!(
                INVALID_REPLICA_ASSIGNMENT,
                "each partition must have {factor} replicas, as the first has"
            );
        }
        Ok(())
    }

    fn check_room(&self, name: &str, more: usize) -> Result<(), Refusal> {
        if more > MAX_NEW_PARTITIONS as usize {
            refuse!(
                POLICY_VIOLATION,
                "at most {MAX_NEW_PARTITIONS} partitions can be made at once"
            );
        }
        let (present, most) = (self.topics.partition_count(), self.config.settings.max_partitions);
        if present + more > most && !super::is_internal(name) {
            refuse!(
                POLICY_VIOLATION,
                "the broker has {present} partitions, and {more} more would pass max.partitions ({most})"
            );
        }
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
        update: &Update<'_>,
        name: &str,
        definition: Definition,
        before: Option<&Topic>,
    ) -> Result<Arc<Topic>, Refusal> {
        let config = definition.config(&self.topic_defaults()?)?;
        let mut partitions = before.map(|topic| topic.partitions.clone()).unwrap_or_default();
        let added = partitions.len() as i32..definition.partition_count();

        let change = Definition::change(name, Some(&definition));
        let undo = (change.0.clone(), self.metadata.get(&change.0));
        update.write(&[change])?;
        if self.cluster.is_some() {
            let slow =
                || Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "its logs are still being made");
            return self.topic(name).filter(|topic| topic.id() == definition.id).ok_or_else(slow);
        }
        let alone = |log| Partition::alone(log, self.identity.node_id, &self.config, &self.metrics);
        match self.store.create(name, added, Some(definition.id), Arc::clone(&config)) {
            Ok(logs) => partitions.extend(logs.into_iter().map(alone)),
            Err(error) => {
                if let Err(refusal) = update.write(&[undo]) {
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
