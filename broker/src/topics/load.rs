//! Finding the topics at start: those that the metadata knows, and those that another broker left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_proto::TopicId;
use log_store::{Log, LogConfig, LogName, Store};

use super::{Definition, Topic, Topics, check_name};
use crate::identity::new_id;
use crate::metadata::{self, MetadataStore};
use crate::producer_ids::ProducerIds;
use crate::{Config, OpenError, Partition};

/// What a topic gets when its settings are unknown. A guess could delete what was meant to be kept.
const KEEP_EVERYTHING: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.bytes", "-1"), ("retention.ms", "-1")];

pub(crate) fn load(
    config: &Config,
    node_id: i32,
    store: &Store,
    metadata: &MetadataStore,
) -> Result<Topics, OpenError> {
    let metadata_dir = config.data_dir.join(format!("{}-0", metadata::TOPIC));
    let in_metadata = |reason| OpenError::file(&metadata_dir, reason);
    let mut definitions = Definition::load_all(metadata).map_err(in_metadata)?;
    let foreign = find_foreign(config, node_id, &definitions)?;
    definitions.extend(foreign.clone());

    let mut plans = BTreeMap::new();
    for (name, definition) in definitions {
        let log_config = definition.config(&config.settings).map_err(|error| {
            in_metadata(format!("topic {name} does not fit the broker's settings: {error}"))
        })?;
        plans.insert(name, (definition, log_config));
    }
    store.open_logs(|log| {
        let (definition, log_config) = plans.get(log.topic())?;
        (log.partition() < definition.partition_count()).then(|| Arc::clone(log_config))
    })?;

    let topics = Topics::default();
    let mut adoptions = Vec::new();
    for (name, (mut definition, log_config)) in plans {
        if foreign.contains_key(&name) {
            let first = store.get(&LogName::new(&name, 0)?);
            definition.id = first.and_then(|log| log.topic_id()).unwrap_or(definition.id);
            adoptions.push(Definition::change(&name, Some(&definition)));
        }
        let logs = logs_of(&name, &definition, &log_config, store)?;
        logs.iter().try_for_each(|log| claim(log, definition.id, config))?;
        let partitions = logs.into_iter().map(|log| Partition::new(log, config)).collect();
        topics.insert(Topic { name, definition, config: log_config, partitions });
    }
    if !adoptions.is_empty() {
        let now_ms = config.clock.wall_ms();
        adoptions.push(ProducerIds::skip_foreign(metadata, now_ms).map_err(in_metadata)?);
        metadata.write(&adoptions).map_err(|refusal| in_metadata(refusal.to_string()))?;
        tracing::warn!(
            "these topics came from another broker and their settings are unknown, so they get \
             no retention and no compaction: {}",
            foreign.into_keys().collect::<Vec<_>>().join(", ")
        );
    }
    Ok(topics)
}

/// Defines a topic for each set of partition directories that the metadata does not know.
fn find_foreign(
    config: &Config,
    node_id: i32,
    known: &BTreeMap<String, Definition>,
) -> Result<BTreeMap<String, Definition>, OpenError> {
    let dir = &config.data_dir;
    let mut found = BTreeMap::<String, BTreeSet<i32>>::new();
    for entry in config.fs.list(dir).map_err(|error| OpenError::file(dir, error))? {
        if entry.is_dir
            && let Some(Ok(log)) = entry.name.to_str().map(str::parse::<LogName>)
            && !known.contains_key(log.topic())
            && check_name(log.topic()).is_ok()
        {
            found.entry(log.topic().to_owned()).or_default().insert(log.partition());
        }
    }
    // Such a directory is from one broker among several, or just has a name like `backup-2026`.
    found.retain(|name, partitions| {
        let missing = (0..).zip(&*partitions).find(|(expected, found)| expected != *found);
        if let Some((missing, found)) = missing {
            tracing::warn!("{name}-{found} is not served, because there is no {name}-{missing}");
        }
        missing.is_none()
    });
    let define = |partitions: BTreeSet<i32>| Definition {
        id: new_id(),
        replicas: vec![vec![node_id]; partitions.len()],
        settings: KEEP_EVERYTHING.map(|(name, value)| (name.into(), value.into())).into(),
    };
    Ok(found.into_iter().map(|(name, partitions)| (name, define(partitions))).collect())
}

/// The topic's logs in order. One is missing if a crash cut its creation short.
fn logs_of(
    name: &str,
    definition: &Definition,
    config: &Arc<LogConfig>,
    store: &Store,
) -> Result<Vec<Log>, log_store::Error> {
    let all = 0..definition.partition_count();
    let get = |index| store.get(&LogName::new(name, index).ok()?);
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
