//! What readers see of a log. Its lock is never held across I/O.

use std::sync::Arc;
use std::time::Instant;

use kafka_proto::TopicId;

use crate::epochs::Epochs;
use crate::producers::Ended;
use crate::recovery::Point;
use crate::segment::Segment;
use crate::{Commit, Error, Offset, Result};

/// The offsets that mark out a log, all taken at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Offsets {
    /// The lowest that can be read.
    pub start: Offset,
    /// Records below it are committed, and in no open transaction.
    pub last_stable: Offset,
    /// Records below it are committed. See [`Commit`].
    pub high_watermark: Offset,
    /// Records below it survive a power cut.
    pub synced: Offset,
    /// What the next record will get.
    pub end: Offset,
}

/// How far a read may go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Upto {
    /// To the end, committed or not, as a replica reads.
    End,
    /// To the high watermark, as a `read_uncommitted` consumer reads.
    HighWatermark,
    /// To the last stable offset, as a `read_committed` consumer reads.
    LastStable,
    /// To just before this offset, or to the end if that comes first.
    Offset(Offset),
}

impl Offsets {
    /// The first offset that is out of bounds for a read.
    pub fn limit(&self, upto: Upto) -> Offset {
        match upto {
            Upto::End => self.end,
            Upto::HighWatermark => self.high_watermark,
            Upto::LastStable => self.last_stable,
            Upto::Offset(offset) => offset.min(self.end),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct View {
    /// In order, the active one last. Empty only if the log is unusable.
    pub(crate) segments: Vec<Arc<Segment>>,
    pub(crate) start: Offset,
    pub(crate) high_watermark: Offset,
    pub(crate) synced: Point,
    pub(crate) tail: Point,
    /// When the oldest record that no sync has begun on was written.
    pub(crate) unsynced_since: Option<Instant>,
    pub(crate) first_open: Option<Offset>,
    /// Transactions whose markers are not yet committed, and so could still be lost.
    pub(crate) ending: Vec<Ended>,
    pub(crate) epochs: Epochs,
    pub(crate) holds: Vec<Offset>,
    pub(crate) topic_id: Option<TopicId>,
    /// What every operation answers while the log is offline, deleted or closed.
    pub(crate) unusable: Option<Error>,
}

impl View {
    pub(crate) fn check(&self) -> Result<()> {
        self.unusable.clone().map_or(Ok(()), Err)
    }

    pub(crate) fn offsets(&self) -> Offsets {
        let unsettled = self.ending.iter().map(|ended| ended.first_offset).chain(self.first_open);
        Offsets {
            start: self.start,
            last_stable: unsettled.fold(self.high_watermark, Offset::min).max(self.start),
            high_watermark: self.high_watermark,
            synced: self.synced.offset,
            end: self.tail.offset,
        }
    }

    /// Checks that `offset` is from the log's start to `end`.
    pub(crate) fn check_range(&self, offset: Offset, end: Offset) -> Result<()> {
        match (self.start..=end).contains(&offset) {
            true => Ok(()),
            false => Err(Error::OffsetOutOfRange { offset, start: self.start, end }),
        }
    }

    pub(crate) fn active(&self) -> Arc<Segment> {
        Arc::clone(self.segments.last().expect("a usable log has a segment"))
    }

    /// The segment that would hold `offset`, and those after it.
    pub(crate) fn segments_from(&self, offset: Offset) -> &[Arc<Segment>] {
        let begun = self.segments.partition_point(|segment| segment.base() <= offset);
        &self.segments[begun.saturating_sub(1)..]
    }

    pub(crate) fn lowest_hold(&self) -> Offset {
        self.holds.iter().copied().min().unwrap_or(Offset::MAX)
    }

    /// Moves the high watermark as far as `commit` allows.
    pub(crate) fn commit(&mut self, commit: Commit) {
        self.raise_high_watermark(match commit {
            Commit::OnWrite => self.tail.offset,
            Commit::OnSync => self.synced.offset,
            Commit::Manual => self.start,
        });
    }

    pub(crate) fn raise_high_watermark(&mut self, to: Offset) {
        self.high_watermark = self.high_watermark.max(to.min(self.tail.offset));
        self.ending.retain(|ended| ended.marker_offset >= self.high_watermark);
    }

    pub(crate) fn raise_start(&mut self, to: Offset) {
        self.start = self.start.max(to);
        self.epochs.forget_before(self.start);
    }
}
