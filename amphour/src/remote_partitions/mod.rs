//! The bridge's view of partitions, over a Kafka cluster.
//!
//! Other instances may run the same connector, so each run of one gets a view of its own, with a
//! `claim` that says whether it is still the latest. A `writer` shuts its forerunners out with an
//! epoch, and sends only while the claim is fresh. `docs/delivery.md` says why it takes both.

mod claim;
mod consumer;
mod expiry;
mod fetch;
mod lanes;
mod link;
mod sender;
mod topics;
mod watcher;
mod writer;

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use bridge::config::TopicCreation;
use bridge::partitions::{Consumer, PartitionError, PartitionId, Partitions, Reply, Topic, Writer};
use bridge::source::POSITIONS_TOPIC;
use bytes::Bytes;
use kafka_client::{Client, Isolation, TopicPartition};

use self::claim::Claim;
use self::consumer::RemoteConsumer;
pub(crate) use self::expiry::Expiry;
use self::link::Link;
use self::topics::Topics;
use self::writer::RemoteWriter;

/// Stands for [`POSITIONS_TOPIC`], which an amphour broker keeps for its own connectors.
const POSITIONS: &str = "amphour-positions";
const OWNERS: &str = "amphour-owners";

type Outcome<T> = Result<T, PartitionError>;

#[derive(Clone)]
pub(crate) struct RemotePartitions {
    link: Link,
    topics: Arc<Topics>,
    /// What to assume where the cluster does not say.
    expiry: Expiry,
    /// Only a connector's own view has one, and may write.
    claim: Option<Arc<Claim>>,
}

impl RemotePartitions {
    pub(crate) fn new(client: Client, expiry: Expiry) -> Self {
        let link = Link::new(client);
        Self { topics: Topics::new(link.clone(), None).into(), link, expiry, claim: None }
    }
}

impl Partitions for RemotePartitions {
    fn describe(&self, topic: &str) -> Reply<Option<Topic>> {
        let (topics, topic) = (Arc::clone(&self.topics), remote_name(topic).to_owned());
        Box::pin(async move { topics.describe(&topic).await })
    }

    fn create(&self, topic: &str, settings: &TopicCreation) -> Reply<Topic> {
        let (topics, settings) = (Arc::clone(&self.topics), settings.clone());
        let topic = remote_name(topic).to_owned();
        Box::pin(async move { topics.create(&topic, settings).await })
    }

    fn offsets(&self, id: &PartitionId) -> Reply<Range<i64>> {
        let (link, at) = (self.link.clone(), remote(id));
        Box::pin(async move {
            let (start, end) = tokio::try_join!(link.start_of(&at), link.end_of(&at))?;
            Ok(start..end)
        })
    }

    fn read(&self, id: &PartitionId, offset: i64, max_bytes: usize) -> Reply<Bytes> {
        let (link, at) = (self.link.clone(), remote(id));
        Box::pin(async move {
            let read = fetch::read(&link, &at, None, offset, max_bytes, Isolation::ReadUncommitted);
            let stretch = read.await?;
            if stretch.offsets.start > offset {
                let why = format!("{at} has lost offset {offset} to its retention");
                return Err(PartitionError::Unavailable(why));
            }
            Ok(Vec::from_iter(stretch.batches.iter().map(|it| it.as_bytes())).concat().into())
        })
    }

    /// What is committed is on every in-sync replica, and Kafka offers no more than that.
    fn durable(&self, _: &PartitionId, _: i64) -> Reply<()> {
        Box::pin(ready(Ok(())))
    }

    /// Kafka has no way to keep its cleaning from an offset.
    fn hold(&self, _: &str, _: &[(PartitionId, i64)]) {}

    fn writer(&self, name: &str) -> Reply<Arc<dyn Writer>> {
        let (this, name) = (self.clone(), name.to_owned());
        Box::pin(async move {
            let unclaimed = || PartitionError::Refused(format!("{name} belongs to no connector"));
            let claim = this.claim.clone().ok_or_else(unclaimed)?;
            Ok(Arc::new(RemoteWriter::start(&this, claim, &name).await?) as _)
        })
    }

    fn consumer(&self, group: &str) -> Arc<dyn Consumer> {
        Arc::new(RemoteConsumer::new(self.clone(), group))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn for_connector(&self, name: &str) -> Option<Arc<dyn Partitions>> {
        let link = Link::new(self.link.client.apart());
        let topics = Arc::new(Topics::new(link.clone(), Some(name)));
        let claim = Some(Claim::new(link.apart(), Arc::clone(&topics), name).into());
        Some(Arc::new(Self { link, topics, expiry: self.expiry, claim }))
    }

    fn confirm(&self) -> Reply<()> {
        let Some(claim) = self.claim.clone() else { return Box::pin(ready(Ok(()))) };
        Box::pin(async move { claim.confirm().await })
    }

    fn warnings(&self) -> Vec<String> {
        self.link.trouble().into_iter().chain(self.topics.weaknesses()).collect()
    }
}

fn remote_name(topic: &str) -> &str {
    if topic == POSITIONS_TOPIC { POSITIONS } else { topic }
}

fn remote(id: &PartitionId) -> TopicPartition {
    TopicPartition::new(remote_name(&id.topic), id.index as i32)
}

fn is_ours(topic: &str) -> bool {
    [POSITIONS, OWNERS].contains(&topic)
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
