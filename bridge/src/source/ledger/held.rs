//! The queue messages that a connector holds and that AMPS might deliver again.
//!
//! A queue redelivers in any order and to any task, so this is a set, and the tasks share it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use amps_proto::Bookmark;

/// How long a redelivery that left the server just before our ack may take to reach a socket.
const REDELIVERY_GRACE: Duration = Duration::from_secs(2);
/// Bounds the memory of acknowledged messages while some task never empties its socket.
const MAX_RETIRED: usize = 250_000;

/// One message of one queue. Two queues over one topic deliver the same bookmarks.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Delivery {
    pub(crate) bookmark: Bookmark,
    pub(crate) queue: Arc<str>,
}

/// How far a message has got.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Custody {
    /// In some task's batch, which may yet fail.
    Pending,
    /// Durable, so it can be acknowledged.
    Safe,
}

#[derive(Debug, Default)]
pub(crate) struct Held {
    /// With the task whose checkpoints list it.
    entries: BTreeMap<Delivery, (u32, Custody)>,
    /// Gone from the queue, but perhaps still in a socket: the newer and the older.
    retired: [BTreeSet<Delivery>; 2],
    retired_since: Option<Instant>,
    /// For each connected task, when it last had read all that it was sent.
    drained: BTreeMap<u32, Instant>,
    /// The number of each task's last ack, which has to outlast its connections and recoveries.
    pub(super) last_acks: BTreeMap<u32, u64>,
}

impl Held {
    pub(super) fn custody(&self, delivery: &Delivery) -> Option<Custody> {
        let retired = || self.retired.iter().any(|set| set.contains(delivery));
        self.entries
            .get(delivery)
            .map(|entry| entry.1)
            .or_else(|| retired().then_some(Custody::Safe))
    }

    pub(super) fn insert(&mut self, delivery: Delivery, task: u32, custody: Custody) {
        self.entries.insert(delivery, (task, custody));
    }

    /// AMPS has reported the message's ack as persisted.
    pub(super) fn retire(&mut self, delivery: Delivery) {
        if self.entries.remove(&delivery).is_some() {
            self.retired[0].insert(delivery);
        }
        if self.retired[0].len() >= MAX_RETIRED {
            self.retired[1] = std::mem::take(&mut self.retired[0]);
        }
    }

    /// Replaces what `task` had pending with what its recovery found in the partitions.
    pub(crate) fn reconcile(&mut self, task: u32, stored: impl Iterator<Item = Delivery>) {
        self.entries.retain(|_, entry| *entry != (task, Custody::Pending));
        for delivery in stored {
            self.entries.entry(delivery).or_insert((task, Custody::Safe));
        }
    }

    /// The messages that `task` answers for, in order.
    pub(crate) fn of_task(&self, task: u32) -> impl Iterator<Item = &Delivery> {
        self.entries.iter().filter(move |(_, entry)| entry.0 == task).map(|(delivery, _)| delivery)
    }

    /// Notes that nothing sent to `task` before `now` is unread.
    pub(super) fn drained(&mut self, task: u32, now: Instant) {
        self.drained.insert(task, now);
        let since = *self.retired_since.get_or_insert(now);
        if self.drained.values().all(|&time| time >= since + REDELIVERY_GRACE) {
            self.retired[1] = std::mem::take(&mut self.retired[0]);
            self.retired_since = Some(now);
        }
    }

    pub(super) fn disconnected(&mut self, task: u32) {
        self.drained.remove(&task);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_acknowledged_message_is_remembered_until_every_task_has_read_what_it_was_sent() {
        let (mut held, start) = (Held::default(), Instant::now());
        let delivery = Delivery { bookmark: Bookmark::new(7, 1), queue: "jobs".into() };
        held.insert(delivery.clone(), 0, Custody::Safe);
        held.drained(1, start);
        held.retire(delivery.clone());
        assert_eq!(held.of_task(0).count(), 0);

        (1..10).for_each(|round| held.drained(0, start + REDELIVERY_GRACE * round));
        assert_eq!(held.custody(&delivery), Some(Custody::Safe));
        held.disconnected(1);
        (10..12).for_each(|round| held.drained(0, start + REDELIVERY_GRACE * round));
        assert_eq!(held.custody(&delivery), None);
    }
}
