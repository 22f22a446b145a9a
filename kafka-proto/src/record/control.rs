//! The markers that end transactions.

use super::{Attributes, Batch, BatchBuilder, BatchError, Producer};

const VERSION: [u8; 2] = [0, 0];

/// How a transaction ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// Its records are to be skipped.
    Abort = 0,
    /// Its records count.
    Commit = 1,
}

/// Ends one producer's transaction in one partition. It is stored as a control batch of one
/// record, and so takes an offset.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Marker {
    /// How the transaction ended.
    pub outcome: Outcome,
    /// Shuts out markers from a coordinator that has been replaced.
    pub coordinator_epoch: i32,
}

impl Marker {
    /// The control batch that ends `producer`'s transaction.
    pub fn to_batch(self, producer: Producer, timestamp: i64) -> Batch {
        let key = [VERSION, (self.outcome as i16).to_be_bytes()].concat();
        let value = [&VERSION[..], &self.coordinator_epoch.to_be_bytes()].concat();
        let mut builder = BatchBuilder::new();
        builder.set_producer(producer, -1).set_transactional();
        builder.header.attributes = builder.header.attributes.with(Attributes::CONTROL, true);
        builder.push(timestamp, Some(&key), Some(&value), &[]);
        builder.finish().expect("a marker is small and uncompressed")
    }
}

impl<B: AsRef<[u8]>> Batch<B> {
    /// The marker that this batch holds. Data batches, control batches of other kinds and those
    /// that compaction has emptied hold none.
    pub fn marker(&self) -> Result<Option<Marker>, BatchError> {
        if !self.header.attributes.is_control() {
            return Ok(None);
        }
        let mut scratch = Vec::new();
        let Some(record) = self.records(&mut scratch)?.next().transpose()? else {
            return Ok(None);
        };
        // Later versions of the key and the value may only add to the end.
        let outcome = match record.key {
            Some([_, _, 0, 0, ..]) => Outcome::Abort,
            Some([_, _, 0, 1, ..]) => Outcome::Commit,
            Some([_, _, _, _, ..]) => return Ok(None),
            _ => return Err(BatchError::BadRecord { index: 0 }),
        };
        let Some(&[_, _, a, b, c, d, ..]) = record.value else {
            return Err(BatchError::BadRecord { index: 0 });
        };
        Ok(Some(Marker { outcome, coordinator_epoch: i32::from_be_bytes([a, b, c, d]) }))
    }
}
