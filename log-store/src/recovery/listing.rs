//! What a log's directory holds, after clearing up what a crash left there.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::Doing;
use crate::log_dir::{
    LOG, LogDir, OFFSET_INDEX, SNAPSHOT, SWAP_LOG, TIME_INDEX, TXN_INDEX, parse_file_name,
};
use crate::segment::{Scanner, SegmentFiles, Stage};
use crate::{Offset, Result};

/// The files that are named for an offset. Any other file is left alone.
#[derive(Debug)]
pub(crate) struct Listing(BTreeSet<(Offset, String)>);

impl Listing {
    /// Finishes or undoes an interrupted compaction, ours or Kafka's, and removes leftovers.
    pub(crate) fn tidy(dir: &Arc<LogDir>) -> Result<Self> {
        let mut listing = Self::read(dir)?;
        if listing.0.iter().any(|(_, extension)| extension.ends_with(".swap")) {
            listing.settle_swaps(dir)?;
            listing = Self::read(dir)?;
        }
        let is_leftover = |&(offset, ref extension): &(Offset, String)| match &extension[..] {
            OFFSET_INDEX | TIME_INDEX | TXN_INDEX => !listing.has(offset, LOG),
            _ => [".cleaned", ".deleted", ".tmp"].iter().any(|end| extension.ends_with(end)),
        };
        for (offset, extension) in listing.0.iter().filter(|file| is_leftover(file)) {
            dir.remove_if_found(&dir.file(*offset, extension))?;
        }
        Ok(listing)
    }

    pub(super) fn read(dir: &LogDir) -> Result<Self> {
        let entries = dir.fs().list(&dir.path).doing("list", &dir.path)?;
        let files = entries.iter().filter_map(|entry| parse_file_name(entry.name.to_str()?));
        Ok(Self(files.map(|(offset, extension)| (offset, extension.into())).collect()))
    }

    pub(super) fn has(&self, offset: Offset, extension: &str) -> bool {
        let at_offset = self.0.range((offset, String::new())..).take_while(|file| file.0 == offset);
        at_offset.into_iter().any(|file| file.1 == extension)
    }

    pub(super) fn segments(&self) -> Vec<Offset> {
        self.offsets(|extension| extension == LOG).collect()
    }

    pub(super) fn snapshots(&self) -> BTreeSet<Offset> {
        self.offsets(|extension| extension == SNAPSHOT).collect()
    }

    fn offsets(&self, pick: impl Fn(&str) -> bool) -> impl Iterator<Item = Offset> {
        self.0.iter().filter(move |(_, extension)| pick(extension)).map(|&(offset, _)| offset)
    }

    /// A `.swap` file is complete and synced, and some of what it replaces may be gone already.
    /// The exception: Kafka turns a set of `.cleaned` files into `.swap` files from the last to
    /// the first before it deletes anything, so those at or above a `.cleaned` file are void.
    fn settle_swaps(&self, dir: &Arc<LogDir>) -> Result<()> {
        let void_from = self.offsets(|e| e.ends_with(".cleaned")).next().unwrap_or(Offset::MAX);
        let complete: Vec<_> =
            self.offsets(|e| e == SWAP_LOG).filter(|&base| base < void_from).collect();
        for &base in &complete {
            let end = end_of_swap(dir, base)?.max(base + 1);
            for replaced in self.segments().into_iter().filter(|old| (base..end).contains(old)) {
                dir.remove_if_found(&dir.file(replaced, LOG))?;
            }
        }
        // Whichever indexes are there now may be the old segment's. Without them, it is reindexed.
        for base in self.offsets(|e| e.ends_with(".swap")).filter(|&base| base < void_from) {
            dir.remove_indexes(base)?;
        }
        dir.sync()?;
        for (base, extension) in self.0.iter().filter(|(_, e)| e.ends_with(".swap")) {
            match extension == SWAP_LOG && complete.contains(base) {
                true => dir.rename(&dir.file(*base, SWAP_LOG), &dir.file(*base, LOG))?,
                false => dir.remove_if_found(&dir.file(*base, extension))?,
            }
        }
        // A void `.swap` must be gone before the `.cleaned` file that shows it to be void.
        dir.sync()
    }
}

fn end_of_swap(dir: &Arc<LogDir>, base: Offset) -> Result<Offset> {
    let files = SegmentFiles::new(dir, base, Stage::Swap);
    let mut scanner = Scanner::from(&files, 0)?;
    let mut end = base;
    while let Some(batch) = scanner.next()? {
        scanner.batch(&batch)?;
        end = batch.header.next_offset();
    }
    Ok(end)
}
