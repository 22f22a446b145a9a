//! A group's offsets: those in force, and those that wait for a transaction to end.

mod commit;
mod fetch;
mod removal;

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::record::Outcome;
use kafka_proto::{Str, TopicId};

pub(crate) use self::commit::{Commit, Committer, NewOffset};
use super::record::OffsetValue;

/// A topic and a partition.
type Place = (Str, i32);

#[derive(Debug, Default)]
pub(super) struct Offsets {
    committed: BTreeMap<Place, Entry>,
    /// By producer id.
    pending: BTreeMap<i64, BTreeMap<Place, Entry>>,
    applied: u64,
}

#[derive(Debug)]
struct Entry {
    value: OffsetValue,
    /// Its rank in the log. The later record wins, even over one whose transaction ends after it,
    /// because that is the record that compaction keeps.
    rank: u64,
}

impl OffsetValue {
    /// Whether it is in this topic, rather than in an earlier one of the same name.
    pub(super) fn is_for(&self, topic: TopicId) -> bool {
        self.topic_id.is_zero() || self.topic_id == topic
    }
}

impl Offsets {
    pub(super) fn apply(
        &mut self,
        place: Place,
        value: Option<OffsetValue>,
        transaction: Option<i64>,
    ) {
        let Some(value) = value else {
            self.committed.remove(&place);
            return self.pending.retain(|_, offsets| {
                offsets.remove(&place);
                !offsets.is_empty()
            });
        };
        let offsets = match transaction {
            Some(producer_id) => self.pending.entry(producer_id).or_default(),
            None => &mut self.committed,
        };
        self.applied += 1;
        offsets.insert(place, Entry { value, rank: self.applied });
    }

    pub(super) fn end_transaction(&mut self, producer_id: i64, outcome: Outcome) {
        let offsets = self.pending.remove(&producer_id).filter(|_| outcome == Outcome::Commit);
        for (place, entry) in offsets.unwrap_or_default() {
            if self.committed.get(&place).is_none_or(|other| other.rank < entry.rank) {
                self.committed.insert(place, entry);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.committed.is_empty() && self.pending.is_empty()
    }

    pub(super) fn in_force(&self) -> Vec<(Place, OffsetValue)> {
        self.committed.iter().map(|(place, entry)| (place.clone(), entry.value.clone())).collect()
    }

    /// The topic of each offset in force.
    pub(super) fn topics(&self) -> impl Iterator<Item = (Str, TopicId)> {
        self.committed.iter().map(|(place, entry)| (place.0.clone(), entry.value.topic_id))
    }

    /// The places where an offset, in force or not, passes the test.
    pub(super) fn places(&self, test: impl Fn(&Place, &OffsetValue) -> bool) -> BTreeSet<Place> {
        let all = self.committed.iter().chain(self.pending.values().flatten());
        all.filter(|(place, entry)| test(place, &entry.value))
            .map(|(place, _)| place.clone())
            .collect()
    }

    fn is_pending(&self, place: &Place) -> bool {
        self.pending.values().any(|offsets| offsets.contains_key(place))
    }
}
