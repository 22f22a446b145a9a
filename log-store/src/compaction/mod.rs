//! Compaction: keeping only the latest record of each key.
//!
//! A pass reads the keys of the records that no pass has seen, as many as fit in memory. It then
//! copies the log from its start to that point without the records that those supersede, merging
//! small segments, and swaps each copy in as it is finished. Appends and reads go on throughout.

mod filter;
mod key_map;
mod output;
mod plan;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::filter::{Aborts, Filter, Verdict};
use self::key_map::KeyMap;
use self::output::Output;
use self::plan::{Plan, Source, group_len, is_overdue};
use crate::checkpoint::Mark;
use crate::log::checkpoint::{Active, checkpoint};
use crate::log::core::Core;
use crate::segment::{Scanner, stored_records, unreadable};
use crate::{Error, Log, LogConfig, Offset, Result};

/// What a pass of compaction did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compacted {
    /// Below this offset each key now has at most one record.
    pub end: Offset,
    /// How many records went, tombstones and markers among them.
    pub records_removed: u64,
    /// The size of the segments that were read.
    pub bytes_before: u64,
    /// The size of those that took their place.
    pub bytes_after: u64,
}

impl Log {
    /// Compacts the log now, if its `cleanup.policy` has `compact`, and returns `None` if there is
    /// nothing that may be compacted.
    ///
    /// The active segment is left alone, so [roll](Log::roll) first to reach every record. So are
    /// records that are uncommitted, behind an open transaction, under a [hold](Log::hold) or
    /// younger than `min.compaction.lag.ms`. If there are more keys than fit in memory it stops
    /// short, and the next pass goes on from there.
    pub fn compact(&self) -> Result<Option<Compacted>> {
        self.compact_when(false, &AtomicBool::new(false))
    }

    /// Like [`Log::compact`], but only if `min.cleanable.dirty.ratio` or `max.compaction.lag.ms`
    /// asks for it, or a tombstone's time has come.
    pub fn compact_if_due(&self) -> Result<Option<Compacted>> {
        self.compact_until(&AtomicBool::new(false))
    }

    /// [`Log::compact_if_due`], giving up if `stop` is set.
    pub(crate) fn compact_until(&self, stop: &AtomicBool) -> Result<Option<Compacted>> {
        self.compact_when(true, stop)
    }

    fn compact_when(&self, only_if_due: bool, stop: &AtomicBool) -> Result<Option<Compacted>> {
        let (core, config) = (&*self.core, self.config());
        if !config.cleanup_policy.compact {
            return self.check().map(|()| None);
        }
        let mut cleaner = core.cleaner.lock();
        let now_ms = core.dir.data.wall_ms();
        // Or the last records of a quiet log would wait for ever.
        if core
            .look_up(|| is_overdue(&*core.usable().map(|view| view.active())?, &config, now_ms))?
        {
            self.roll()?;
        }
        let is_wanted = !only_if_due || cleaner.next_horizon.is_some_and(|at| at <= now_ms);
        let plan = core.look_up(|| {
            let plan = Plan::new(core, &config, now_ms)?;
            if !is_wanted && !plan.is_due {
                return Ok(None);
            }
            // Holds each file against its indexes, the only witness to batches that it has lost.
            plan.sources.iter().try_for_each(|source| source.segment.extent().map(drop))?;
            Ok(Some(plan))
        })?;
        let Some(plan) = plan else { return Ok(None) };
        let Some(end) = plan.sources.last().map(|last| last.offsets.end) else { return Ok(None) };
        // A record must not give way to one that a power cut can take back. And the place of the
        // last good sync, where a failed one cuts, must not be in a segment that is rewritten.
        core.sync()?;
        // Recovery expects no gaps above the recovery point.
        if core.writer.lock().recovery_point < end {
            checkpoint(&core.dir.data, &[Arc::clone(&self.core)], Active::StayOpen)?;
        }

        let pass = Pass { core, config: &config, stop };
        let outcome = match pass.run(&plan, end, now_ms) {
            Ok((compacted, next_horizon)) => {
                cleaner.next_horizon = next_horizon;
                Ok(Some(compacted))
            }
            Err(Halt::GaveWay) => Ok(None),
            Err(Halt::Failed(error)) => Err(core.offline_if_damaged(error)),
        };
        drop((plan, cleaner));
        core.dir.data.empty_due_trash();
        outcome
    }
}

/// Why a pass ended early. The segments that it has swapped in stay.
enum Halt {
    /// To a truncation, a deletion, a hold or a shutdown.
    GaveWay,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

struct Pass<'a> {
    core: &'a Core,
    config: &'a LogConfig,
    stop: &'a AtomicBool,
}

impl Pass<'_> {
    /// Also returns when the first of the tombstones and markers that it kept may go.
    fn run(&self, plan: &Plan, end: Offset, now_ms: i64) -> Result<(Compacted, Option<i64>), Halt> {
        let (core, data) = (self.core, &self.core.dir.data);
        let mut keys = KeyMap::new(data.options.cleaner_dedupe_buffer_size.try_into().unwrap_or(0));
        let end = self.map_keys(plan, &mut keys)?.unwrap_or(end);
        let last_batches = core.writer.lock().producers.last_batches();
        let mut filter =
            Filter::new(keys, end, now_ms, self.config.delete_retention_ms, last_batches);

        let mut compacted = Compacted { end, ..Compacted::default() };
        let mut rest = &plan.sources[..plan.sources.partition_point(|s| s.offsets.start < end)];
        // In order, so that a tombstone never goes while a record that it deletes is still there.
        while let Some(group) = rest.split_off(..group_len(rest, self.config)) {
            compacted.bytes_before += group.iter().map(|source| source.size).sum::<u64>();
            compacted.bytes_after += self.rewrite(group, &mut filter)?;
        }
        compacted.records_removed = filter.records_removed;
        data.update_checkpoints(|marks| {
            marks.set(Mark::Cleaned, &core.dir.name, end.max(plan.first_dirty))
        })?;
        Ok((compacted, filter.next_horizon))
    }

    /// Returns the offset of the first record whose key did not fit, if one did not.
    fn map_keys(&self, plan: &Plan, keys: &mut KeyMap) -> Result<Option<Offset>, Halt> {
        let mut scratch = Vec::new();
        for source in plan.sources.iter().filter(|source| source.offsets.end > plan.first_dirty) {
            let (mut scanner, mut aborts) = self.read(source)?;
            while let Some(at) = scanner.reach(plan.first_dirty)? {
                self.check_wanted()?;
                if at.header.attributes.is_control() || aborts.of(&at.header).is_some() {
                    continue;
                }
                let failed = |error| unreadable(&source.segment.files, at.position, error);
                let batch = scanner.batch(&at)?;
                for record in stored_records(&batch, &mut scratch).map_err(failed)? {
                    let record = record.map_err(failed)?;
                    let key = record.key.filter(|_| record.offset >= plan.first_dirty);
                    if key.is_some_and(|key| !keys.insert(key, record.offset)) {
                        return Ok(Some(record.offset));
                    }
                }
            }
            scanner.check_none_left()?;
        }
        Ok(None)
    }

    /// Replaces a group of segments with one, and returns its size.
    fn rewrite(&self, group: &[Source], filter: &mut Filter) -> Result<u64, Halt> {
        let last = &group[group.len() - 1];
        let last_filled = group.iter().rposition(|source| source.size > 0);
        let mut output = Output::create(self.core, self.config, group[0].offsets.start)?;
        for (number, source) in group.iter().enumerate() {
            let (mut scanner, mut aborts) = self.read(source)?;
            while let Some(at) = scanner.next()? {
                self.check_wanted()?;
                let is_last = scanner.is_at_end() || at.header.next_offset() == source.offsets.end;
                let (abort, batch) = (aborts.of(&at.header), scanner.batch(&at)?);
                let verdict =
                    filter.judge(&batch, abort.is_some(), is_last && Some(number) == last_filled);
                match verdict
                    .map_err(|error| unreadable(&source.segment.files, at.position, error))?
                {
                    Verdict::Keep => output.push(batch.header(), batch.as_bytes(), abort)?,
                    Verdict::Replace(new) => output.push(new.header(), new.as_bytes(), abort)?,
                    Verdict::Drop => {}
                }
            }
            scanner.check_none_left()?;
        }
        let path = last.segment.files.path();
        let modified_ms = self
            .core
            .dir
            .fs()
            .metadata(&path)
            .map_err(|cause| Error::io("read", &path, cause))?
            .modified_ms;
        output.commit(last.offsets.end, modified_ms)?.ok_or(Halt::GaveWay)
    }

    fn read<'a>(&self, source: &'a Source) -> Result<(Scanner<'a>, Aborts)> {
        let aborted = self.core.look_up(|| self.core.aborted(&source.offsets))?;
        let scanner = Scanner::new(&source.segment.files, 0..source.size)?;
        Ok((scanner.below(source.offsets.end), Aborts::new(aborted)))
    }

    fn check_wanted(&self) -> Result<(), Halt> {
        match self.core.is_interrupted() || self.stop.load(Ordering::Relaxed) {
            true => Err(Halt::GaveWay),
            false => Ok(()),
        }
    }
}
