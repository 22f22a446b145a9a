//! Opening the topics at start, and finishing the changes to them that a crash cut short.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::TopicId;
use log_store::{Log, LogConfig, LogName, Store};

use super::adopt::adopt;
use super::{Definition, Topic, Topics};
use crate::dynamic::BrokerOverrides;
use crate::metadata::{self, MetadataStore};
use crate::metrics::Metrics;
use crate::producer_ids::ProducerIds;
use crate::{Config, OpenError, Partition};

pub(crate) fn load(
    config: &Config,
    node_id: i32,
    store: &Store,
    metadata: &MetadataStore,
    metrics: &Arc<Metrics>,
) -> Result<Topics, OpenError> {
    let metadata_dir = config.data_dir.join(format!("{}-0", metadata::TOPIC));
    let in_metadata = |reason| OpenError::file(&metadata_dir, reason);
    let write = |changes: &[_]| metadata.write(changes).map_err(|e| in_metadata(e.to_string()));
    let definitions = || Definition::load_all(metadata).map_err(in_metadata);
    let overrides = || BrokerOverrides::load(metadata, node_id).map_err(in_metadata);

    let mut adoptions = adopt(config, node_id, store, &definitions()?, overrides()?)?;
    if !adoptions.is_empty() {
        let now_ms = config.clock.wall_ms();
        adoptions.push(ProducerIds::skip_foreign(metadata, now_ms).map_err(in_metadata)?);
        write(&adoptions)?;
    }

    let defaults = overrides()?.topic_defaults(&config.settings).map_err(log_store::Error::from)?;
    let mut plans = BTreeMap::new();
    for (name, definition) in definitions()? {
        let log_config = definition.config(&defaults).map_err(|error| {
            in_metadata(format!("topic {name} does not fit the broker's settings: {error}"))
        })?;
        plans.insert(name, (definition, log_config));
    }
    store.open_logs(|log| {
        let (definition, log_config) = plans.get(log.topic())?;
        (log.partition() < definition.partition_count()).then(|| Arc::clone(log_config))
    })?;

    let topics = Topics::default();
    for (name, (definition, log_config)) in plans {
        if definition.deleted {
            let left =
                (0..definition.partition_count()).filter_map(|index| get(store, &name, index));
            store.delete(&left.collect::<Vec<_>>())?;
            write(&[Definition::change(&name, None)])?;
            continue;
        }
        let mut partitions = Vec::new();
        for log in logs_of(&name, &definition, &log_config, store)? {
            claim(&log, definition.id, config)?;
            if !Arc::ptr_eq(&log.config(), &log_config) {
                log.set_config(Arc::clone(&log_config))?;
            }
            partitions.push(Partition::alone(log, node_id, config, metrics));
        }
        topics.insert(Topic { name, definition, config: log_config, partitions });
    }
    Ok(topics)
}

fn get(store: &Store, topic: &str, index: i32) -> Option<Log> {
    store.get(&LogName::new(topic, index).ok()?)
}

/// The topic's logs in order. One is missing if a crash cut its creation short.
fn logs_of(
    name: &str,
    definition: &Definition,
    config: &Arc<LogConfig>,
    store: &Store,
) -> Result<Vec<Log>, log_store::Error> {
    let all = 0..definition.partition_count();
    let get = |index| get(store, name, index);
    let missing: Vec<_> = all.clone().filter(|&index| get(index).is_none()).collect();
    if !missing.is_empty() {
        tracing::warn!(
            "topic {name} has no directory for partitions {missing:?}; they start empty"
        );
        store.create(name, missing, Some(definition.id), Arc::clone(config))?;
    }
    Ok(all.filter_map(get).collect())
}

/// Checks that the log is this topic's, and marks it so if it is from before Kafka had topic ids.
fn claim(log: &Log, id: TopicId, config: &Config) -> Result<(), OpenError> {
    match log.topic_id() {
        Some(found) if found != id => Err(OpenError::file(
            config.data_dir.join(log.name().to_string()).join("partition.metadata"),
            format_args!(
                "the directory is from another topic of this name (id {found}, not {id}); \
                 move it away, or remove this file to serve it as part of this topic"
            ),
        )),
        // A damaged log is left exactly as it was found.
        None if log.check().is_ok() => Ok(log.assign_topic_id(id)?),
        _ => Ok(()),
    }
}
