//! Walking the batches of a segment file.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use kafka_proto::record::{Batch, BatchError, BatchHeader, Marker, Record};
use platform::File;

use super::{MAX_RELATIVE, SegmentFiles};
use crate::{Error, Offset, Position, Result};

/// Covers the default distance between index entries, so that a lookup takes one read.
const FIRST_READ: usize = 4096 + 2 * BatchHeader::LEN;
const LARGEST_READ: usize = 1 << 20;

/// A batch's header and where it was found.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Located {
    pub(crate) position: Position,
    pub(crate) header: BatchHeader,
}

impl Located {
    pub(crate) fn end(&self) -> Position {
        self.position + self.header.size as u64
    }
}

/// What a [`Scanner`] reads: a segment of an open log, or a file that is being inspected.
pub(crate) trait Origin {
    fn base(&self) -> Offset;

    fn path(&self) -> PathBuf;
}

impl Origin for SegmentFiles {
    fn base(&self) -> Offset {
        self.base
    }

    fn path(&self) -> PathBuf {
        self.path()
    }
}

impl dyn Origin + '_ {
    pub(crate) fn damaged(&self, position: Position, reason: impl ToString) -> Error {
        Error::Damaged { file: self.path(), position, reason: reason.to_string() }
    }
}

/// Reads headers in order, and whole batches on request. Anything that cannot be the next batch
/// of the segment is [`Error::Damaged`].
pub(crate) struct Scanner<'a> {
    files: &'a dyn Origin,
    file: Arc<dyn File>,
    unread: Range<Position>,
    /// The offset after the last batch.
    end: Offset,
    below: Offset,
    buffer: Vec<u8>,
    buffered: Range<Position>,
}

impl<'a> Scanner<'a> {
    /// `bytes` must start with a batch.
    pub(crate) fn new(files: &'a SegmentFiles, bytes: Range<Position>) -> Result<Self> {
        Ok(Self::over(files, files.data()?, bytes))
    }

    /// Like [`Self::new`], for a file that is open already.
    pub(crate) fn over(files: &'a dyn Origin, file: Arc<dyn File>, bytes: Range<Position>) -> Self {
        let (end, below) = (files.base(), Offset::MAX);
        Self { files, file, unread: bytes, end, below, buffer: Vec::new(), buffered: 0..0 }
    }

    /// From `position` to the end of the file.
    pub(crate) fn from(files: &'a SegmentFiles, position: Position) -> Result<Self> {
        Self::new(files, position..files.io("read", |file| file.size())?)
    }

    /// Stops before the first batch that reaches `offset`, and reads nothing beyond that offset.
    pub(crate) fn below(self, offset: Offset) -> Self {
        Self { below: offset, ..self }
    }

    /// Refuses a first batch that starts below `offset`.
    pub(crate) fn after(self, offset: Offset) -> Self {
        Self { end: offset, ..self }
    }

    pub(crate) fn is_at_end(&self) -> bool {
        self.unread.is_empty()
    }

    /// The next header, left unread.
    pub(crate) fn peek(&mut self) -> Result<Option<Located>> {
        if self.unread.is_empty() || self.end >= self.below {
            return Ok(None);
        }
        let (files, position) = (self.files, self.unread.start);
        let available = usize::try_from(self.unread.end - position).unwrap_or(usize::MAX);
        let header = BatchHeader::parse(self.bytes(position, available.min(BatchHeader::LEN))?)
            .map_err(|error| files.damaged(position, error))?;
        let (base, last) = (header.base_offset, header.last_offset());
        let reason = if header.size > available {
            BatchError::Truncated { needed: header.size, available }.to_string()
        } else if base < self.end || last < base {
            format!("the batch has offsets {base} to {last}, where {} comes next", self.end)
        } else if last - files.base() > MAX_RELATIVE.into() || position > MAX_RELATIVE.into() {
            format!("the batch at offset {base} is beyond the reach of the segment's index")
        } else {
            return Ok((last < self.below).then_some(Located { position, header }));
        };
        Err(files.damaged(position, reason))
    }

    /// The next header. Its batch's checksum is not checked.
    pub(crate) fn next(&mut self) -> Result<Option<Located>> {
        let next = self.peek()?;
        if let Some(batch) = &next {
            (self.unread.start, self.end) = (batch.end(), batch.header.next_offset());
        }
        Ok(next)
    }

    /// Once [`Self::next`] has run out, checks that no batch was left behind. The checksum does not
    /// cover a batch's offset, and one that has grown stops the walk early. What may follow the
    /// last offset is unused space, or the remains of a failed write of later offsets.
    pub(crate) fn check_none_left(&mut self) -> Result<()> {
        if self.is_at_end() {
            return Ok(());
        }
        let position = self.unread.start;
        let len = (self.unread.end - position).min(BatchHeader::LEN as u64) as usize;
        let next = BatchHeader::parse(self.bytes(position, len)?);
        if self.end < self.below || next.is_ok_and(|next| next.base_offset < self.below) {
            return Err(self.files.damaged(position, "the batch's offsets are out of order"));
        }
        Ok(())
    }

    /// The next batch that has `offset` or a later one.
    pub(crate) fn reach(&mut self, offset: Offset) -> Result<Option<Located>> {
        loop {
            match self.next()? {
                Some(batch) if batch.header.last_offset() < offset => {}
                found => return Ok(found),
            }
        }
    }

    /// The whole batch, checked against its checksum.
    pub(crate) fn batch(&mut self, at: &Located) -> Result<Batch<&[u8]>> {
        let files = self.files;
        Batch::parse(self.bytes(at.position, at.header.size)?)
            .map_err(|error| files.damaged(at.position, error))
    }

    /// The transaction marker in a batch. Only a control batch is read.
    pub(crate) fn marker(&mut self, at: &Located) -> Result<Option<Marker>> {
        if !at.header.attributes.is_control() {
            return Ok(None);
        }
        let files = self.files;
        self.batch(at)?.marker().map_err(|error| unreadable(files, at.position, error))
    }

    fn bytes(&mut self, position: Position, len: usize) -> Result<&[u8]> {
        if position < self.buffered.start || position + len as u64 > self.buffered.end {
            // Reads grow while they are sequential, and shrink when large batches are skipped.
            let ahead = match position <= self.buffered.end {
                true => (2 * (self.buffered.end - self.buffered.start) as usize).min(LARGEST_READ),
                false => 0,
            };
            let size = (ahead.max(FIRST_READ) as u64).min(self.unread.end - position) as usize;
            let size = size.max(len);
            self.buffer.resize(size.max(self.buffer.len()), 0);
            self.buffered = 0..0;
            self.file.read_exact_at(&mut self.buffer[..size], position).map_err(
                |cause| match cause.kind() {
                    ErrorKind::UnexpectedEof => self.files.damaged(position, "the file has shrunk"),
                    _ => Error::io("read", &self.files.path(), cause),
                },
            )?;
            self.buffered = position..position + size as u64;
        }
        Ok(&self.buffer[(position - self.buffered.start) as usize..][..len])
    }
}

/// A stored batch's records, with an error for one whose offset is out of order or outside the
/// batch. A checksum does not show that, and such an offset would be taken for another record's.
pub(crate) fn stored_records<'a>(
    batch: &'a Batch<impl AsRef<[u8]>>,
    scratch: &'a mut Vec<u8>,
) -> Result<impl Iterator<Item = Result<Record<'a>, BatchError>> + Clone, BatchError> {
    let mut allowed = batch.header().base_offset..batch.header().next_offset();
    Ok(batch.records(scratch)?.zip(0..).map(move |(record, index)| match record? {
        record if allowed.contains(&record.offset) => {
            allowed.start = record.offset + 1;
            Ok(record)
        }
        _ => Err(BatchError::BadRecord { index }),
    }))
}

/// The error for a batch that matches its checksum and whose records still cannot be read.
pub(crate) fn unreadable(files: &dyn Origin, position: Position, error: BatchError) -> Error {
    match error {
        // These are limits of this build, and no fault of the file.
        BatchError::CompressionDisabled(_) | BatchError::TooLarge { .. } => {
            Error::io("read", &files.path(), std::io::Error::new(ErrorKind::Unsupported, error))
        }
        _ => files.damaged(position, error),
    }
}
