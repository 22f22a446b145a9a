//! Moving logs' recovery points up, so that the next start has less to check.
//!
//! A recovery point vouches for the records, indexes, leader epochs and producer state below it,
//! so all of those are synced before it is written. Many logs share each round of syncs.

use std::path::PathBuf;
use std::sync::Arc;

use super::core::Core;
use crate::checkpoint::Mark;
use crate::data_dir::DataDir;
use crate::epochs::Epochs;
use crate::error::{Doing, best_effort};
use crate::log_dir::{EPOCHS_FILE, SNAPSHOT};
use crate::parallel::in_parallel;
use crate::recovery::write_snapshot;
use crate::{Offset, Result};

/// From this many logs on, their files are synced in bulk. That is faster, but if it fails there is
/// no telling whose file it was, and all of them go offline.
pub(super) const BULK_SYNC_LOGS: usize = 64;

/// What to do with active segments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Active {
    StayOpen,
    /// Seal them, as Kafka expects to find them after a clean stop.
    Seal,
}

/// A log whose files have been written, but not all synced, for a new recovery point.
struct Prepared<'a> {
    core: &'a Core,
    recovery_point: Offset,
    unsynced: Vec<PathBuf>,
    /// What waits in the temporary epoch file.
    epochs: Option<Epochs>,
}

/// A log that fails keeps its recovery point and, outside a bulk sync, does not hold back the
/// others. Offline logs are passed over.
pub(crate) fn checkpoint(data: &DataDir, logs: &[Arc<Core>], active: Active) -> Result<()> {
    let _layout = data.layout.lock();
    let behind: Vec<&Core> =
        logs.iter().map(|core| &**core).filter(|core| core.is_behind(active)).collect();
    let mut failure = None;
    let mut prepared = Vec::new();
    for outcome in in_parallel(&behind, |core| core.prepare(active)) {
        match outcome {
            Ok(log) => prepared.push(log),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if prepared.len() >= BULK_SYNC_LOGS {
        sync_prepared(data, &prepared)?;
    } else {
        prepared.retain(|log| {
            let error = sync_prepared(data, std::slice::from_ref(log)).err();
            error.map(|error| failure.get_or_insert(error)).is_none()
        });
    }

    let offsets = logs.iter().flat_map(|core| Some((core, core.usable().ok()?.offsets())));
    let offsets: Vec<_> = offsets.collect();
    data.update_checkpoints(|checkpoints| {
        for (core, offsets) in offsets {
            checkpoints.set(Mark::LogStart, &core.dir.name, offsets.start);
            checkpoints.set(Mark::HighWatermark, &core.dir.name, offsets.high_watermark);
        }
        for log in &prepared {
            checkpoints.set(Mark::RecoveryPoint, &log.core.dir.name, log.recovery_point);
        }
    })?;
    prepared.into_iter().for_each(Prepared::finish);
    failure.map_or(Ok(()), Err)
}

fn sync_prepared(data: &DataDir, prepared: &[Prepared<'_>]) -> Result<()> {
    let sync = |paths: Vec<PathBuf>| {
        data.fs().sync_many(&paths).doing("sync files in", &data.root).inspect_err(|error| {
            // What was lost is above the old recovery points, and recovery writes it again.
            if !error.is_out_of_descriptors() {
                prepared.iter().for_each(|log| drop(log.core.go_offline(error.clone())));
            }
        })
    };
    sync(prepared.iter().flat_map(|log| log.unsynced.iter().cloned()).collect())?;
    for Prepared { core, .. } in prepared.iter().filter(|log| log.epochs.is_some()) {
        core.dir.rename(&core.temporary_epochs_file(), &core.dir.path.join(EPOCHS_FILE))?;
    }
    sync(prepared.iter().map(|log| log.core.dir.path.clone()).collect())
}

impl Core {
    fn is_behind(&self, active: Active) -> bool {
        let writer = self.writer.lock();
        let Ok(view) = self.usable() else { return false };
        let end = view.tail.offset;
        active == Active::Seal
            || end != writer.recovery_point
            || (end > 0 && !writer.snapshots.contains(&end))
            || writer.saved_epochs.as_ref() != Some(&view.epochs)
    }

    fn prepare(&self, active: Active) -> Result<Prepared<'_>> {
        let dir = &self.dir;
        let mut guard = self.writer.lock();
        let writer = &mut *guard;
        let view = self.usable()?;
        let (tail, epochs) = (view.tail, view.epochs.clone());
        let segments = view.segments_from(writer.recovery_point - 1).to_vec();
        drop(view);

        let mut unsynced = Vec::new();
        for segment in &segments {
            if segment.base() != tail.segment || active == Active::Seal {
                segment.seal()?;
            } else {
                segment.loaded().spill(&segment.files)?;
            }
            unsynced.extend(segment.loaded().index_files(&segment.files));
        }
        write_snapshot(dir, &writer.producers, &mut writer.snapshots, tail.offset)?;
        let snapshots = writer.snapshots.range(writer.recovery_point..);
        unsynced.extend(snapshots.map(|&offset| dir.file(offset, SNAPSHOT)));

        let epochs = Some(epochs).filter(|epochs| writer.saved_epochs.as_ref() != Some(epochs));
        drop(guard);
        if let Some(epochs) = &epochs {
            let path = self.temporary_epochs_file();
            dir.fs().write(&path, &epochs.encode()).doing("write", &path)?;
            unsynced.push(path);
        }
        self.sync()?;
        if dir.config().preallocate {
            // Their unused space has been cut off, and Kafka would take it for damage.
            let sealed =
                segments.iter().filter(|s| s.base() != tail.segment || active == Active::Seal);
            unsynced.extend(sealed.map(|segment| segment.files.path()));
        }
        Ok(Prepared { core: self, recovery_point: tail.offset, unsynced, epochs })
    }

    fn temporary_epochs_file(&self) -> PathBuf {
        self.dir.path.join(EPOCHS_FILE).with_added_extension("tmp")
    }

    /// Removes the snapshots that `obsolete` picks, without syncing.
    pub(crate) fn remove_snapshots(&self, obsolete: impl Fn(Offset) -> bool) -> Result<()> {
        let removed: Vec<_> =
            self.writer.lock().snapshots.extract_if(.., |&at| obsolete(at)).collect();
        removed
            .into_iter()
            .try_for_each(|at| self.dir.remove_if_found(&self.dir.file(at, SNAPSHOT)))
    }
}

impl Prepared<'_> {
    fn finish(self) {
        let Self { core, recovery_point, epochs, .. } = self;
        let mut writer = core.writer.lock();
        writer.recovery_point = recovery_point;
        writer.saved_epochs = epochs.or(writer.saved_epochs.take());
        drop(writer);
        // Those at the start of a segment stay, for truncation and for rebuilding an index.
        let bases: Vec<_> =
            core.view.lock().segments.iter().map(|segment| segment.base()).collect();
        best_effort(
            core.remove_snapshots(|at| at < recovery_point && bases.binary_search(&at).is_err()),
        );
    }
}
