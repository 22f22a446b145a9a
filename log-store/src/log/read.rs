//! Finding batches by offset and records by time.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use bytes::Bytes;

use super::core::Core;
use super::{Log, Offsets, Upto};
use crate::segment::{Budget, Fault, Segment};
use crate::{AbortedTransaction, Error, Offset, Position, Result};

/// What [`Log::fetch`] found.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Fetched {
    /// Whole batches of one segment, or `None` if there is nothing to return. The first batch may
    /// start before the offset that was asked for.
    pub range: Option<FileRange>,
    /// Where to fetch next.
    pub next_offset: Offset,
    /// The log's offsets when the fetch began.
    pub offsets: Offsets,
    /// Under [`Upto::LastStable`], the aborted transactions that overlap the batches.
    pub aborted: Vec<AbortedTransaction>,
}

/// Bytes of a segment file. It holds no descriptor, and stays good if retention or compaction
/// removes the segment. Only cutting the log back makes it fail.
#[derive(Debug, Clone)]
pub struct FileRange {
    pub(super) segment: Arc<Segment>,
    pub(super) bytes: Range<Position>,
    cuts: u64,
}

/// A record that was found by its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct TimedOffset {
    /// Its offset.
    pub offset: Offset,
    /// Its time.
    pub timestamp: i64,
    /// The epoch of the leader that appended it.
    pub leader_epoch: i32,
}

impl FileRange {
    /// How many bytes there are. It is never 0.
    #[expect(clippy::len_without_is_empty, reason = "a range is never empty")]
    pub fn len(&self) -> usize {
        (self.bytes.end - self.bytes.start) as usize
    }

    /// Copies the bytes into memory. Their checksums are not checked.
    pub fn read(&self) -> Result<Bytes> {
        let mut bytes = vec![0; self.len()];
        let read =
            self.segment.files.io("read", |file| file.read_exact_at(&mut bytes, self.bytes.start));
        self.check().and(read).map(|()| bytes.into())
    }

    /// Fills `part` with the bytes after the first `skip`.
    pub fn read_into(&self, part: &mut [u8], skip: usize) -> io::Result<()> {
        if self.len().checked_sub(skip).is_none_or(|left| left < part.len()) {
            return Err(ErrorKind::InvalidInput.into());
        }
        let at = self.bytes.start + skip as u64;
        let read = self.segment.files.io("read", |file| file.read_exact_at(part, at));
        self.check().and(read).map_err(io::Error::other)
    }

    /// Sends the bytes after the first `skip` to a socket, with `sendfile` where there is one, and
    /// returns how many it took. A non-blocking socket with no room gives
    /// [`ErrorKind::WouldBlock`].
    pub fn send_to(&self, socket: BorrowedFd<'_>, skip: usize) -> io::Result<usize> {
        let left = self.len().checked_sub(skip).ok_or(ErrorKind::InvalidInput)?;
        let file =
            self.check().and_then(|()| self.segment.files.data()).map_err(io::Error::other)?;
        let sent = file.send_to(socket, self.bytes.start + skip as u64, left)?;
        self.check().map(|()| sent).map_err(io::Error::other)
    }

    fn check(&self) -> Result<()> {
        if self.segment.files.dir.cuts() == self.cuts { Ok(()) } else { Err(Error::Truncated) }
    }
}

impl Log {
    /// Finds the batches from the one that holds offset `from`, or the next that compaction has
    /// left, up to `upto` and `max_bytes`.
    ///
    /// With `at_least_one` the first batch is returned however large it is. `from` may be any
    /// offset from the log's start to its end. A fetch that is at its limit does no I/O.
    pub fn fetch(
        &self,
        from: Offset,
        upto: Upto,
        max_bytes: usize,
        at_least_one: bool,
    ) -> Result<Fetched> {
        let core = &*self.core;
        core.look_up(|| {
            let cuts = core.dir.cuts();
            let mut view = core.usable()?;
            let offsets = view.offsets();
            view.check_range(from, offsets.end)?;
            let budget =
                Budget { below: offsets.limit(upto), max_bytes: max_bytes as u64, at_least_one };
            let mut fetched =
                Fetched { range: None, next_offset: from, offsets, aborted: Vec::new() };
            while fetched.next_offset < budget.below && (max_bytes > 0 || at_least_one) {
                let segments = view.segments_from(fetched.next_offset);
                let (segment, next) = (Arc::clone(&segments[0]), segments.get(1).map(|s| s.base()));
                drop(view);
                if let Some(span) = segment.span(fetched.next_offset, budget)? {
                    fetched.next_offset = span.next_offset;
                    fetched.range = (!span.bytes.is_empty()).then_some(FileRange {
                        segment,
                        bytes: span.bytes,
                        cuts,
                    });
                    if upto == Upto::LastStable && fetched.range.is_some() {
                        fetched.aborted = core.aborted(&(from..fetched.next_offset))?;
                    }
                    break;
                }
                // Compaction has left nothing more in this segment.
                fetched.next_offset = next.map_or(budget.below, |next| next.min(budget.below));
                view = core.usable()?;
            }
            Ok(fetched)
        })
    }

    /// The aborted transactions that overlap `offsets`, in the order of their markers.
    pub fn aborted_transactions(&self, offsets: Range<Offset>) -> Result<Vec<AbortedTransaction>> {
        self.core.look_up(|| self.core.aborted(&offsets))
    }

    /// The first record whose time is `timestamp` or later.
    pub fn offset_for_time(&self, timestamp: i64, upto: Upto) -> Result<Option<TimedOffset>> {
        self.core.look_up(|| {
            let (segments, offsets) = self.core.readable()?;
            let within = offsets.start..offsets.limit(upto);
            let mut found = segments.iter().map(|s| s.first_at_or_after(timestamp, within.clone()));
            found.find_map(Result::transpose).transpose()
        })
    }

    /// The first of the records that have the latest time, committed or not.
    pub fn newest_record(&self) -> Result<Option<TimedOffset>> {
        let newest = self.core.look_up(|| {
            let (segments, offsets) = self.core.readable()?;
            segments
                .iter()
                .try_fold(None, |newest, s| Ok(s.newest_timestamp(offsets.start)?.max(newest)))
        })?;
        newest.map_or(Ok(None), |timestamp| self.offset_for_time(timestamp, Upto::End))
    }

    /// The bytes of all the segments' batches.
    pub fn size(&self) -> Result<u64> {
        self.core.look_up(|| {
            let segments = self.core.usable()?.segments.clone();
            segments.iter().map(|segment| segment.size()).sum()
        })
    }

    /// Like [`size`](Self::size), but it does no I/O and waits for none. A log that was loaded with
    /// closed segments gives `None` until `size` has been called once.
    pub fn known_size(&self) -> Option<u64> {
        let view = self.core.usable().ok()?;
        // The active segment's own account is locked while the writer is at its indexes.
        let closed = view.segments.iter().take_while(|segment| segment.base() < view.tail.segment);
        closed.map(|segment| segment.known_size()).chain([Some(view.tail.position)]).sum()
    }
}

impl Core {
    fn readable(&self) -> Result<(Vec<Arc<Segment>>, Offsets)> {
        let view = self.usable()?;
        Ok((view.segments_from(view.start).to_vec(), view.offsets()))
    }

    /// An abort is indexed in the segment of its marker, which may be any later one.
    pub(crate) fn aborted(
        &self,
        offsets: &Range<Offset>,
    ) -> Result<Vec<AbortedTransaction>, Fault> {
        let segments = self.usable()?.segments_from(offsets.start).to_vec();
        let mut aborted = Vec::new();
        for segment in segments {
            if segment.collect_aborts(offsets, &mut aborted)?.is_break() {
                break;
            }
        }
        Ok(aborted)
    }
}
