//! In a cluster: making the topics, and the logs on this node, what the metadata says.
//!
//! A log is deleted only if its topic has a tombstone, or this run has seen it moved away. Any other
//! that does not fit is set aside.

use std::collections::BTreeMap;
use std::sync::Arc;

use cluster::PartitionState;
use kafka_proto::TopicId;
use log_store::{Error, Log, LogConfig, LogName};

use super::{Definition, Topic};
use crate::cluster::{Cluster, Tombstone};
use crate::partition::Known;
use crate::{Broker, OpenError, Partition, Refusal, metadata};

impl Broker {
    /// Opens this node's logs at its start, and gives the partitions whose logs it should have had.
    pub(crate) fn open_replicas(&self) -> Result<Vec<(TopicId, i32)>, OpenError> {
        let definitions = Definition::load_all(&self.metadata).map_err(OpenError::Cluster)?;
        let defaults = self.topic_defaults().map_err(|why| OpenError::Cluster(why.to_string()))?;
        let mut configs = BTreeMap::new();
        for (name, definition) in &definitions {
            let misfit =
                |error| format!("topic {name} does not fit this broker's settings: {error}");
            configs.insert(
                &**name,
                definition.config(&defaults).map_err(misfit).map_err(OpenError::Cluster)?,
            );
        }
        self.store.open_logs(|log| Some(configs.get(log.topic()).cloned().unwrap_or_default()))?;

        let fits = |log: &Log| {
            let Some(definition) = definitions.get(log.name().topic()) else { return false };
            // A log that could not be loaded may not know its id.
            let is_of_topic = log.topic_id().map_or(log.check().is_err(), |id| id == definition.id);
            is_of_topic && log.name().partition() < definition.partition_count()
        };
        let logs =
            self.store.logs().into_iter().filter(|log| log.name().topic() != metadata::TOPIC);
        self.discard(logs.filter(|log| !fits(log)).collect())?;

        let mut lost = Vec::new();
        for (name, definition) in &definitions {
            let is_lost = |&index: &i32| self.log_of(name, index).is_none();
            lost.extend(
                (0..definition.partition_count())
                    .filter(is_lost)
                    .map(|index| (definition.id, index)),
            );
        }
        Ok(lost)
    }

    pub(crate) fn settle_all_topics(&self) {
        Definition::names(&self.metadata).iter().for_each(|name| drop(self.settle_topic(name)));
    }

    /// Whether the partition has the log here that its state calls for.
    pub(crate) fn is_settled(&self, partition: &Partition) -> bool {
        partition.known().is_none_or(|Known { state, .. }| match partition.held() {
            Ok(_) if partition.is_retired() => false,
            Ok(log) => self.is_replica(&state) && !(is_damaged(log) && partition.is_dispensable()),
            Err(_) => !self.is_replica(&state),
        })
    }

    /// Makes a topic what the metadata says. It waits for the disk, and gives the topic that had
    /// the name if that has been deleted.
    pub(crate) fn settle_topic(&self, name: &str) -> Option<Arc<Topic>> {
        let cluster = self.cluster()?;
        let wanted = Definition::load(&self.metadata, name);
        let wanted = wanted.inspect_err(|why| tracing::error!("in etcd, {why}")).ok()?;
        let mut present = self.topic(name);
        let deleted = present.take_if(|topic| Some(topic.id()) != wanted.as_ref().map(|it| it.id));
        if let Some(topic) = &deleted {
            self.topics.remove(topic);
            topic.partitions.iter().for_each(Partition::retire);
            let logs = topic.partitions.iter().flat_map(Partition::held).cloned().collect();
            match self.discard(logs) {
                Ok(()) => tracing::info!("topic {name} is deleted"),
                Err(error) => {
                    tracing::warn!("the files of topic {name} stay until the next start: {error}")
                }
            }
        }
        if let Some(definition) = wanted
            && let Err(refusal) =
                self.settle_partitions(cluster, name, definition, present.as_deref())
        {
            tracing::error!("cannot hold all of topic {name} that this node should: {refusal}");
        }
        deleted
    }

    fn settle_partitions(
        &self,
        cluster: &Cluster,
        name: &str,
        definition: Definition,
        present: Option<&Topic>,
    ) -> Result<(), Refusal> {
        let config = definition.config(&self.topic_defaults()?)?;
        let earlier = |index: usize| present.and_then(|topic| topic.partitions.get(index));
        let known = definition.replicas.iter().zip(0..).map(|(replicas, index)| {
            let unborn =
                || PartitionState { replicas: replicas.clone(), ..PartitionState::default() };
            (earlier(index as usize).and_then(Partition::known))
                .or_else(|| cluster.state_of(definition.id, index))
                .unwrap_or_else(|| Known { state: Arc::new(unborn()), revision: 0 })
        });
        let known: Vec<_> = known.collect();
        let arranged = self.arrange_logs(name, definition.id, &known, present, &config);

        let partitions = known.into_iter().enumerate().map(|(index, known)| {
            let log = self.log_of(name, index as i32);
            let log = log.filter(|log| {
                log.topic_id().is_none_or(|id| id == definition.id) && self.is_replica(&known.state)
            });
            if let Some(log) = log.as_ref().filter(|log| !Arc::ptr_eq(&log.config(), &config)) {
                log.set_config(Arc::clone(&config)).expect("the settings have been checked");
            }
            match earlier(index) {
                Some(partition) if partition.has_log(log.as_ref()) => partition.clone(),
                replaced => {
                    replaced.into_iter().for_each(Partition::retire);
                    Partition::replicated(log, cluster.member(), known, &self.config, &self.metrics)
                }
            }
        });
        let partitions = partitions.collect();
        self.topics.insert(Topic { name: name.to_owned(), definition, config, partitions });
        Ok(arranged?)
    }

    fn arrange_logs(
        &self,
        name: &str,
        id: TopicId,
        known: &[Known],
        present: Option<&Topic>,
        config: &Arc<LogConfig>,
    ) -> Result<(), Error> {
        let (mut moved, mut doubtful, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (Known { state, .. }, index) in known.iter().zip(0..) {
            // A damaged log is given up only when another node leads, and so has every record.
            let earlier = present.and_then(|topic| topic.partitions.get(index as usize));
            let is_dispensable = || match earlier {
                Some(partition) => partition.is_dispensable(),
                None => state.leader.is_some() && state.in_sync(self.identity.node_id).is_none(),
            };
            match self.log_of(name, index) {
                Some(log) if earlier.is_some_and(Partition::is_retired) => {
                    moved.push(log);
                    missing.extend(self.is_replica(state).then_some(index));
                }
                // The state may be from a backup, and older than a move to this node.
                Some(log) if earlier.is_none() && !self.is_replica(state) => {
                    tracing::warn!("{} is no longer this node's, so it is set aside", log.name());
                    doubtful.push(log);
                }
                Some(log)
                    if (is_damaged(&log) && is_dispensable())
                        || log.topic_id().is_some_and(|it| it != id) =>
                {
                    tracing::warn!(
                        "{} is of no use, so it is set aside and copied anew",
                        log.name()
                    );
                    doubtful.push(log);
                    missing.push(index);
                }
                None if self.is_replica(state) => missing.push(index),
                _ => {}
            }
        }
        if !moved.is_empty() {
            self.store.delete(&moved)?;
        }
        if !doubtful.is_empty() {
            self.store.set_aside(&doubtful)?;
        }
        if !missing.is_empty() {
            self.store.create(name, missing, Some(id), Arc::clone(config))?;
        }
        Ok(())
    }

    fn discard(&self, logs: Vec<Log>) -> Result<(), Error> {
        let is_deleted =
            |log: &Log| log.topic_id().is_some_and(|id| Tombstone::exists(&self.metadata, id));
        let (deleted, strays): (Vec<_>, Vec<_>) = logs.into_iter().partition(is_deleted);
        if !deleted.is_empty() {
            self.store.delete(&deleted)?;
        }
        if let Some(first) = strays.first() {
            let (count, first) = (strays.len(), first.name());
            tracing::warn!(
                "{count} logs, such as {first}, are of no topic of this cluster; their directories now end in -stray"
            );
            self.store.set_aside(&strays)?;
        }
        Ok(())
    }

    fn is_replica(&self, state: &PartitionState) -> bool {
        state.replicas.contains(&self.identity.node_id)
    }

    fn log_of(&self, topic: &str, index: i32) -> Option<Log> {
        self.store.get(&LogName::new(topic, index).ok()?)
    }
}

fn is_damaged(log: &Log) -> bool {
    log.check().is_err_and(|error| crate::partition::needs_repair(&error))
}
