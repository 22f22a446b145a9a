//! Telling fetches which of their partitions have changed.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Partition;

/// Each watch on a partition, and the key that it knows the partition by.
#[derive(Debug, Default)]
pub(super) struct Watchers(Mutex<Vec<(Arc<Mailbox>, usize)>>);

impl Watchers {
    pub(super) fn wake(&self) {
        for (mailbox, key) in &*self.0.lock() {
            if mailbox.changed.lock().insert(*key) {
                mailbox.arrival.notify_one();
            }
        }
    }
}

#[derive(Debug, Default)]
struct Mailbox {
    changed: Mutex<KeySet>,
    arrival: Notify,
}

/// Watches partitions, each under a small number, until it is dropped.
#[derive(Default)]
pub(crate) struct Watch {
    partitions: Vec<Option<Partition>>,
    mailbox: Arc<Mailbox>,
}

impl Watch {
    /// Watches `partition` in the place of whichever had this key.
    pub(crate) fn set(&mut self, key: usize, partition: Option<&Partition>) {
        if self.partitions.len() <= key {
            self.partitions.resize(key + 1, None);
        }
        if let Some(old) = std::mem::replace(&mut self.partitions[key], partition.cloned()) {
            let mut watchers = old.0.watchers.0.lock();
            let is_ours =
                |(mailbox, at): &(_, _)| Arc::ptr_eq(mailbox, &self.mailbox) && *at == key;
            if let Some(place) = watchers.iter().position(is_ours) {
                watchers.swap_remove(place);
            }
        }
        if let Some(new) = partition {
            new.0.watchers.0.lock().push((Arc::clone(&self.mailbox), key));
        }
    }

    /// Moves the keys of those that have had a commit or a failure since the last call to `into`.
    pub(crate) fn take_changed(&self, into: &mut KeySet) {
        self.mailbox.changed.lock().drain().for_each(|key| _ = into.insert(key));
    }

    /// Waits until there is something to take, so taking first and then waiting misses nothing.
    pub(crate) async fn changed(&self) {
        while self.mailbox.changed.lock().keys().is_empty() {
            self.mailbox.arrival.notified().await;
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        (0..self.partitions.len()).for_each(|key| self.set(key, None));
    }
}

/// Small numbers, each once, in the order in which they came.
#[derive(Debug, Default)]
pub(crate) struct KeySet {
    keys: Vec<usize>,
    has: Vec<bool>,
}

impl KeySet {
    /// Says whether the key is new.
    pub(crate) fn insert(&mut self, key: usize) -> bool {
        if self.has.len() <= key {
            self.has.resize(key + 1, false);
        }
        let is_new = !std::mem::replace(&mut self.has[key], true);
        if is_new {
            self.keys.push(key);
        }
        is_new
    }

    pub(crate) fn keys(&self) -> &[usize] {
        &self.keys
    }

    pub(crate) fn drain(&mut self) -> impl Iterator<Item = usize> {
        self.keys.iter().for_each(|&key| self.has[key] = false);
        self.keys.drain(..)
    }
}
