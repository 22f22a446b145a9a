//! The compacted topic that holds every connector's checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::record::{BatchBuilder, Compression};
use serde::{Deserialize, Serialize};

use super::scan::scan;
use super::{Checkpoint, Checkpoints};
use crate::config::TopicCreation;
use crate::partitions::{PartitionId, Partitions, Writer};
use crate::source::SourceError;

/// The internal topic in which source connectors keep their checkpoints.
pub const POSITIONS_TOPIC: &str = "__amphour_positions";

/// Every start reads the segment that is not yet compacted, so segments are small.
const SEGMENT_BYTES: usize = 16 << 20;
/// A smaller checkpoint is left as text, for whoever looks at the topic.
const COMPRESS_ABOVE_BYTES: usize = 16 << 10;

#[derive(Serialize, Deserialize)]
struct Key {
    connector: String,
    task: u32,
}

/// A connector's checkpoints as they are stored, by task.
pub(super) type Encoded = BTreeMap<u32, Vec<u8>>;

fn partition() -> PartitionId {
    PartitionId::new(POSITIONS_TOPIC, 0)
}

/// The latest checkpoints of each connector. One that cannot be decoded troubles no other.
pub(super) async fn read(
    partitions: &dyn Partitions,
) -> Result<BTreeMap<String, Encoded>, SourceError> {
    let mut connectors = BTreeMap::<_, Encoded>::new();
    if partitions.describe(POSITIONS_TOPIC).await?.is_none() {
        return Ok(connectors);
    }
    let (partition, mut scratch) = (partition(), Vec::new());
    scan(partitions, &partition, partitions.offsets(&partition).await?, |batch| {
        for record in batch.records(&mut scratch)? {
            let record = record?;
            if let Ok(Key { connector, task }) =
                serde_json::from_slice(record.key.unwrap_or_default())
            {
                let tasks = connectors.entry(connector).or_default();
                match record.value {
                    Some(value) => tasks.insert(task, value.to_vec()),
                    None => tasks.remove(&task),
                };
            }
        }
        Ok(())
    })
    .await?;
    Ok(connectors)
}

pub(super) fn decode(encoded: &Encoded) -> Result<Checkpoints, SourceError> {
    encoded.iter().map(|(&task, json)| Ok((task, Checkpoint::from_json(json)?))).collect()
}

/// Becomes the only writer of a connector's checkpoints.
pub(super) async fn take_over(
    partitions: &dyn Partitions,
    connector: &str,
) -> Result<Arc<dyn Writer>, SourceError> {
    let settings = [
        ("cleanup.policy", "compact".to_owned()),
        ("segment.bytes", SEGMENT_BYTES.to_string()),
        ("max.message.bytes", SEGMENT_BYTES.to_string()),
    ];
    let settings = settings.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let creation = TopicCreation { partitions: Some(1), replication_factor: None, settings };
    partitions.create(POSITIONS_TOPIC, &creation).await?;
    let writer = partitions.writer(&format!("amphour-positions-{connector}")).await?;
    // A checkpoint that is read after this cannot be taken back by a power cut.
    partitions.durable(&partition(), writer.fence(&partition()).await?).await?;
    Ok(writer)
}

/// Durably writes some tasks' checkpoints, or removes them, all or none.
pub(super) async fn write(
    partitions: &dyn Partitions,
    writer: &dyn Writer,
    connector: &str,
    changes: &[(u32, Option<Checkpoint>)],
    now_ms: i64,
) -> Result<(), SourceError> {
    let mut batch = BatchBuilder::new();
    for (task, checkpoint) in changes {
        let key = Key { connector: connector.to_owned(), task: *task };
        let key = serde_json::to_vec(&key).expect("a key is a name and a number");
        let value = checkpoint.as_ref().map(Checkpoint::to_json);
        batch.push(now_ms, Some(&key), value.as_deref().map(str::as_bytes), &[]);
    }
    if batch.size() > COMPRESS_ABOVE_BYTES {
        batch.set_compression(Compression::Lz4);
    }
    let end = writer.append(&partition(), batch).await?;
    Ok(partitions.durable(&partition(), end).await?)
}
