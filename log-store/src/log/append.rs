//! Appending batches, and rolling to a new segment.

use std::io::IoSlice;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use kafka_proto::record::{BatchHeader, Marker, TimestampType};
use parking_lot::MutexGuard;

use super::Log;
use super::core::{Core, Writer};
use crate::error::best_effort;
use crate::producers::Staged;
use crate::recovery::{Point, Remains, write_snapshot};
use crate::segment::{MAX_RELATIVE, Segment};
use crate::{Error, LogConfig, Offset, Result, ValidBatch};

/// Where a batch is in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// The offset of its first record.
    pub base_offset: Offset,
    /// The offset of its last record.
    pub last_offset: Offset,
    /// The time that the log gave its records, under `LogAppendTime`.
    pub log_append_time: Option<i64>,
    /// Whether its producer had sent it before. The offsets are then those of the first copy,
    /// which may not be committed yet, and nothing was written.
    pub duplicate: bool,
}

/// A batch that has been accepted, with its final header.
pub(super) struct Pending<'a> {
    pub(super) header: BatchHeader,
    pub(super) body: &'a [u8],
    pub(super) marker: Option<Marker>,
}

/// What [`Core::append_verbatim`] did.
pub(super) struct Copied {
    pub(super) end: Offset,
    /// Whether a gap was too wide for a segment, and lies between two.
    pub(super) parted_segments: bool,
}

impl Log {
    /// Appends batches in order, as the leader of `leader_epoch`, and gives a result for each.
    ///
    /// They take one system call unless a segment fills up, and are not synced unless `flush.ms`
    /// or `flush.messages` says so. A batch that is rejected does not stop those after it. One
    /// that cannot be written does.
    pub fn append_batches(
        &self,
        batches: &[ValidBatch],
        leader_epoch: i32,
    ) -> Vec<Result<Appended>> {
        self.core.append(batches, Some(leader_epoch))
    }

    /// Closes the active segment, unless it is empty, so that retention and compaction can reach
    /// its records.
    pub fn roll(&self) -> Result<()> {
        self.core.roll_if(|_| true)
    }
}

impl Core {
    /// With no epoch given, the log's latest is used.
    pub(super) fn append(
        &self,
        batches: &[ValidBatch],
        epoch: Option<i32>,
    ) -> Vec<Result<Appended>> {
        let mut results = Vec::with_capacity(batches.len());
        let written = Appender::new(self, epoch).and_then(|mut appender| {
            let written = appender.append_all(batches, &mut results);
            results.truncate(appender.settled);
            written.map(|()| appender.config)
        });
        let failure = match written {
            Ok(config) => {
                let sync = || self.sync_if_due(&config);
                // See `Log::sync_patiently`.
                let has_producer = batches.iter().any(|batch| batch.header().producer.is_some());
                let synced = if has_producer { self.patiently(sync) } else { sync() };
                synced.inspect_err(|_| results.clear()).err()
            }
            Err(error) => Some(error),
        };
        if let Some(error) = failure {
            results.resize(batches.len(), Err(error));
        }
        results
    }

    /// Appends `batches`, which are in order and are what `bytes` begins with.
    pub(super) fn append_verbatim<'a>(
        &'a self,
        bytes: &'a [u8],
        batches: Vec<Pending<'a>>,
    ) -> Result<Copied> {
        let mut appender = Appender::new(self, None)?;
        let end = appender.tail.offset;
        if let Some(first) = batches.first().filter(|first| first.header.base_offset < end) {
            return Err(Error::OutOfOrder { offset: first.header.base_offset, end });
        }
        appender.verbatim = Some(bytes);
        appender.group.reserve(batches.len());
        let mut parted_segments = false;
        for batch in batches {
            appender.make_room(&batch.header, 0)?;
            if !appender.reaches(&batch.header) {
                appender.roll(batch.header.base_offset)?;
                parted_segments = true;
            }
            appender.push(batch);
        }
        appender.write_group(0)?;
        Ok(Copied { end: appender.tail.offset, parted_segments })
    }

    /// Rolls if the active segment has records and `wanted` agrees, given the log's end.
    pub(super) fn roll_if(&self, wanted: impl FnOnce(Offset) -> bool) -> Result<()> {
        let mut appender = Appender::new(self, None)?;
        let Point { offset, position, .. } = appender.tail;
        if position > 0 && wanted(offset) { appender.roll(offset) } else { Ok(()) }
    }
}

/// One turn at the writer lock.
struct Appender<'a> {
    core: &'a Core,
    writer: MutexGuard<'a, Writer>,
    config: Arc<LogConfig>,
    epoch: i32,
    now_ms: i64,
    active: Arc<Segment>,
    /// The end of what has been written.
    tail: Point,
    /// Batches that wait to be written together.
    group: Vec<Pending<'a>>,
    group_bytes: u64,
    /// Where the batches lie ready in one piece, the bytes that have yet to be written.
    verbatim: Option<&'a [u8]>,
    staged: Staged,
    /// How many batches have their final result, whatever happens to the group.
    settled: usize,
}

impl<'a> Appender<'a> {
    fn new(core: &'a Core, epoch: Option<i32>) -> Result<Self> {
        let writer = core.writer.lock();
        if core.dir.data.closing.load(Ordering::SeqCst) {
            return Err(Error::Closed);
        }
        let view = core.usable()?;
        let latest = view.epochs.latest().unwrap_or(0);
        let epoch = epoch.unwrap_or(latest);
        if epoch < latest {
            return Err(Error::StaleLeaderEpoch { given: epoch, latest });
        }
        Ok(Self {
            core,
            writer,
            config: core.dir.config(),
            epoch,
            now_ms: core.dir.data.wall_ms(),
            active: view.active(),
            tail: view.tail,
            group: Vec::new(),
            group_bytes: 0,
            verbatim: None,
            staged: Staged::default(),
            settled: 0,
        })
    }

    fn append_all(
        &mut self,
        batches: &'a [ValidBatch],
        results: &mut Vec<Result<Appended>>,
    ) -> Result<()> {
        for batch in batches {
            let mut header = *batch.header();
            header.leader_epoch = self.epoch;
            header.base_offset =
                self.group.last().map_or(self.tail.offset, |last| last.header.next_offset());
            let stamped = header.attributes.timestamp_type() == TimestampType::LogAppendTime;
            let appended = |last_offset: Offset, time, duplicate| Appended {
                base_offset: last_offset - Offset::from(header.last_offset_delta),
                last_offset,
                log_append_time: stamped.then_some(time),
                duplicate,
            };
            let result =
                match self.writer.producers.check(&mut self.staged, &header, batch.author()) {
                    Err(rejection) => Err(rejection.into()),
                    Ok(Some(first)) => Ok(appended(first.last_offset, first.timestamp, true)),
                    Ok(None) => {
                        self.make_room(&header, results.len())?;
                        let marker = batch.author().marker();
                        self.push(Pending { header, body: batch.body(), marker });
                        Ok(appended(header.last_offset(), header.max_timestamp, false))
                    }
                };
            results.push(result);
        }
        self.write_group(results.len())
    }

    fn push(&mut self, batch: Pending<'a>) {
        self.group_bytes += batch.header.size as u64;
        self.group.push(batch);
    }

    fn make_room(&mut self, next: &BatchHeader, judged: usize) -> Result<()> {
        // With a group waiting, the answer errs on the side of no. Without one it is exact.
        if !self.fits(next) {
            self.write_group(judged)?;
            if !self.fits(next) {
                self.roll(self.tail.offset)?;
            }
        }
        Ok(())
    }

    fn fits(&self, next: &BatchHeader) -> bool {
        let size = self.tail.position + self.group_bytes;
        if size == 0 {
            return true;
        }
        let contents = self.active.loaded();
        let first_timestamp = match self.group.first() {
            Some(first) if self.tail.position == 0 => first.header.max_timestamp,
            _ => contents.extent().first_timestamp,
        };
        let age_ms = match first_timestamp {
            0.. => next.max_timestamp.saturating_sub(first_timestamp),
            _ => self.now_ms.saturating_sub(self.writer.active_since_ms),
        };
        let max_ms = self.config.max_segment_ms();
        let jitter_range = self.config.segment_jitter_ms.min(max_ms).unsigned_abs();
        let jitter_ms = self.writer.jitter_draw.checked_rem(jitter_range).unwrap_or(0) as i64;

        size + next.size as u64 <= self.config.max_segment_size()
            && age_ms <= max_ms - jitter_ms
            && contents.has_room(self.group.len() + 1, &self.config)
            && self.reaches(next)
    }

    /// Whether the active segment's indexes can hold a batch's offsets.
    fn reaches(&self, next: &BatchHeader) -> bool {
        next.last_offset() - self.active.base() <= MAX_RELATIVE.into()
    }

    /// Writes the group, and only then lets the indexes, the producers and the readers know.
    /// That settles the results of the `judged` batches so far.
    fn write_group(&mut self, judged: usize) -> Result<()> {
        if !self.group.is_empty() {
            self.write_bytes()?;
            self.publish();
            let contents = self.active.loaded();
            if contents.should_spill() {
                best_effort(contents.spill(&self.active.files));
            }
        }
        self.settled = judged;
        Ok(())
    }

    fn write_bytes(&mut self) -> Result<()> {
        let (dir, files) = (&self.core.dir, &self.active.files);
        // Or a small batch could slip in behind a larger one that was refused.
        if let Some(needed) = self.writer.room_needed
            && dir.fs().space(&dir.path).is_ok_and(|space| space.free < needed)
        {
            return Err(Error::DiskFull(files.path()));
        }
        let file = files.data()?;
        self.writer.room_needed = None;
        let written = if let Some(unwritten) = &mut self.verbatim {
            let (group, rest) = unwritten.split_at(self.group_bytes as usize);
            *unwritten = rest;
            file.write_all_at(group, self.tail.position)
        } else {
            let headers: Vec<_> = self.group.iter().map(|batch| batch.header.to_bytes()).collect();
            let mut parts = Vec::with_capacity(2 * headers.len());
            for (header, batch) in headers.iter().zip(&self.group) {
                parts.extend([IoSlice::new(header), IoSlice::new(batch.body)]);
            }
            file.write_all_vectored_at(&mut parts, self.tail.position)
        };
        let Err(cause) = written else { return Ok(()) };

        let error = Error::io("write", &files.path(), cause);
        if matches!(error, Error::DiskFull(_)) {
            self.writer.room_needed = Some(self.group_bytes);
        }
        // Whole batches of a failed write must not be found there after a restart.
        if file.set_len(self.tail.position).is_err() {
            self.writer.owed_cut.get_or_insert((self.tail, Remains::Discard));
            return Err(self.core.go_offline(error));
        }
        Err(error)
    }

    fn publish(&mut self) {
        let (data, contents) = (&self.core.dir.data, self.active.loaded());
        let mut ended = Vec::new();
        for Pending { header, marker, .. } in &self.group {
            contents.note(header, &self.config);
            ended.extend(self.writer.producers.apply(header, *marker, self.now_ms));
            self.tail.offset = header.next_offset();
        }
        ended.iter().filter_map(|ended| ended.aborted).for_each(|abort| contents.note_abort(abort));
        self.tail.position += self.group_bytes;
        data.bytes_since_checkpoint
            .fetch_add(std::mem::take(&mut self.group_bytes), Ordering::Relaxed);

        let mut view = self.core.view.lock();
        view.tail = self.tail;
        view.unsynced_since.get_or_insert_with(|| data.monotonic());
        for Pending { header, .. } in self.group.drain(..) {
            view.epochs.begin(header.leader_epoch, header.base_offset);
        }
        view.first_open = self.writer.producers.first_open();
        view.ending.append(&mut ended);
        view.commit(data.options.commit);
        drop(view);
        self.core.changed.notify_all();
    }

    /// Waits for no sync. Until the next one a crash may tear the old segment or lose the new,
    /// and recovery keeps whatever comes before the first thing missing.
    fn roll(&mut self, base: Offset) -> Result<()> {
        let dir = &self.core.dir;
        let new = Arc::new(Segment::create(dir, base, &self.config)?);
        // The next checkpoint seals it if this fails, and recovery can do without the snapshot.
        best_effort(self.active.seal());
        let Writer { producers, snapshots, .. } = &mut *self.writer;
        best_effort(write_snapshot(dir, producers, snapshots, base));

        self.writer.start_segment(self.now_ms);
        self.active = Arc::clone(&new);
        self.tail = Point { offset: base, segment: base, position: 0 };
        let mut view = self.core.view.lock();
        view.segments.push(new);
        view.tail = self.tail;
        Ok(())
    }
}
