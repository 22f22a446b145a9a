//! A queue: each message is leased to one subscription at a time, until someone acknowledges it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use amps_proto::{Bookmark, Timestamp};

use super::later;
use super::topic::{Record, Topic};
use crate::{QueueConfig, QueueStats};

/// Identifies a subscription among all those of the instance, past and present.
pub(super) type Holder = u64;

/// What a `sow_delete` asks for a queue's message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Settlement {
    Acknowledge,
    Cancel,
    Expire,
}

#[derive(Debug)]
struct Item {
    record: Arc<Record>,
    deliveries: u32,
    cancels: u32,
    lease: Option<(Holder, Option<Timestamp>)>,
}

/// How far one subscription has looked, so that it does not filter the same messages again.
#[derive(Debug, Default)]
pub(super) struct Scan {
    next: u64,
    returns_seen: u64,
}

/// Messages are numbered as they arrive, and one that returns takes its old place.
#[derive(Debug)]
pub(super) struct Queue {
    pub(super) topic: Arc<Topic>,
    pub(super) config: QueueConfig,
    items: BTreeMap<u64, Item>,
    numbers: HashMap<Bookmark, u64>,
    ready: BTreeSet<u64>,
    held: HashMap<Holder, BTreeSet<u64>>,
    lease_ends: BTreeSet<(Timestamp, u64)>,
    arrivals: u64,
    returns: u64,
    bytes: usize,
    counts: QueueStats,
}

impl Queue {
    pub(super) fn new(topic: Arc<Topic>, config: QueueConfig) -> Self {
        Self {
            topic,
            config,
            items: BTreeMap::new(),
            numbers: HashMap::new(),
            ready: BTreeSet::new(),
            held: HashMap::new(),
            lease_ends: BTreeSet::new(),
            arrivals: 0,
            returns: 0,
            bytes: 0,
            counts: QueueStats::default(),
        }
    }

    pub(super) fn is_fed_by(&self, topic: &Topic) -> bool {
        self.topic.underlying.as_ref() == Some(&topic.name)
            && self.topic.message_type == topic.message_type
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn stats(&self) -> QueueStats {
        let depth = if self.config.at_most_once { self.ready.len() } else { self.items.len() };
        QueueStats { depth, unacknowledged: self.items.len() - self.ready.len(), ..self.counts }
    }

    pub(super) fn push(&mut self, bookmark: Bookmark, record: Arc<Record>) {
        self.bytes += record.size();
        self.items.insert(self.arrivals, Item { record, deliveries: 0, cancels: 0, lease: None });
        self.numbers.insert(bookmark, self.arrivals);
        self.ready.insert(self.arrivals);
        self.arrivals += 1;
    }

    pub(super) fn backlog(&self, holder: Holder) -> usize {
        self.held.get(&holder).map_or(0, BTreeSet::len)
    }

    /// Leases the oldest waiting message that `wanted` accepts, and says when the lease ends.
    pub(super) fn lease(
        &mut self,
        holder: Holder,
        scan: &mut Scan,
        now: Timestamp,
        mut wanted: impl FnMut(&Arc<Record>) -> bool,
    ) -> Option<(Arc<Record>, Option<Timestamp>)> {
        let from = if scan.returns_seen == self.returns { scan.next } else { 0 };
        let found =
            self.ready.range(from..).copied().find(|number| wanted(&self.items[number].record));
        *scan = Scan { next: found.unwrap_or(self.arrivals), returns_seen: self.returns };
        let number = found?;
        let item = self.items.get_mut(&number)?;
        let end =
            self.config.lease.filter(|_| !self.config.at_most_once).map(|lease| later(now, lease));
        self.counts.redelivered += u64::from(item.deliveries > 0);
        item.deliveries += 1;
        item.lease = Some((holder, end));
        self.ready.remove(&number);
        self.held.entry(holder).or_default().insert(number);
        self.lease_ends.extend(end.map(|end| (end, number)));
        Some((item.record.clone(), end))
    }

    /// Any client may settle any message. Says whether the queue held it.
    pub(super) fn settle(&mut self, bookmark: Bookmark, settlement: Settlement) -> bool {
        let Some(&number) = self.numbers.get(&bookmark) else { return false };
        match settlement {
            Settlement::Acknowledge => self.counts.acknowledged += 1,
            Settlement::Expire => self.counts.discarded += 1,
            Settlement::Cancel => {
                self.take_back(number, 1);
                return true;
            }
        }
        self.remove(number);
        true
    }

    /// Takes back everything that a departing subscription holds.
    pub(super) fn release(&mut self, holder: Holder) {
        for number in self.held.remove(&holder).unwrap_or_default() {
            self.take_back(number, 0);
        }
    }

    /// Takes back the messages whose leases have ended, and says whether there were any.
    pub(super) fn expire_leases(&mut self, now: Timestamp) -> bool {
        let ended: Vec<u64> =
            self.lease_ends.range(..=(now, u64::MAX)).map(|(_, number)| *number).collect();
        ended.iter().for_each(|&number| self.take_back(number, 0));
        !ended.is_empty()
    }

    fn take_back(&mut self, number: u64, cancels: u32) {
        let Some(item) = self.items.get_mut(&number).filter(|item| item.lease.is_some()) else {
            return;
        };
        item.cancels += cancels;
        let spent = self.config.max_deliveries.is_some_and(|most| item.deliveries >= most)
            || self.config.max_cancels.is_some_and(|most| item.cancels > most);
        if spent || self.config.at_most_once {
            self.counts.discarded += u64::from(spent);
            self.remove(number);
        } else {
            self.end_lease(number);
            self.ready.insert(number);
            self.returns += 1;
        }
    }

    fn end_lease(&mut self, number: u64) {
        let Some((holder, end)) = self.items.get_mut(&number).and_then(|item| item.lease.take())
        else {
            return;
        };
        if let Some(held) = self.held.get_mut(&holder) {
            held.remove(&number);
        }
        if let Some(end) = end {
            self.lease_ends.remove(&(end, number));
        }
    }

    fn remove(&mut self, number: u64) {
        self.end_lease(number);
        self.ready.remove(&number);
        if let Some(Item { record, .. }) = self.items.remove(&number) {
            self.bytes -= record.size();
            record.bookmark.and_then(|bookmark| self.numbers.remove(&bookmark));
        }
    }
}
