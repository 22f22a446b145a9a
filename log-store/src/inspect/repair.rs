//! Carrying out what a survey has planned.
//!
//! A damaged segment is written anew, with an empty batch in place of each hole, so good records
//! keep their offsets and no lost offset is ever given to another record. The new file takes over
//! as compaction's output does. A crash thus leaves the old segment or the new one, and the cut
//! bytes are safe before either is touched.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use kafka_proto::record::{Batch, BatchBuilder};
use platform::{File, FileLock, OpenMode};

use super::Inspector;
use super::finding::{Finding, Report, Summary};
use super::layout::{LogFiles, Standing, Target, is_data_dir, log_name, refuse};
use super::survey::{Plan, Rewrite, Survey};
use super::walk::SegmentFile;
use crate::checkpoint::{Checkpoints, Mark};
use crate::data_dir::DataDir;
use crate::error::{Doing, best_effort};
use crate::log_dir::{EPOCHS_FILE, LOG, LogDir, SWAP_LOG};
use crate::recovery::{self, History, Listing, Remains, Tail, unused_name};
use crate::segment::MAX_RELATIVE;
use crate::store::LOCK_FILE;
use crate::{Error, Offset, Position, Result, StoreOptions};

impl Inspector {
    /// Mends all that [`verify`](Self::verify) finds, and shows `found` each finding before it
    /// acts on it. What it cuts from a segment goes to `.cut` files beside it.
    ///
    /// It takes the data directory's lock. If it is interrupted, run it again.
    pub fn repair(&self, mut found: impl FnMut(&Finding)) -> Result<Summary> {
        let root = match &self.target {
            Target::Store { root, .. } | Target::Log { root, .. } => root,
            Target::File { path, .. } => {
                return Err(refuse("repair", path, "give the directory of its partition"));
            }
        };
        let _lock = self.lock(root)?;
        let mut report = Report::new(&mut found);
        for path in self.malformed_checkpoints(root, &mut report)? {
            self.set_aside(&path)?;
        }
        let standing = Standing::read(&*self.fs, root)?;
        let options = StoreOptions { fs: Arc::clone(&self.fs), ..StoreOptions::default() };
        let data =
            Arc::new(DataDir::new(root.clone(), options, Checkpoints::read(&*self.fs, root)?));

        for path in self.target.logs() {
            let name = log_name(path).ok_or_else(|| {
                refuse("repair", path, "a partition's directory must be named TOPIC-PARTITION")
            })?;
            let dir = LogDir::new(Arc::clone(&data), name, Arc::default());
            let findings = report.summary.findings;
            if LogFiles::list(&*self.fs, path)?.is_mid_swap() {
                for swap in self.damaged_swaps(path, &mut report)? {
                    rewrite(&dir, &swap, &BTreeMap::new())?;
                }
                Listing::tidy(&dir)?;
            }
            let plan = Survey::new(self, &mut report, path).log(&standing)?;
            if report.summary.findings > findings {
                self.carry_out(&dir, &plan)?;
                settle(&dir, standing.history())?;
            }
        }
        Ok(report.summary)
    }

    /// A log that has been copied out of its data directory has nobody to share it with.
    fn lock(&self, root: &Path) -> Result<Option<Box<dyn FileLock>>> {
        if matches!(self.target, Target::Log { .. }) && !is_data_dir(&*self.fs, root) {
            return Ok(None);
        }
        self.fs.lock(&root.join(LOCK_FILE)).map(Some).map_err(|cause| match cause.kind() {
            ErrorKind::WouldBlock => {
                refuse("repair", root, "another process holds its lock; stop the broker first")
            }
            _ => Error::io("lock", root, cause),
        })
    }

    fn carry_out(&self, dir: &Arc<LogDir>, plan: &Plan) -> Result<()> {
        // A `.cleaned` file that a crash left would make the new segments void.
        Listing::tidy(dir)?;
        dir.sync()?;
        // First, because a rewrite moves the bytes.
        plan.cut.map_or(Ok(()), |point| recovery::cut(dir, point, Remains::SetAside))?;
        for segment in &plan.rewrites {
            rewrite(dir, segment, &plan.markers)?;
            Listing::tidy(dir)?;
        }
        plan.reindex.iter().try_for_each(|&base| dir.remove_indexes(base))?;
        plan.set_aside.iter().try_for_each(|path| self.set_aside(path))?;
        if let Some(base) = plan.restart_at {
            let path = dir.file(base, LOG);
            dir.fs().write_atomic(&path, &[]).doing("create", &path)?;
        }
        dir.sync()
    }

    /// Renames a file to `NAME.N.bad`, for the lowest `N` that is free.
    fn set_aside(&self, path: &Path) -> Result<()> {
        let mut names = (0_u64..).map(|number| path.with_added_extension(format!("{number}.bad")));
        let unused = names.find(|name| self.fs.metadata(name).is_err());
        self.fs.rename(path, &unused.expect("there is no end to the names")).doing("rename", path)
    }
}

/// Loads the log as a store would, which makes the missing indexes and proves that it opens.
fn settle(dir: &Arc<LogDir>, history: History) -> Result<()> {
    let loaded = recovery::load(dir, history, Tail::Sync)?;
    loaded.segments.last().map_or(Ok(()), |active| active.seal())?;
    let files = LogFiles::list(dir.fs(), &dir.path)?.paths();
    dir.fs().sync_many(&files).doing("sync files in", &dir.path)?;
    dir.sync()?;
    if loaded.saved_epochs.is_none() {
        let path = dir.path.join(EPOCHS_FILE);
        dir.fs().write_atomic(&path, &loaded.epochs.encode()).doing("write", &path)?;
    }
    lower_marks(dir, loaded.tail.offset)
}

fn lower_marks(dir: &LogDir, limit: Offset) -> Result<()> {
    let mut checkpoints = dir.data.checkpoints.lock();
    // Saving would write this file too, and its absence tells the next start to trust the logs.
    if !checkpoints.is_saved(Mark::RecoveryPoint) {
        return Ok(());
    }
    checkpoints.lower(&dir.name, limit);
    drop(checkpoints);
    dir.data.make_checkpoints_safe()
}

/// Leaves the mended segment as a `.swap` file, which [`Listing::tidy`] puts in its place.
fn rewrite(dir: &LogDir, plan: &Rewrite, markers: &BTreeMap<Offset, Batch>) -> Result<()> {
    let old = SegmentFile::open(dir.fs(), &plan.path)?;
    for hole in plan.holes.iter().filter(|hole| !hole.bytes.is_empty()) {
        let path = unused_name(dir, old.base, hole.bytes.start);
        create(dir, &path, |out| out.copy(&old, hole.bytes.clone()))?;
    }
    let reach = old.base.saturating_add(MAX_RELATIVE.into());
    let modified_ms = dir.fs().metadata(&old.path).doing("read", &old.path)?.modified_ms;
    create(dir, &dir.file(old.base, SWAP_LOG), |out| {
        let mut copied = 0;
        for hole in &plan.holes {
            out.copy(&old, copied..hole.bytes.start)?;
            out.write(&filling(hole.offsets.start..hole.offsets.end.min(reach), markers))?;
            copied = hole.bytes.end;
        }
        out.copy(&old, copied..plan.length)?;
        // Retention goes by this where the records have no times.
        out.file.set_modified_ms(modified_ms).doing("write", out.path)
    })?;
    // Only a checkpoint that is itself wrong asks for more offsets than a segment can span.
    let is_last = LogFiles::list(dir.fs(), &dir.path)?.offsets(LOG).all(|base| base <= old.base);
    match plan.holes.last() {
        Some(hole) if is_last && hole.offsets.end > reach => lower_marks(dir, reach),
        _ => Ok(()),
    }
}

/// Batches that span `offsets`, and hold nothing but the markers among them.
fn filling(offsets: Range<Offset>, markers: &BTreeMap<Offset, Batch>) -> Vec<u8> {
    let empty = BatchBuilder::new().finish().expect("an empty batch is small and uncompressed");
    let mut bytes = Vec::new();
    let mut put = |batch: &Batch, offsets: Range<Offset>| {
        if !offsets.is_empty() {
            let mut header = *batch.header();
            header.base_offset = offsets.start;
            header.last_offset_delta = (offsets.end - offsets.start - 1) as i32;
            header.seal(batch.body());
            bytes.extend(header.to_bytes().iter().chain(batch.body()));
        }
    };
    let mut filled = offsets.start;
    for (&offset, marker) in markers.range(offsets.start..).take_while(|m| *m.0 < offsets.end) {
        put(&empty, filled..offset);
        filled = offset + 1;
        put(marker, offset..filled);
    }
    put(&empty, filled..offsets.end);
    bytes
}

/// Durably makes a file, which has its name only once it is complete.
fn create(dir: &LogDir, path: &Path, fill: impl FnOnce(&mut Output) -> Result<()>) -> Result<()> {
    let temporary = path.with_added_extension("tmp");
    let file = dir.fs().open(&temporary, OpenMode::Replace).doing("create", &temporary)?;
    let written = fill(&mut Output { path: &temporary, file: &*file, length: 0 })
        .and_then(|()| file.sync().doing("sync", &temporary))
        .and_then(|()| dir.rename(&temporary, path));
    if written.is_err() {
        best_effort(dir.remove_if_found(&temporary));
    }
    written.and_then(|()| dir.sync())
}

struct Output<'a> {
    path: &'a Path,
    file: &'a dyn File,
    length: Position,
}

impl Output<'_> {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all_at(bytes, self.length).doing("write", self.path)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    fn copy(&mut self, from: &SegmentFile, bytes: Range<Position>) -> Result<()> {
        from.read_through(bytes, |chunk| self.write(chunk).map(|()| true)).map(drop)
    }
}
