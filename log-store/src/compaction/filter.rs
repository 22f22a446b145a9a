//! What compaction keeps. Nothing here does I/O.

use std::collections::{HashMap, HashSet, VecDeque};

use kafka_proto::record::{Batch, BatchBuilder, BatchError, BatchHeader, Producer, Record};

use super::key_map::KeyMap;
use crate::segment::stored_records;
use crate::{AbortedTransaction, Offset};

/// The aborted transactions that overlap a segment, for going through its batches in order.
#[derive(Default)]
pub(super) struct Aborts(HashMap<i64, VecDeque<AbortedTransaction>>);

impl Aborts {
    pub(super) fn new(in_order: Vec<AbortedTransaction>) -> Self {
        let mut aborts = Self::default();
        in_order
            .into_iter()
            .for_each(|abort| aborts.0.entry(abort.producer_id).or_default().push_back(abort));
        aborts
    }

    /// The aborted transaction that a batch is part of, or is the marker of.
    pub(super) fn of(&mut self, batch: &BatchHeader) -> Option<AbortedTransaction> {
        let own = self.0.get_mut(&batch.producer.id)?;
        while own.pop_front_if(|abort| abort.last_offset < batch.base_offset).is_some() {}
        own.front().copied().filter(|abort| abort.holds(batch))
    }
}

/// What becomes of a batch.
pub(super) enum Verdict {
    Keep,
    Replace(Batch),
    Drop,
}

/// Judges a log's batches, which it must be shown in order from the first.
pub(super) struct Filter {
    keys: KeyMap,
    /// The keys cover the offsets below this one. Nothing from here on is touched.
    mapped_end: Offset,
    now_ms: i64,
    /// The time to stamp on what is seen to be deletable for the first time.
    new_horizon: i64,
    last_batches: HashMap<Producer, Option<Offset>>,
    /// Producers of which a batch has been kept since their last marker.
    unfinished: HashSet<i64>,
    /// The earliest horizon of anything kept.
    pub(super) next_horizon: Option<i64>,
    pub(super) records_removed: u64,
    scratch: Vec<u8>,
    kept: Vec<bool>,
}

impl Filter {
    pub(super) fn new(
        keys: KeyMap,
        mapped_end: Offset,
        now_ms: i64,
        delete_retention_ms: i64,
        last_batches: HashMap<Producer, Option<Offset>>,
    ) -> Self {
        Self {
            keys,
            mapped_end,
            now_ms,
            new_horizon: now_ms.saturating_add(delete_retention_ms),
            last_batches,
            unfinished: HashSet::new(),
            next_horizon: None,
            records_removed: 0,
            scratch: Vec::new(),
            kept: Vec::new(),
        }
    }

    /// `ends_segment` keeps at least the header, so that the new segment spans the offsets of all
    /// those that it replaces, and a reader who has reached it can get past it.
    pub(super) fn judge(
        &mut self,
        batch: &Batch<&[u8]>,
        aborted: bool,
        ends_segment: bool,
    ) -> Result<Verdict, BatchError> {
        let header = batch.header();
        if header.base_offset >= self.mapped_end {
            return Ok(Verdict::Keep);
        }
        let is_control = header.attributes.is_control();
        // A marker goes only after all of its transaction's data has.
        if is_control && self.unfinished.remove(&header.producer.id) {
            return Ok(Verdict::Keep);
        }
        // A tombstone stays until a reader who saw what it deletes has had time to see it too.
        let is_wholly_mapped = header.last_offset() < self.mapped_end;
        let has_expired =
            is_wholly_mapped && header.delete_horizon().is_some_and(|at| at <= self.now_ms);
        let keeps = |record: &Record<'_>| match record.key {
            _ if is_control => !has_expired,
            _ if aborted => false,
            _ if record.offset >= self.mapped_end => true,
            Some(key) if self.keys.has_later(key, record.offset) => false,
            Some(_) => record.value.is_some() || !has_expired,
            None => false,
        };

        let records = stored_records(batch, &mut self.scratch)?;
        let mut keeps_deletable = false;
        self.kept.clear();
        for record in records.clone() {
            let record = record?;
            let kept = keeps(&record);
            keeps_deletable |= kept && (is_control || record.value.is_none());
            self.kept.push(kept);
        }
        let removed = self.kept.iter().filter(|&&kept| !kept).count();
        self.records_removed += removed as u64;

        // Its sequence numbers, or its epoch, are what a replica rebuilds the producer from.
        let is_producers_last =
            self.last_batches.get(&header.producer).is_some_and(|last| match last {
                Some(offset) => *offset == header.last_offset(),
                None => is_control,
            });
        if removed == self.kept.len() && !ends_segment && !is_producers_last {
            return Ok(Verdict::Drop);
        }
        if header.attributes.is_transactional() && !is_control {
            self.unfinished.insert(header.producer.id);
        }

        let horizon = (keeps_deletable && is_wholly_mapped)
            .then(|| header.delete_horizon().unwrap_or(self.new_horizon));
        self.next_horizon = self.next_horizon.into_iter().chain(horizon).min();
        if removed == 0 && (horizon.is_none() || header.delete_horizon().is_some()) {
            return Ok(Verdict::Keep);
        }
        let mut builder = BatchBuilder::replacing(header, horizon);
        for (record, _) in records.zip(&self.kept).filter(|&(_, &kept)| kept) {
            builder.keep(&record?);
        }
        builder.finish().map(Verdict::Replace)
    }
}
