//! Cutting the end off a log's files.

use std::path::PathBuf;

use platform::{File, OpenMode};

use super::listing::Listing;
use crate::error::{Doing, best_effort};
use crate::log_dir::{LOG, LogDir};
use crate::{Offset, Position, Result};

const COPY_BYTES: u64 = 1 << 20;

/// A place between two batches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Point {
    /// The offset after the batch before it.
    pub(crate) offset: Offset,
    /// The base of the segment that it is in.
    pub(crate) segment: Offset,
    pub(crate) position: Position,
}

/// What becomes of the bytes that are cut.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remains {
    Discard,
    /// They go to `.cut` files, which nothing reads or deletes.
    SetAside,
}

/// Durably removes all that follows `point`, which the recovery point must not be above. After a
/// failure it can be repeated.
pub(crate) fn cut(dir: &LogDir, point: Point, remains: Remains) -> Result<()> {
    let mut later = Listing::read(dir)?.segments();
    later.retain(|&base| base > point.segment);
    for &base in later.iter().rev() {
        let path = dir.file(base, LOG);
        if remains == Remains::SetAside && dir.fs().metadata(&path).doing("read", &path)?.size > 0 {
            let aside = unused_name(dir, base, 0);
            // It may be this very file that cannot be synced.
            best_effort(dir.fs().sync_many(std::slice::from_ref(&path)).doing("sync", &path));
            dir.rename(&path, &aside)?;
            tracing::warn!("cut {} off the log; it is now {}", path.display(), aside.display());
        } else {
            dir.remove_if_found(&path)?;
        }
        dir.remove_indexes(base)?;
        // One at a time, or a crash could leave a later segment and lose an earlier one.
        dir.sync()?;
    }
    cut_file(dir, point, remains)?;
    // An earlier attempt may have removed a segment and then failed.
    dir.sync()
}

/// Like [`cut`], for the one segment.
pub(super) fn cut_file(dir: &LogDir, point: Point, remains: Remains) -> Result<()> {
    let path = dir.file(point.segment, LOG);
    let file = dir.fs().open(&path, OpenMode::Write).doing("open", &path)?;
    if remains == Remains::SetAside {
        set_aside(dir, &*file, point)?;
    }
    file.set_len(point.position).doing("cut", &path)?;
    file.sync().doing("sync", &path)
}

/// Durably copies what follows `point`, unless it is only the zeros of unused space.
fn set_aside(dir: &LogDir, file: &dyn File, point: Point) -> Result<()> {
    let path = dir.file(point.segment, LOG);
    let aside = unused_name(dir, point.segment, point.position);
    let size = file.size().doing("read", &path)?;
    let (mut copy, mut chunk) = (None, Vec::new());
    let copied = (point.position..size).step_by(COPY_BYTES as usize).try_for_each(|position| {
        chunk.resize(COPY_BYTES.min(size - position) as usize, 0);
        file.read_exact_at(&mut chunk, position).doing("read", &path)?;
        if chunk.iter().fold(0, |any, byte| any | byte) == 0 {
            return Ok(());
        }
        let copy = match &copy {
            Some(copy) => copy,
            None => copy.insert(dir.fs().open(&aside, OpenMode::Replace).doing("create", &aside)?),
        };
        copy.write_all_at(&chunk, position - point.position).doing("write", &aside)
    });
    let Some(copy) = copy else { return copied };
    if let Err(error) = copied.and_then(|()| copy.sync().doing("sync", &aside)) {
        dir.remove_if_found(&aside)?;
        return Err(error);
    }
    let (path, aside, from) = (path.display(), aside.display(), point.position);
    tracing::warn!(
        "cutting {} bytes off {path} at byte {from}; they are kept in {aside}",
        size - from
    );
    dir.sync()
}

/// `BASE.POSITION.N.cut`, for the lowest `N` that is free.
pub(crate) fn unused_name(dir: &LogDir, base: Offset, position: Position) -> PathBuf {
    let names = (0_u64..).map(|number| dir.file(base, &format!("{position}.{number}.cut")));
    let mut unused = names.filter(|name| dir.fs().metadata(name).is_err());
    unused.next().expect("there is no end to the names")
}
