//! The state of one log, and what every operation on it has in common.
//!
//! Locks are taken in this order: `cleaner`, the data directory's `layout`, `syncer`, `writer`,
//! `view`. An append takes the last two, a sync `syncer` and `view`, and a read only `view`.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::checkpoint::BULK_SYNC_LOGS;
use super::view::View;
use crate::checkpoint::Mark;
use crate::epochs::Epochs;
use crate::error::Doing;
use crate::log_dir::LogDir;
use crate::parallel::in_parallel;
use crate::producers::Producers;
use crate::recovery::{self, History, Limit, Point, Remains, Replay, Tail};
use crate::segment::{Fault, SegmentFiles, Stage};
use crate::{Error, Offset, Result};

#[derive(Debug)]
pub(crate) struct Core {
    pub(crate) dir: Arc<LogDir>,
    /// Held through a pass of retention or compaction.
    pub(crate) cleaner: Mutex<Cleaner>,
    /// How many threads want compaction to give up its lock.
    interruptions: AtomicUsize,
    pub(super) syncer: Mutex<Syncer>,
    pub(crate) writer: Mutex<Writer>,
    pub(crate) view: Mutex<View>,
    /// Signalled when the high watermark may have moved, or the log has become unusable.
    pub(super) changed: Condvar,
}

#[derive(Debug, Default)]
pub(crate) struct Cleaner {
    /// The earliest time at which a tombstone or marker that compaction kept may go.
    pub(crate) next_horizon: Option<i64>,
}

#[derive(Debug, Default)]
pub(super) struct Syncer {
    /// Whether a process that was killed may have left names in the directory unsynced.
    pub(super) names_in_doubt: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Writer {
    pub(crate) producers: Producers,
    pub(crate) snapshots: BTreeSet<Offset>,
    pub(crate) recovery_point: Offset,
    pub(super) saved_epochs: Option<Epochs>,
    /// What the next load must reckon with.
    history: History,
    /// When the active segment was made or loaded.
    pub(super) active_since_ms: i64,
    /// The active segment's draw for `segment.jitter.ms`.
    pub(super) jitter_draw: u64,
    /// The size of the write that found the disk full.
    pub(super) room_needed: Option<u64>,
    /// A cut that must succeed before the log is loaded again.
    pub(super) owed_cut: Option<(Point, Remains)>,
}

/// Every lock of a log but `view`: nothing else is changing its files.
pub(crate) struct Exclusive<'a> {
    pub(super) writer: MutexGuard<'a, Writer>,
    pub(super) syncer: MutexGuard<'a, Syncer>,
    _layout: MutexGuard<'a, ()>,
    _cleaner: MutexGuard<'a, Cleaner>,
}

impl Core {
    /// A log that cannot be loaded is offline.
    pub(crate) fn open(dir: Arc<LogDir>, history: History) -> Arc<Self> {
        Self::open_with(dir, history, Tail::Sync).0
    }

    /// Opens logs of one store. After a crash each needs syncs, and many share a single round.
    pub(crate) fn open_all(dirs: &[Arc<LogDir>], history: History) -> Vec<Arc<Self>> {
        if history == History::Intact || dirs.len() < BULK_SYNC_LOGS {
            return in_parallel(dirs, |dir| Self::open(Arc::clone(dir), history));
        }
        let opened =
            in_parallel(dirs, |dir| Self::open_with(Arc::clone(dir), history, Tail::SyncLater));
        let (cores, files): (Vec<_>, Vec<_>) = opened.into_iter().unzip();
        let sound: Vec<_> = cores.iter().filter(|core| core.usable().is_ok()).collect();
        let names = sound.iter().map(|core| core.dir.path.clone());
        let paths: Vec<_> = files.into_iter().flatten().chain(names).collect();
        let data = &dirs[0].data;
        match data.fs().sync_many(&paths).doing("sync files in", &data.root) {
            Ok(()) => sound.iter().for_each(|core| core.syncer.lock().names_in_doubt = false),
            Err(error) => sound.iter().for_each(|core| drop(core.go_offline(error.clone()))),
        }
        cores
    }

    fn open_with(dir: Arc<LogDir>, history: History, tail: Tail) -> (Arc<Self>, Vec<PathBuf>) {
        let core = Self {
            dir,
            cleaner: Mutex::default(),
            interruptions: AtomicUsize::new(0),
            syncer: Mutex::new(Syncer { names_in_doubt: history != History::Intact }),
            writer: Mutex::new(Writer { history, ..Writer::default() }),
            view: Mutex::default(),
            changed: Condvar::new(),
        };
        let loaded = core.load(&mut core.writer.lock(), tail);
        let unsynced = loaded.map_err(|error| core.go_offline(error)).unwrap_or_default();
        (Arc::new(core), unsynced)
    }

    /// Takes up the log as its files have it. Marks that are too high for it are lowered in
    /// memory, and the caller saves them before anything is appended. Returns the files that
    /// [`Tail::SyncLater`] leaves to the caller.
    pub(super) fn load(&self, writer: &mut Writer, tail: Tail) -> Result<Vec<PathBuf>> {
        let loaded = recovery::load(&self.dir, writer.history, tail)?;
        writer.history = History::Intact;
        let (data, end) = (&self.dir.data, loaded.tail.offset);
        let [start, high_watermark] = {
            let mut checkpoints = data.checkpoints.lock();
            checkpoints.lower(&self.dir.name, end);
            [Mark::LogStart, Mark::HighWatermark].map(|mark| checkpoints.get(mark, &self.dir.name))
        };
        writer.producers.replace_stored(loaded.producers);
        writer.snapshots = loaded.snapshots;
        writer.recovery_point = loaded.recovery_point;
        writer.saved_epochs = loaded.saved_epochs;
        writer.start_segment(data.wall_ms());

        let mut view = self.view.lock();
        *view = View {
            start: view.start.min(end).max(start).max(loaded.segments[0].base()),
            high_watermark: view.high_watermark.min(end).max(high_watermark),
            segments: loaded.segments,
            synced: loaded.tail,
            tail: loaded.tail,
            unsynced_since: None,
            first_open: writer.producers.first_open(),
            ending: loaded.ended,
            epochs: loaded.epochs,
            holds: std::mem::take(&mut view.holds),
            topic_id: loaded.topic_id,
            unusable: view.unusable.take(),
        };
        let start = view.start;
        view.raise_start(start);
        view.commit(data.options.commit);
        Ok(loaded.unsynced)
    }

    /// Gives the active segment's files their working sizes.
    pub(crate) fn activate(&self) {
        let _writer = self.writer.lock();
        if let Ok(active) = self.usable().map(|view| view.active()) {
            active.activate(&self.dir.config());
        }
    }

    pub(crate) fn usable(&self) -> Result<MutexGuard<'_, View>> {
        let view = self.view.lock();
        view.check().map(|()| view)
    }

    /// Stops the log from serving, and returns what it will answer from now on.
    pub(crate) fn go_offline(&self, cause: Error) -> Error {
        let is_io_failure = !matches!(cause, Error::Damaged { .. });
        let offline = Error::Offline { log: self.dir.name.clone(), cause: Arc::new(cause) };
        let earlier = {
            let mut view = self.view.lock();
            let earlier = view.unusable.clone();
            view.unusable.get_or_insert_with(|| offline.clone());
            earlier
        };
        self.changed.notify_all();
        earlier.unwrap_or_else(|| {
            tracing::error!("{offline}");
            if is_io_failure {
                self.dir.note_failure();
            }
            offline
        })
    }

    /// Takes the log offline if `error` is damage.
    pub(crate) fn offline_if_damaged(&self, error: Error) -> Error {
        match error {
            Error::Damaged { .. } => self.go_offline(error),
            _ => error,
        }
    }

    /// Ends the log for good. The caller has made sure that nothing is changing its files.
    pub(crate) fn shut(&self, answer: Error) {
        self.view.lock().unusable = Some(answer);
        self.changed.notify_all();
        self.release_segments();
        self.view.lock().segments.clear();
    }

    /// Lets go of the segments' names. A lookup then waits for the writer lock and tries again.
    pub(crate) fn release_segments(&self) {
        let segments = self.view.lock().segments.clone();
        for segment in segments {
            // One reference is the view's and one is ours. Any other is a reader's.
            segment.release(Arc::strong_count(&segment) > 2);
        }
    }

    /// Waits for retention to end, and has compaction give up.
    pub(crate) fn stop_cleaning(&self) -> MutexGuard<'_, Cleaner> {
        self.interruptions.fetch_add(1, Ordering::Relaxed);
        let cleaner = self.cleaner.lock();
        self.interruptions.fetch_sub(1, Ordering::Relaxed);
        cleaner
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.interruptions.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn exclusive(&self) -> Exclusive<'_> {
        let (_cleaner, _layout) = (self.stop_cleaning(), self.dir.data.layout.lock());
        let syncer = self.syncer.lock();
        Exclusive { writer: self.writer.lock(), syncer, _layout, _cleaner }
    }

    /// Runs a lookup, again if its segment was replaced under it or an index had to be rebuilt.
    /// The caller holds no lock but perhaps `cleaner`.
    pub(crate) fn look_up<T>(&self, mut lookup: impl FnMut() -> Result<T, Fault>) -> Result<T> {
        let mut rebuilt = Vec::new();
        loop {
            match lookup() {
                Ok(found) => return Ok(found),
                // Whoever is replacing segments holds this lock until the new ones are in view.
                Err(Fault::Stale) => drop(self.writer.lock()),
                Err(Fault::BadIndex { base }) if !rebuilt.contains(&base) => {
                    rebuilt.push(base);
                    self.rebuild_indexes(base)?;
                }
                Err(Fault::BadIndex { base }) => {
                    let files = SegmentFiles::new(&self.dir, base, Stage::Live);
                    return Err(
                        self.go_offline(files.damaged(0, "it disagrees with its new index"))
                    );
                }
                Err(Fault::Failed(error)) => return Err(self.offline_if_damaged(error)),
            }
        }
    }

    /// The one case in which a reader holds up the writer.
    fn rebuild_indexes(&self, base: Offset) -> Result<()> {
        let _layout = self.dir.data.layout.lock();
        let mut writer = self.writer.lock();
        let (bases, end) = {
            let view = self.usable()?;
            (
                view.segments.iter().map(|segment| segment.base()).collect::<Vec<_>>(),
                view.tail.offset,
            )
        };
        let Ok(number) = bases.binary_search(&base) else { return Ok(()) };
        let ceiling = bases.get(number + 1).copied();

        let old = Arc::clone(&self.view.lock().segments[number]);
        old.release(true);
        let files = SegmentFiles::new(&self.dir, base, Stage::Live);
        let mut replay = Replay::new(&self.dir, &bases, &mut writer.snapshots);
        let limit = if ceiling.is_some() { Limit::NextSegment } else { Limit::LogEnd };
        let new = recovery::rebuild(&mut replay, files, ceiling.unwrap_or(end), limit)
            .map_err(|error| self.go_offline(error))?;
        if ceiling.is_none() {
            new.activate(&self.dir.config());
        }
        self.view.lock().segments[number] = Arc::new(new);
        Ok(())
    }
}

impl Writer {
    pub(super) fn start_segment(&mut self, now_ms: i64) {
        (self.active_since_ms, self.jitter_draw) = (now_ms, fastrand::u64(..));
    }
}
