//! Going through a segment file, and finding the batches again after damage.
//!
//! A checksum does not settle whether a batch belongs to the log. It leaves out the base offset,
//! and a record's value can itself be a batch. Where that leaves doubt, the batch is given up.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_proto::record::{Batch, BatchError, BatchHeader, Marker};
use platform::{File, FileSystem, OpenMode};

use super::layout::named_offset;
use crate::error::Doing;
use crate::segment::entries::OffsetEntry;
use crate::segment::{Located, Origin, Scanner, stored_records, unreadable};
use crate::{Error, Offset, Position, Result};

const CHUNK_BYTES: u64 = 1 << 20;

/// A file of batches, open for reading only.
pub(super) struct SegmentFile {
    pub(super) path: PathBuf,
    pub(super) base: Offset,
    pub(super) size: Position,
    file: Arc<dyn File>,
}

impl Origin for SegmentFile {
    fn base(&self) -> Offset {
        self.base
    }

    fn path(&self) -> PathBuf {
        self.path.clone()
    }
}

impl SegmentFile {
    /// A file that is not named for an offset starts where its first batch says.
    pub(super) fn open(fs: &dyn FileSystem, path: &Path) -> Result<Self> {
        let file = fs.open(path, OpenMode::Read).doing("open", path)?;
        let size = file.size().doing("read", path)?;
        let segment = Self { path: path.into(), base: 0, size, file };
        let first = segment.header_at(0)?.map_or(0, |header| header.base_offset.max(0));
        Ok(Self { base: named_offset(path).unwrap_or(first), ..segment })
    }

    /// Shows `visit` a range of the file in pieces, and says whether it wanted to go on to the end.
    pub(super) fn read_through(
        &self,
        bytes: Range<Position>,
        mut visit: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<bool> {
        let mut chunk = Vec::new();
        for position in bytes.clone().step_by(CHUNK_BYTES as usize) {
            self.read(position..bytes.end.min(position + CHUNK_BYTES), &mut chunk)?;
            if !visit(&chunk)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn read(&self, bytes: Range<Position>, into: &mut Vec<u8>) -> Result<()> {
        into.resize(bytes.end.min(self.size).saturating_sub(bytes.start) as usize, 0);
        self.file.read_exact_at(into, bytes.start).doing("read", &self.path)
    }

    fn header_at(&self, position: Position) -> Result<Option<BatchHeader>> {
        let mut bytes = Vec::new();
        self.read(position..position + BatchHeader::LEN as u64, &mut bytes)?;
        Ok(BatchHeader::parse(&bytes).ok())
    }

    fn is_zeros_from(&self, position: Position) -> Result<bool> {
        self.read_through(position..self.size, |chunk| Ok(chunk.iter().all(|&byte| byte == 0)))
    }

    fn scan(&self, position: Position, after: Offset) -> Scanner<'_> {
        Scanner::over(self, Arc::clone(&self.file), position..self.size).after(after)
    }
}

/// What is known of a segment from outside its file.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Bounds<'a> {
    /// The base of the next segment.
    pub(super) ceiling: Option<Offset>,
    /// Where the segment should end: at its ceiling, or else at the log's recovery point.
    pub(super) goal: Offset,
    /// Its offset index, as a witness to where batches start.
    pub(super) indexed: &'a [OffsetEntry],
    /// Whether it was cut to its batches, so that zeros after them are not unused space.
    pub(super) is_trimmed: bool,
}

pub(super) enum Piece {
    Batch(Located, Option<Marker>),
    Hole(Hole),
}

/// What lies between two good batches, or after the last.
#[derive(Debug, Clone)]
pub(super) struct Hole {
    pub(super) bytes: Range<Position>,
    /// The offsets that it may have held.
    pub(super) offsets: Range<Offset>,
    pub(super) reason: String,
}

pub(super) struct Walk<'a> {
    segment: &'a SegmentFile,
    bounds: Bounds<'a>,
    scanner: Scanner<'a>,
    /// The byte and the offset after the last piece.
    pub(super) position: Position,
    pub(super) end: Offset,
    /// A batch whose offsets clash with those of the one before, when either could be wrong.
    suspect: Option<Position>,
    /// Whether the last batch is believed only because a header follows it.
    needs_follower: bool,
    scratch: Vec<u8>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(segment: &'a SegmentFile, bounds: Bounds<'a>) -> Self {
        let (scanner, end) = (segment.scan(0, segment.base), segment.base);
        let (suspect, needs_follower, scratch) = (None, false, Vec::new());
        Self { segment, bounds, scanner, position: 0, end, suspect, needs_follower, scratch }
    }

    /// `None` at the end of the file, or where only unused space follows.
    pub(super) fn next(&mut self) -> Result<Option<Piece>> {
        let reason = match self.take(self.position) {
            Ok(Some((at, marker))) => {
                self.needs_follower = self.ends_if_jumped(&at).contains(&self.bounds.goal);
                (self.position, self.end) = (at.end(), at.header.next_offset());
                return Ok(Some(Piece::Batch(at, marker)));
            }
            Ok(None) => return Ok(None),
            Err(Error::Damaged { reason, .. }) => reason,
            Err(error) => return Err(error),
        };
        let may_end = self.end >= self.bounds.goal && !self.bounds.is_trimmed;
        if may_end && self.segment.is_zeros_from(self.position)? {
            return Ok(None);
        }
        let (position, end) = match self.resume()? {
            Some(next) => (next.position, next.header.base_offset),
            // An empty batch will fill the offset, and vouch in its place.
            None if self.needs_follower => (self.segment.size, self.end.saturating_add(1)),
            None => (self.segment.size, self.bounds.goal.max(self.end)),
        };
        let hole = Hole { bytes: self.position..position, offsets: self.end..end, reason };
        (self.position, self.end) = (position, end);
        self.scanner = self.segment.scan(position, end);
        Ok(Some(Piece::Hole(hole)))
    }

    /// The whole of the batch that [`Self::next`] has just given.
    pub(super) fn batch(&mut self, at: &Located) -> Result<Batch<&[u8]>> {
        self.scanner.batch(at)
    }

    /// Checks all that can be checked of the batch at `position`, where the scanner stands.
    fn take(&mut self, position: Position) -> Result<Option<(Located, Option<Marker>)>> {
        let Some(at) = self.scanner.next()? else { return Ok(None) };
        let origin: &dyn Origin = self.segment;
        let checked = check_records(&self.scanner.batch(&at)?, &mut self.scratch);
        let marker = match checked.map_err(|error| unreadable(origin, position, error)) {
            Err(damage @ Error::Damaged { .. }) => return Err(damage),
            // Any other error is a limit of this build, and the checksum has vouched for the batch.
            checked => checked.ok().flatten(),
        };
        let (base, last) = (at.header.base_offset, at.header.last_offset());
        let clash = if self.bounds.ceiling.is_some_and(|ceiling| last >= ceiling) {
            "the next segment"
        } else if self.suspect == Some(position) || self.has_jumped(&at)? {
            "its neighbours"
        } else {
            return Ok(Some((at, marker)));
        };
        let reason = format!("the batch has offsets {base} to {last}, which clash with {clash}");
        Err(origin.damaged(position, reason))
    }

    /// Compaction leaves gaps, so a base offset that has grown shows only in what follows.
    /// Believing it would put every later batch out of order.
    fn has_jumped(&mut self, at: &Located) -> Result<bool> {
        if at.header.base_offset == self.end {
            return Ok(false);
        }
        let following = match self.segment.header_at(at.end())? {
            Some(next) => next.base_offset,
            None => self.bounds.goal,
        };
        let ends = self.ends_if_jumped(at);
        let has_jumped = ends.contains(&following);
        if has_jumped && following != ends.start {
            self.suspect = Some(at.end());
        }
        Ok(has_jumped)
    }

    /// Where the batch could really end, if its base offset has grown.
    fn ends_if_jumped(&self, at: &Located) -> Range<Offset> {
        let span = Offset::from(at.header.last_offset_delta) + 1;
        self.end.saturating_add(span)..at.header.next_offset()
    }

    /// The first good batch after the bad one at the walk's position.
    fn resume(&mut self) -> Result<Option<Located>> {
        let segment = self.segment;
        // Most damage spares the length, and going by that steps over whatever the records hold.
        if let Some(header) = segment.header_at(self.position)? {
            let next = self.position + header.size as u64;
            if next == segment.size {
                return Ok(None);
            }
            if let Some(found) = self.try_at(next)? {
                return Ok(Some(found));
            }
        }
        let (mut position, mut window) = (self.position + 1, Vec::new());
        while position < segment.size {
            let (start, end) = (position, segment.size.min(position + CHUNK_BYTES));
            segment.read(start..end + BatchHeader::LEN as u64, &mut window)?;
            while position < end {
                let header = BatchHeader::parse(&window[(position - start) as usize..]);
                if header.is_ok()
                    && let Some(found) = self.try_at(position)?
                {
                    match self.stray_run_end(position)? {
                        Some(run_end) => position = run_end,
                        None => return Ok(Some(found)),
                    }
                } else {
                    position += 1;
                }
            }
        }
        Ok(None)
    }

    fn try_at(&mut self, position: Position) -> Result<Option<Located>> {
        self.scanner = self.segment.scan(position, self.end);
        match self.take(position) {
            Err(Error::Damaged { .. }) => Ok(None),
            taken => Ok(taken?.map(|(at, _)| at)),
        }
    }

    /// Batches that are the log's own lead on to an index entry or to the end of the file. Those
    /// inside a record lead to the rest of that record, and this says where.
    fn stray_run_end(&self, mut position: Position) -> Result<Option<Position>> {
        let segment = self.segment;
        let mut scanner = segment.scan(position, self.end);
        while self.bounds.indexed.binary_search_by_key(&position, |entry| entry.position).is_err() {
            match scanner.next() {
                Ok(Some(batch)) => position = batch.end(),
                Ok(None) => break,
                Err(Error::Damaged { .. }) => {
                    // A record ends with a few zeros of its own.
                    let is_unused = segment.size - position >= BatchHeader::LEN as u64
                        && segment.is_zeros_from(position)?;
                    return Ok((!is_unused).then_some(position));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

/// Reads every record, and returns the batch's marker if it has one.
fn check_records(
    batch: &Batch<&[u8]>,
    scratch: &mut Vec<u8>,
) -> Result<Option<Marker>, BatchError> {
    stored_records(batch, scratch)?.try_for_each(|record| record.map(drop))?;
    batch.marker()
}
