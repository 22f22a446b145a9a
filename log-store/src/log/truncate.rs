//! Cutting a log back, on request or after a failure.
//!
//! Both cut the files and then load them as a restart would.

use std::sync::Arc;

use super::Log;
use super::core::{Core, Writer};
use crate::checkpoint::Mark;
use crate::log_dir::{EPOCHS_FILE, LOG, MAX_BASE, SNAPSHOT, parse_file_name};
use crate::producers::Producers;
use crate::recovery::{self, Point, Remains, Tail};
use crate::segment::{Fault, Scanner, Segment, SegmentFiles, Stage};
use crate::{EpochEnd, Error, Offset, Result};

impl Log {
    /// Durably removes the records from `offset` on, and returns the new end.
    ///
    /// A batch is removed whole, so the end may be lower than `offset`. Offsets from there on will
    /// be used again. An offset past the end changes nothing, and one below the start is an error.
    pub fn truncate(&self, offset: Offset) -> Result<Offset> {
        let core = &*self.core;
        loop {
            let end = core.usable()?.tail.offset;
            if offset >= end {
                return Ok(end);
            }
            let (segment, point) = core.look_up(|| core.point_below(offset))?;
            // What is kept must not depend on the sync of the cut, which could fail.
            core.sync()?;
            let mut locks = core.exclusive();
            if core.usable()?.segments.iter().any(|current| Arc::ptr_eq(current, &segment)) {
                return core.truncate_at(&mut locks.writer, point).map(|()| point.offset);
            }
        }
    }

    /// Removes what a new leader does not have, and returns the new end.
    ///
    /// Ask the leader where this log's [latest epoch](Log::latest_epoch) ends, with
    /// [`Log::end_of_epoch`], and pass its answer. If the latest epoch is then below the answer's,
    /// ask again: the two logs may have parted earlier still.
    ///
    /// If they part below this log's start, it [restarts](Log::restart_at) there.
    pub fn truncate_to_epoch(&self, leader: EpochEnd) -> Result<Offset> {
        let own = self.end_of_epoch(leader.epoch).map_or(Offset::MAX, |own| own.end);
        let common = leader.end.min(own).max(0);
        if common < self.offsets().start {
            return self.restart_at(common).map(|()| common);
        }
        let end = self.truncate(common)?;
        // An epoch that wrote nothing would have the same question asked for ever.
        let epochs = &mut self.core.view.lock().epochs;
        if epochs.latest() > Some(leader.epoch) {
            epochs.forget_from(end);
        }
        Ok(end)
    }

    /// Durably removes every record, and all that the log knows of producers and leader epochs.
    /// It then starts and ends at `offset`, which may be higher or lower than before.
    ///
    /// It is for a replica that has nothing in common with its leader. A crash meanwhile leaves
    /// the new log, or the old one cut short.
    pub fn restart_at(&self, offset: Offset) -> Result<()> {
        let core = &*self.core;
        if !(0..=MAX_BASE).contains(&offset) {
            return Err(Error::OffsetOutOfRange { offset, start: 0, end: MAX_BASE });
        }
        let mut locks = core.exclusive();
        self.check()?;
        core.restart_at(&mut locks.writer, offset).map_err(|error| core.go_offline(error))?;
        core.changed.notify_all();
        Ok(())
    }

    /// Brings an offline log back by loading it from its files. It does nothing to one that is
    /// online.
    ///
    /// After a failed sync the log then ends at its last good sync, and later offsets will be used
    /// again. A damaged log stays offline until its file has been restored or repaired.
    pub fn recover(&self) -> Result<()> {
        let core = &*self.core;
        if self.check().is_ok() {
            return Ok(());
        }
        let mut locks = core.exclusive();
        let cause = match self.check() {
            Err(Error::Offline { cause, .. }) => cause,
            other => return other,
        };
        locks.syncer.names_in_doubt = true;
        let reloaded =
            core.check_mended(&cause).and_then(|()| core.reload(&mut locks.writer, Tail::Rewrite));
        let offline = |cause| Error::Offline { log: self.name().clone(), cause: Arc::new(cause) };
        let reloaded = reloaded.map_err(offline);
        core.view.lock().unusable = reloaded.clone().err();
        reloaded
    }
}

impl Core {
    /// The end of the last batch that lies wholly below `offset`.
    fn point_below(&self, offset: Offset) -> Result<(Arc<Segment>, Point), Fault> {
        let view = self.usable()?;
        view.check_range(offset.min(view.tail.offset), view.tail.offset)?;
        let segment = Arc::clone(&view.segments_from(offset)[0]);
        drop(view);
        let (offset, position) = segment.boundary_below(offset)?;
        let point = Point { offset, segment: segment.base(), position };
        Ok((segment, point))
    }

    fn truncate_at(&self, writer: &mut Writer, point: Point) -> Result<()> {
        let mut cut = || {
            // First, or a crash would leave the log short of its recovery point, which is damage.
            self.dir.data.checkpoints.lock().lower(&self.dir.name, point.offset);
            self.dir.data.make_checkpoints_safe()?;
            writer.owed_cut = Some((point, Remains::Discard));
            self.reload(writer, Tail::Sync)
        };
        cut().map_err(|error| self.go_offline(error))?;
        self.view.lock().epochs.forget_from(point.offset);
        self.changed.notify_all();
        Ok(())
    }

    /// Cuts the log back to one empty segment, whose name is then all that says where it is.
    fn restart_at(&self, writer: &mut Writer, offset: Offset) -> Result<()> {
        let (dir, data) = (&self.dir, &self.dir.data);
        let (base, start) = self.usable().map(|view| (view.segments[0].base(), view.start))?;
        data.update_checkpoints(|marks| {
            marks.lower(&dir.name, base);
            // Deleted records must not come back with a crash.
            marks.set(Mark::LogStart, &dir.name, start);
        })?;
        let point = Point { offset: base, segment: base, position: 0 };
        writer.owed_cut = Some((point, Remains::Discard));
        self.make_owed_cut(writer)?;

        data.update_checkpoints(|marks| marks.lower(&dir.name, base.min(offset)))?;
        for &snapshot in &writer.snapshots {
            dir.remove_if_found(&dir.file(snapshot, SNAPSHOT))?;
        }
        dir.remove_if_found(&dir.path.join(EPOCHS_FILE))?;
        dir.remove_indexes(base)?;
        dir.sync()?;
        if offset != base {
            dir.rename(&dir.file(base, LOG), &dir.file(offset, LOG))?;
            dir.sync()?;
        }
        writer.producers = Producers::default();
        self.reload(writer, Tail::Sync)
    }

    fn reload(&self, writer: &mut Writer, tail: Tail) -> Result<()> {
        self.make_owed_cut(writer)?;
        self.release_segments();
        self.dir.data.empty_trash_at(&self.dir.path);
        self.load(writer, tail)?;
        self.dir.data.make_checkpoints_safe()?;
        let active = self.view.lock().active();
        active.activate(&self.dir.config());
        Ok(())
    }

    pub(super) fn make_owed_cut(&self, writer: &mut Writer) -> Result<()> {
        if let Some((point, remains)) = writer.owed_cut {
            self.release_segments();
            self.dir.count_cut();
            recovery::cut(&self.dir, point, remains)?;
            writer.owed_cut = None;
        }
        Ok(())
    }

    /// Loading trusts what is below the recovery point, so it would overlook damage that a read
    /// has found there.
    fn check_mended(&self, cause: &Error) -> Result<()> {
        let Error::Damaged { file, position, .. } = cause else { return Ok(()) };
        let name = file.file_name().and_then(|name| parse_file_name(name.to_str()?));
        let (Some((base, LOG)), Ok(_)) = (name, self.dir.fs().metadata(file)) else {
            return Ok(());
        };
        let files = SegmentFiles::new(&self.dir, base, Stage::Live);
        let mut scanner = Scanner::from(&files, 0)?;
        while let Some(batch) = scanner.next()? {
            scanner.batch(&batch)?;
            if batch.position >= *position {
                break;
            }
        }
        Ok(())
    }
}
