//! Checkpoints as records of the positions topic.

use std::collections::BTreeMap;

use kafka_proto::record::BatchBuilder;
use serde::{Deserialize, Serialize};

use super::{Checkpoint, Checkpoints};
use crate::partitions::{Partitions, Writer};
use crate::positions;
use crate::source::SourceError;

#[derive(Serialize, Deserialize)]
struct Key {
    connector: String,
    task: u32,
}

/// A connector's checkpoints as they are stored, by task.
pub(super) type Encoded = BTreeMap<u32, Vec<u8>>;

/// The latest checkpoints of each connector. One that cannot be decoded troubles no other.
pub(super) async fn read(
    partitions: &dyn Partitions,
) -> Result<BTreeMap<String, Encoded>, SourceError> {
    let mut connectors = BTreeMap::<_, Encoded>::new();
    positions::read(partitions, |key, value| {
        if let Ok(Key { connector, task }) = serde_json::from_slice(key) {
            let tasks = connectors.entry(connector).or_default();
            match value {
                Some(value) => tasks.insert(task, value.to_vec()),
                None => tasks.remove(&task),
            };
        }
    })
    .await?;
    Ok(connectors)
}

pub(super) fn decode(encoded: &Encoded) -> Result<Checkpoints, SourceError> {
    encoded.iter().map(|(&task, json)| Ok((task, Checkpoint::from_json(json)?))).collect()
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
    Ok(positions::write(partitions, writer, batch).await?)
}
