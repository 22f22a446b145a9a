//! What all the logs of a store share. Appends and reads take none of its locks.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use platform::{File, FileSystem, Mapping};

use crate::checkpoint::Checkpoints;
use crate::error::{Doing, best_effort, if_found};
use crate::pool::Pool;
use crate::segment::Segment;
use crate::{Result, StoreOptions};

/// Linux allows a process 65,530 mappings by default, and it may hold several stores.
const MAX_MAPPINGS: usize = 4096;

#[derive(Debug)]
pub(crate) struct DataDir {
    pub(crate) root: PathBuf,
    pub(crate) options: StoreOptions,
    pub(crate) descriptors: Pool<dyn File>,
    pub(crate) mappings: Pool<dyn Mapping>,
    /// Held by whatever checkpoints a log, or renames, cuts or removes its files, so that a
    /// checkpoint never vouches for files that have changed under it.
    pub(crate) layout: Mutex<()>,
    pub(crate) checkpoints: Mutex<Checkpoints>,
    pub(crate) bytes_since_checkpoint: AtomicU64,
    /// Whether a log with a `flush.ms` may have unsynced records.
    pub(crate) flush_pending: AtomicBool,
    pub(crate) closing: AtomicBool,
    trash: Mutex<Trash>,
}

type Trash = BTreeMap<PathBuf, Discarded>;

#[derive(Debug)]
struct Discarded {
    since: Instant,
    delay: Duration,
    /// The segment whose file this is, or `None` for a log's directory.
    segment: Option<Weak<Segment>>,
}

impl DataDir {
    pub(crate) fn new(root: PathBuf, options: StoreOptions, checkpoints: Checkpoints) -> Self {
        // The rest of the process needs descriptors too, for sockets above all.
        let share = || (options.fs.descriptor_limit() / 4).min(1 << 16) as usize;
        Self {
            root,
            descriptors: Pool::new(options.max_open_segments.unwrap_or_else(share)),
            mappings: Pool::new(MAX_MAPPINGS),
            options,
            layout: Mutex::default(),
            checkpoints: Mutex::new(checkpoints),
            bytes_since_checkpoint: AtomicU64::new(0),
            flush_pending: AtomicBool::new(false),
            closing: AtomicBool::new(false),
            trash: Mutex::default(),
        }
    }

    pub(crate) fn fs(&self) -> &dyn FileSystem {
        &*self.options.fs
    }

    pub(crate) fn wall_ms(&self) -> i64 {
        self.options.clock.wall_ms()
    }

    pub(crate) fn monotonic(&self) -> Instant {
        self.options.clock.monotonic()
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.fs().sync_dir(&self.root).doing("sync", &self.root)
    }

    /// Changes the offset checkpoints, durably.
    pub(crate) fn update_checkpoints(&self, change: impl FnOnce(&mut Checkpoints)) -> Result<()> {
        let mut checkpoints = self.checkpoints.lock();
        change(&mut checkpoints);
        checkpoints.save(self.fs(), &self.root)
    }

    /// Saves the offset checkpoints if they may hold a mark that is too high.
    pub(crate) fn make_checkpoints_safe(&self) -> Result<()> {
        let mut checkpoints = self.checkpoints.lock();
        if checkpoints.is_safe() { Ok(()) } else { checkpoints.save(self.fs(), &self.root) }
    }

    /// Has a segment's file, or else a directory, removed once `delay_ms` has passed.
    pub(crate) fn discard(&self, path: PathBuf, segment: Option<&Arc<Segment>>, delay_ms: i64) {
        let delay = Duration::from_millis(delay_ms.unsigned_abs());
        let segment = segment.map(Arc::downgrade);
        self.trash.lock().insert(path, Discarded { since: self.monotonic(), delay, segment });
    }

    pub(crate) fn empty_due_trash(&self) {
        let now = self.monotonic();
        let is_due = |item: &Discarded| now.saturating_duration_since(item.since) >= item.delay;
        self.empty_trash(|trash| trash.extract_if(.., |_, item| is_due(item)).collect());
    }

    /// Removes what was discarded at or below `path`, without further delay.
    pub(crate) fn empty_trash_at(&self, path: &Path) {
        self.empty_trash(|trash| {
            let from_path = trash.range(path.to_owned()..).map(|(discarded, _)| discarded);
            let below: Vec<_> = from_path.take_while(|p| p.starts_with(path)).cloned().collect();
            below.iter().filter_map(|discarded| trash.remove_entry(discarded)).collect()
        });
    }

    fn empty_trash(&self, take: impl FnOnce(&mut Trash) -> Trash) {
        let mut trash = self.trash.lock();
        let picked = take(&mut trash);
        // A segment's path can come up again, so it goes under the lock. A directory's cannot,
        // and it may take long.
        let (files, dirs): (Vec<_>, Vec<_>) =
            picked.into_iter().partition(|(_, item)| item.segment.is_some());
        for (path, item) in files {
            if let Some(still_read) = item.segment.and_then(|segment| segment.upgrade()) {
                still_read.release(true);
            }
            best_effort(if_found(self.fs().remove_file(&path).doing("remove", &path)));
        }
        drop(trash);
        for (path, _) in dirs {
            best_effort(self.fs().remove_dir_all(&path).doing("remove", &path));
        }
    }
}
