//! What a log should hold, kept in a `Vec`, and the comparison of a log with that.

use std::collections::BTreeMap;

use log_store::record::{Batch, BatchBuilder, Outcome};
use log_store::{Log, Offset, Upto};

use crate::support::{batches, producer};

pub(super) const IDEMPOTENT: i64 = 1;
pub(super) const TRANSACTIONAL: i64 = 2;
pub(super) const NOBODY: i64 = -1;

/// How a log differs from its model.
pub(super) type Violation = String;

macro_rules! ensure {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Body {
    Data { key: u8, value: Option<Vec<u8>> },
    Marker(Outcome),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Entry {
    pub(super) batch_base: Offset,
    pub(super) epoch: i32,
    pub(super) producer_id: i64,
    pub(super) timestamp: i64,
    pub(super) body: Body,
}

/// An operation widens the bounds before it starts and narrows them when it succeeds, so they hold
/// wherever it is cut short.
#[derive(Debug, Default)]
pub(super) struct Model {
    /// By offset, from 0. The log may hold nothing else.
    pub(super) entries: Vec<Entry>,
    /// The log must reach this far, whatever happens.
    pub(super) synced: Offset,
    /// The log must reach this far unless the power or a sync fails.
    pub(super) written: Offset,
    pub(super) lowest_start: Offset,
    pub(super) highest_start: Offset,
    /// Compaction may have been at work below this offset.
    pub(super) compacted: Offset,
    /// Compaction has relied on what lies below this offset. A replica never cuts that.
    pub(super) relied_on: Offset,
    /// Whether the log is being created or deleted.
    pub(super) may_be_absent: bool,
}

impl Model {
    pub(super) fn end(&self) -> Offset {
        self.entries.len() as Offset
    }

    pub(super) fn at(&self, offset: Offset) -> &Entry {
        &self.entries[offset as usize]
    }

    /// The batch that starts at `base`, as its producer sends it.
    pub(super) fn batch(&self, base: Offset) -> Batch {
        let (earlier, rest) = self.entries.split_at(base as usize);
        let id = rest[0].producer_id;
        let mut builder = BatchBuilder::new();
        if id != NOBODY {
            let is_own =
                |entry: &&Entry| entry.producer_id == id && matches!(entry.body, Body::Data { .. });
            builder.set_producer(producer(id, 0), earlier.iter().filter(is_own).count() as i32);
        }
        if id == TRANSACTIONAL {
            builder.set_transactional();
        }
        for entry in rest.iter().take_while(|entry| entry.batch_base == base) {
            let Body::Data { key, value } = &entry.body else { unreachable!() };
            builder.push(entry.timestamp, Some(&[*key]), value.as_deref(), &[]);
        }
        builder.finish().unwrap()
    }

    /// `None` while the record's transaction is open.
    fn outcome(&self, offset: Offset) -> Option<Outcome> {
        if self.at(offset).producer_id != TRANSACTIONAL {
            return Some(Outcome::Commit);
        }
        self.entries[offset as usize..].iter().find_map(|entry| match entry.body {
            Body::Marker(outcome) => Some(outcome),
            Body::Data { .. } => None,
        })
    }

    /// The key and value at an offset, if they are committed.
    fn committed(&self, offset: Offset) -> Option<(u8, Option<&[u8]>)> {
        match &self.at(offset).body {
            Body::Data { key, value } if self.outcome(offset) == Some(Outcome::Commit) => {
                Some((*key, value.as_deref()))
            }
            _ => None,
        }
    }

    fn may_be_compacted_away(&self, offset: Offset) -> bool {
        let has_later = |key| {
            (offset + 1..self.compacted).any(|o| self.committed(o).is_some_and(|(k, _)| k == key))
        };
        offset < self.compacted
            && self.committed(offset).is_none_or(|(key, value)| value.is_none() || has_later(key))
    }

    /// Checks the log, and takes from it which way the operations in doubt went.
    pub(super) fn settle(&mut self, log: &Log, fetch_bytes: usize) -> Result<(), Violation> {
        log.check().map_err(|error| error.to_string())?;
        let offsets = log.offsets();
        let (start, end, least) = (offsets.start, offsets.end, self.synced.max(self.written));
        ensure!(end >= least, "the log ends at {end}, and has lost records up to {least}");
        ensure!(end <= self.end(), "the log ends at {end}, but records go only to {}", self.end());
        ensure!(end == self.end() || self.at(end).batch_base == end, "a batch is cut at {end}");
        let starts = self.lowest_start..=self.highest_start;
        ensure!(starts.contains(&start), "the log starts at {start}, not in {starts:?}");
        self.entries.truncate(end as usize);
        (self.synced, self.written) = (self.synced.max(offsets.synced), end);

        let stored = self.check_records(log, fetch_bytes)?;
        self.check_committed(log, &stored)?;
        self.check_times(log, &stored)?;
        self.check_resends(log)
    }

    /// Returns the offsets that have records.
    fn check_records(&self, log: &Log, fetch_bytes: usize) -> Result<Vec<Offset>, Violation> {
        let (start, mut stored, mut scratch) = (log.offsets().start, Vec::new(), Vec::new());
        for batch in batches(log, fetch_bytes).map_err(|error| error.to_string())? {
            let header = batch.header();
            for record in batch.records(&mut scratch).unwrap().map(Result::unwrap) {
                let body = match batch.marker().unwrap() {
                    Some(marker) => Body::Marker(marker.outcome),
                    None => Body::Data {
                        key: record.key.unwrap()[0],
                        value: record.value.map(Vec::from),
                    },
                };
                let (batch_base, epoch, producer_id) =
                    (header.base_offset, header.leader_epoch, header.producer.id);
                let found =
                    Entry { batch_base, epoch, producer_id, timestamp: record.timestamp, body };
                let offset = record.offset;
                ensure!(
                    self.entries.get(offset as usize) == Some(&found),
                    "invented at {offset}: {found:?}"
                );
                if offset >= start {
                    ensure!(
                        log.epoch_at(offset) == Some(epoch),
                        "the epoch of {offset} is not {epoch}"
                    );
                    stored.push(offset);
                }
            }
        }
        ensure!(stored.is_sorted_by(|a, b| a < b), "offsets out of order: {stored:?}");
        for offset in (start..self.end()).filter(|offset| stored.binary_search(offset).is_err()) {
            ensure!(self.may_be_compacted_away(offset), "lost {offset}: {:?}", self.at(offset));
        }
        Ok(stored)
    }

    fn check_committed(&self, log: &Log, stored: &[Offset]) -> Result<(), Violation> {
        let offsets = log.offsets();
        let first_open = |from| (from..self.end()).find(|&offset| self.outcome(offset).is_none());
        // Only a snapshot remembers an open transaction's deleted records, and it may be lost.
        let allowed = [0, offsets.start]
            .map(|from| first_open(from).unwrap_or(self.end()).max(offsets.start));
        let stable = offsets.last_stable;
        ensure!(allowed.contains(&stable), "stable to {stable}, not one of {allowed:?}");

        let read = log.reader(offsets.start).map(|record| record.map(|record| record.offset));
        let read: Vec<_> = read.collect::<Result<_, _>>().map_err(|error| error.to_string())?;
        let is_visible = |&offset: &Offset| offset < stable && self.committed(offset).is_some();
        let expected: Vec<_> = stored.iter().copied().filter(is_visible).collect();
        ensure!(read == expected, "a reader saw {read:?}, not {expected:?}");

        let table = |offsets: &mut dyn Iterator<Item = Offset>| {
            let mut table: BTreeMap<_, _> =
                offsets.filter_map(|offset| self.committed(offset)).collect();
            table.retain(|_, value| value.is_some());
            table
        };
        let is_same = table(&mut read.into_iter()) == table(&mut (offsets.start..stable));
        ensure!(is_same, "a deleted key has come back");
        Ok(())
    }

    fn check_times(&self, log: &Log, stored: &[Offset]) -> Result<(), Violation> {
        let first_at =
            |time| stored.iter().copied().find(|&offset| self.at(offset).timestamp >= time);
        let times = stored.iter().map(|&offset| self.at(offset).timestamp);
        for time in times.clone().step_by(5).flat_map(|time| [time, time + 1]) {
            let found = log.offset_for_time(time, Upto::End).map_err(|error| error.to_string())?;
            ensure!(
                found.map(|found| found.offset) == first_at(time),
                "time {time} gave {found:?}"
            );
        }
        let newest = log.newest_record().map_err(|error| error.to_string())?;
        ensure!(
            newest.map(|found| found.offset) == times.max().and_then(first_at),
            "newest is {newest:?}"
        );
        Ok(())
    }

    fn check_resends(&self, log: &Log) -> Result<(), Violation> {
        let bases = (log.offsets().start.max(self.compacted)..self.end()).rev();
        let own = bases.filter(|&base| {
            (self.at(base).batch_base, self.at(base).producer_id) == (base, IDEMPOTENT)
        });
        for base in own.take(5) {
            let resent = log.append_batch(self.batch(base));
            let is_known =
                resent.as_ref().is_ok_and(|found| found.duplicate && found.base_offset == base);
            ensure!(is_known, "resending the batch at {base} gave {resent:?}");
        }
        Ok(())
    }
}
