//! Finding batches in a segment, by offset and by time.

use std::ops::{ControlFlow, Range};

use kafka_proto::record::BatchError;
use parking_lot::Mutex;

use super::entries::{OffsetEntry, TimeEntry};
use super::scan::unreadable;
use super::{Contents, Fault, Located, Scanner, Segment, SegmentFiles};
use crate::{AbortedTransaction, Error, Offset, Position, TimedOffset};

/// Any number of clients can look up a time at once. So the batches that unpack to more than this
/// take turns, in the whole process.
const SMALL_UNPACK_BYTES: usize = 4 << 20;
static LARGE_UNPACK: Mutex<()> = Mutex::new(());

/// Whole batches that lie end to end.
#[derive(Debug, Clone)]
pub(crate) struct Span {
    pub(crate) bytes: Range<Position>,
    pub(crate) next_offset: Offset,
}

/// What a read may return.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Budget {
    pub(crate) below: Offset,
    pub(crate) max_bytes: u64,
    pub(crate) at_least_one: bool,
}

/// Starts at an index entry, if the log agrees with it, or else at the first batch.
pub(super) fn scan_from(
    files: &SegmentFiles,
    entry: Option<OffsetEntry>,
    size: Position,
) -> Result<Scanner<'_>, Fault> {
    let Some(entry) = entry else { return Ok(Scanner::new(files, 0..size)?) };
    let mut scanner = Scanner::new(files, entry.position..size)?;
    match scanner.peek() {
        // Not equality: a Kafka follower writes one entry for several batches.
        Ok(Some(batch)) if batch.header.last_offset() <= entry.offset => Ok(scanner),
        // If it is the log that is wrong, rebuilding the index will find that out.
        Ok(_) | Err(Error::Damaged { .. }) => Err(files.bad_index()),
        Err(error) => Err(error.into()),
    }
}

impl Contents {
    /// Starts at or shortly before the batch that has `offset`.
    fn seek<'a>(&self, files: &'a SegmentFiles, offset: Offset) -> Result<Scanner<'a>, Fault> {
        let entry = self.offsets.last_where(files, |entry| entry.offset <= offset)?;
        // Taken second, so that it covers the entry even if an append has just added that.
        scan_from(files, entry, self.extent().size)
    }

    /// The batch that has an offset which an index has named.
    pub(super) fn find<'a>(
        &self,
        files: &'a SegmentFiles,
        offset: Offset,
    ) -> Result<(Scanner<'a>, Located), Fault> {
        let mut scanner = self.seek(files, offset)?;
        let batch = scanner.reach(offset)?.ok_or_else(|| files.bad_index())?;
        Ok((scanner, batch))
    }

    /// Starts after the batch that an entry of the time index names, if the log agrees with it.
    pub(super) fn seek_time<'a>(
        &self,
        files: &'a SegmentFiles,
        entry: TimeEntry,
    ) -> Result<Scanner<'a>, Fault> {
        let (scanner, batch) = self.find(files, entry.offset)?;
        if batch.header.max_timestamp == entry.timestamp {
            Ok(scanner)
        } else {
            Err(files.bad_index())
        }
    }
}

impl Segment {
    /// As many batches as `budget` allows, which may be none, from the first that has `from` or a
    /// later offset. `None` if the segment has no such batch.
    pub(crate) fn span(&self, from: Offset, budget: Budget) -> Result<Option<Span>, Fault> {
        self.look(|contents| {
            let mut scanner = contents.seek(&self.files, from)?;
            let Some(first) = scanner.reach(from)? else { return Ok(None) };
            let start = first.position;
            let least = if budget.at_least_one { first.end() } else { start };
            let limit = start.saturating_add(budget.max_bytes).max(least);
            let fits =
                |batch: &Located| batch.end() <= limit && batch.header.last_offset() < budget.below;
            if !fits(&first) {
                return Ok(Some(Span { bytes: start..start, next_offset: from }));
            }
            let extent = contents.extent();
            if extent.size <= limit && extent.end <= budget.below {
                return Ok(Some(Span { bytes: start..extent.size, next_offset: extent.end }));
            }

            let mut span =
                Span { bytes: start..first.end(), next_offset: first.header.next_offset() };
            let within =
                |entry: &OffsetEntry| entry.position <= limit && entry.offset < budget.below;
            let skip_to = contents.offsets.last_where(&self.files, within)?;
            if let Some(entry) = skip_to.filter(|entry| entry.position > first.end()) {
                scanner = scan_from(&self.files, Some(entry), contents.extent().size)?;
                let next = scanner.peek()?.ok_or_else(|| self.files.bad_index())?;
                span = Span { bytes: start..next.position, next_offset: next.header.base_offset };
            }
            while let Some(batch) = scanner.next()?.filter(fits) {
                span = Span { bytes: start..batch.end(), next_offset: batch.header.next_offset() };
            }
            Ok(Some(span))
        })
    }

    /// Where the segment would end without the batches that reach `offset`.
    pub(crate) fn boundary_below(&self, offset: Offset) -> Result<(Offset, Position), Fault> {
        self.look(|contents| {
            let mut scanner = contents.seek(&self.files, offset - 1)?.below(offset);
            let mut boundary = (self.base(), 0);
            while let Some(batch) = scanner.next()? {
                boundary = (batch.header.next_offset(), batch.end());
            }
            Ok(boundary)
        })
    }

    /// The first record among `offsets` whose time is at least `timestamp`.
    pub(crate) fn first_at_or_after(
        &self,
        timestamp: i64,
        offsets: Range<Offset>,
    ) -> Result<Option<TimedOffset>, Fault> {
        self.look(|contents| {
            if contents.extent().newest.is_none_or(|newest| newest.timestamp < timestamp) {
                return Ok(None);
            }
            let scanner =
                match contents.times.last_where(&self.files, |e| e.timestamp < timestamp)? {
                    Some(entry) if entry.offset >= offsets.start => {
                        contents.seek_time(&self.files, entry)?
                    }
                    _ => contents.seek(&self.files, offsets.start)?,
                };
            self.find_record(scanner, &offsets, timestamp, ControlFlow::Break(()))
        })
    }

    /// The latest time of any record from offset `from` on.
    pub(crate) fn newest_timestamp(&self, from: Offset) -> Result<Option<i64>, Fault> {
        self.look(|contents| {
            if from <= self.base() {
                return Ok(contents.extent().newest.map(|newest| newest.timestamp));
            }
            // The index may speak of a deleted record, so the rest has to be read.
            let scanner = contents.seek(&self.files, from)?;
            let found =
                self.find_record(scanner, &(from..Offset::MAX), 0, ControlFlow::Continue(()))?;
            Ok(found.map(|found| found.timestamp))
        })
    }

    /// Finds a record with at least time `earliest`, and then stops or looks for later times.
    fn find_record(
        &self,
        mut scanner: Scanner<'_>,
        offsets: &Range<Offset>,
        mut earliest: i64,
        then: ControlFlow<()>,
    ) -> Result<Option<TimedOffset>, Fault> {
        let mut found = None;
        while let Some(at) = scanner.reach(offsets.start)? {
            if at.header.base_offset >= offsets.end {
                break;
            }
            if at.header.max_timestamp < earliest {
                continue;
            }
            let failed = |error| unreadable(&self.files, at.position, error);
            let leader_epoch = at.header.leader_epoch;
            let batch = scanner.batch(&at)?;
            // In this order, so that the memory is freed before the turn ends.
            let _turn;
            let mut scratch = Vec::new();
            let records = match batch.records_within(&mut scratch, SMALL_UNPACK_BYTES) {
                Err(BatchError::TooLarge { .. }) => {
                    scratch = Vec::new();
                    _turn = LARGE_UNPACK.lock();
                    batch.records(&mut scratch)
                }
                small => small,
            };
            for record in records.map_err(failed)? {
                let (offset, timestamp) =
                    record.map(|r| (r.offset, r.timestamp)).map_err(failed)?;
                if timestamp >= earliest && offsets.contains(&offset) {
                    found = Some(TimedOffset { offset, timestamp, leader_epoch });
                    if then.is_break() {
                        return Ok(found);
                    }
                    earliest = timestamp.saturating_add(1);
                }
            }
        }
        Ok(found)
    }

    /// Adds the transactions that were aborted in this segment and overlap `offsets`. Breaks if no
    /// later segment can have one.
    pub(crate) fn collect_aborts(
        &self,
        offsets: &Range<Offset>,
        into: &mut Vec<AbortedTransaction>,
    ) -> Result<ControlFlow<()>, Fault> {
        if !self.may_have_aborts {
            return Ok(ControlFlow::Continue(()));
        }
        self.look(|contents| {
            contents.aborts.visit_from(&self.files, offsets.start, |abort| {
                if abort.first_offset < offsets.end {
                    into.push(abort);
                }
                match abort.last_stable_offset >= offsets.end {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            })
        })
    }
}
