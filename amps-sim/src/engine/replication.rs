//! What one instance of a pair sends the other.

use std::sync::Arc;

use amps_proto::{Bookmark, Timestamp};

use super::Instance;
use super::queue::Settlement;
use super::topic::Record;

/// Both instances have one configuration, so they number their queues and SOW topics alike.
#[derive(Debug)]
pub(crate) enum Change {
    Publish(Arc<Record>),
    Delete {
        topic: usize,
        keys: Vec<Arc<str>>,
    },
    Settle {
        queue: usize,
        bookmarks: Vec<Bookmark>,
        settlement: Settlement,
    },
    /// A `sow_delete` used up a sequence number.
    Sequence(Bookmark),
}

impl Change {
    fn publisher(&self) -> Option<u64> {
        match self {
            Self::Publish(record) => record.bookmark.map(|bookmark| bookmark.publisher),
            _ => None,
        }
    }
}

/// The changes that the other instance does not have yet.
#[derive(Debug, Default)]
pub(super) struct Unsent {
    changes: Vec<Change>,
    /// Where the transaction log ended before the first of them.
    from: u64,
}

impl Instance {
    /// Notes a change for the other instance. A publish is noted before it is journaled.
    pub(super) fn replicate(&mut self, change: impl FnOnce() -> Change) {
        if let Some(unsent) = &mut self.unsent {
            if unsent.changes.is_empty() {
                unsent.from = self.journal.end();
            }
            unsent.changes.push(change());
        }
    }

    pub(crate) fn unsent_changes(&self) -> usize {
        self.unsent.as_ref().map_or(0, |unsent| unsent.changes.len())
    }

    /// The position up to which every replica holds this instance's log.
    pub(super) fn replicated(&self) -> u64 {
        self.unsent
            .as_ref()
            .filter(|unsent| !unsent.changes.is_empty())
            .map_or(self.journal.end(), |unsent| unsent.from)
    }

    /// Brings `other` up to date, unless replication is paused.
    pub(crate) fn send_changes(&mut self, other: &mut Self, now: Timestamp) {
        if self.faults.pause_replication || self.unsent_changes() == 0 {
            return;
        }
        let mut changes = self.unsent.replace(Unsent::default()).unwrap_or_default().changes;
        changes.split_mut(|change| change.publisher().is_none()).for_each(interleave_differently);
        changes.into_iter().for_each(|change| other.apply(change, now));
        self.wake_all();
    }

    fn apply(&mut self, change: Change, now: Timestamp) {
        let is_new = |bookmark: Bookmark| {
            self.sequences.get(&bookmark.publisher).is_none_or(|&last| last < bookmark.sequence)
        };
        match change {
            Change::Publish(record) if record.bookmark.is_some_and(is_new) => {
                if let Ok(topic) =
                    self.topics.target(&record.topic.name, &record.topic.message_type)
                {
                    self.store(&Arc::new(Record { topic, time: now, ..Record::clone(&record) }));
                }
            }
            Change::Sequence(bookmark) if is_new(bookmark) => {
                self.sequences.insert(bookmark.publisher, bookmark.sequence);
            }
            Change::Publish(_) | Change::Sequence(_) => {}
            Change::Delete { topic, keys } => {
                self.remove_records(topic, &keys, now);
            }
            Change::Settle { queue, bookmarks, settlement } => {
                for bookmark in bookmarks {
                    self.queues[queue].settle(bookmark, settlement);
                }
                self.wake_all();
            }
        }
    }
}

/// Real replicas keep each publisher's order and promise nothing more. To be as awkward as that
/// allows, publishers are grouped, and the one that came first goes last.
fn interleave_differently(run: &mut [Change]) {
    let first = run.first().and_then(Change::publisher);
    run.sort_by_key(|change| (change.publisher() == first, change.publisher()));
}
