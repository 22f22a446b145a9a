//! Which part of a log to compact, and whether that is due.

use std::ops::Range;
use std::sync::Arc;

use crate::checkpoint::Mark;
use crate::log::core::Core;
use crate::segment::{Fault, MAX_RELATIVE, Segment};
use crate::{LogConfig, Offset};

/// A closed segment.
pub(super) struct Source {
    pub(super) segment: Arc<Segment>,
    /// From its base to the next segment's.
    pub(super) offsets: Range<Offset>,
    pub(super) size: u64,
}

pub(super) struct Plan {
    /// The segments that may be compacted, from the log's first.
    pub(super) sources: Vec<Source>,
    /// Records from here on have not been compacted.
    pub(super) first_dirty: Offset,
    /// Whether the settings ask for a pass.
    pub(super) is_due: bool,
}

impl Plan {
    pub(super) fn new(core: &Core, config: &LogConfig, now_ms: i64) -> Result<Self, Fault> {
        let cleaned = core.dir.data.checkpoints.lock().get(Mark::Cleaned, &core.dir.name);
        let view = core.usable()?;
        let (segments, offsets) = (view.segments.clone(), view.offsets());
        // A record must not give way to one that may yet be aborted or lost.
        let limit = offsets.last_stable.min(view.lowest_hold());
        drop(view);

        let mut plan =
            Self { sources: Vec::new(), first_dirty: cleaned.max(offsets.start), is_due: false };
        let (mut dirty_bytes, mut all_bytes) = (0, 0);
        for pair in segments.windows(2).take_while(|pair| pair[1].base() <= limit) {
            let (segment, offsets) = (Arc::clone(&pair[0]), pair[0].base()..pair[1].base());
            let size = segment.size()?;
            if offsets.end > plan.first_dirty {
                let lag_ms = config.min_compaction_lag_ms;
                if lag_ms > 0 && now_ms.saturating_sub(segment.newest_ms()?) < lag_ms {
                    break;
                }
                plan.is_due |= is_overdue(&segment, config, now_ms)?;
                dirty_bytes += size;
            }
            all_bytes += size;
            plan.sources.push(Source { segment, offsets, size });
        }
        plan.is_due |= dirty_bytes > 0
            && dirty_bytes as f64 / all_bytes as f64 >= config.min_cleanable_dirty_ratio;
        Ok(plan)
    }
}

/// Whether a segment that has not been compacted has waited `max.compaction.lag.ms`.
pub(super) fn is_overdue(
    segment: &Segment,
    config: &LogConfig,
    now_ms: i64,
) -> Result<bool, Fault> {
    if config.max_compaction_lag_ms == i64::MAX || segment.size()? == 0 {
        return Ok(false);
    }
    let first_ms = match segment.extent()?.first_timestamp {
        ..0 => segment.modified_ms()?,
        first_ms => first_ms,
    };
    Ok(now_ms.saturating_sub(first_ms) > config.max_compaction_lag_ms)
}

/// How many of `sources`, at least one, are sure to fit in one segment.
pub(super) fn group_len(sources: &[Source], config: &LogConfig) -> usize {
    // An index gains at most one entry for each interval, and the larger kind takes 12 bytes.
    let entries = u64::from(config.segment_index_bytes.unsigned_abs()) / 12;
    let interval = u64::from(config.index_interval_bytes.unsigned_abs()).max(61);
    let max_size = config.max_segment_size().min(entries * interval);
    let mut size = 0;
    let fitting = sources.iter().take_while(|source| {
        size += source.size;
        size <= max_size && source.offsets.end - sources[0].offsets.start <= MAX_RELATIVE.into()
    });
    fitting.count().max(1)
}
