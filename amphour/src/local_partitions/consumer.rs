//! A sink's view of the broker in this process.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use bridge::partitions::{
    Consumer, Cursor, Extent, GroupOffset, Listing, PartitionError, PartitionId, Reply, Stretch,
};
use broker::{Broker, Partition, Refusal};
use kafka_proto::{ErrorCode, Str};

use super::failure;

#[derive(Clone)]
pub(super) struct LocalConsumer {
    pub(super) broker: Arc<Broker>,
    pub(super) group: Arc<str>,
}

impl LocalConsumer {
    fn find(&self, Cursor { partition, topic_id, .. }: &Cursor) -> Option<Partition> {
        let topic = self.broker.topic(&partition.topic).filter(|topic| topic.id() == *topic_id)?;
        topic.partitions().get(partition.index as usize).cloned()
    }

    fn group_failure(&self, refusal: &Refusal) -> PartitionError {
        let group = format!("the group {}", self.group);
        match refusal.code() {
            ErrorCode::UNKNOWN_MEMBER_ID | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC => {
                PartitionError::Unavailable(format!("{group} has members; stop those consumers"))
            }
            _ => failure(group, refusal),
        }
    }
}

impl Consumer for LocalConsumer {
    fn topics(&self) -> Reply<Vec<Listing>> {
        let topics = self.broker.topics().into_iter().filter(|topic| !topic.is_internal());
        let listings = topics.map(|topic| Listing {
            name: topic.name().into(),
            id: topic.id(),
            partitions: topic.partitions().len() as u32,
        });
        Box::pin(ready(Ok(listings.collect())))
    }

    fn watch(&self, cursors: &[Cursor], patience: Duration) -> Reply<Vec<Option<Extent>>> {
        let found: Vec<_> = cursors.iter().map(|it| Some((self.find(it)?, it.offset))).collect();
        Box::pin(async move {
            let watched: Vec<_> = found.iter().flatten().cloned().collect();
            let _ = tokio::time::timeout(patience, Partition::any_stable(&watched)).await;
            let extent = |found: Option<(Partition, _)>| {
                let offsets = found?.0.log_offsets().ok()?;
                Some(Extent { start: offsets.start, stable: offsets.last_stable, end: offsets.end })
            };
            Ok(found.into_iter().map(extent).collect())
        })
    }

    fn read(&self, cursor: &Cursor, max_bytes: usize) -> Reply<Stretch> {
        let (found, id, offset) = (self.find(cursor), cursor.partition.clone(), cursor.offset);
        Box::pin(async move {
            let gone = || PartitionError::Unavailable(format!("{id} has been deleted"));
            let read = found.ok_or_else(gone)?.read_stable(offset, max_bytes).await;
            let (offsets, batches) = read.map_err(|why| failure(&id, &why))?;
            Ok(Stretch { offsets, batches })
        })
    }

    fn committed(&self) -> Reply<Vec<GroupOffset>> {
        let this = self.clone();
        Box::pin(async move {
            let entries = this.broker.group_offsets(&this.group).await;
            let entries = entries.map_err(|why| this.group_failure(&why))?.into_iter();
            let offsets = entries.map(|(topic, index, offset, metadata)| GroupOffset {
                partition: PartitionId::new(&*topic, index as u32),
                offset,
                metadata: metadata.to_string(),
            });
            Ok(offsets.collect())
        })
    }

    fn commit(&self, offsets: Vec<GroupOffset>) -> Reply<()> {
        let entries = offsets.iter().map(|it| {
            let (topic, index) = place(&it.partition);
            (topic, index, it.offset, Str::from(&*it.metadata))
        });
        let (this, entries) = (self.clone(), entries.collect());
        Box::pin(async move {
            let set = this.broker.set_group_offsets(&this.group, entries).await;
            set.map_err(|why| this.group_failure(&why))
        })
    }

    fn uncommit(&self, partitions: Vec<PartitionId>) -> Reply<()> {
        let (this, places) = (self.clone(), partitions.iter().map(place).collect());
        Box::pin(async move {
            let deleted = this.broker.delete_group_offsets(&this.group, places).await;
            deleted.map_err(|why| this.group_failure(&why))
        })
    }
}

fn place(partition: &PartitionId) -> (Str, i32) {
    (Str::from(&*partition.topic), partition.index as i32)
}
