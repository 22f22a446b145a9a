//! Appending and reading records one by one, for programs that embed a log.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::record::{Batch, BatchBuilder, BatchError, BatchHeader, Batches, Header};

use super::{Appended, Fetched, FileRange, Log, Upto};
use crate::segment::{stored_records, unreadable};
use crate::validate::RecordCheck;
use crate::{Error, Offset, Rejection, Result, ValidBatch};

/// How much a [`Reader`] fetches at a time.
const FETCH_BYTES: usize = 256 << 10;
/// Once it has unpacked this much, it leaves the rest of what it fetched for later.
const UNPACK_BYTES: usize = 4 << 20;
/// The most that an append reserves before it has seen the records.
const MAX_GUESS_BYTES: usize = 1 << 20;
/// What lengths and deltas usually add to a record's key and value.
const RECORD_OVERHEAD_BYTES: usize = 16;

/// A record to append. Bytes or text convert into one that has only a value.
///
/// ```
/// use log_store::NewRecord;
///
/// let priced = NewRecord::new("101.5").key("IBM").timestamp(1_700_000_000_000);
/// let delisted = NewRecord::tombstone("XYZ");
/// ```
#[derive(Debug, Clone, Copy, Default)]
pub struct NewRecord<'a> {
    key: Option<&'a [u8]>,
    value: Option<&'a [u8]>,
    headers: &'a [Header<'a>],
    timestamp: Option<i64>,
}

impl<'a> NewRecord<'a> {
    /// A record with a value and no key.
    pub fn new(value: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { value: Some(value.as_ref()), ..Self::default() }
    }

    /// A record with no value, which has compaction remove its key.
    pub fn tombstone(key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self::default().key(key)
    }

    /// Gives it a key.
    #[must_use]
    pub fn key(self, key: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { key: Some(key.as_ref()), ..self }
    }

    /// Gives it headers.
    #[must_use]
    pub fn headers(self, headers: &'a [Header<'a>]) -> Self {
        Self { headers, ..self }
    }

    /// Gives it a time, in milliseconds since 1970, in place of the time of the append.
    #[must_use]
    pub fn timestamp(self, wall_ms: i64) -> Self {
        Self { timestamp: Some(wall_ms), ..self }
    }

    fn likely_size(&self) -> usize {
        let len = |field: Option<&[u8]>| field.map_or(0, <[u8]>::len);
        RECORD_OVERHEAD_BYTES + len(self.key) + len(self.value)
    }
}

impl<'a, T: AsRef<[u8]> + ?Sized> From<&'a T> for NewRecord<'a> {
    fn from(value: &'a T) -> Self {
        Self::new(value)
    }
}

/// A record that was read from a log. Its bytes may share a buffer with its neighbours', so copy
/// those that you keep for long.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredRecord {
    /// Its place in the log.
    pub offset: Offset,
    /// Milliseconds since 1970, or -1.
    pub timestamp: i64,
    /// The key, if it has one.
    pub key: Option<Bytes>,
    /// The value. A tombstone has none.
    pub value: Option<Bytes>,
    /// The names and values of its headers, in order.
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

impl Log {
    /// Appends records and returns their offsets. They form one batch, so a crash keeps all of
    /// them or none. Call [`Log::sync`] to be sure of all.
    pub fn append<'a>(
        &self,
        records: impl IntoIterator<Item = impl Into<NewRecord<'a>>>,
    ) -> Result<Range<Offset>> {
        let (now_ms, config) = (self.core.dir.data.wall_ms(), self.config());
        let mut records = records.into_iter().map(Into::<NewRecord>::into).peekable();
        let count = records.size_hint().0;
        let Some(first) = records.peek() else {
            let end = self.core.usable()?.tail.offset;
            return Ok(end..end);
        };
        // A buffer that has to grow copies the records again.
        let guess = count.saturating_mul(first.likely_size()).min(MAX_GUESS_BYTES);
        let mut builder = BatchBuilder::with_capacity(BatchHeader::LEN + guess);
        builder.set_compression(config.compression_type.unwrap_or_default());
        // Checked on the way in, so that the batch need not be read back.
        let mut check = RecordCheck::new(&config, now_ms);
        for NewRecord { key, value, headers, timestamp } in records {
            let timestamp = timestamp.unwrap_or(now_ms);
            check.record(builder.len() as i64, timestamp, key.is_some());
            builder.push(timestamp, key, value, headers);
        }
        let (newest, batch) = (check.finish()?, builder.finish().map_err(Rejection::from)?);
        let batch = ValidBatch::stamp(batch, newest, &config, now_ms)?;
        let appended = self.core.append(&[batch], None).remove(0)?;
        Ok(appended.base_offset..appended.last_offset + 1)
    }

    /// Validates a batch and appends it under the log's latest leader epoch.
    pub fn append_batch(&self, batch: Batch) -> Result<Appended> {
        self.core.append(&[self.validate(batch)?], None).remove(0)
    }

    /// Reads committed records from offset `from` on.
    pub fn reader(&self, from: Offset) -> Reader {
        Reader { log: self.clone(), fetch_from: from, ready: VecDeque::new(), failed: false }
    }

    /// Reads committed records from the first whose time is `wall_ms` or later, or from the end if
    /// none is.
    pub fn reader_since(&self, wall_ms: i64) -> Result<Reader> {
        let end = self.offsets().last_stable;
        let found = self.offset_for_time(wall_ms, Upto::Offset(end))?;
        Ok(self.reader(found.map_or(end, |found| found.offset)))
    }
}

/// Reads a log's committed records in order, checking each batch's checksum. It skips transaction
/// markers and aborted records.
///
/// As an iterator it ends where the log does, or after an error, and goes on if asked again.
/// [`Reader::next_within`] waits for more.
#[derive(Debug)]
pub struct Reader {
    log: Log,
    fetch_from: Offset,
    ready: VecDeque<StoredRecord>,
    failed: bool,
}

impl Reader {
    /// The offset to give [`Log::reader`] to carry on from here.
    pub fn offset(&self) -> Offset {
        self.ready.front().map_or(self.fetch_from, |next| next.offset)
    }

    /// The next record, or `None` if none is committed within `timeout`.
    ///
    /// It wakes as soon as one is, and fails with [`Error::Closed`] when the store is closed.
    pub fn next_within(&mut self, timeout: Duration) -> Result<Option<StoredRecord>> {
        let deadline = Instant::now().checked_add(timeout);
        loop {
            if let Some(record) = self.ready.pop_front() {
                return Ok(Some(record));
            }
            let seen = self.log.offsets().last_stable;
            if let Some(record) = self.try_next()? {
                return Ok(Some(record));
            }
            let core = &self.log.core;
            let mut view = core.view.lock();
            while view.unusable.is_none() && view.offsets().last_stable == seen {
                match deadline {
                    None => core.changed.wait(&mut view),
                    Some(deadline) if core.changed.wait_until(&mut view, deadline).timed_out() => {
                        return Ok(None);
                    }
                    Some(_) => {}
                }
            }
        }
    }

    fn try_next(&mut self) -> Result<Option<StoredRecord>> {
        while self.ready.is_empty() {
            let from = self.fetch_from;
            match self.refill() {
                Ok(()) if self.fetch_from == from => break,
                Ok(()) | Err(Error::Truncated) => {}
                Err(error) => return Err(self.log.core.offline_if_damaged(error)),
            }
        }
        Ok(self.ready.pop_front())
    }

    fn refill(&mut self) -> Result<()> {
        let fetched = self.log.fetch(self.fetch_from, Upto::LastStable, FETCH_BYTES, true)?;
        let (mut records, next_offset) = match &fetched.range {
            Some(range) => visible_records(range, &fetched)?,
            None => (Vec::new(), fetched.next_offset),
        };
        records.retain(|record| record.offset >= self.fetch_from);
        (self.ready, self.fetch_from) = (records.into(), next_offset);
        Ok(())
    }
}

impl Iterator for Reader {
    type Item = Result<StoredRecord>;

    fn next(&mut self) -> Option<Self::Item> {
        // Or a loop that passes over errors would never end.
        if std::mem::take(&mut self.failed) {
            return None;
        }
        self.try_next().inspect_err(|_| self.failed = true).transpose()
    }
}

/// Also gives the offset to go on from.
fn visible_records(range: &FileRange, fetched: &Fetched) -> Result<(Vec<StoredRecord>, Offset)> {
    let files = &range.segment.files;
    let (mut position, mut end) = (range.bytes.start, files.base);
    let (mut records, mut scratch, mut unpacked) = (Vec::new(), Vec::new(), 0);
    for batch in Batches::new(range.read()?) {
        let failed = |error| unreadable(files, position, error);
        let batch = batch.map_err(failed)?;
        let header = batch.header();
        // The checksum does not cover the offset.
        if header.base_offset < end || header.next_offset() > fetched.next_offset {
            return Err(files.damaged(position, "the batch's offsets are out of order"));
        }
        if !header.attributes.is_control() && !fetched.aborted.iter().any(|a| a.holds(header)) {
            unpack(&batch, &mut scratch, &mut records).map_err(failed)?;
            unpacked += scratch.len();
            scratch.clear();
        }
        (position, end) = (position + header.size as u64, header.next_offset());
        if unpacked >= UNPACK_BYTES {
            return Ok((records, end));
        }
    }
    if position < range.bytes.end {
        return Err(files.damaged(position, "the batch overruns the next"));
    }
    Ok((records, fetched.next_offset))
}

fn unpack(
    batch: &Batch,
    scratch: &mut Vec<u8>,
    into: &mut Vec<StoredRecord>,
) -> Result<(), BatchError> {
    let stored = batch.clone().into_bytes();
    let own = |bytes: &[u8]| match stored.as_ptr_range().contains(&bytes.as_ptr()) {
        true => stored.slice_ref(bytes),
        false => Bytes::copy_from_slice(bytes),
    };
    for record in stored_records(batch, scratch)? {
        let record = record?;
        into.push(StoredRecord {
            offset: record.offset,
            timestamp: record.timestamp,
            key: record.key.map(own),
            value: record.value.map(own),
            headers: record
                .headers
                .iter()
                .map(|header| (own(header.key), header.value.map(own)))
                .collect(),
        });
    }
    Ok(())
}
