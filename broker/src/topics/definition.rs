//! What is stored about a topic, under `topics/NAME` in the metadata.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use kafka_proto::TopicId;
use log_store::{ConfigError, LogConfig};
use serde::{Deserialize, Serialize};

use crate::metadata::{self, MetadataStore};

const PREFIX: &str = "topics/";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Definition {
    #[serde(with = "metadata::as_text")]
    pub(crate) id: TopicId,
    /// The nodes that each partition was first placed on, its preferred leader first. In a cluster
    /// the partition's state has the present ones.
    pub(crate) replicas: Vec<Vec<i32>>,
    /// Only the settings that were given. The rest follow the broker's defaults as those change.
    pub(crate) settings: BTreeMap<String, String>,
    /// The topic is gone, though some of its files may not be yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) deleted: bool,
}

impl Definition {
    /// A topic with no partitions yet.
    pub(super) fn new(id: TopicId, settings: BTreeMap<String, String>) -> Self {
        Self { id, replicas: Vec::new(), settings, deleted: false }
    }

    pub(super) fn load_all(store: &MetadataStore) -> Result<BTreeMap<String, Self>, String> {
        let decode = |(name, bytes): (String, Bytes)| {
            metadata::decode(&format!("{PREFIX}{name}"), &bytes).map(|found| (name, found))
        };
        store.list(PREFIX).into_iter().map(decode).collect()
    }

    pub(super) fn load(store: &MetadataStore, name: &str) -> Result<Option<Self>, String> {
        let key = format!("{PREFIX}{name}");
        store.get(&key).map(|bytes| metadata::decode(&key, &bytes)).transpose()
    }

    pub(crate) fn names(store: &MetadataStore) -> Vec<String> {
        store.list(PREFIX).into_iter().map(|(name, _)| name).collect()
    }

    /// The topic whose definition has this key.
    pub(crate) fn named_by(key: &str) -> Option<&str> {
        key.strip_prefix(PREFIX)
    }

    /// The change that gives the topic this definition, or forgets the topic.
    pub(crate) fn change(name: &str, definition: Option<&Self>) -> (String, Option<Bytes>) {
        (format!("{PREFIX}{name}"), definition.map(metadata::encode))
    }

    pub(super) fn partition_count(&self) -> i32 {
        self.replicas.len() as i32
    }

    /// The settings in force.
    pub(crate) fn config(&self, defaults: &Arc<LogConfig>) -> Result<Arc<LogConfig>, ConfigError> {
        let mut config = Arc::clone(defaults);
        for (name, value) in &self.settings {
            Arc::make_mut(&mut config).set(name, value)?;
        }
        config.validate()?;
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_written() {
        let stored = r#"{"version":1,"id":"AAAAAAAAAAAAAAAAAAAAAQ","replicas":[[1],[1]],"settings":{"retention.ms":"5"}}"#;
        let definition: Definition = metadata::decode("key", stored.as_bytes()).unwrap();
        assert_eq!(definition.partition_count(), 2);
        assert_eq!(definition.config(&Arc::default()).unwrap().retention_ms, 5);
        assert_eq!(metadata::encode(&definition), stored);
    }

    #[test]
    fn a_later_format_is_refused_rather_than_guessed_at() {
        let refusal = metadata::decode::<Definition>("topics/t", br#"{"version":2}"#).unwrap_err();
        assert!(refusal.contains("topics/t is in format 2"), "{refusal}");
    }
}
