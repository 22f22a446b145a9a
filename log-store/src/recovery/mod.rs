//! Loading a log from its files.
//!
//! There is one way to do it, whether the last stop was clean or a crash, and after a truncation
//! or a failed sync too. All that lies below the log's recovery point was synced, with its indexes
//! and producer state, and is taken on trust; if it turns out bad, that is damage. All that lies
//! above is checked and indexed again, and the first bad batch there is where a crash tore the
//! log. After a clean stop nothing lies above.

mod cut;
mod listing;
mod replay;

use std::collections::BTreeSet;
use std::panic::resume_unwind;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::{self, ScopedJoinHandle};

use kafka_proto::TopicId;

pub(crate) use self::cut::{Point, Remains, cut, unused_name};
pub(crate) use self::listing::Listing;
pub(crate) use self::replay::Replay;
use crate::checkpoint::Mark;
use crate::epochs::Epochs;
use crate::error::{Doing, best_effort};
use crate::log_dir::{
    EPOCHS_FILE, FAILURE_FILE, LOG, LogDir, OFFSET_INDEX, SNAPSHOT, TIME_INDEX, TXN_INDEX,
};
use crate::producers::{Ended, Producers, snapshot};
use crate::segment::{Contents, Extent, Fault, Located, Scanner, Segment, SegmentFiles, Stage};
use crate::{Error, Offset, Position, Result, metadata};

const REWRITE_BYTES: u64 = 1 << 20;
/// From this size on, a tail goes to the disk while it is being checked.
const LONG_TAIL_BYTES: u64 = 4 << 20;

/// What may have happened to the bytes above the recovery point.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum History {
    /// Nothing was lost: they were put there by hand, or the checkpoint is gone. A gap between two
    /// segments is then the work of Kafka's compaction.
    #[default]
    Intact,
    /// Any of them may be lost. A gap between two segments is such a loss.
    Crash,
}

/// How to make the bytes above the recovery point durable.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tail {
    Sync,
    /// A sync of them may have failed, and then another means nothing until they are written again.
    Rewrite,
    /// The caller syncs [`Loaded::unsynced`] and the directory, together with those of other logs.
    SyncLater,
}

/// A log as its files have it. All of it is synced, but for what `unsynced` names.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) segments: Vec<Arc<Segment>>,
    pub(crate) tail: Point,
    pub(crate) recovery_point: Offset,
    pub(crate) producers: Producers,
    /// Transactions that ended above the recovery point and the high watermark.
    pub(crate) ended: Vec<Ended>,
    pub(crate) snapshots: BTreeSet<Offset>,
    pub(crate) epochs: Epochs,
    /// What the epoch file holds.
    pub(crate) saved_epochs: Option<Epochs>,
    pub(crate) topic_id: Option<TopicId>,
    pub(crate) unsynced: Vec<PathBuf>,
}

pub(crate) fn load(dir: &Arc<LogDir>, history: History, tail: Tail) -> Result<Loaded> {
    let [recovery_point, start, high_watermark, cleaned] = {
        let checkpoints = dir.data.checkpoints.lock();
        [Mark::RecoveryPoint, Mark::LogStart, Mark::HighWatermark, Mark::Cleaned]
            .map(|mark| checkpoints.get(mark, &dir.name))
    };
    let listing = Listing::tidy(dir)?;
    let mut bases = listing.segments();
    if bases.is_empty() {
        bases.push(first_segment(dir, start, recovery_point)?);
    }
    let loaded = Loaded {
        recovery_point: recovery_point.max(bases[0]),
        snapshots: listing.snapshots(),
        topic_id: metadata::read(dir)?,
        ..Loaded::default()
    };
    let mut loader = Loader { dir, history, bases: &bases, high_watermark, cleaned, loaded };
    let resumed = loader.load_synced_part(&listing)?;
    let failure_file = dir.path.join(FAILURE_FILE);
    let has_failed = tail == Tail::Rewrite
        || (history == History::Crash && dir.fs().metadata(&failure_file).is_ok());
    loader.recover_tail(resumed, if has_failed { Tail::Rewrite } else { tail })?;
    if has_failed {
        dir.remove_if_found(&failure_file)?;
    }
    Ok(loader.loaded)
}

fn first_segment(dir: &LogDir, start: Offset, recovery_point: Offset) -> Result<Offset> {
    let file = dir.file(start, LOG);
    if recovery_point > start {
        let reason =
            format!("every segment is gone, though offsets to {recovery_point} were synced");
        return Err(Error::Damaged { file, position: 0, reason });
    }
    dir.fs().write(&file, &[]).doing("create", &file)?;
    dir.sync()?;
    Ok(start)
}

struct Loader<'a> {
    dir: &'a Arc<LogDir>,
    history: History,
    bases: &'a [Offset],
    high_watermark: Offset,
    cleaned: Offset,
    loaded: Loaded,
}

impl Loader<'_> {
    /// Returns the segment in which the recovery point lies, as far as that point.
    fn load_synced_part(&mut self, listing: &Listing) -> Result<Segment> {
        let (dir, bases, recovery_point) = (self.dir, self.bases, self.loaded.recovery_point);
        // A later snapshot may speak of lost batches, and an earlier one of deleted transactions.
        let mut usable = self.loaded.snapshots.clone();
        usable.retain(|offset| (bases[0]..=recovery_point).contains(offset));
        let mut replay = Replay::new(dir, bases, &mut usable);

        // If the recovery point is a segment's base, the one before may not have been sealed.
        let last = bases.partition_point(|&base| base < recovery_point).saturating_sub(1);
        for pair in bases[..=last].windows(2) {
            let (files, ceiling) = (SegmentFiles::new(dir, pair[0], Stage::Live), pair[1]);
            let has = |extension| listing.has(pair[0], extension);
            let segment = if has(OFFSET_INDEX) && has(TIME_INDEX) {
                Segment::unread(files, ceiling, has(TXN_INDEX))
            } else {
                rebuild(&mut replay, files, ceiling, Limit::NextSegment)?
            };
            self.loaded.segments.push(Arc::new(segment));
        }
        let files = SegmentFiles::new(dir, bases[last], Stage::Live);
        let resumed = if files.base == recovery_point {
            Segment::new(files, Contents::empty(recovery_point))
        } else {
            match Contents::load(&files, recovery_point) {
                Ok(contents) => Segment::new(files, contents),
                Err(Fault::Failed(error)) => return Err(error),
                Err(_) => rebuild(&mut replay, files, recovery_point, Limit::RecoveryPoint)?,
            }
        };
        self.loaded.producers = replay.producers_at(recovery_point)?;

        self.keep_only_snapshots(usable)?;
        self.load_epochs()?;
        Ok(resumed)
    }

    fn keep_only_snapshots(&mut self, usable: BTreeSet<Offset>) -> Result<()> {
        if usable != self.loaded.snapshots {
            for &offset in self.loaded.snapshots.difference(&usable) {
                self.dir.remove_if_found(&self.dir.file(offset, SNAPSHOT))?;
            }
            // Or one could come back to stand for other batches at the same offsets.
            self.dir.sync()?;
            self.loaded.snapshots = usable;
        }
        Ok(())
    }

    fn load_epochs(&mut self) -> Result<()> {
        let loaded = &mut self.loaded;
        let file = self.dir.read_if_found(&self.dir.path.join(EPOCHS_FILE))?;
        loaded.saved_epochs = file.and_then(|bytes| Epochs::decode(&bytes));
        loaded.epochs = match loaded.saved_epochs.clone() {
            Some(epochs) => epochs,
            None => replay::epochs_below(self.dir, self.bases, loaded.recovery_point)?,
        };
        loaded.epochs.forget_from(loaded.recovery_point.saturating_add(1));
        Ok(())
    }

    /// Checks and indexes what lies above the recovery point, cuts what is torn, syncs the rest.
    fn recover_tail(&mut self, mut segment: Segment, tail: Tail) -> Result<()> {
        let dir = self.dir;
        loop {
            let next = self.recover_segment(&segment, tail)?;
            let recovered = Arc::new(segment);
            self.loaded.segments.push(Arc::clone(&recovered));
            let Some(base) = next else { break };
            best_effort(recovered.seal());
            let Loaded { producers, snapshots, .. } = &mut self.loaded;
            best_effort(write_snapshot(dir, producers, snapshots, base));
            segment =
                Segment::new(SegmentFiles::new(dir, base, Stage::Live), Contents::empty(base));
        }
        let has_tail = self.loaded.tail.offset > self.loaded.recovery_point;
        if has_tail && tail != Tail::SyncLater { dir.sync() } else { Ok(()) }
    }

    /// Returns the base of the next segment, if there is one and it is kept.
    fn recover_segment(&mut self, segment: &Segment, tail: Tail) -> Result<Option<Offset>> {
        let recovery_point = self.loaded.recovery_point;
        let next = self.bases.get(self.loaded.segments.len() + 1).copied();
        let trusted = segment.loaded().extent().size;
        let ceiling = next.unwrap_or(Offset::MAX);
        let file_size = || segment.files.io("read", |file| file.size());
        let torn = if tail == Tail::Sync && file_size()? >= trusted + LONG_TAIL_BYTES {
            beside_sync(&segment.files, || self.scan(segment, ceiling))?
        } else {
            self.scan(segment, ceiling)?
        };
        let Extent { end, size, .. } = segment.loaded().extent();

        let could_be_compacted =
            |next| self.history == History::Intact || next <= recovery_point.max(self.cleaned);
        let kept = next.filter(|&next| next == end || (torn.is_none() && could_be_compacted(next)));
        if kept.unwrap_or(end) < recovery_point {
            let reason =
                format!("the log ends at offset {end}, but was synced to {recovery_point}");
            return Err(torn.unwrap_or_else(|| segment.files.damaged(size, reason)));
        }

        if size > trusted {
            if tail == Tail::Rewrite {
                rewrite(&segment.files, trusted, size)?;
            }
            // After a kill these bytes may be only in the page cache.
            match tail {
                Tail::SyncLater => self.loaded.unsynced.push(segment.files.path()),
                Tail::Sync | Tail::Rewrite => segment.files.io("sync", |file| file.sync())?,
            }
        }
        self.loaded.tail = Point { offset: end, segment: segment.base(), position: size };
        if kept != next {
            cut(self.dir, self.loaded.tail, Remains::SetAside)?;
        } else if torn.is_some() {
            cut::cut_file(self.dir, self.loaded.tail, Remains::SetAside)?;
        }
        segment.loaded().trim(&segment.files).map(|()| kept)
    }

    /// Takes in batches until the file ends, or returns what is wrong with the one that stops it.
    fn scan(&mut self, segment: &Segment, ceiling: Offset) -> Result<Option<Error>> {
        let (contents, config) = (segment.loaded(), self.dir.config());
        let from = contents.extent();
        let mut scanner = Scanner::from(&segment.files, from.size)?.after(from.end).below(ceiling);
        // A gap that reaches over the recovery point is Kafka's compaction if the log goes on from
        // there. If not, a synced batch's offset has rotted, which no checksum shows.
        let (recovery_point, cleaned) = (self.loaded.recovery_point, self.cleaned);
        let has_jumped = |Located { position, header }: &Located| {
            *position == from.size
                && from.end + Offset::from(header.last_offset_delta) < recovery_point
                && header.base_offset > from.end.max(cleaned)
                && header.next_offset() != ceiling
        };
        let mut take_in = || {
            while let Some(batch) = scanner.next()? {
                if has_jumped(&batch)
                    && matches!(scanner.peek(), Ok(None) | Err(Error::Damaged { .. }))
                {
                    let reason = "the batch's offsets are out of order";
                    return Err(segment.files.damaged(batch.position, reason));
                }
                scanner.batch(&batch)?;
                let (header, marker) = (&batch.header, scanner.marker(&batch)?);
                contents.note(header, &config);
                self.loaded.epochs.begin(header.leader_epoch, header.base_offset);
                if let Some(ended) =
                    self.loaded.producers.apply(header, marker, header.max_timestamp)
                {
                    ended.aborted.inspect(|&abort| contents.note_abort(abort));
                    if ended.marker_offset >= self.high_watermark {
                        self.loaded.ended.push(ended);
                    }
                }
            }
            Ok(())
        };
        match take_in() {
            Ok(()) if scanner.is_at_end() => Ok(None),
            Ok(()) => {
                let reason = "the bytes here follow the segment's last offset";
                Ok(Some(segment.files.damaged(contents.extent().size, reason)))
            }
            Err(torn @ Error::Damaged { .. }) => Ok(Some(torn)),
            Err(error) => Err(error),
        }
    }
}

/// What the offset is up to which a segment is indexed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Limit {
    NextSegment,
    LogEnd,
    /// Anything may follow it.
    RecoveryPoint,
}

/// Makes a segment's indexes again, for its batches under offset `below`.
pub(crate) fn rebuild(
    replay: &mut Replay<'_>,
    files: SegmentFiles,
    below: Offset,
    limit: Limit,
) -> Result<Segment> {
    tracing::warn!("rebuilding the indexes of {}", files.path().display());
    let contents = replay.reindex(&files, below)?;
    if limit != Limit::RecoveryPoint {
        // Sealing cuts the file to what has been indexed.
        files.check_none_left(contents.extent(), below)?;
    }
    if limit == Limit::NextSegment {
        contents.check_not_shortened(&files, below)?;
        contents.finish();
    }
    contents.persist_if_room(&files)?;
    Ok(Segment::new(files, contents))
}

/// Writes the snapshot for `offset` if there is none, without syncing.
pub(crate) fn write_snapshot(
    dir: &LogDir,
    producers: &Producers,
    snapshots: &mut BTreeSet<Offset>,
    offset: Offset,
) -> Result<()> {
    if offset > 0 && !snapshots.contains(&offset) {
        let path = dir.file(offset, SNAPSHOT);
        if let Err(cause) = dir.fs().write(&path, &snapshot::encode(producers)) {
            dir.remove_if_found(&path)?;
            return Err(Error::io("write", &path, cause));
        }
        snapshots.insert(offset);
    }
    Ok(())
}

/// The kernel reports a failed sync once. So a failure of this one counts, and is put on record at
/// once, in case the process ends before `work` does.
fn beside_sync<T>(files: &SegmentFiles, work: impl FnOnce() -> Result<T>) -> Result<T> {
    thread::scope(|scope| {
        let sync =
            || files.io("sync", |file| file.sync()).inspect_err(|_| files.dir.note_failure());
        // With no thread to be had, the sync that follows does it all.
        let syncing = thread::Builder::new().spawn_scoped(scope, sync).ok();
        let done = work();
        let join =
            |thread: ScopedJoinHandle<'_, _>| thread.join().unwrap_or_else(|p| resume_unwind(p));
        syncing.map_or(Ok(()), join).and(done)
    })
}

fn rewrite(files: &SegmentFiles, from: Position, to: Position) -> Result<()> {
    let mut chunk = Vec::new();
    (from..to).step_by(REWRITE_BYTES as usize).try_for_each(|position| {
        chunk.resize(REWRITE_BYTES.min(to - position) as usize, 0);
        files.io("read", |file| file.read_exact_at(&mut chunk, position))?;
        files.io("write", |file| file.write_all_at(&chunk, position))
    })
}
