//! Reading and changing a sink's position from outside.

use std::collections::BTreeMap;

use super::SinkError;
use super::book::Book;
use super::catalog::Catalog;
use super::group::{self, Group};
use crate::config::SinkConfig;
use crate::partitions::{Cursor, PartitionId};
use crate::source::Context;

/// Where the connector would resume in each partition that it has an offset in.
pub(crate) async fn read(
    context: &Context,
    config: &SinkConfig,
) -> Result<BTreeMap<PartitionId, i64>, SinkError> {
    let consumer = context.partitions().consumer(&config.group);
    let (catalog, group) = (Catalog::read(&*consumer).await?, Group::read(&*consumer).await?);
    let stored = Book::peek(context, &config.name).await?.positions();
    let offset = |partition: &PartitionId| {
        let id = catalog.topic_id(partition)?;
        let own = stored.get(partition).filter(|it| it.topic_id == id).map(|it| it.offset);
        let offset = group.order(partition).or(own).or_else(|| group.copy(partition, id))?;
        Some((partition.clone(), offset))
    };
    Ok(stored.keys().chain(group.partitions()).filter_map(offset).collect())
}

/// Makes a stopped connector publish each of these partitions from an offset on, even if it has
/// done so before. `None` forgets the partition.
pub(crate) async fn alter(
    context: &Context,
    config: &SinkConfig,
    changes: Vec<(PartitionId, Option<i64>)>,
) -> Result<(), SinkError> {
    let consumer = context.partitions().consumer(&config.group);
    let catalog = Catalog::read(&*consumer).await?;
    let (mut moved, mut forgotten) = (Vec::new(), Vec::new());
    for (partition, offset) in BTreeMap::from_iter(changes) {
        let Some(topic_id) = catalog.topic_id(&partition) else {
            return Err(SinkError::Request(format!("there is no partition {partition}")));
        };
        let Some(offset) = offset else {
            forgotten.push(partition);
            continue;
        };
        let end = context.partitions().offsets(&partition).await?.end;
        if !(0..=end).contains(&offset) {
            let why = format!("the offset in {partition} must be from 0 to {end}, not {offset}");
            return Err(SinkError::Request(why));
        }
        context.partitions().durable(&partition, offset).await?;
        moved.push(Cursor { partition, topic_id, offset });
    }

    // The group goes first, since it refuses while it has members. What it has of ours then counts
    // only where the ledger has nothing.
    let book = Book::open(context, &config.name).await?;
    group::commit(&*consumer, moved.clone()).await?;
    if !forgotten.is_empty() {
        consumer.uncommit(forgotten.clone()).await?;
    }
    forgotten.iter().for_each(|partition| book.ledger().forget(partition));
    moved.into_iter().for_each(|cursor| book.ledger().seek(cursor));
    book.save().await?;
    Ok(())
}

/// Makes a stopped connector start afresh in every partition.
pub(crate) async fn reset(context: &Context, config: &SinkConfig) -> Result<(), SinkError> {
    let consumer = context.partitions().consumer(&config.group);
    let book = Book::open_to_reset(context, &config.name).await?;
    let committed: Vec<_> = Group::read(&*consumer).await?.partitions().cloned().collect();
    if !committed.is_empty() {
        consumer.uncommit(committed).await?;
    }
    let known = book.ledger().positions();
    known.keys().for_each(|partition| book.ledger().forget(partition));
    book.save().await?;
    Ok(())
}
