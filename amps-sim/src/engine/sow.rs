//! The state of the world: a topic's latest message for each key.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use amps_proto::Timestamp;

use super::topic::Record;

/// Keys are hashes, so their order is as arbitrary as a real server's, yet the same in every run.
#[derive(Debug, Default)]
pub(super) struct Sow {
    records: BTreeMap<Arc<str>, Arc<Record>>,
    expiries: BTreeSet<(Timestamp, Arc<str>)>,
    bytes: usize,
}

impl Sow {
    pub(super) fn get(&self, key: &str) -> Option<&Arc<Record>> {
        self.records.get(key)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.values()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn put(&mut self, key: &Arc<str>, record: Arc<Record>) {
        self.remove(key);
        self.bytes += record.size();
        self.expiries.extend(record.expires.map(|time| (time, key.clone())));
        self.records.insert(key.clone(), record);
    }

    pub(super) fn remove(&mut self, key: &str) -> Option<Arc<Record>> {
        let (key, record) = self.records.remove_entry(key)?;
        self.bytes -= record.size();
        if let Some(time) = record.expires {
            self.expiries.remove(&(time, key));
        }
        Some(record)
    }

    pub(super) fn pop_expired(&mut self, now: Timestamp) -> Option<Arc<Record>> {
        let key = self.expiries.first().filter(|(time, _)| *time <= now)?.1.clone();
        self.remove(&key)
    }
}
