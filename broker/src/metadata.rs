//! What the broker must remember besides records: topics, producer ids, and its embedder's keys.
//!
//! It is a map in memory over a compacted log, `__amphour_metadata-0`, with a record for each
//! change. Keys are paths such as `topics/orders`, and each value starts with its own version.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use kafka_proto::record::BatchBuilder;
use log_store::{CleanupPolicy, Log, LogConfig, Rejection, ValidBatch};
use parking_lot::{Mutex, RwLock};
use platform::Clock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Refusal;

/// The log's topic. No client can see it, or make a topic of this name.
pub(crate) const TOPIC: &str = log_store::PRIVATE_TOPIC;

/// A small, durable map from text to bytes.
///
/// Reads come from memory. A write waits for the disk under either durability, so keep it off the
/// runtime's threads. Keys under `topics/` and `broker/` are the broker's own.
#[derive(Debug)]
pub struct MetadataStore {
    entries: RwLock<BTreeMap<String, Bytes>>,
    /// Held from a change's append until it is in `entries`, so that both see one order.
    log: Mutex<Log>,
    clock: Arc<dyn Clock>,
}

impl MetadataStore {
    pub(crate) fn log_config() -> Arc<LogConfig> {
        let mut config = LogConfig::default();
        config.cleanup_policy = CleanupPolicy::COMPACT;
        config.segment_bytes = 16 << 20;
        Arc::new(config)
    }

    pub(crate) fn load(log: Log, clock: Arc<dyn Clock>) -> Result<Self, log_store::Error> {
        let mut entries = BTreeMap::new();
        for record in log.reader(log.offsets().start) {
            let record = record?;
            let key = record.key.unwrap_or_default();
            apply(&mut entries, &String::from_utf8_lossy(&key), record.value.as_deref());
        }
        Ok(Self { entries: RwLock::new(entries), log: Mutex::new(log), clock })
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<Bytes> {
        self.entries.read().get(key).cloned()
    }

    /// Each key that starts with `prefix`, less the prefix, and its value, in order of key.
    pub fn list(&self, prefix: &str) -> Vec<(String, Bytes)> {
        let entries = self.entries.read();
        let from_prefix = entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix
            .map_while(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone())))
            .collect()
    }

    /// Sets each key, or removes it where the value is `None`. A crash keeps all of the changes or
    /// none, and once this has returned it keeps all.
    pub fn write(&self, changes: &[(String, Option<Bytes>)]) -> Result<(), Refusal> {
        if changes.is_empty() {
            return Ok(());
        }
        let log = self.log.lock();
        // An earlier write failed to sync. It was refused, so nothing is lost by cutting it off.
        if log.check().is_err() {
            log.recover()?;
        }
        self.append(&log, changes)?;
        if let Err(error) = log.sync() {
            // A sync that could not even open a file cuts nothing, and the next one would make the
            // refused changes count from the next start on.
            if log.check().is_ok() {
                let present = changes.iter().map(|(key, _)| (key.clone(), self.get(key)));
                if let Err(refusal) = self.append(&log, &present.collect::<Vec<_>>()) {
                    tracing::error!("a refused change may count after a restart: {refusal}");
                }
            }
            return Err(error.into());
        }
        let mut entries = self.entries.write();
        changes.iter().for_each(|(key, value)| apply(&mut entries, key, value.as_deref()));
        Ok(())
    }

    fn append(&self, log: &Log, changes: &[(String, Option<Bytes>)]) -> Result<(), Refusal> {
        let now_ms = self.clock.wall_ms();
        let mut builder = BatchBuilder::new();
        for (key, value) in changes {
            builder.push(now_ms, Some(key.as_bytes()), value.as_deref(), &[]);
        }
        let batch =
            ValidBatch::new(builder.finish().map_err(Rejection::from)?, &log.config(), now_ms)?;
        log.append_batches(&[batch], 0).remove(0)?;
        Ok(())
    }
}

fn apply(entries: &mut BTreeMap<String, Bytes>, key: &str, value: Option<&[u8]>) {
    match value {
        Some(value) => entries.insert(key.to_owned(), Bytes::copy_from_slice(value)),
        None => entries.remove(key),
    };
}

/// The broker's own values are JSON objects that start with `"version"`.
#[derive(Serialize, serde::Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

const VERSION: u32 = 1;

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(&Versioned { version: VERSION, value }).expect("keys are strings").into()
}

pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, String> {
    let unreadable = |error| format!("the entry {key} cannot be read: {error}");
    let stored: Versioned<serde_json::Value> = serde_json::from_slice(bytes).map_err(unreadable)?;
    if stored.version != VERSION {
        let version = stored.version;
        return Err(format!(
            "the entry {key} is in format {version}; run the newer amphour that wrote it"
        ));
    }
    serde_json::from_value(stored.value).map_err(unreadable)
}
