//! Offsets in many partitions at once: where the logs stand, and where a group does.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::messages::common::{CONSUMER_REPLICA_ID, READ_COMMITTED, READ_UNCOMMITTED};
use kafka_proto::messages::{list_offsets, offset_commit, offset_fetch};
use kafka_proto::{ErrorCode, Str};

use crate::cluster::Lane;
use crate::retry::retry;
use crate::{Client, Error, Result, Target, TopicPartition};

/// Which records a reader sees.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(i8)]
pub enum Isolation {
    /// All that are stored, whatever becomes of their transactions.
    #[default]
    ReadUncommitted = READ_UNCOMMITTED,
    /// None of an aborted transaction, and none from the oldest open one on.
    ReadCommitted = READ_COMMITTED,
}

/// A place in any partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The first record that is still there.
    Start,
    /// After the last record.
    End,
    /// The first record at or after these milliseconds since 1970, or else the end.
    Time(i64),
}

/// What a group has stored for a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Committed {
    /// The next offset to read.
    pub offset: i64,
    /// The leader epoch of the record before it, if the consumer gave one.
    pub leader_epoch: Option<i32>,
}

impl Client {
    /// The offset of `place` in each partition, with one request for each leader. It retries.
    pub async fn offsets(
        &self,
        partitions: &BTreeSet<TopicPartition>,
        place: Place,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        let list = |timestamp| {
            retry(self.config(), move || self.list_offsets(partitions, timestamp, isolation))
        };
        match place {
            Place::Start => list(list_offsets::EARLIEST).await,
            Place::End => list(list_offsets::LATEST).await,
            Place::Time(ms) => {
                // The ends come first, or a record that arrived in between would be passed over.
                let mut offsets = list(list_offsets::LATEST).await?;
                offsets.extend(list(ms.max(0)).await?.into_iter().filter(|(_, at)| *at >= 0));
                Ok(offsets)
            }
        }
    }

    async fn list_offsets(
        &self,
        partitions: &BTreeSet<TopicPartition>,
        timestamp: i64,
        isolation: Isolation,
    ) -> Result<BTreeMap<TopicPartition, i64>> {
        use list_offsets::{ListOffsetsRequest, RequestPartition, RequestTopic};

        let query =
            |&index: &i32| RequestPartition::default().partition_index(index).timestamp(timestamp);
        let routes = self.cluster.find_routes(partitions).await?;
        if let Some((_, error)) = routes.lost.into_iter().next() {
            return Err(error);
        }
        let mut offsets = BTreeMap::new();
        for (address, topics) in routes.leaders {
            let request = ListOffsetsRequest::default()
                .replica_id(CONSUMER_REPLICA_ID)
                .isolation_level(isolation as i8)
                .timeout_ms(self.wait_ms())
                .topics(topics.iter().map(|(name, led)| {
                    RequestTopic::default().name(name).partitions(led.partitions.iter().map(query))
                }));
            let outcome = async {
                for topic in self.cluster.call(address, Lane::Prompt, &request).await?.topics {
                    for answer in topic.partitions {
                        let at = TopicPartition::new(topic.name.clone(), answer.partition_index);
                        let subject = || format!("cannot list offsets of {at}");
                        Error::check(answer.error_code, None, subject)?;
                        offsets.insert(at, answer.offset);
                    }
                }
                Ok(())
            };
            let forget = |_: &Error| topics.keys().for_each(|topic| self.cluster.forget(topic));
            outcome.await.inspect_err(forget)?;
        }
        if offsets.keys().eq(partitions) { Ok(offsets) } else { Err(Error::MISCOUNTED) }
    }

    /// Every offset that a group has stored. It retries.
    pub async fn committed(&self, group: &str) -> Result<BTreeMap<TopicPartition, Committed>> {
        self.fetch_committed(group, None).await
    }

    /// Like [`committed`](Self::committed), with the text that was stored beside each offset.
    pub async fn committed_with_notes(
        &self,
        group: &str,
    ) -> Result<BTreeMap<TopicPartition, (Committed, Str)>> {
        self.fetch_with_notes(group, None).await
    }

    /// A member names its partitions, and waits for transactions that are changing their offsets.
    pub(crate) async fn fetch_committed(
        &self,
        group: &str,
        assigned: Option<&BTreeSet<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, Committed>> {
        let offsets = self.fetch_with_notes(group, assigned).await?.into_iter();
        Ok(offsets.map(|(partition, (committed, _))| (partition, committed)).collect())
    }

    async fn fetch_with_notes(
        &self,
        group: &str,
        assigned: Option<&BTreeSet<TopicPartition>>,
    ) -> Result<BTreeMap<TopicPartition, (Committed, Str)>> {
        use offset_fetch::{OffsetFetchRequest, RequestGroup, RequestTopic};

        let topics: Option<Vec<_>> = assigned.map(|assigned| {
            let topics = TopicPartition::by_topic(assigned).into_iter();
            topics
                .map(|(name, all)| RequestTopic::default().name(name).partition_indexes(all))
                .collect()
        });
        let request = OffsetFetchRequest::default()
            .group_id(group)
            .groups([RequestGroup::default().group_id(group).topics(topics.clone())])
            .topics(topics)
            .require_stable(assigned.is_some());
        let subject = || format!("cannot read the offsets of group {group}");
        self.ask(Target::Coordinator(group), &request, |mut response| {
            let (code, topics) = match response.groups.pop() {
                Some(answer) => (answer.error_code, answer.topics),
                None => (response.error_code, response.topics),
            };
            Error::check(code, None, subject)?;
            let mut offsets = BTreeMap::new();
            for topic in topics {
                for answer in topic.partitions {
                    Error::check(answer.error_code, None, subject)?;
                    let (offset, epoch) = (answer.committed_offset, answer.committed_leader_epoch);
                    if offset >= 0 {
                        let at = TopicPartition::new(topic.name.clone(), answer.partition_index);
                        let leader_epoch = (epoch >= 0).then_some(epoch);
                        let note = answer.metadata.unwrap_or_default();
                        offsets.insert(at, (Committed { offset, leader_epoch }, note));
                    }
                }
            }
            Ok(offsets)
        })
        .await
    }

    /// Stores offsets for a group that has no members. It retries.
    pub async fn commit(&self, group: &str, offsets: &BTreeMap<TopicPartition, i64>) -> Result<()> {
        self.commit_as(group, &Str::default(), -1, offsets).await
    }

    /// Like [`commit`](Self::commit), with some text to store beside each offset.
    pub async fn commit_with_notes(
        &self,
        group: &str,
        offsets: &BTreeMap<TopicPartition, (i64, Str)>,
    ) -> Result<()> {
        self.store_offsets(group, &Str::default(), -1, offsets).await
    }

    pub(crate) async fn commit_as(
        &self,
        group: &str,
        member_id: &Str,
        epoch: i32,
        offsets: &BTreeMap<TopicPartition, i64>,
    ) -> Result<()> {
        let noted = offsets.iter().map(|(at, &offset)| (at.clone(), (offset, Str::default())));
        self.store_offsets(group, member_id, epoch, &noted.collect()).await
    }

    async fn store_offsets(
        &self,
        group: &str,
        member_id: &Str,
        epoch: i32,
        offsets: &BTreeMap<TopicPartition, (i64, Str)>,
    ) -> Result<()> {
        use offset_commit::{OffsetCommitRequest, RequestPartition, RequestTopic};

        let topics = TopicPartition::by_topic(offsets.keys()).into_iter().map(|(name, all)| {
            RequestTopic::default().name(&name).partitions(all.into_iter().map(|index| {
                let (offset, note) = &offsets[&TopicPartition::new(name.clone(), index)];
                RequestPartition::default()
                    .partition_index(index)
                    .committed_offset(*offset)
                    .committed_metadata(note.as_str())
            }))
        });
        let request = OffsetCommitRequest::default()
            .group_id(group)
            .member_id(member_id)
            .generation_id_or_member_epoch(epoch)
            .topics(topics);
        self.ask(Target::Coordinator(group), &request, |response| {
            let outcome = response.topics.iter().try_for_each(|topic| {
                topic.partitions.iter().try_for_each(|answer| {
                    Error::check(answer.error_code, None, || {
                        let (topic, index) = (&topic.name, answer.partition_index);
                        format!("cannot commit the offset of group {group} in {topic}-{index}")
                    })
                })
            });
            match outcome.as_ref().err().and_then(Error::code) {
                // Waiting for a deleted topic to come back would hold up a member's heartbeats.
                Some(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION) => Ok(outcome),
                _ => outcome.map(Ok),
            }
        })
        .await?
    }
}
