//! Taking over the topics that another broker left in the data directory.
//!
//! Nothing is ever deleted under a guessed setting. A topic whose settings cannot be learned keeps
//! everything, and so does one whose retention was its broker's default, unless we are told that
//! default: it stood in a `server.properties` that is not in the directory.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use kafka_proto::TopicId;
use log_store::{LogConfig, LogName, Setting, Store};

use super::kraft::KafkaMetadata;
use super::{Definition, check_name, is_internal};
use crate::dynamic::{BrokerOverrides, Values};
use crate::identity::new_id;
use crate::{Config, OpenError};

const KEEP_EVERYTHING: [(&str, &str); 3] =
    [("cleanup.policy", "delete"), ("retention.bytes", "-1"), ("retention.ms", "-1")];

/// Opens the logs of the topics that are not `known`, and gives the changes to the metadata that
/// make them ours. The logs keep everything until their settings are applied.
pub(super) fn adopt(
    config: &Config,
    node_id: i32,
    store: &Store,
    known: &BTreeMap<String, Definition>,
    mut overrides: BrokerOverrides,
) -> Result<Vec<(String, Option<Bytes>)>, OpenError> {
    let found = find(config, known)?;
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let keep = std::sync::Arc::new(LogConfig::default());
    store.open_logs(|log| found.contains_key(log.topic()).then(|| keep.clone()))?;

    let mut kafka = KafkaMetadata::read(&*config.fs, &config.data_dir, node_id);
    // Later, the broker's settings are ours to keep.
    if known.is_empty() {
        let is_topic_default =
            |name: &String| LogConfig::settings().iter().any(|s| s.broker_name == name);
        overrides
            .node
            .extend(kafka.broker.node.into_iter().filter(|(name, _)| is_topic_default(name)));
        overrides
            .cluster
            .extend(kafka.broker.cluster.into_iter().filter(|(name, _)| is_topic_default(name)));
    }
    let defaults = overrides.topic_defaults(&config.settings).map_err(log_store::Error::from)?;
    let mut retention = Setting::named("retention.ms").into_iter().flat_map(Setting::broker_names);
    let retention_is_known =
        retention.any(|name| overrides.given(&config.settings, name).is_some());

    let mut changes = Vec::from_iter(overrides.changes(node_id));
    let (mut unknown, mut kept_for_ever) = (Vec::new(), Vec::new());
    for (name, partitions) in found {
        let id = store.get(&LogName::new(&name, 0)?).and_then(|log| log.topic_id());
        let mut definition = Definition::new(id.unwrap_or_else(new_id), Values::new());
        definition.replicas = vec![vec![node_id]; partitions];
        let learned = learn(&name, id, &mut kafka.topics).and_then(|settings| {
            definition.settings = settings;
            definition.config(&defaults).ok()
        });
        match learned {
            // That these are compacted is no guess, and uncompacted they would load ever more slowly.
            None if is_internal(&name) => {
                definition.settings = [("cleanup.policy".into(), "compact".into())].into();
            }
            None => {
                definition.settings =
                    KEEP_EVERYTHING.map(|(name, value)| (name.into(), value.into())).into();
                unknown.push(name.clone());
            }
            Some(config) if config.cleanup_policy.delete && !retention_is_known => {
                definition.settings.entry("retention.ms".into()).or_insert_with(|| {
                    kept_for_ever.push(name.clone());
                    "-1".into()
                });
            }
            Some(_) => {}
        }
        changes.push(Definition::change(&name, Some(&definition)));
    }
    warn_of(&unknown, "and their settings are unknown, so they get no retention and no compaction");
    warn_of(&kept_for_ever, "whose default retention is unknown, so they get retention.ms=-1");
    Ok(changes)
}

/// The topic's own settings, as far as they mean something here.
fn learn(
    name: &str,
    id: Option<TopicId>,
    kafka: &mut std::collections::HashMap<String, (TopicId, Values)>,
) -> Option<Values> {
    // With another id the directory is of an earlier topic, whose settings are gone.
    let (_, mut settings) =
        kafka.remove(name).filter(|(known, _)| id.is_none_or(|id| id == *known))?;
    settings.retain(|setting, value| {
        let unknown = matches!(
            LogConfig::default().set(setting, value),
            Err(log_store::ConfigError::Unknown(_))
        );
        if unknown {
            tracing::warn!("topic {name}: {setting}={value} has no effect here, and is dropped");
        }
        !unknown
    });
    Some(settings)
}

fn warn_of(topics: &[String], why: &str) {
    if !topics.is_empty() {
        let topics = topics.join(", ");
        tracing::warn!(
            "these topics came from another broker {why} until you change that: {topics}"
        );
    }
}

/// The name and partition count of each topic that has directories and is not `known`.
fn find(
    config: &Config,
    known: &BTreeMap<String, Definition>,
) -> Result<BTreeMap<String, usize>, OpenError> {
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
    Ok(found.into_iter().map(|(name, partitions)| (name, partitions.len())).collect())
}
