//! Working out from the batches what snapshots, indexes and the epoch file should have said.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use crate::epochs::Epochs;
use crate::log_dir::{LogDir, SNAPSHOT};
use crate::producers::{Producers, snapshot};
use crate::segment::{Contents, Located, Scanner, SegmentFiles, Stage};
use crate::{AbortedTransaction, Offset, Result};

/// Follows a log's producers forwards, jumping ahead by snapshots where it can.
pub(crate) struct Replay<'a> {
    dir: &'a Arc<LogDir>,
    segments: &'a [Offset],
    snapshots: &'a mut BTreeSet<Offset>,
    producers: Producers,
    /// Batches under this offset have been applied.
    reached: Offset,
}

impl<'a> Replay<'a> {
    pub(crate) fn new(
        dir: &'a Arc<LogDir>,
        segments: &'a [Offset],
        snapshots: &'a mut BTreeSet<Offset>,
    ) -> Self {
        Self { dir, segments, snapshots, producers: Producers::default(), reached: -1 }
    }

    /// The producers as they stood at `offset`.
    pub(super) fn producers_at(mut self, offset: Offset) -> Result<Producers> {
        self.advance(offset)?;
        Ok(self.producers)
    }

    /// Indexes a segment's batches under offset `below`, in memory.
    pub(crate) fn reindex(&mut self, files: &SegmentFiles, below: Offset) -> Result<Contents> {
        let (contents, config) = (Contents::empty(files.base), self.dir.config());
        let mut scanner = Scanner::from(files, 0)?.below(below);
        let mut has_markers = false;
        while let Some(batch) = scanner.next()? {
            contents.note(&batch.header, &config);
            has_markers |= batch.header.attributes.is_control();
        }
        if has_markers {
            self.advance(files.base)?;
            self.apply(below, |abort| contents.note_abort(abort))?;
        }
        Ok(contents)
    }

    fn advance(&mut self, target: Offset) -> Result<()> {
        if target < self.reached {
            (self.producers, self.reached) = (Producers::default(), -1);
        }
        while let Some(&offset) = self.snapshots.range(..=target).next_back() {
            if offset <= self.reached {
                break;
            }
            let path = self.dir.file(offset, SNAPSHOT);
            match self.dir.read_if_found(&path)?.and_then(|bytes| snapshot::decode(&bytes)) {
                Some(producers) => (self.producers, self.reached) = (producers, offset),
                None => {
                    tracing::warn!(
                        "{} is damaged; replaying from an earlier offset",
                        path.display()
                    );
                    self.dir.remove_if_found(&path)?;
                    self.snapshots.remove(&offset);
                }
            }
        }
        self.apply(target, |_| {})
    }

    fn apply(&mut self, target: Offset, mut aborted: impl FnMut(AbortedTransaction)) -> Result<()> {
        walk(self.dir, self.segments, self.reached..target, |scanner, batch| {
            let marker = scanner.marker(batch)?;
            let ended = self.producers.apply(&batch.header, marker, batch.header.max_timestamp);
            ended.and_then(|ended| ended.aborted).map(&mut aborted);
            Ok(())
        })?;
        self.reached = target;
        Ok(())
    }
}

pub(super) fn epochs_below(
    dir: &Arc<LogDir>,
    segments: &[Offset],
    below: Offset,
) -> Result<Epochs> {
    let mut epochs = Epochs::default();
    walk(dir, segments, 0..below, |_, batch| {
        epochs.begin(batch.header.leader_epoch, batch.header.base_offset);
        Ok(())
    })?;
    Ok(epochs)
}

/// Visits the batches whose last offsets are among `offsets`. It uses no index.
fn walk(
    dir: &Arc<LogDir>,
    segments: &[Offset],
    offsets: Range<Offset>,
    mut visit: impl FnMut(&mut Scanner<'_>, &Located) -> Result<()>,
) -> Result<()> {
    for (number, &base) in segments.iter().enumerate() {
        let ceiling = segments.get(number + 1).map_or(offsets.end, |&next| next.min(offsets.end));
        if base.max(offsets.start) >= ceiling {
            continue;
        }
        let files = SegmentFiles::new(dir, base, Stage::Live);
        let mut scanner = Scanner::from(&files, 0)?.below(ceiling);
        while let Some(batch) = scanner.reach(offsets.start)? {
            visit(&mut scanner, &batch)?;
        }
    }
    Ok(())
}
