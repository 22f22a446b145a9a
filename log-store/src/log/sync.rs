//! Making appended records durable, beside further appends.

use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Log;
use super::core::{Core, Syncer};
use crate::error::best_effort;
use crate::recovery::{Point, Remains};
use crate::{Error, LogConfig, Offset, Result};

const DESCRIPTOR_BACKOFF: Duration = Duration::from_millis(20);

impl Log {
    /// Makes every record appended so far survive a power cut, and returns the offset below which
    /// that now holds.
    ///
    /// Appends go on meanwhile, and threads that call this together share one sync. If it fails,
    /// the log is cut back to its last good sync and is offline until [`Log::recover`].
    pub fn sync(&self) -> Result<Offset> {
        self.core.sync()
    }

    /// Like [`sync`](Self::sync), but it waits out a lack of descriptors. That failure leaves the
    /// records in the log, and a producer that was told of it could send them again under a new
    /// epoch.
    pub fn sync_patiently(&self) -> Result<Offset> {
        self.core.patiently(|| self.core.sync())
    }
}

impl Core {
    pub(crate) fn sync(&self) -> Result<Offset> {
        let wanted = self.usable()?.tail;
        let mut syncer = self.syncer.lock();
        let (from, to, segments) = {
            let mut view = self.usable()?;
            let is_covered = |at: Point| (at.offset, at.segment) >= (wanted.offset, wanted.segment);
            if (is_covered(view.synced) || view.synced == view.tail) && !syncer.names_in_doubt {
                return Ok(view.synced.offset);
            }
            view.unsynced_since = None;
            let has_records = view.synced.offset < view.tail.offset;
            let written = if has_records { view.segments_from(view.synced.segment) } else { &[] };
            (view.synced, view.tail, written.to_vec())
        };

        for segment in segments {
            // Failing to open a file is not a failed sync.
            let file = segment.files.data()?;
            if let Err(cause) = file.sync() {
                return Err(
                    self.fail_sync(&syncer, Error::io("sync", &segment.files.path(), cause))
                );
            }
        }
        // Syncing a new segment saves its bytes but not its name.
        if from.segment != to.segment || syncer.names_in_doubt {
            self.dir.sync().map_err(|error| match error.is_out_of_descriptors() {
                true => error,
                false => self.fail_sync(&syncer, error),
            })?;
            syncer.names_in_doubt = false;
        }

        let mut view = self.view.lock();
        view.synced = to;
        view.commit(self.dir.data.options.commit);
        drop(view);
        self.changed.notify_all();
        Ok(to.offset)
    }

    /// Repeats `sync` for as long as it lacks a descriptor and the log is in use.
    pub(super) fn patiently<T>(&self, sync: impl Fn() -> Result<T>) -> Result<T> {
        loop {
            match sync() {
                Err(error) if error.is_out_of_descriptors() && self.usable().is_ok() => {
                    std::thread::sleep(DESCRIPTOR_BACKOFF);
                }
                outcome => return outcome,
            }
        }
    }

    /// The kernel may have dropped the pages that it could not write, and would let a second sync
    /// succeed. They are cut at once, so that not even the next process takes them for durable.
    fn fail_sync(&self, _held: &Syncer, error: Error) -> Error {
        let offline = self.go_offline(error);
        let mut writer = self.writer.lock();
        writer.owed_cut = Some((self.view.lock().synced, Remains::SetAside));
        best_effort(self.make_owed_cut(&mut writer));
        offline
    }

    /// Syncs if `flush.messages` or `flush.ms` says to, or else has maintenance look again.
    pub(crate) fn sync_if_due(&self, config: &LogConfig) -> Result<()> {
        if !config.syncs_as_it_writes() {
            return Ok(());
        }
        let data = &self.dir.data;
        let view = self.usable()?;
        let unsynced = view.tail.offset - view.synced.offset;
        let waited =
            view.unsynced_since.map(|since| data.monotonic().saturating_duration_since(since));
        drop(view);
        let limit = Duration::from_millis(config.flush_ms.unsigned_abs());
        if unsynced >= config.flush_messages || waited.is_some_and(|waited| waited >= limit) {
            self.sync()?;
        } else if waited.is_some() && config.flush_ms != i64::MAX {
            data.flush_pending.store(true, Ordering::Relaxed);
        }
        Ok(())
    }
}
