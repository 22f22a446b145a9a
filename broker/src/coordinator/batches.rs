//! A machine's records on their way into a partition, and back out of it.

use std::error::Error;
use std::sync::LazyLock;

use bytes::Bytes;
use kafka_proto::record::{Batch, BatchBuilder, Batches};
use log_store::{LogConfig, Rejection, Upto, ValidBatch};

use super::{Machine, Step};
use crate::Partition;

const MAX_SPLIT_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 1 << 20;

/// The topic's limits are for clients. A record has been applied by the time it is packed, so
/// refusing it would cost every other key of the shard a reload. Machines bound their own records.
static NO_LIMITS: LazyLock<LogConfig> = LazyLock::new(|| {
    let mut config = LogConfig::default();
    config.set("max.message.bytes", &i32::MAX.to_string()).expect("it is in range");
    config
});

/// A step that writes more than this is split, because a batch must fit a segment.
pub(super) fn split_bytes(partition: &Partition) -> usize {
    (partition.log().config().segment_bytes as usize / 2).min(MAX_SPLIT_BYTES)
}

/// Takes the step's records.
pub(super) fn pack<M: Machine>(
    step: &mut Step<M>,
    split_bytes: usize,
) -> Result<Vec<ValidBatch>, Box<dyn Error>> {
    let (now_ms, transaction) = (step.now.wall_ms, step.transaction);
    let mut records = step.records.drain(..).peekable();
    let mut batches = Vec::new();
    while records.peek().is_some() {
        let mut builder = BatchBuilder::new();
        if let Some(producer) = transaction {
            builder.set_producer(producer, 0).set_transactional();
        }
        while let Some(record) =
            records.next_if(|_| builder.is_empty() || builder.size() < split_bytes)
        {
            let (key, value) = record?;
            builder.push(now_ms, Some(&key), value.as_deref(), &[]);
        }
        batches.push(ValidBatch::new(builder.finish()?, &NO_LIMITS, now_ms)?.unsequenced());
    }
    Ok(batches)
}

/// Applies every committed record. It waits for the disk.
pub(super) fn replay(partition: &Partition, machine: &mut impl Machine) -> Result<(), String> {
    let refusal = |error| partition.refusal(error).to_string();
    let log = partition.log();
    // Compaction could otherwise drop a tombstone or a marker whose record has just been read.
    let _unchanging = partition.hold(0);
    let mut from = log.offsets().start;
    loop {
        let fetched = log.fetch(from, Upto::HighWatermark, READ_BYTES, true).map_err(refusal)?;
        let Some(range) = fetched.range else { return Ok(()) };
        let mut batches = Batches::new(range.read().map_err(refusal)?);
        for batch in batches.by_ref() {
            let batch = batch.map_err(|error| refusal(Rejection::Corrupt(error).into()))?;
            apply(&batch, machine).map_err(|error| {
                format!("the batch at offset {} is unreadable: {error}", batch.header().base_offset)
            })?;
        }
        // A fetch ends with a whole batch, so this is a length that has rotted.
        if !batches.rest().is_empty() {
            return Err(format!(
                "a batch from offset {from} on is damaged; run `amphour log verify {}`",
                log.path().display()
            ));
        }
        from = fetched.next_offset;
    }
}

fn apply<M: Machine>(batch: &Batch, machine: &mut M) -> Result<(), Box<dyn Error>> {
    let header = batch.header();
    if header.attributes.is_control() {
        if let Some(marker) = batch.marker()? {
            machine.apply_marker(header.producer.id, marker.outcome);
        }
        return Ok(());
    }
    let transaction = header.attributes.is_transactional().then_some(header.producer.id);
    for record in batch.records(&mut Vec::new())? {
        let record = record?;
        let key = Bytes::copy_from_slice(record.key.unwrap_or_default());
        if let Some(record) = M::decode(&key, record.value.map(Bytes::copy_from_slice).as_ref())? {
            machine.apply(record, transaction);
        }
    }
    Ok(())
}
