//! The bridge's view of partitions, over a Kafka cluster.
//!
//! Other instances may run the same connector, so each run of one gets a view of its own, with a
//! `claim` that says whether it is still the latest. A `writer` shuts its forerunners out with an
//! epoch, and sends only while the claim is fresh. `docs/delivery.md` says why it takes both.
//!
//! A node of an amphour cluster sees that cluster in the same way. It also has a `home`, whose
//! partitions it appends to without a socket.

mod claim;
mod consumer;
mod expiry;
mod fetch;
mod home;
mod lanes;
mod link;
mod sender;
mod topics;
mod watcher;
mod writer;

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bridge::config::TopicCreation;
use bridge::partitions::{
    Consumer, PartitionError, PartitionId, Partitions, Reply, Standing, Topic, Writer,
};
use bridge::source::POSITIONS_TOPIC;
use broker::Broker;
use broker::cluster::Cluster;
use bytes::Bytes;
use kafka_client::{Client, Isolation, TopicPartition};

use self::claim::Claim;
use self::consumer::RemoteConsumer;
pub(crate) use self::expiry::Expiry;
use self::home::Home;
use self::link::Link;
use self::topics::Topics;
use self::writer::RemoteWriter;

/// Stands for [`POSITIONS_TOPIC`], which an amphour broker keeps for its own connectors.
const POSITIONS: &str = "amphour-positions";
const OWNERS: &str = "amphour-owners";
/// The same for the connectors of the cluster's own nodes.
const OWNERS_AT_HOME: &str = "__amphour_owners";

/// A node that is paused or cut off is replaced within seconds, so it is not waited for.
const REQUEST_TIMEOUT_AT_HOME: Duration = Duration::from_secs(5);
const RETRY_TIMEOUT_AT_HOME: Duration = Duration::from_secs(30);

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
        Self::over(Link::new(client, None), expiry)
    }

    /// The cluster that `broker` is a node of, reached as the nodes reach one another.
    pub(crate) fn at_home(broker: Arc<Broker>, cluster: Arc<Cluster>) -> Self {
        let (home, mut config) =
            (Home::new(broker, cluster.clone()), cluster.peer_config().clone());
        config.departed = Some(home.departed.clone());
        config.request_timeout = REQUEST_TIMEOUT_AT_HOME;
        config.retry_timeout = RETRY_TIMEOUT_AT_HOME;
        config.retry_backoff = Duration::from_millis(20);
        let own = cluster.peer_address(cluster.member().node).map(|it| it.to_string());
        let client = Client::unconnected(own.unwrap_or_default(), config);
        Self::over(Link::new(client, Some(home.into())), Expiry::default())
    }

    fn over(link: Link, expiry: Expiry) -> Self {
        Self { topics: Topics::new(link.clone(), None).into(), link, expiry, claim: None }
    }

    /// What the cluster calls a topic that the bridge has named.
    fn name<'a>(&self, topic: &'a str) -> &'a str {
        if topic == POSITIONS_TOPIC && self.link.home.is_none() { POSITIONS } else { topic }
    }

    fn place(&self, id: &PartitionId) -> TopicPartition {
        TopicPartition::new(self.name(&id.topic), id.index as i32)
    }
}

impl Partitions for RemotePartitions {
    fn describe(&self, topic: &str) -> Reply<Option<Topic>> {
        let (topics, topic) = (Arc::clone(&self.topics), self.name(topic).to_owned());
        Box::pin(async move { topics.describe(&topic).await })
    }

    fn create(&self, topic: &str, settings: &TopicCreation) -> Reply<Topic> {
        let (topics, settings) = (Arc::clone(&self.topics), settings.clone());
        let topic = self.name(topic).to_owned();
        Box::pin(async move { topics.create(&topic, settings).await })
    }

    fn offsets(&self, id: &PartitionId) -> Reply<Range<i64>> {
        let (link, at) = (self.link.clone(), self.place(id));
        Box::pin(async move {
            let (start, end) = tokio::try_join!(link.start_of(&at), link.end_of(&at))?;
            Ok(start..end)
        })
    }

    fn read(&self, id: &PartitionId, offset: i64, max_bytes: usize) -> Reply<Bytes> {
        let (link, at) = (self.link.clone(), self.place(id));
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
    fn durable(&self, id: &PartitionId, end: i64) -> Reply<()> {
        let Some(home) = self.link.home.clone() else { return Box::pin(ready(Ok(()))) };
        let (link, at) = (self.link.clone(), self.place(id));
        Box::pin(
            async move { link.retry(|| home.durable(&at, end, REQUEST_TIMEOUT_AT_HOME)).await },
        )
    }

    /// Kafka has no way to keep its cleaning from an offset. At home every node's worker holds its
    /// own replicas for all connectors, and a run's own hold would only outlive it.
    fn hold(&self, holder: &str, from: &[(PartitionId, i64)]) {
        if let (Some(home), None) = (&self.link.home, &self.claim) {
            home.hold(holder, from);
        }
    }

    fn writer(&self, name: &str) -> Reply<Arc<dyn Writer>> {
        // An `amphour bridge` may run a connector of the same name into this cluster.
        let prefix = if self.link.home.is_some() { "__" } else { "" };
        let (this, name) = (self.clone(), format!("{prefix}{name}"));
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
        let link = Link::new(self.link.client.apart(), self.link.home.clone());
        let topics = Arc::new(Topics::new(link.clone(), Some(name)));
        let claim = Some(Claim::new(link.apart(), Arc::clone(&topics), name).into());
        Some(Arc::new(Self { link, topics, expiry: self.expiry, claim }))
    }

    fn confirm(&self) -> Reply<()> {
        let Some(claim) = self.claim.clone() else { return Box::pin(ready(Ok(()))) };
        Box::pin(async move { claim.confirm().await })
    }

    fn standing(&self) -> Standing {
        let claim = self.claim.as_ref().filter(|_| self.link.home.is_some());
        claim.map_or(Standing::Latest, |claim| claim.standing())
    }

    fn warnings(&self) -> Vec<String> {
        self.link.trouble().into_iter().chain(self.topics.weaknesses()).collect()
    }
}

/// A partition that a sink reads, which is never one of the bridge's own.
fn remote(id: &PartitionId) -> TopicPartition {
    TopicPartition::new(&*id.topic, id.index as i32)
}

fn is_ours(topic: &str) -> bool {
    [POSITIONS, OWNERS].contains(&topic)
}

fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
