//! Reads a page of records in either direction, a batch at a time, through the log's indexes.
//!
//! The work is bounded by the page and not by the log. Everything here waits for the disk.

use std::ops::Range;

use bytes::Bytes;
use kafka_proto::record::{Batch, BatchError, BatchHeader};
use log_store::{Error, FileRange, Log, Result, Upto};
use serde::{Deserialize, Serialize};

use super::entry::{Detail, Entry, Kind, Transaction};

/// A reader stops, with a short page, once it has read and unpacked so much.
const ALLOWANCE_BYTES: usize = 16 << 20;
/// What a batch counts for at least. Compaction can leave a long run of empty ones.
const MIN_BATCH_BYTES: usize = 16 << 10;

/// Where a page lies. An offset outside the log stands for the nearer end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) enum Seek {
    From(i64),
    Before(i64),
    /// From the first record that has this time or a later one.
    Time(i64),
}

#[derive(Debug)]
pub(super) struct Page {
    /// From the log's start to its high watermark.
    pub(super) log: Range<i64>,
    /// An offset in here that no entry has holds nothing.
    pub(super) covers: Range<i64>,
    pub(super) entries: Vec<Entry>,
}

/// A batch that has been found, and not yet read.
struct Located {
    bytes: FileRange,
    next_offset: i64,
}

/// A batch whose checksum has not been checked.
struct Loaded {
    header: BatchHeader,
    bytes: Bytes,
}

/// Which records of a batch are wanted, if it has more.
#[derive(Clone, Copy)]
enum Keep {
    First(usize),
    Last(usize),
}

/// The reading that is done for one request.
#[derive(Default)]
pub(in crate::http::ui) struct Reader {
    pub(super) spent_bytes: usize,
    scratch: Vec<u8>,
}

impl Reader {
    pub(super) fn page(
        &mut self,
        log: &Log,
        seek: Seek,
        limit: usize,
        detail: Detail,
    ) -> Result<Page> {
        log.check()?;
        let offsets = log.offsets();
        let (start, end) = (offsets.start, offsets.high_watermark);
        let at = match seek {
            Seek::From(offset) | Seek::Before(offset) => offset,
            Seek::Time(time) => {
                log.offset_for_time(time, Upto::Offset(end))?.map_or(end, |found| found.offset)
            }
        };
        let at = at.min(end).max(start);
        let mut page = Page { log: start..end, covers: at..at, entries: Vec::new() };
        match seek {
            Seek::Before(_) => self.extend_back(log, &mut page, limit, detail)?,
            _ => self.extend_forward(log, &mut page, limit, detail)?,
        }
        judge_transactions(log, &mut page, offsets.last_stable)?;
        Ok(page)
    }

    /// The latest time in the first batch of data from `offset` on. It unpacks nothing.
    pub(in crate::http::ui) fn time_from(&mut self, log: &Log, offset: i64) -> Result<Option<i64>> {
        let offsets = log.offsets();
        let mut next = offset.max(offsets.start);
        while self.has_allowance()
            && let Some(found) = locate(log, next, offsets.high_watermark)?
        {
            let header = self.load(&found)?.header;
            // A consumer that has read everything is still behind the last marker.
            if !header.attributes.is_control() && header.record_count > 0 {
                return Ok(Some(header.max_timestamp).filter(|&time| time >= 0));
            }
            next = found.next_offset;
        }
        Ok(None)
    }

    fn extend_forward(
        &mut self,
        log: &Log,
        page: &mut Page,
        limit: usize,
        detail: Detail,
    ) -> Result<()> {
        while page.entries.len() < limit && self.has_allowance() {
            let Some(found) = locate(log, page.covers.end, page.log.end)? else {
                page.covers.end = page.log.end;
                break;
            };
            let (batch, room) = (self.load(&found)?, limit - page.entries.len());
            let within = page.covers.end..found.next_offset;
            page.entries.extend(self.entries(&batch, within, Keep::First(room), detail));
            let last = page.entries.get(limit - 1);
            page.covers.end = last.map_or(found.next_offset, |last| last.next_offset);
        }
        Ok(())
    }

    fn extend_back(
        &mut self,
        log: &Log,
        page: &mut Page,
        limit: usize,
        detail: Detail,
    ) -> Result<()> {
        while page.entries.len() < limit
            && page.covers.start > page.log.start
            && self.has_allowance()
        {
            let Some(batch) = self.batch_before(log, page)? else {
                page.covers.start = page.log.start;
                break;
            };
            let within = batch.header.base_offset.max(page.log.start)..page.covers.start;
            let room = limit - page.entries.len();
            page.entries
                .splice(..0, self.entries(&batch, within.clone(), Keep::Last(room), detail));
            let is_full = page.entries.len() == limit;
            page.covers.start = if is_full { page.entries[0].offset } else { within.start };
        }
        Ok(())
    }

    /// The last batch that starts before the page does.
    fn batch_before(&mut self, log: &Log, page: &Page) -> Result<Option<Loaded>> {
        let edge = page.covers.start;
        // Only where the page began can its edge lie inside a batch.
        let may_be_it = |found: &Located| found.next_offset == edge || page.covers.is_empty();
        if let Some(found) = locate(log, edge - 1, page.log.end)?.filter(may_be_it) {
            let batch = self.load(&found)?;
            if batch.header.base_offset < edge {
                return Ok(Some(batch));
            }
        }
        // Compaction has left a gap, of any width. A log can only be asked what follows an offset,
        // so the other side is found by bisection.
        let (mut unknown, mut best) = (page.log.start..edge - 1, None);
        while !unknown.is_empty() {
            let middle = unknown.start.midpoint(unknown.end);
            match locate(log, middle, edge)? {
                Some(found) => (unknown.start, best) = (found.next_offset, Some(found)),
                None => unknown.end = middle,
            }
        }
        best.map(|found| self.load(&found)).transpose()
    }

    fn has_allowance(&self) -> bool {
        self.spent_bytes < ALLOWANCE_BYTES
    }

    fn load(&mut self, found: &Located) -> Result<Loaded> {
        let bytes = found.bytes.read()?;
        self.spent_bytes += bytes.len().max(MIN_BATCH_BYTES);
        let header = BatchHeader::parse(&bytes).map_err(|error| Error::Rejected(error.into()))?;
        Ok(Loaded { header, bytes })
    }

    /// A damaged batch becomes one entry, so that the records round it can still be seen.
    fn entries(
        &mut self,
        batch: &Loaded,
        within: Range<i64>,
        keep: Keep,
        detail: Detail,
    ) -> Vec<Entry> {
        let unpacked = unpack(&batch.bytes, &mut self.scratch, &within, keep, detail);
        self.spent_bytes += self.scratch.len();
        self.scratch.clear();
        unpacked.unwrap_or_else(|error| {
            let header = &batch.header;
            let lost = within.start.max(header.base_offset)..within.end.min(header.next_offset());
            vec![Entry::unreadable(header, lost, &error)]
        })
    }
}

/// The first batch that has `offset` or a later one, if all of it lies below `end`.
fn locate(log: &Log, offset: i64, end: i64) -> Result<Option<Located>> {
    let fetched = log.fetch(offset, Upto::Offset(end), 1, true)?;
    Ok(fetched.range.map(|bytes| Located { bytes, next_offset: fetched.next_offset }))
}

fn unpack(
    bytes: &[u8],
    scratch: &mut Vec<u8>,
    within: &Range<i64>,
    keep: Keep,
    detail: Detail,
) -> Result<Vec<Entry>, BatchError> {
    let batch = Batch::parse(bytes)?;
    let kind = match batch.marker()? {
        Some(marker) => marker.outcome.into(),
        None if batch.header().attributes.is_control() => Kind::Control,
        None => Kind::Record,
    };
    let records = batch.records(scratch)?;
    let mut present = 0_usize;
    for record in records.clone() {
        present += usize::from(within.contains(&record?.offset));
    }
    let (skip, take) = match keep {
        Keep::First(count) => (0, count),
        Keep::Last(count) => (present.saturating_sub(count), count),
    };
    let kept = records.flatten().filter(|record| within.contains(&record.offset));
    let entry = |record| Entry::new(kind, batch.header(), &record, detail);
    Ok(kept.skip(skip).take(take).map(entry).collect())
}

fn judge_transactions(log: &Log, page: &mut Page, last_stable: i64) -> Result<()> {
    let is_in_one =
        |entry: &Entry| entry.kind == Kind::Record && entry.batch.attributes.is_transactional();
    if !page.entries.iter().any(is_in_one) {
        return Ok(());
    }
    // In this order, a transaction that is aborted meanwhile is in one of the lists at least.
    let producers = if page.covers.end > last_stable { log.producers() } else { Vec::new() };
    let aborted = log.aborted_transactions(page.covers.clone())?;
    for entry in page.entries.iter_mut().filter(|entry| is_in_one(entry)) {
        let (id, offset) = (entry.batch.producer.id, entry.offset);
        let is_aborted = aborted.iter().any(|abort| {
            abort.producer_id == id && (abort.first_offset..abort.last_offset).contains(&offset)
        });
        let writer = producers.iter().find(|active| active.producer.id == id);
        entry.transaction = Some(match writer.and_then(|writer| writer.open_transaction) {
            _ if is_aborted => Transaction::Aborted,
            Some(first) if first <= offset => Transaction::Open,
            _ => Transaction::Committed,
        });
    }
    Ok(())
}
