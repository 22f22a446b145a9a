//! Reading a segment's index files, and holding them against its batches.

use std::ops::Range;
use std::path::{Path, PathBuf};

use kafka_proto::record::NO_TIMESTAMP;
use platform::{FileSystem, OpenMode};

use crate::error::{Doing, if_found};
use crate::log_dir::file_name;
use crate::segment::Located;
use crate::segment::entries::{Entry, OffsetEntry, TimeEntry};
use crate::{AbortedTransaction, Offset, Position, Result};

const ENTRIES_PER_READ: usize = 256;

/// What follows the entries of an index file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Rest {
    Nothing,
    Zeros,
    Garbage,
    /// There is no such file.
    Missing,
}

pub(super) struct IndexFile<E> {
    pub(super) path: PathBuf,
    pub(super) entries: Vec<E>,
    pub(super) rest: Rest,
}

impl<E: Entry> IndexFile<E> {
    /// Takes entries for as long as their offsets rise. It leaves the hole of an active index
    /// unread, which matters with thousands of logs.
    pub(super) fn read(fs: &dyn FileSystem, path: &Path, base: Offset) -> Result<Self> {
        let mut index = Self { path: path.into(), entries: Vec::new(), rest: Rest::Missing };
        let Some(file) = if_found(fs.open(path, OpenMode::Read).doing("open", path))? else {
            return Ok(index);
        };
        let size = file.size().doing("read", path)?;
        let mut chunk = Vec::new();
        while index.end() < size {
            chunk.resize((size - index.end()).min((ENTRIES_PER_READ * E::LEN) as u64) as usize, 0);
            file.read_exact_at(&mut chunk, index.end()).doing("read", path)?;
            for (number, bytes) in chunk.chunks(E::LEN).enumerate() {
                let entry = (bytes.len() == E::LEN).then(|| E::decode(bytes, base)).flatten();
                let previous = index.entries.last().map(Entry::offset);
                let Some(entry) = entry.filter(|entry| Some(entry.offset()) > previous) else {
                    let is_zeros = chunk[number * E::LEN..].iter().all(|&byte| byte == 0);
                    index.rest = if is_zeros { Rest::Zeros } else { Rest::Garbage };
                    return Ok(index);
                };
                index.entries.push(entry);
            }
        }
        Ok(Self { rest: Rest::Nothing, ..index })
    }

    pub(super) fn of_segment(fs: &dyn FileSystem, dir: &Path, base: Offset) -> Result<Self> {
        Self::read(fs, &dir.join(file_name(base, E::EXTENSION)), base)
    }

    /// The byte after the entries.
    pub(super) fn end(&self) -> Position {
        (self.entries.len() * E::LEN) as u64
    }
}

/// The first thing that is wrong with one index.
pub(super) struct Mismatch {
    pub(super) file: PathBuf,
    pub(super) position: Position,
    pub(super) problem: String,
}

/// How far a segment's indexes have to be right.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    /// Complete and trimmed.
    Closed,
    /// Right in what they say, though unused space may follow.
    Active,
    /// As `Active`, for files that were picked out of a log, and so may be missing.
    Detached,
    /// Right below this offset. A crash may have torn the rest, and recovery makes it again.
    Below(Offset),
}

/// Goes through an index alongside the batches.
struct Cursor<'a, E> {
    index: &'a IndexFile<E>,
    expected: Expected,
    matched: usize,
    problem: Option<String>,
}

impl<'a, E: Entry> Cursor<'a, E> {
    fn new(index: &'a IndexFile<E>, expected: Expected) -> Self {
        Self { index, expected, matched: 0, problem: None }
    }

    /// The next entry, if it is for `offset` or an earlier one and nothing was wrong before it.
    fn due(&self, offset: Offset) -> Option<E> {
        let next = self.index.entries.get(self.matched).copied();
        next.filter(|entry| self.problem.is_none() && entry.offset() <= offset)
    }

    fn judge(&mut self, is_right: bool, problem: impl FnOnce() -> String) {
        match is_right {
            true => self.matched += 1,
            false => self.fail(problem),
        }
    }

    fn fail(&mut self, problem: impl FnOnce() -> String) {
        self.problem.get_or_insert_with(problem);
    }

    fn finish(self) -> Option<Mismatch> {
        let unmatched = self.index.entries.get(self.matched).map(Entry::offset);
        let problem = match (self.index.rest, self.expected) {
            (Rest::Missing, Expected::Detached) => return None,
            (Rest::Missing, Expected::Closed | Expected::Active) if !E::OPTIONAL => {
                "the file is missing".into()
            }
            _ if self.problem.is_some() => self.problem?,
            (_, Expected::Below(_)) => return None,
            _ if unmatched.is_some() => {
                format!("the entry is for offset {}, which is after the last batch", unmatched?)
            }
            (Rest::Garbage, _) => "this is not an entry that can follow the one before".into(),
            (Rest::Zeros, Expected::Closed) => "there are zeros where entries should be".into(),
            _ => return None,
        };
        let position = (self.matched * E::LEN) as u64;
        Some(Mismatch { file: self.index.path.clone(), position, problem })
    }
}

pub(super) struct Indexes {
    pub(super) offsets: IndexFile<OffsetEntry>,
    times: IndexFile<TimeEntry>,
    pub(super) aborts: IndexFile<AbortedTransaction>,
}

impl Indexes {
    pub(super) fn read(fs: &dyn FileSystem, dir: &Path, base: Offset) -> Result<Self> {
        Ok(Self {
            offsets: IndexFile::of_segment(fs, dir, base)?,
            times: IndexFile::of_segment(fs, dir, base)?,
            aborts: IndexFile::of_segment(fs, dir, base)?,
        })
    }

    pub(super) fn name_any_of(&self, offsets: &Range<Offset>) -> bool {
        self.offsets.entries.iter().any(|entry| offsets.contains(&entry.offset))
            || self.times.entries.iter().any(|entry| offsets.contains(&entry.offset))
    }

    pub(super) fn check(&self, expected: Expected) -> IndexCheck<'_> {
        IndexCheck {
            offsets: Cursor::new(&self.offsets, expected),
            times: Cursor::new(&self.times, expected),
            aborts: Cursor::new(&self.aborts, expected),
            started: None,
            newest: NO_TIMESTAMP,
        }
    }
}

/// Is shown a segment's batches in order.
pub(super) struct IndexCheck<'a> {
    offsets: Cursor<'a, OffsetEntry>,
    times: Cursor<'a, TimeEntry>,
    aborts: Cursor<'a, AbortedTransaction>,
    /// The last position in the offset index at which a batch was seen to start.
    started: Option<Position>,
    newest: i64,
}

impl IndexCheck<'_> {
    /// `aborted` is the transaction that the batch aborts, as far as the log shows it.
    pub(super) fn batch(&mut self, at: &Located, aborted: Option<AbortedTransaction>) {
        let (header, last) = (&at.header, at.header.last_offset());
        if matches!(self.offsets.expected, Expected::Below(limit) if last >= limit) {
            return;
        }
        // Kafka may write one entry for several batches: the first's position, the last's offset.
        if self.offsets.due(Offset::MAX).is_some_and(|entry| entry.position == at.position) {
            self.started = Some(at.position);
        }
        if let Some(OffsetEntry { offset, position }) = self.offsets.due(last) {
            self.offsets.judge(offset == last && self.started == Some(position), || {
                format!("the entry puts offset {offset} at byte {position}, but the log does not")
            });
        }

        if let Some(TimeEntry { timestamp, offset }) = self.times.due(last) {
            self.times.judge(timestamp == header.max_timestamp && timestamp >= self.newest, || {
                format!(
                    "the entry has {timestamp} as the latest time up to offset {offset}, \
                         but the log does not"
                )
            });
        }
        if header.record_count > 0 {
            self.newest = self.newest.max(header.max_timestamp);
        }

        if let Some(entry) = self.aborts.due(last) {
            let is_right = header.attributes.is_control()
                && (entry.producer_id, entry.last_offset) == (header.producer.id, last);
            self.aborts.judge(is_right, || {
                let AbortedTransaction { producer_id, last_offset, .. } = entry;
                format!("offset {last_offset} is not a marker of producer {producer_id}")
            });
        } else if aborted.is_some() {
            self.aborts.fail(|| format!("the abort at offset {last} has no entry"));
        }
    }

    pub(super) fn finish(mut self) -> impl Iterator<Item = Mismatch> + use<> {
        // Retention takes a closed segment's age from the last entry.
        let (newest, last) = (self.newest, self.times.index.entries.last());
        if self.times.expected == Expected::Closed && newest > last.map_or(0, |last| last.timestamp)
        {
            self.times.fail(|| format!("the segment's latest time, {newest}, has no entry"));
        }
        [self.offsets.finish(), self.times.finish(), self.aborts.finish()].into_iter().flatten()
    }
}
