//! Deleting from the front of a log.

use std::sync::Arc;

use super::Log;
use super::checkpoint::{Active, checkpoint};
use super::core::{Cleaner, Core};
use crate::checkpoint::Mark;
use crate::error::best_effort;
use crate::segment::{Fault, Segment};
use crate::{Error, Offset, Result};

/// Keeps retention and compaction away from the records at an offset and above, until it is
/// dropped. It does not outlast the process, and does not stop [`Log::delete_before`].
#[derive(Debug)]
#[must_use = "the hold ends when this is dropped"]
pub struct Hold {
    core: Arc<Core>,
    offset: Offset,
}

impl Hold {
    /// The lowest offset that it protects.
    pub fn offset(&self) -> Offset {
        self.offset
    }

    /// Moves it to another offset.
    pub fn move_to(&mut self, offset: Offset) {
        *self = Self::new(&self.core, offset);
    }

    fn new(core: &Arc<Core>, offset: Offset) -> Self {
        core.view.lock().holds.push(offset);
        Self { core: Arc::clone(core), offset }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let holds = &mut self.core.view.lock().holds;
        if let Some(own) = holds.iter().position(|&offset| offset == self.offset) {
            holds.swap_remove(own);
        }
    }
}

impl Log {
    /// Protects the records from `offset` on from retention and compaction.
    pub fn hold(&self, offset: Offset) -> Hold {
        Hold::new(&self.core, offset)
    }

    /// Durably moves the log's start up to `offset`, which must not be above the high watermark,
    /// and returns the start. The next pass of retention frees the space.
    pub fn delete_before(&self, offset: Offset) -> Result<Offset> {
        let (core, data) = (&*self.core, &self.core.dir.data);
        let _layout = data.layout.lock();
        let view = core.usable()?;
        let start = view.start.max(offset);
        view.check_range(start, view.high_watermark)?;
        drop(view);
        // Or a crash could leave the log ending before it starts.
        core.sync()?;
        data.update_checkpoints(|marks| marks.set(Mark::LogStart, &core.dir.name, start))?;
        core.view.lock().raise_start(start);
        Ok(start)
    }

    /// Deletes the segments that `retention.ms` or `retention.bytes` no longer wants, or that lie
    /// below the log's start, and returns how many.
    ///
    /// Only committed records are deleted. The log keeps its end even if it loses every record.
    pub fn apply_retention(&self) -> Result<usize> {
        let deleted = self.apply_retention_locked(&self.core.cleaner.lock());
        self.core.dir.data.empty_due_trash();
        deleted
    }

    pub(crate) fn apply_retention_locked(&self, _held: &Cleaner) -> Result<usize> {
        let core = &*self.core;
        let Some(mut keep_from) = core.look_up(|| core.retention_point())? else { return Ok(0) };
        // The name of an empty segment is what remembers the end of a log that has no records.
        // If there is no room for one, deleting the closed segments makes it.
        match core.roll_if(|end| end == keep_from) {
            full @ Err(Error::DiskFull(_)) => best_effort(full),
            rolled => rolled?,
        }
        core.sync()?;
        // The snapshot that will stand in for these segments should be durable before they go.
        // On a full disk it cannot be, and space matters more.
        if core.writer.lock().recovery_point < keep_from {
            best_effort(checkpoint(
                &core.dir.data,
                std::slice::from_ref(&self.core),
                Active::StayOpen,
            ));
        }

        let _layout = core.dir.data.layout.lock();
        let expired: Vec<_> = {
            let mut view = core.usable()?;
            keep_from = keep_from.min(view.lowest_hold().max(view.start)).min(view.synced.segment);
            let count = view.segments.len() - view.segments_from(keep_from).len();
            keep_from = view.segments[count].base();
            view.raise_start(keep_from);
            view.segments.drain(..count).collect()
        };
        core.delete_in_order(&expired).map_err(|error| core.go_offline(error))?;
        best_effort(core.remove_snapshots(|offset| offset < keep_from));
        Ok(expired.len())
    }
}

impl Core {
    /// The end of the last segment that should go, if any should.
    fn retention_point(&self) -> Result<Option<Offset>, Fault> {
        let (config, now_ms) = (self.dir.config(), self.dir.data.wall_ms());
        let view = self.usable()?;
        let (segments, offsets) = (view.segments.clone(), view.offsets());
        let limit = offsets.high_watermark.min(view.lowest_hold());
        drop(view);

        let max_age_ms =
            Some(config.retention_ms).filter(|&ms| ms >= 0 && config.cleanup_policy.delete);
        let mut excess_bytes = match u64::try_from(config.retention_bytes) {
            Ok(max_bytes) if config.cleanup_policy.delete => {
                segments.iter().map(|s| s.size()).sum::<Result<u64, _>>()?.checked_sub(max_bytes)
            }
            _ => None,
        };
        let ends = segments[1..].iter().map(|next| next.base()).chain([offsets.end]);
        let mut point = None;
        for (segment, end) in segments.iter().zip(ends).filter(|(s, end)| s.base() < *end) {
            if let Some(excess) = excess_bytes {
                excess_bytes = excess.checked_sub(segment.size()?);
            }
            let is_too_old = || match max_age_ms {
                Some(max_ms) => segment.newest_ms().map(|ms| now_ms.saturating_sub(ms) > max_ms),
                None => Ok(false),
            };
            if end > offsets.start && (end > limit || (excess_bytes.is_none() && !is_too_old()?)) {
                break;
            }
            point = Some(end);
        }
        Ok(point)
    }

    fn delete_in_order(&self, segments: &[Arc<Segment>]) -> Result<()> {
        segments.iter().try_for_each(|segment| {
            segment.delete()?;
            // Or a crash could bring back this one and not the next, leaving a hole in the log.
            self.dir.sync()
        })
    }
}
