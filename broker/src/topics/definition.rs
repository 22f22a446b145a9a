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
    #[serde(with = "as_text")]
    pub(crate) id: TopicId,
    /// The nodes that hold each partition, its preferred leader first.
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

mod as_text {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    use super::TopicId;

    pub(super) fn serialize<S: Serializer>(id: &TopicId, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(id)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<TopicId, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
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
