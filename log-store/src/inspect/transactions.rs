//! Working out which transaction markers were in the holes of a log.
//!
//! Without its marker a transaction would merge with its producer's next one and share its fate,
//! or stay open and hold up every `read_committed` consumer. The transaction indexes name each
//! abort. A transaction that they do not name, and that a later abort or a snapshot shows to have
//! ended, was committed. Nothing here does I/O.

use std::collections::BTreeMap;
use std::ops::Range;

use kafka_proto::record::{Batch, BatchHeader, Marker, Outcome};

use crate::producers::Producers;
use crate::{AbortedTransaction, ActiveProducer, Offset};

/// Is shown a log's batches, holes and snapshots in order.
#[derive(Default)]
pub(super) struct Transactions {
    producers: Producers,
    holes: Vec<Range<Offset>>,
    /// The markers to put back, by offset.
    pub(super) restored: BTreeMap<Offset, Batch>,
}

impl Transactions {
    /// `indexed` is the segment's transaction index. Returns the transaction that the batch aborts.
    pub(super) fn batch(
        &mut self,
        header: &BatchHeader,
        marker: Option<Marker>,
        indexed: &[AbortedTransaction],
    ) -> Option<AbortedTransaction> {
        if marker.is_some()
            && let Ok(found) = indexed.binary_search_by_key(&header.base_offset, |a| a.last_offset)
        {
            self.commit_before(indexed[found].producer_id, indexed[found].first_offset);
        }
        self.producers.apply(header, marker, 0)?.aborted
    }

    pub(super) fn hole(&mut self, offsets: &Range<Offset>, indexed: &[AbortedTransaction]) {
        self.holes.push(offsets.clone());
        for abort in indexed.iter().filter(|abort| offsets.contains(&abort.last_offset)) {
            let Some(producer) = self.in_transaction(abort.producer_id) else { continue };
            self.commit_before(abort.producer_id, abort.first_offset);
            self.restore(&producer, Outcome::Abort, abort.last_offset);
        }
    }

    /// Takes the producers as they really stood at `offset`.
    pub(super) fn snapshot(&mut self, offset: Offset, snapshot: Producers) {
        let actual = snapshot.active();
        for id in self.producers.active().iter().map(|ours| ours.producer.id) {
            let found = actual.binary_search_by_key(&id, |theirs| theirs.producer.id).ok();
            self.commit_before(
                id,
                found.and_then(|n| actual[n].open_transaction).unwrap_or(offset),
            );
        }
        self.producers = snapshot;
    }

    /// If a producer's transaction seems open and is known to have ended before offset `limit`,
    /// commits it in the last hole before there, which none of its records can follow.
    fn commit_before(&mut self, producer_id: i64, limit: Offset) {
        let Some(hole) = self.holes.iter().rfind(|hole| hole.start < hole.end.min(limit)) else {
            return;
        };
        let free = (hole.start..hole.end.min(limit)).find(|at| !self.restored.contains_key(at));
        if let Some(offset) = free
            && let Some(producer) = self.in_transaction(producer_id)
            && producer.open_transaction < Some(offset)
        {
            self.restore(&producer, Outcome::Commit, offset);
        }
    }

    fn in_transaction(&self, producer_id: i64) -> Option<ActiveProducer> {
        let found = self.producers.active().into_iter().find(|p| p.producer.id == producer_id);
        found.filter(|producer| producer.open_transaction.is_some())
    }

    fn restore(&mut self, of: &ActiveProducer, outcome: Outcome, offset: Offset) {
        let marker = Marker { outcome, coordinator_epoch: of.coordinator_epoch.max(0) };
        let batch = marker.to_batch(of.producer, of.last_timestamp);
        let mut header = *batch.header();
        header.base_offset = offset;
        self.producers.apply(&header, Some(marker), 0);
        self.restored.insert(offset, batch);
    }
}
