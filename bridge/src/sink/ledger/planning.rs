//! Which offsets get the next sequence numbers.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{Lane, Ledger, Place, Span};
use crate::partitions::{Cursor, PartitionId};

/// A lane is stored whole, so it gets no more spans while it has this many.
const MAX_SPANS: usize = 4096;

impl Place {
    /// The first offset that needs a number.
    pub(super) fn head(&self) -> i64 {
        self.owed.first().map_or(self.next, |run| run.start)
    }

    /// Up to `most` of the first offsets below `stable` that need a number.
    fn take(&mut self, stable: i64, most: i64) -> Range<i64> {
        let run = self.owed.first().unwrap_or(self.next..stable);
        let run = run.start..run.end.min(run.start.saturating_add(most)).max(run.start);
        self.owed.remove(run.clone());
        self.next = self.next.max(run.end);
        run
    }
}

impl Lane {
    fn room(&self, window: i64) -> i64 {
        match self.spans.len() {
            MAX_SPANS.. => 0,
            _ => window - self.spans.values().map(Span::len).sum::<i64>(),
        }
    }

    fn push(&mut self, span: Span) {
        let first = self.last + 1;
        self.last += span.len();
        match self.spans.iter_mut().next_back() {
            Some((start, last))
                if start + last.len() == first
                    && (&last.partition, last.offsets.end)
                        == (&span.partition, span.offsets.start) =>
            {
                last.offsets.end = span.offsets.end;
            }
            _ => drop(self.spans.insert(first, span)),
        }
    }
}

impl Ledger {
    /// Where this lane could go on in `partitions`, with at most `window` offsets unsettled.
    pub(in crate::sink) fn wanted(
        &self,
        name: &str,
        partitions: &[PartitionId],
        window: i64,
    ) -> Vec<Cursor> {
        let Some(lane) = self.lanes.get(name).filter(|lane| lane.room(window) > 0) else {
            return Vec::new();
        };
        // AMPS orders only the messages of one name, so a partition that has moved to this lane
        // waits until its last one is done with it.
        let others = self.lanes.iter().filter(|(other, _)| *other != name);
        let taken: BTreeSet<_> = others.flat_map(|(_, it)| it.holdings()).map(|it| it.0).collect();
        let free = partitions.iter().filter(|partition| !taken.contains(partition));
        let mut places: Vec<_> = free.filter_map(|at| self.places.get_key_value(at)).collect();

        let is_on_trial = |(partition, place): &(&PartitionId, &Place)| {
            place.is_suspect
                && (!place.owed.is_empty() || lane.holdings().any(|it| it.0 == *partition))
        };
        if places.iter().any(is_on_trial) {
            places.retain(|place| is_on_trial(place) && lane.holdings().next().is_none());
        }
        places.into_iter().map(|(partition, place)| self.cursor(partition, place.head())).collect()
    }

    /// Numbers what it can of the offers. Each is a partition that [`wanted`](Self::wanted) gave,
    /// and the offset below which its records will never change.
    pub(in crate::sink) fn plan(&mut self, name: &str, offers: &[(PartitionId, i64)], window: i64) {
        // The lane may have had news while the offers were gathered.
        let partitions: Vec<_> = offers.iter().map(|offer| offer.0.clone()).collect();
        let wanted = self.wanted(name, &partitions, window);
        let wanted: BTreeSet<_> = wanted.iter().map(|cursor| &cursor.partition).collect();
        let mut offers: Vec<_> = offers.iter().filter(|offer| wanted.contains(&offer.0)).collect();
        // The smallest go first, and what they leave of their share goes to the others.
        offers.sort_by_key(|(partition, stable)| stable - self.places[partition].head());

        let mut room = self.lanes.get(name).map_or(0, |lane| lane.room(window));
        for (done, (partition, stable)) in offers.iter().enumerate() {
            let left = (offers.len() - done) as i64;
            let place = &self.places[partition];
            let is_trial = place.is_suspect && !place.owed.is_empty();
            let mut share = if is_trial { 1 } else { (room + left - 1) / left };
            while share > 0
                && let offsets = self.change_place(partition).take(*stable, share)
                && !offsets.is_empty()
            {
                let span = Span { partition: partition.clone(), offsets };
                (share, room) = (share - span.len(), room - span.len());
                self.change_lane(name).push(span);
                self.is_urgent = true;
            }
        }
    }

    /// Notes that the partition's oldest offset is `start`, and gives the range that this cost.
    pub(in crate::sink) fn trim(&mut self, at: &PartitionId, start: i64) -> Option<Range<i64>> {
        let head = self.places.get(at).map(Place::head).filter(|&head| head < start)?;
        let place = self.change_place(at);
        place.owed.remove(head..start);
        place.next = place.next.max(start);
        Some(head..start)
    }
}
