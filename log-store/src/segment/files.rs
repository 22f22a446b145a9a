//! A segment's `.log` file, which is opened on demand and may be renamed or removed meanwhile.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::{RwLock, RwLockReadGuard};
use platform::{File, FileSystem, Metadata, OpenMode};

use super::Fault;
use crate::error::Doing;
use crate::log_dir::{CLEANED_LOG, DELETED_LOG, LOG, LogDir, SWAP_LOG};
use crate::pool::Slot;
use crate::{Error, Offset, Position, Result};

/// Where a segment is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stage {
    Cleaned,
    Swap,
    Live,
    /// No longer part of the log. Ranges that were found earlier can still be sent.
    Deleted,
    /// Its names may now be another segment's. Ranges can be sent if the file was pinned.
    Released,
}

impl Stage {
    fn extension(self) -> &'static str {
        match self {
            Self::Cleaned => CLEANED_LOG,
            Self::Swap => SWAP_LOG,
            Self::Deleted => DELETED_LOG,
            Self::Live | Self::Released => LOG,
        }
    }
}

#[derive(Debug)]
pub(crate) struct SegmentFiles {
    pub(crate) dir: Arc<LogDir>,
    pub(crate) base: Offset,
    /// Read-locked while any of the segment's files is used by name or through a mapping.
    stage: RwLock<Stage>,
    descriptor: Slot<dyn File>,
    pinned: OnceLock<Arc<dyn File>>,
}

impl SegmentFiles {
    pub(crate) fn new(dir: &Arc<LogDir>, base: Offset, stage: Stage) -> Self {
        let (stage, pinned) = (RwLock::new(stage), OnceLock::new());
        Self { dir: Arc::clone(dir), base, stage, descriptor: Slot::default(), pinned }
    }

    pub(super) fn fs(&self) -> &dyn FileSystem {
        self.dir.fs()
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.path_at(*self.stage.read_recursive())
    }

    fn path_at(&self, stage: Stage) -> PathBuf {
        self.dir.file(self.base, stage.extension())
    }

    /// Keeps the segment's files where they are, or fails if they are no longer the log's.
    pub(super) fn hold(&self) -> Result<RwLockReadGuard<'_, Stage>, Fault> {
        let stage = self.stage.read_recursive();
        match *stage {
            Stage::Cleaned | Stage::Swap | Stage::Live => Ok(stage),
            Stage::Deleted | Stage::Released => Err(Fault::Stale),
        }
    }

    pub(crate) fn data(&self) -> Result<Arc<dyn File>> {
        self.descriptor.get().map_or_else(|| self.open(OpenMode::Write), Ok)
    }

    pub(super) fn open(&self, mode: OpenMode) -> Result<Arc<dyn File>> {
        let stage = self.stage.read_recursive();
        if *stage == Stage::Released {
            return self.pinned.get().cloned().ok_or(Error::Truncated);
        }
        let path = self.path_at(*stage);
        let file = self.fs().open(&path, mode).doing("open", &path)?;
        self.descriptor.fill(&self.dir.data.descriptors, Arc::clone(&file));
        Ok(file)
    }

    /// Runs I/O on the file. Unlike [`Doing`], it makes the path only if that is needed.
    pub(crate) fn io<T>(
        &self,
        action: &'static str,
        run: impl FnOnce(&dyn File) -> std::io::Result<T>,
    ) -> Result<T> {
        run(&*self.data()?).map_err(|cause| Error::io(action, &self.path(), cause))
    }

    pub(super) fn metadata(&self) -> Result<Metadata, Fault> {
        let stage = self.hold()?;
        let path = self.path_at(*stage);
        Ok(self.fs().metadata(&path).doing("read", &path)?)
    }

    pub(crate) fn rename(&self, to: Stage) -> Result<()> {
        let mut stage = self.stage.write();
        self.dir.rename(&self.path_at(*stage), &self.path_at(to))?;
        *stage = to;
        Ok(())
    }

    /// Stops using the segment's names, once lookups in progress have ended.
    pub(super) fn release(&self, keep_open: bool) {
        if keep_open && let Ok(file) = self.data() {
            let _ = self.pinned.set(file);
        }
        *self.stage.write() = Stage::Released;
        self.descriptor.empty();
    }

    pub(super) fn bad_index(&self) -> Fault {
        Fault::BadIndex { base: self.base }
    }

    pub(crate) fn damaged(&self, position: Position, reason: impl ToString) -> Error {
        Error::Damaged { file: self.path(), position, reason: reason.to_string() }
    }
}
