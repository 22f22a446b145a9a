//! One group, of either kind.

use std::time::{Duration, Instant};

use super::Turn;
use super::classic::Classic;
use super::consumer::Consumer;
use super::offsets::Offsets;
use super::record::{Change, ConsumerChange};

#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) kind: Kind,
    /// They stay when the group changes its kind.
    pub(super) offsets: Offsets,
    /// The group's entry among the shard's alarms.
    pub(super) alarm: Option<Instant>,
}

#[derive(Debug)]
pub(super) enum Kind {
    /// A group that only stores offsets is a classic one that has never had a member.
    Classic(Classic),
    Consumer(Consumer),
}

impl Default for Kind {
    fn default() -> Self {
        Self::Classic(Classic::default())
    }
}

impl Group {
    /// Compaction may have taken any record but the last of its key, so none can rely on another:
    /// a value makes the group of its kind, and a tombstone for what is not there does nothing.
    pub(super) fn apply(&mut self, change: Change, transaction: Option<i64>) {
        match (change, &mut self.kind) {
            (Change::Offset(place, value), _) => self.offsets.apply(place, value, transaction),

            (Change::Classic(Some(value)), Kind::Classic(classic)) => classic.apply(value),
            (Change::Classic(None), Kind::Consumer(_)) => {}
            (Change::Classic(None), Kind::Classic(_)) => self.kind = Kind::default(),
            (change @ Change::Classic(Some(_)), Kind::Consumer(_)) => {
                self.kind = Kind::default();
                self.apply(change, transaction);
            }

            (Change::Consumer(ConsumerChange::Epoch(None)), Kind::Consumer(_)) => {
                self.kind = Kind::default();
            }
            (Change::Consumer(change), Kind::Consumer(consumer)) => consumer.apply(change),
            (Change::Consumer(change), Kind::Classic(_)) if change.is_tombstone() => {}
            (change @ Change::Consumer(_), Kind::Classic(_)) => {
                self.kind = Kind::Consumer(Consumer::default());
                self.apply(change, transaction);
            }
        }
    }

    pub(super) fn write(&mut self, turn: &mut Turn<'_>, change: Change) {
        turn.store(change.clone());
        self.apply(change, None);
    }

    /// Forgets all but the offsets.
    pub(super) fn disband(&mut self, turn: &mut Turn<'_>) {
        let tombstones = match &self.kind {
            Kind::Classic(classic) if classic.is_stored() => vec![Change::Classic(None)],
            Kind::Classic(_) => Vec::new(),
            Kind::Consumer(consumer) => consumer.tombstones().map(Change::Consumer).collect(),
        };
        tombstones.into_iter().for_each(|tombstone| self.write(turn, tombstone));
        self.kind = Kind::default();
    }

    pub(super) fn has_members(&self) -> bool {
        match &self.kind {
            Kind::Classic(classic) => classic.has_members(),
            Kind::Consumer(consumer) => consumer.has_members(),
        }
    }

    /// Whether the log has nothing of it.
    pub(super) fn is_vacant(&self) -> bool {
        self.offsets.is_empty() && matches!(&self.kind, Kind::Classic(group) if !group.is_stored())
    }

    pub(super) fn resume(&mut self, unattended: Duration, turn: &mut Turn<'_>) {
        match &mut self.kind {
            Kind::Classic(classic) => classic.resume(turn, unattended),
            Kind::Consumer(consumer) => consumer.resume(turn, unattended),
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        match &self.kind {
            Kind::Classic(classic) => classic.next_deadline(),
            Kind::Consumer(consumer) => consumer.next_deadline(),
        }
    }

    pub(super) fn handle_timeout(&mut self, turn: &mut Turn<'_>) {
        match &mut self.kind {
            Kind::Classic(classic) => classic.handle_timeout(turn),
            Kind::Consumer(consumer) => consumer.handle_timeout(turn),
        }
    }
}
