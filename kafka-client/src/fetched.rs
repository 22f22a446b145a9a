//! What a fetch brings.

use std::collections::HashSet;

use kafka_proto::messages::fetch::{AbortedTransaction, ResponsePartition};
use kafka_proto::record::{Batch, Batches, Outcome, Record};

use crate::{Isolation, Result};

/// What one fetch found in one partition.
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// Whole batches with good checksums. The first may start before the offset asked for.
    pub batches: Vec<Batch>,
    /// Where to fetch next.
    pub next_offset: i64,
    /// The offset after the partition's last committed record.
    pub high_watermark: i64,
    /// The offset that was asked for.
    pub from_offset: i64,
}

impl Fetched {
    /// Checks the batches of one partition's answer to a fetch from `from_offset`.
    pub fn new(from_offset: i64, answer: ResponsePartition, isolation: Isolation) -> Result<Self> {
        let mut batches =
            Batches::new(answer.records.into_bytes()).collect::<Result<Vec<_>, _>>()?;
        let next_offset = batches.last().map_or(from_offset, |last| last.header().next_offset());
        if isolation == Isolation::ReadCommitted {
            batches = without_aborted(batches, answer.aborted_transactions.unwrap_or_default())?;
        }
        Ok(Self { batches, next_offset, high_watermark: answer.high_watermark, from_offset })
    }

    /// Visits the records from the offset asked for, leaving out transaction markers.
    pub fn for_each_record(&self, mut visit: impl FnMut(Record<'_>)) -> Result<()> {
        let mut scratch = Vec::new();
        for batch in self.batches.iter().filter(|batch| !batch.header().attributes.is_control()) {
            for record in batch.records(&mut scratch)? {
                let record = record?;
                if record.offset >= self.from_offset {
                    visit(record);
                }
            }
        }
        Ok(())
    }
}

/// The broker sends aborted batches too, with a list of where their transactions began.
fn without_aborted(
    batches: Vec<Batch>,
    mut aborted: Vec<AbortedTransaction>,
) -> Result<Vec<Batch>> {
    aborted.sort_by_key(|transaction| transaction.first_offset);
    let mut ahead = aborted.into_iter().peekable();
    let mut aborting = HashSet::new();
    let mut kept = Vec::with_capacity(batches.len());
    for batch in batches {
        let header = batch.header();
        while let Some(begun) = ahead.next_if(|next| next.first_offset <= header.last_offset()) {
            aborting.insert(begun.producer_id);
        }
        if batch.marker()?.is_some_and(|marker| marker.outcome == Outcome::Abort) {
            aborting.remove(&header.producer.id);
        }
        if !(header.attributes.is_transactional() && aborting.contains(&header.producer.id)) {
            kept.push(batch);
        }
    }
    Ok(kept)
}
