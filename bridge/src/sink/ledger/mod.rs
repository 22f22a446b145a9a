//! Which records are still to be published, and under which sequence numbers. No I/O.
//!
//! AMPS drops a publish whose number its client name has used. So offsets get their numbers here,
//! and the ledger is stored, before they are sent: whoever sends them again uses the same ones.
//!
//! Each offset of a partition is in one state: new, in a lane's span, refused, owed, or done with.

mod planning;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use kafka_proto::TopicId;

pub(super) use self::stored::{Entries, Key};
use super::runs::Runs;
use crate::partitions::{Cursor, PartitionId};

/// The state of one sink connector.
#[derive(Debug, Default)]
pub(super) struct Ledger {
    places: BTreeMap<PartitionId, Place>,
    /// By client name.
    lanes: BTreeMap<String, Lane>,
    unsaved: BTreeSet<Key>,
    /// Whether some change should not wait for the next routine save.
    is_urgent: bool,
}

/// How far one partition has got.
#[derive(Debug)]
struct Place {
    topic_id: TopicId,
    /// The first offset that has never had a number.
    next: i64,
    /// Offsets below `next` that need a new number.
    owed: Runs,
    /// Whether AMPS refused one of those. It is tried alone, or each restart of a failed task would
    /// let another window of records overtake it.
    is_suspect: bool,
}

/// The sequence numbers of one client name.
#[derive(Debug, Default)]
struct Lane {
    /// The highest number that has been given out.
    last: i64,
    /// The highest that AMPS has reported persisted.
    persisted: i64,
    /// What is numbered and not yet persisted, by first number.
    spans: BTreeMap<i64, Span>,
    /// What AMPS has refused, until the task has dealt with it.
    refused: BTreeMap<PartitionId, Runs>,
    /// Numbers up to this are known to be saved, and so may be sent.
    cleared: i64,
}

/// Each offset has a number, also one with no record to publish. The numbers therefore stay the
/// same whatever compaction removes.
#[derive(Debug, Clone)]
struct Span {
    partition: PartitionId,
    offsets: Range<i64>,
}

impl Span {
    fn len(&self) -> i64 {
        self.offsets.end - self.offsets.start
    }
}

impl Lane {
    /// Makes a span start at `number`, if one has it.
    fn split_at(&mut self, number: i64) {
        if let Some((first, span)) = self.spans.range_mut(..number).next_back()
            && number - first < span.len()
        {
            let offset = span.offsets.start + (number - first);
            let rest = Span { offsets: offset..span.offsets.end, ..span.clone() };
            span.offsets.end = offset;
            self.spans.insert(number, rest);
        }
    }

    /// The lowest offsets that it holds back, in no order.
    fn holdings(&self) -> impl Iterator<Item = (&PartitionId, i64)> {
        let refused = self.refused.iter().filter_map(|(at, runs)| Some((at, runs.first()?.start)));
        self.spans.values().map(|span| (&span.partition, span.offsets.start)).chain(refused)
    }
}

/// Offsets to publish, from `from` up to `end`. The first has the number `sequence`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Work {
    pub(super) sequence: i64,
    pub(super) from: Cursor,
    pub(super) end: i64,
}

impl Work {
    pub(super) fn sequence_of(&self, offset: i64) -> i64 {
        self.sequence + (offset - self.from.offset)
    }
}

/// What follows from the sequence number in the answer to a logon.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Greeting {
    /// No number from here on has been sent before.
    pub(super) fresh_from: i64,
    /// Someone else has used the name, so this many offsets lost their numbers.
    pub(super) renumbered: i64,
    /// The offsets whose numbers the server has passed. It either has their records or refused them.
    pub(super) in_doubt: BTreeMap<PartitionId, Range<i64>>,
    /// The server lacks numbers up to this one, which were reported persisted.
    pub(super) lacks: Option<i64>,
}

impl Ledger {
    fn change_lane(&mut self, name: &str) -> &mut Lane {
        self.unsaved.insert(Key::Lane(name.to_owned()));
        self.lanes.entry(name.to_owned()).or_default()
    }

    fn change_place(&mut self, partition: &PartitionId) -> &mut Place {
        self.unsaved.insert(Key::Place(partition.clone()));
        self.places.get_mut(partition).expect("whatever is held has a place")
    }

    fn cursor(&self, partition: &PartitionId, offset: i64) -> Cursor {
        Cursor { partition: partition.clone(), topic_id: self.places[partition].topic_id, offset }
    }

    pub(super) fn is_urgent(&self) -> bool {
        self.is_urgent
    }

    pub(super) fn topic_id(&self, partition: &PartitionId) -> Option<TopicId> {
        self.places.get(partition).map(|place| place.topic_id)
    }

    /// The client names with publishes that are not known to be persisted.
    pub(super) fn busy_lanes(&self) -> impl Iterator<Item = &str> {
        self.lanes.iter().filter(|(_, lane)| !lane.spans.is_empty()).map(|(name, _)| &**name)
    }

    /// For each partition, the offset below which all is persisted or was passed over on request.
    pub(super) fn positions(&self) -> BTreeMap<PartitionId, Cursor> {
        let heads = self.places.iter().map(|(at, it)| (at.clone(), self.cursor(at, it.head())));
        let mut positions: BTreeMap<_, _> = heads.collect();
        for (partition, offset) in self.lanes.values().flat_map(Lane::holdings) {
            let position = positions.get_mut(partition).expect("whatever is held has a place");
            position.offset = position.offset.min(offset);
        }
        positions
    }

    /// Drops all that is known of a partition. The numbers that it had are never used again.
    pub(super) fn forget(&mut self, partition: &PartitionId) {
        if self.places.remove(partition).is_none() {
            return;
        }
        self.unsaved.insert(Key::Place(partition.clone()));
        for (name, lane) in &mut self.lanes {
            if lane.holdings().any(|(held, _)| held == partition) {
                lane.spans.retain(|_, span| span.partition != *partition);
                lane.refused.remove(partition);
                self.unsaved.insert(Key::Lane(name.clone()));
            }
        }
    }

    /// Makes all from the cursor on new, whether or not it has been published.
    pub(super) fn seek(&mut self, Cursor { partition, topic_id, offset }: Cursor) {
        self.forget(&partition);
        self.unsaved.insert(Key::Place(partition.clone()));
        let place = Place { topic_id, next: offset, owed: Runs::default(), is_suspect: false };
        self.places.insert(partition, place);
    }

    /// Takes in `held`, the last number that a server has for this name.
    ///
    /// It settles nothing: the server may hold what its replicas do not, and may have refused an
    /// earlier number. Nothing is sent until the next save, which a replaced process cannot make.
    pub(super) fn greet(&mut self, name: &str, held: i64) -> Greeting {
        let lane = self.change_lane(name);
        let lacks = (held < lane.persisted).then_some(lane.persisted);
        let is_overtaken = held > lane.last;
        (lane.last, lane.persisted) = (lane.last.max(held), lane.persisted.min(held));
        lane.cleared = 0;
        let fresh_from = lane.last + 1;
        self.is_urgent = true;
        // The server would drop these numbers without ever having had their messages.
        let renumbered = if is_overtaken { self.recall_from(name, 0) } else { 0 };
        let mut in_doubt = BTreeMap::<_, Range<i64>>::new();
        for (first, span) in self.lanes[name].spans.range(..=held) {
            let Range { start, end } = span.offsets;
            let end = end.min(start.saturating_add(held + 1 - first));
            let all = in_doubt.entry(span.partition.clone()).or_insert(start..end);
            *all = all.start.min(start)..all.end.max(end);
        }
        Greeting { fresh_from, renumbered, in_doubt, lacks }
    }

    /// The first offsets with a number from `sequence` on that may be sent.
    pub(super) fn work(&self, name: &str, sequence: i64) -> Option<Work> {
        let lane = self.lanes.get(name)?;
        let has_more = |&(first, span): &(&i64, &Span)| first + span.len() > sequence;
        let around = lane.spans.range(..=sequence).next_back().filter(has_more);
        let (&first, span) = around.or_else(|| lane.spans.range(sequence..).next())?;
        let (skipped, cleared) = ((sequence - first).max(0), lane.cleared + 1 - first);
        (skipped < cleared).then(|| Work {
            sequence: first + skipped,
            from: self.cursor(&span.partition, span.offsets.start + skipped),
            end: span.offsets.start + span.len().min(cleared),
        })
    }

    /// All below the number `frontier` is done with. AMPS has reported `persisted` itself.
    pub(super) fn settle(&mut self, name: &str, frontier: i64, persisted: i64) {
        let first = self.lanes.get(name).and_then(|lane| lane.spans.keys().next());
        if first.is_none_or(|&first| first >= frontier) {
            return;
        }
        let lane = self.change_lane(name);
        lane.persisted = lane.persisted.max(persisted.min(lane.last));
        lane.split_at(frontier);
        let rest = lane.spans.split_off(&frontier);
        for span in std::mem::replace(&mut lane.spans, rest).into_values() {
            self.acquit(&span.partition);
        }
    }

    fn acquit(&mut self, partition: &PartitionId) {
        if self.places[partition].is_suspect {
            self.change_place(partition).is_suspect = false;
        }
    }

    /// Sets a refused publish aside, where it holds the position back, and says which record it is.
    pub(super) fn refuse(&mut self, name: &str, sequence: i64) -> Option<Cursor> {
        let lane = self.change_lane(name);
        lane.split_at(sequence);
        lane.split_at(sequence + 1);
        let Span { partition, offsets } = lane.spans.remove(&sequence)?;
        lane.refused.entry(partition.clone()).or_default().insert(offsets.clone());
        self.is_urgent = true;
        Some(self.cursor(&partition, offsets.start))
    }

    /// Passes over a refused record.
    pub(super) fn forgive(&mut self, name: &str, Cursor { partition, offset, .. }: &Cursor) {
        let lane = self.change_lane(name);
        if let Some(refused) = lane.refused.get_mut(partition) {
            refused.remove(*offset..offset + 1);
            if refused.is_empty() {
                lane.refused.remove(partition);
            }
            self.acquit(partition);
        }
    }

    /// Has the refused records that were not passed over tried again.
    pub(super) fn retry_refused(&mut self, name: &str) {
        if self.lanes.get(name).is_none_or(|lane| lane.refused.is_empty()) {
            return;
        }
        for (partition, refused) in std::mem::take(&mut self.change_lane(name).refused) {
            let place = self.change_place(&partition);
            place.is_suspect = true;
            refused.iter().for_each(|run| place.owed.insert(run));
        }
    }

    /// Takes back the numbers from `sequence` on, and says how many there were. Their offsets will
    /// get new ones, so any that AMPS has already would be published twice.
    pub(super) fn recall_from(&mut self, name: &str, sequence: i64) -> i64 {
        let lane = self.change_lane(name);
        lane.split_at(sequence);
        let spans = lane.spans.split_off(&sequence);
        self.owe(spans.into_values())
    }

    /// The partitions that a lane has spans in, and that do not exist.
    pub(super) fn missing(
        &self,
        name: &str,
        exists: impl Fn(&PartitionId, TopicId) -> bool,
    ) -> BTreeSet<PartitionId> {
        let spans = self.lanes.get(name).into_iter().flat_map(|lane| lane.spans.values());
        let missing = spans.map(|span| &span.partition);
        missing.filter(|at| !exists(at, self.places[*at].topic_id)).cloned().collect()
    }

    /// Takes back the numbers of partitions that cannot be read, so that they hold up no others.
    pub(super) fn recall_missing(
        &mut self,
        name: &str,
        exists: impl Fn(&PartitionId, TopicId) -> bool,
    ) -> BTreeSet<PartitionId> {
        let missing = self.missing(name, exists);
        if !missing.is_empty() {
            let spans = &mut self.change_lane(name).spans;
            let recalled = spans.extract_if(.., |_, span| missing.contains(&span.partition));
            let recalled: Vec<_> = recalled.map(|(_, span)| span).collect();
            self.owe(recalled);
        }
        missing
    }

    fn owe(&mut self, spans: impl IntoIterator<Item = Span>) -> i64 {
        let owe = |span: Span| {
            self.change_place(&span.partition).owed.insert(span.offsets.clone());
            span.len()
        };
        spans.into_iter().map(owe).sum()
    }
}
