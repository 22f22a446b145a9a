//! The consumer group in which a sink shows its progress.
//!
//! The ledger is the truth, since a group's offsets expire and nothing fences them. Our commits
//! carry a mark. An offset without it is from an operator or from Kafka Connect, and is obeyed.

use std::collections::BTreeMap;

use kafka_proto::TopicId;

use crate::partitions::{Consumer, Cursor, GroupOffset, PartitionError, PartitionId};

const MARK: &str = "amphour/1 ";

/// The group's offsets at one moment.
pub(super) struct Group(BTreeMap<PartitionId, GroupOffset>);

impl Group {
    pub(super) async fn read(consumer: &dyn Consumer) -> Result<Self, PartitionError> {
        let offsets = consumer.committed().await?.into_iter();
        Ok(Self(offsets.map(|offset| (offset.partition.clone(), offset)).collect()))
    }

    pub(super) fn partitions(&self) -> impl Iterator<Item = &PartitionId> {
        self.0.keys()
    }

    /// An offset that someone else has set.
    pub(super) fn order(&self, partition: &PartitionId) -> Option<i64> {
        self.0.get(partition).filter(|it| !it.metadata.starts_with(MARK)).map(|it| it.offset)
    }

    /// An offset that a sink has set in this very topic, for when the ledger has none.
    pub(super) fn copy(&self, partition: &PartitionId, topic_id: TopicId) -> Option<i64> {
        self.0.get(partition).filter(|it| it.metadata == mark(topic_id)).map(|it| it.offset)
    }

    pub(super) fn shows(&self, position: &Cursor) -> bool {
        self.copy(&position.partition, position.topic_id) == Some(position.offset)
    }
}

fn mark(topic_id: TopicId) -> String {
    format!("{MARK}{topic_id}")
}

pub(super) async fn commit(
    consumer: &dyn Consumer,
    positions: Vec<Cursor>,
) -> Result<(), PartitionError> {
    let marked = |Cursor { partition, topic_id, offset }| GroupOffset {
        partition,
        offset,
        metadata: mark(topic_id),
    };
    match positions.is_empty() {
        true => Ok(()),
        false => consumer.commit(positions.into_iter().map(marked).collect()).await,
    }
}
