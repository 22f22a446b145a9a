//! A follower's side of an incremental fetch session (KIP-227): it sends only what has changed.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::messages::FetchRequest;
use kafka_proto::messages::fetch::{ForgottenTopic, RequestPartition, RequestTopic};

use super::Key;

#[derive(Default)]
pub(super) struct Session {
    /// Zero while the leader keeps none.
    id: i32,
    epoch: i32,
    wanted: BTreeMap<Key, RequestPartition>,
    /// What has been set or removed since the last request.
    changed: BTreeSet<Key>,
}

impl Session {
    pub(super) fn is_empty(&self) -> bool {
        self.wanted.is_empty()
    }

    pub(super) fn has(&self, key: &Key) -> bool {
        self.wanted.contains_key(key)
    }

    pub(super) fn set(&mut self, key: Key, asked: RequestPartition) {
        if self.wanted.get(&key) != Some(&asked) {
            self.wanted.insert(key, asked);
            self.changed.insert(key);
        }
    }

    pub(super) fn remove(&mut self, key: Key) {
        if self.wanted.remove(&key).is_some() {
            self.changed.insert(key);
        }
    }

    /// The next request names every partition, and starts a new session.
    pub(super) fn restart(&mut self) {
        (self.id, self.epoch) = (0, 0);
    }

    pub(super) fn answered(&mut self, id: i32) {
        match id {
            0 => self.restart(),
            id => (self.id, self.epoch) = (id, self.epoch.checked_add(1).unwrap_or(1)),
        }
    }

    pub(super) fn request(&mut self) -> FetchRequest {
        let mut keys = std::mem::take(&mut self.changed);
        if self.id == 0 {
            keys = self.wanted.keys().copied().collect();
        }
        let mut request = FetchRequest::default().session_id(self.id).session_epoch(self.epoch);
        for key @ (id, index) in keys {
            if let Some(asked) = self.wanted.get(&key).cloned() {
                match request.topics.last_mut().filter(|last| last.topic_id == id) {
                    Some(last) => last.partitions.push(asked),
                    None => request
                        .topics
                        .push(RequestTopic::default().topic_id(id).partitions([asked])),
                }
            } else {
                let forgotten = &mut request.forgotten_topics_data;
                match forgotten.last_mut().filter(|last| last.topic_id == id) {
                    Some(last) => last.partitions.push(index),
                    None => {
                        forgotten.push(ForgottenTopic::default().topic_id(id).partitions([index]))
                    }
                }
            }
        }
        request
    }
}
