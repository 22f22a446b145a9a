//! The compacted topic in which every connector keeps its position.

use std::sync::Arc;

use kafka_proto::record::{BatchBuilder, Compression};

use crate::config::TopicCreation;
use crate::partitions::{PartitionError, PartitionId, Partitions, Writer};
use crate::scan::{ScanError, scan};

/// The internal topic in which connectors keep their positions.
pub const POSITIONS_TOPIC: &str = "__amphour_positions";

/// Every start reads the segment that is not yet compacted, so segments are small.
const SEGMENT_BYTES: usize = 16 << 20;
/// A smaller batch is left as text, for whoever looks at the topic.
const COMPRESS_ABOVE_BYTES: usize = 16 << 10;

fn partition() -> PartitionId {
    PartitionId::new(POSITIONS_TOPIC, 0)
}

/// Shows `visit` the key and value of each record, oldest first.
pub(crate) async fn read(
    partitions: &dyn Partitions,
    mut visit: impl FnMut(&[u8], Option<&[u8]>),
) -> Result<(), ScanError> {
    if partitions.describe(POSITIONS_TOPIC).await?.is_none() {
        return Ok(());
    }
    let (partition, mut scratch) = (partition(), Vec::new());
    scan(partitions, &partition, partitions.offsets(&partition).await?, |batch| {
        for record in batch.records(&mut scratch)? {
            let record = record?;
            visit(record.key.unwrap_or_default(), record.value);
        }
        Ok(())
    })
    .await
}

/// Becomes the only writer of a connector's records.
pub(crate) async fn take_over(
    partitions: &dyn Partitions,
    connector: &str,
) -> Result<Arc<dyn Writer>, PartitionError> {
    let settings = [
        ("cleanup.policy", "compact".to_owned()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
        ("max.message.bytes", SEGMENT_BYTES.to_string()),
    ];
    let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let creation = TopicCreation { partitions: Some(1), replication_factor: None, settings };
    partitions.create(POSITIONS_TOPIC, &creation).await?;
    let writer = partitions.writer(&format!("amphour-positions-{connector}")).await?;
    // A position that is read after this cannot be taken back by a power cut.
    partitions.durable(&partition(), writer.fence(&partition()).await?).await?;
    Ok(writer)
}

/// Durably appends a batch, all or none.
pub(crate) async fn write(
    partitions: &dyn Partitions,
    writer: &dyn Writer,
    mut batch: BatchBuilder,
) -> Result<(), PartitionError> {
    if batch.size() > COMPRESS_ABOVE_BYTES {
        batch.set_compression(Compression::Lz4);
    }
    let end = writer.append(&partition(), batch).await?;
    partitions.durable(&partition(), end).await
}
