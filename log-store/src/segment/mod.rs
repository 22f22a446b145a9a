//! A segment: a `.log` file of batches, named for the lowest offset it may hold, and its indexes.
//!
//! The last segment of a log is active and takes the appends. The others are closed, and cost
//! nothing but their names until something reads them.

mod contents;
pub(crate) mod entries;
mod files;
mod index;
mod lookup;
mod scan;

use std::sync::{Arc, OnceLock};

use platform::OpenMode;

pub(crate) use self::contents::{Contents, Extent};
pub(crate) use self::files::{SegmentFiles, Stage};
pub(crate) use self::lookup::Budget;
pub(crate) use self::scan::{Located, Origin, Scanner, stored_records, unreadable};
use crate::error::best_effort;
use crate::log_dir::{DELETED_LOG, LogDir};
use crate::{Error, LogConfig, Offset, Position, Result};

/// An index holds offsets less the segment's base, and positions, in 31 bits.
pub(crate) const MAX_RELATIVE: u32 = i32::MAX as u32;

/// Why a lookup failed. The log deals with the first two and tries again.
#[derive(Debug)]
pub(crate) enum Fault {
    /// The segment left the log meanwhile.
    Stale,
    /// An index is missing or disagrees with the log file.
    BadIndex {
        base: Offset,
    },
    Failed(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Debug)]
pub(crate) struct Segment {
    pub(crate) files: SegmentFiles,
    contents: OnceLock<Box<Contents>>,
    /// For loading the contents: the base of the next segment.
    ceiling: Offset,
    /// The size of the file, where the contents have not been needed.
    file_size: OnceLock<Position>,
    may_have_aborts: bool,
}

impl Segment {
    pub(crate) fn new(files: SegmentFiles, contents: Contents) -> Self {
        let contents = OnceLock::from(Box::new(contents));
        Self { contents, ..Self::unread(files, Offset::MAX, true) }
    }

    /// A closed segment whose files are read when they are first needed.
    pub(crate) fn unread(files: SegmentFiles, ceiling: Offset, may_have_aborts: bool) -> Self {
        let (contents, file_size) = (OnceLock::new(), OnceLock::new());
        Self { files, contents, ceiling, file_size, may_have_aborts }
    }

    /// Makes the files of a new active segment, without syncing.
    pub(crate) fn create(dir: &Arc<LogDir>, base: Offset, config: &LogConfig) -> Result<Self> {
        let segment = Self::new(SegmentFiles::new(dir, base, Stage::Live), Contents::empty(base));
        segment.loaded().trim(&segment.files)?;
        // Last of what can fail: a stray `.log` would claim offsets that go to the old segment.
        segment.files.open(OpenMode::Replace)?;
        segment.activate(config);
        Ok(segment)
    }

    /// Starts the file that compaction writes. Its indexes stay in memory until it is complete.
    pub(crate) fn create_cleaned(dir: &Arc<LogDir>, base: Offset) -> Result<Self> {
        let files = SegmentFiles::new(dir, base, Stage::Cleaned);
        files.open(OpenMode::Replace)?;
        Ok(Self::new(files, Contents::empty(base)))
    }

    pub(crate) fn base(&self) -> Offset {
        self.files.base
    }

    /// The contents of a segment that was written or recovered since the log was loaded, as every
    /// one is that reaches the recovery point.
    pub(crate) fn loaded(&self) -> &Contents {
        self.contents.get().expect("only segments below the recovery point load lazily")
    }

    /// Runs a lookup while the segment's files stay in place.
    fn look<T>(&self, lookup: impl FnOnce(&Contents) -> Result<T, Fault>) -> Result<T, Fault> {
        let _in_place = self.files.hold()?;
        if let Some(contents) = self.contents.get() {
            return lookup(contents);
        }
        let contents = Contents::load(&self.files, self.ceiling)?;
        if contents.offsets.is_padded() || contents.times.is_padded() {
            return Err(self.files.bad_index());
        }
        self.files.check_none_left(contents.extent(), self.ceiling)?;
        lookup(self.contents.get_or_init(|| Box::new(contents)))
    }

    pub(crate) fn extent(&self) -> Result<Extent, Fault> {
        self.look(|contents| Ok(contents.extent()))
    }

    /// Its size, if that takes no I/O.
    pub(crate) fn known_size(&self) -> Option<Position> {
        self.contents.get().map(|contents| contents.extent().size).or(self.file_size.get().copied())
    }

    pub(crate) fn size(&self) -> Result<Position, Fault> {
        match self.known_size() {
            Some(size) => Ok(size),
            None => {
                let size = self.files.metadata()?.size;
                Ok(*self.file_size.get_or_init(|| size))
            }
        }
    }

    pub(crate) fn modified_ms(&self) -> Result<i64, Fault> {
        Ok(self.files.metadata()?.modified_ms)
    }

    /// What the segment's age counts from: its latest record time, or else its file's time.
    pub(crate) fn newest_ms(&self) -> Result<i64, Fault> {
        match self.extent()?.newest {
            Some(newest) if newest.timestamp > 0 => Ok(newest.timestamp),
            _ => self.modified_ms(),
        }
    }

    /// Gives the files the sizes that an active segment's have. The log works without.
    pub(crate) fn activate(&self, config: &LogConfig) {
        best_effort(self.loaded().reserve(&self.files, config));
        if config.preallocate {
            let size = self.loaded().extent().size;
            best_effort(self.files.io("extend", |file| {
                // Half a reservation would only keep the last of the disk from other logs.
                let reserved = file.preallocate(config.max_segment_size());
                reserved.or_else(|cause| file.set_len(size).and(Err(cause)))
            }));
        }
    }

    /// Completes the indexes and trims each file, without syncing. It can be repeated.
    pub(crate) fn seal(&self) -> Result<()> {
        let contents = self.loaded();
        let size = contents.extent().size;
        self.files
            .io("trim", |file| if file.size()? > size { file.set_len(size) } else { Ok(()) })?;
        contents.finish();
        contents.trim(&self.files)?;
        contents.spill(&self.files)
    }

    /// Removes the files of a segment that has left the log, without syncing. The `.log` file
    /// lingers for `file.delete.delay.ms`, under another name.
    pub(crate) fn delete(self: &Arc<Self>) -> Result<()> {
        let dir = &self.files.dir;
        let (live, deleted) = (self.files.path(), dir.file(self.base(), DELETED_LOG));
        dir.data.empty_trash_at(&deleted);
        if self.files.rename(Stage::Deleted).is_ok() {
            self.unmap();
            dir.data.discard(deleted, Some(self), dir.config().file_delete_delay_ms);
        } else {
            // A new name can need space, and a full disk is when deleting matters most.
            self.release(Arc::strong_count(self) > 1);
            dir.remove_if_found(&live)?;
        }
        // Recovery removes an index that has no log.
        best_effort(dir.remove_indexes(self.base()));
        Ok(())
    }

    /// Lets go of the segment's names. If it `is_read`, its file is kept open for that.
    pub(crate) fn release(&self, is_read: bool) {
        self.files.release(is_read);
        self.unmap();
    }

    fn unmap(&self) {
        self.contents.get().inspect(|contents| contents.unmap());
    }
}

impl SegmentFiles {
    /// Checks that a segment which ends at `ceiling` has no batch after `extent`.
    pub(crate) fn check_none_left(&self, extent: Extent, ceiling: Offset) -> Result<()> {
        Scanner::from(self, extent.size)?.after(extent.end).below(ceiling).check_none_left()
    }
}
