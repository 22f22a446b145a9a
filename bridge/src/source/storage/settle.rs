//! Recovery: completes a checkpoint with what its task appended afterwards.
//!
//! It needs no settings and no AMPS server, and leaves a checkpoint that depends on no record.

use std::collections::{BTreeSet, HashSet};

use parking_lot::Mutex;

use super::stamp::POSITION_HEADER;
use super::{Checkpoint, Stamp, Store, Writing, positions_topic};
use crate::partitions::{PartitionId, Partitions, Writer};
use crate::positions;
use crate::scan::scan;
use crate::source::ledger::Mirror;
use crate::source::mode::Mode;
use crate::source::{Context, SourceError};

/// Settles every checkpoint in the topic. One that resists keeps the cleaner off its partitions.
pub(crate) async fn settle_all(context: &Context) -> Result<(), SourceError> {
    for (connector, encoded) in positions_topic::read(context.partitions()).await? {
        if let Err(error) = settle_encoded(context, &connector, &encoded).await {
            tracing::warn!("connector {connector}: cannot recover its position yet: {error}");
        }
    }
    Ok(())
}

/// Takes a connector of either kind over from whoever ran it last, and settles its checkpoints.
pub(crate) async fn settle_connector(context: &Context, name: &str) -> Result<(), SourceError> {
    positions::take_over(context.partitions(), name).await?;
    let encoded = positions_topic::read(context.partitions()).await?.remove(name);
    settle_encoded(context, name, &encoded.unwrap_or_default()).await
}

async fn settle_encoded(
    context: &Context,
    connector: &str,
    encoded: &positions_topic::Encoded,
) -> Result<(), SourceError> {
    let checkpoints = positions_topic::decode(encoded)?;
    let store = Store::in_topic(context, connector, checkpoints.clone());
    checkpoints.iter().for_each(|(&task, checkpoint)| store.hold(task, Some(checkpoint)));
    for checkpoint in checkpoints.into_values() {
        settle(&store, checkpoint).await?;
    }
    Ok(())
}

/// Shuts out the task's last writer, adds its batches to the checkpoint, and stores the result.
pub(crate) async fn settle(
    store: &Store,
    mut checkpoint: Checkpoint,
) -> Result<Checkpoint, SourceError> {
    let Some(writing) = checkpoint.writing.take() else { return Ok(checkpoint) };
    let partitions = store.context().partitions();
    let writer = partitions.writer(&store.writer_name(checkpoint.task)).await?;
    let mut held = checkpoint.deliveries()?;
    for (topic, offsets) in &writing.offsets {
        if !still_exists(partitions, &checkpoint, topic).await? {
            continue;
        }
        for (index, &from) in (0..).zip(offsets) {
            let partition = PartitionId::new(&**topic, index);
            for stamp in
                stamps_since(store, &*writer, &checkpoint, &writing, &partition, from).await?
            {
                stamp.marks().for_each(|bookmark| checkpoint.layout.mark(&partition, bookmark));
                held.extend(stamp.deliveries());
            }
        }
    }
    checkpoint.held = Stamp::from_iter(held).text();
    store.save(checkpoint.clone(), 0).await?;
    Ok(checkpoint)
}

/// A topic that was deleted took its records along, even if another has its name now.
async fn still_exists(
    partitions: &dyn Partitions,
    checkpoint: &Checkpoint,
    topic: &str,
) -> Result<bool, SourceError> {
    let known = checkpoint.layout.routing.topics.get(topic);
    Ok(partitions
        .describe(topic)
        .await?
        .zip(known)
        .is_some_and(|(it, known)| it.id.to_string() == known.id))
}

/// What the checkpoint's writer put in a partition from `from` on.
async fn stamps_since(
    store: &Store,
    successor: &dyn Writer,
    checkpoint: &Checkpoint,
    writing: &Writing,
    partition: &PartitionId,
    from: i64,
) -> Result<Vec<Stamp>, SourceError> {
    let partitions = store.context().partitions();
    let end = successor.fence(partition).await?;
    // A mark lets a replayed message be dropped, so its record must outlast any power cut.
    partitions.durable(partition, end).await?;
    let start = partitions.offsets(partition).await?.start;
    if start > from && end > from {
        tracing::warn!(
            "{partition} has lost the records from offset {from} to {start}, which recovery \
             needed; their messages may be stored again"
        );
    }

    let (mut stamps, mut scratch) = (Vec::new(), Vec::new());
    let mut noted = store.noted_for(checkpoint.task, writing.producer(), partition).into_iter();
    scan(partitions, partition, from.max(start)..end, |batch| {
        // Anyone can copy a header, but only the broker hands out producer ids.
        if batch.header().producer != writing.producer() {
            return Ok(());
        }
        if checkpoint.mode == Mode::Memory {
            stamps.extend(noted.next());
        } else if let Some(last) = batch.records(&mut scratch)?.last().transpose()?
            && let Some(header) = last.headers.get(POSITION_HEADER)
        {
            stamps.extend(Stamp::from_header(header, checkpoint.owner())?);
        }
        Ok(())
    })
    .await?;
    Ok(stamps)
}

/// Finds the keys whose latest record is a value that this connector wrote.
pub(crate) async fn read_mirror(
    store: &Store,
    task: u32,
    mirror: &Mutex<Mirror>,
) -> Result<(), SourceError> {
    let (partitions, checkpoints) = (store.context().partitions(), store.all());
    let producers: BTreeSet<_> =
        checkpoints.values().flat_map(|it| &it.producers).copied().collect();
    let topics: BTreeSet<_> =
        checkpoints.values().flat_map(|it| it.layout.routing.topics.keys()).collect();
    let writer = partitions.writer(&store.writer_name(task)).await?;
    for topic in topics {
        let count = partitions.describe(topic).await?.map_or(0, |topic| topic.partitions.get());
        for partition in (0..count).map(|index| PartitionId::new(&**topic, index)) {
            let end = writer.fence(&partition).await?;
            let start = partitions.offsets(&partition).await?.start;
            let (mut alive, mut scratch) = (HashSet::<Box<[u8]>>::new(), Vec::new());
            scan(partitions, &partition, start..end, |batch| {
                let is_ours = producers.contains(&batch.header().producer.id);
                for record in batch.records(&mut scratch)? {
                    let record = record?;
                    match record.key {
                        Some(key) if is_ours && record.value.is_some() => alive.insert(key.into()),
                        Some(key) => alive.remove(key),
                        None => false,
                    };
                }
                Ok(())
            })
            .await?;
            mirror.lock().found(partition, alive);
        }
    }
    Ok(())
}
