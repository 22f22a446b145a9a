//! Reads a stretch of a partition.

use std::ops::Range;

use kafka_proto::record::{Batch, BatchError, Batches};

use crate::partitions::{PartitionError, PartitionId, Partitions};

const READ_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(crate) enum ScanError {
    Partitions(PartitionError),
    /// It says where, and why.
    Unreadable(String),
}

impl From<PartitionError> for ScanError {
    fn from(error: PartitionError) -> Self {
        Self::Partitions(error)
    }
}

/// What is wrong with a batch.
pub(crate) struct Flaw(String);

impl From<BatchError> for Flaw {
    fn from(error: BatchError) -> Self {
        Self(error.to_string())
    }
}

impl From<String> for Flaw {
    fn from(why: String) -> Self {
        Self(why)
    }
}

/// Shows `visit` each batch of records in `offsets`. Transaction markers are left out.
pub(crate) async fn scan(
    partitions: &dyn Partitions,
    partition: &PartitionId,
    mut offsets: Range<i64>,
    mut visit: impl FnMut(&Batch) -> Result<(), Flaw>,
) -> Result<(), ScanError> {
    while !offsets.is_empty() {
        let from = offsets.start;
        let bytes = partitions.read(partition, from, READ_BYTES).await?;
        if bytes.is_empty() {
            break;
        }
        for batch in Batches::new(bytes) {
            let at = offsets.start;
            let unreadable =
                |Flaw(why)| ScanError::Unreadable(format!("at offset {at} of {partition}, {why}"));
            let batch = batch.map_err(Flaw::from).map_err(unreadable)?;
            let header = batch.header();
            if header.base_offset < offsets.end && !header.attributes.is_control() {
                visit(&batch).map_err(unreadable)?;
            }
            offsets.start = offsets.start.max(header.next_offset());
        }
        if offsets.start == from {
            let why = format!("{partition} gave no whole batch at offset {from}");
            return Err(PartitionError::Unavailable(why).into());
        }
    }
    Ok(())
}
