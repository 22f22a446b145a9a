//! A sink's view of a Kafka cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bridge::partitions::{
    Consumer, Cursor, Extent, GroupOffset, Listing, PartitionError, PartitionId, Partitions, Reply,
    Stretch,
};
use kafka_client::{Error, Isolation, Target, TopicPartition};
use kafka_proto::messages::offset_delete::{OffsetDeleteRequest, RequestPartition, RequestTopic};
use kafka_proto::{ErrorCode, Str};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::link::{Link, failure};
use super::watcher::Watcher;
use super::{Outcome, RemotePartitions, fetch, is_ours, remote};

#[derive(Clone)]
pub(super) struct RemoteConsumer(Arc<Shared>);

struct Shared {
    partitions: RemotePartitions,
    group: String,
    reading: Link,
    watcher: Mutex<Watcher>,
    /// The last list of topics, and when it was made.
    listed: Mutex<Option<(Instant, Vec<Listing>)>>,
}

impl RemoteConsumer {
    pub(super) fn new(partitions: RemotePartitions, group: &str) -> Self {
        let (reading, watcher) = (partitions.link.apart(), Watcher::new(partitions.link.apart()));
        let (group, listed) = (group.to_owned(), Mutex::default());
        Self(Arc::new(Shared { partitions, group, reading, watcher: watcher.into(), listed }))
    }
}

impl Shared {
    async fn topics(&self) -> Outcome<Vec<Listing>> {
        self.partitions.confirm().await?;
        let (link, mut listed) = (&self.partitions.link, self.listed.lock().await);
        let max_age = link.client.config().metadata_max_age;
        if let Some((_, topics)) = listed.as_ref().filter(|(made, _)| made.elapsed() < max_age) {
            return Ok(topics.clone());
        }
        let list = || async {
            let mut listings = Vec::new();
            for topic in link.client.metadata(None).await?.topics {
                let name = topic.name.unwrap_or_default();
                // To leave out a topic that is in trouble would say that it has been deleted.
                Error::check(topic.error_code, None, || format!("cannot describe {name}"))?;
                if !topic.is_internal && !is_ours(&name) {
                    let (id, partitions) = (topic.topic_id, topic.partitions.len() as u32);
                    listings.push(Listing { name: name.as_str().into(), id, partitions });
                }
            }
            Ok(listings)
        };
        let topics = link.retry(list).await?;
        Ok(listed.insert((Instant::now(), topics)).1.clone())
    }

    async fn uncommit(&self, partitions: &[TopicPartition]) -> kafka_client::Result<()> {
        let topics = TopicPartition::by_topic(partitions).into_iter().map(|(name, all)| {
            let all = all.into_iter().map(|it| RequestPartition::default().partition_index(it));
            RequestTopic::default().name(name).partitions(all)
        });
        let request = OffsetDeleteRequest::default().group_id(&self.group).topics(topics);
        let client = &self.partitions.link.client;
        let deleted = client.ask(Target::Coordinator(&self.group), &request, |answer| {
            let partitions = answer.topics.iter().flat_map(|topic| &topic.partitions);
            let codes = [answer.error_code].into_iter().chain(partitions.map(|it| it.error_code));
            let gone = [ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
            codes.filter(|code| !gone.contains(code)).try_for_each(|code| {
                Error::check(code, None, || {
                    format!("cannot delete offsets of group {}", self.group)
                })
            })
        });
        deleted.await
    }

    fn group_failure(&self, error: Error) -> PartitionError {
        match error.code() {
            Some(
                ErrorCode::UNKNOWN_MEMBER_ID
                | ErrorCode::GROUP_SUBSCRIBED_TO_TOPIC
                | ErrorCode::NON_EMPTY_GROUP
                | ErrorCode::REBALANCE_IN_PROGRESS,
            ) => PartitionError::Unavailable(format!(
                "the group {} has members; stop those consumers",
                self.group
            )),
            _ => failure(error),
        }
    }
}

impl Consumer for RemoteConsumer {
    fn topics(&self) -> Reply<Vec<Listing>> {
        let this = Arc::clone(&self.0);
        Box::pin(async move { this.topics().await })
    }

    fn watch(&self, cursors: &[Cursor], patience: Duration) -> Reply<Vec<Option<Extent>>> {
        let (this, cursors) = (Arc::clone(&self.0), cursors.to_vec());
        Box::pin(async move { this.watcher.lock().await.watch(&cursors, patience).await })
    }

    fn read(&self, cursor: &Cursor, max_bytes: usize) -> Reply<Stretch> {
        let (this, at) = (Arc::clone(&self.0), remote(&cursor.partition));
        let (topic_id, offset) = (Some(cursor.topic_id), cursor.offset);
        Box::pin(async move {
            let committed = Isolation::ReadCommitted;
            let mut read =
                fetch::read(&this.reading, &at, topic_id, offset, max_bytes, committed).await?;
            read.batches.retain(|batch| !batch.header().attributes.is_control());
            Ok(read)
        })
    }

    fn committed(&self) -> Reply<Vec<GroupOffset>> {
        let this = Arc::clone(&self.0);
        Box::pin(async move {
            let offsets = this.partitions.link.client.committed_with_notes(&this.group).await;
            let offsets = offsets.map_err(failure)?.into_iter().map(|(at, (committed, note))| {
                let partition = PartitionId::new(at.topic.as_str(), at.partition as u32);
                GroupOffset { partition, offset: committed.offset, metadata: note.to_string() }
            });
            Ok(offsets.collect())
        })
    }

    fn commit(&self, offsets: Vec<GroupOffset>) -> Reply<()> {
        let noted =
            offsets.iter().map(|it| (remote(&it.partition), (it.offset, Str::from(&*it.metadata))));
        let (this, noted) = (Arc::clone(&self.0), noted.collect());
        Box::pin(async move {
            // Kafka would take these from an instance that has been replaced.
            this.partitions.confirm().await?;
            if this.partitions.link.home.is_some() {
                // It costs nothing there, and brings the warnings about the topics up to date.
                for topic in BTreeSet::from_iter(offsets.into_iter().map(|it| it.partition.topic)) {
                    this.partitions.topics.describe(&topic).await?;
                }
            }
            let stored = this.partitions.link.client.commit_with_notes(&this.group, &noted).await;
            stored.map_err(|error| this.group_failure(error))
        })
    }

    fn uncommit(&self, partitions: Vec<PartitionId>) -> Reply<()> {
        let (this, partitions) =
            (Arc::clone(&self.0), Vec::from_iter(partitions.iter().map(remote)));
        Box::pin(
            async move { this.uncommit(&partitions).await.map_err(|it| this.group_failure(it)) },
        )
    }
}
