//! The broker in this process, where the cluster is the one that it belongs to.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use bridge::config::TopicCreation;
use bridge::partitions::{PartitionError, PartitionId, Partitions, Topic};
use broker::cluster::Cluster;
use broker::{Broker, Durability, Partition, Refusal};
use kafka_client::{Error, TopicPartition};
use kafka_proto::record::Batch;
use kafka_proto::{ErrorCode, TopicId};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use super::link::not_yet;
use crate::local_partitions::{LocalPartitions, describe};

/// What the leader of a partition is asked under this subject is a [`Sync`].
const SYNC: &str = "sync/1";
/// How soon it is noticed that the mirror is no longer kept up to date.
const TOUCH_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Home {
    broker: Arc<Broker>,
    cluster: Arc<Cluster>,
    local: LocalPartitions,
    /// The addresses of the nodes that have lost their lease.
    pub(super) departed: watch::Receiver<BTreeSet<String>>,
    _watching: AbortOnDropHandle<()>,
}

/// Asks a leader to answer once the records below `end` would survive a power cut.
#[derive(Serialize, Deserialize)]
struct Sync {
    topic: String,
    partition: i32,
    end: i64,
}

impl Home {
    pub(super) fn new(broker: Arc<Broker>, cluster: Arc<Cluster>) -> Self {
        cluster.answer_with(SYNC, |broker, text| async move {
            let sync: Sync = serde_json::from_slice(&text).map_err(|why| why.to_string())?;
            let at = TopicPartition::new(sync.topic.as_str(), sync.partition);
            let partition = led_here(&broker, &at).ok_or("that node no longer leads it")?;
            partition.1.durable(sync.end).await.map_err(|why| why.to_string())?;
            Ok(Default::default())
        });
        let (news, departed) = watch::channel(BTreeSet::new());
        let _watching = AbortOnDropHandle::new(tokio::spawn(watch_nodes(cluster.clone(), news)));
        let local = LocalPartitions::new(Arc::clone(&broker));
        Self { broker, cluster, local, departed, _watching }
    }

    pub(super) fn node(&self) -> i32 {
        self.cluster.member().node
    }

    /// If not, this node may have been replaced as a leader without knowing it.
    pub(super) fn is_in_touch(&self) -> bool {
        self.cluster.is_in_touch()
    }

    pub(super) fn hold(&self, holder: &str, from: &[(PartitionId, i64)]) {
        self.local.hold(holder, from);
    }

    /// With what would let the loss of one node lose its records.
    pub(super) async fn describe(&self, name: &str) -> Outcome<Option<(Topic, Option<String>)>> {
        if self.broker.topic(name).is_none() {
            // To believe a mirror that lags would be to forget a position.
            let broker = Arc::clone(&self.broker);
            broker::blocking(move || broker.metadata().catch_up()).await.map_err(|why| {
                PartitionError::Unavailable(format!("cannot look for the topic {name}: {why}"))
            })?;
        }
        Ok(self.broker.topic(name).map(|topic| (describe(&topic), weakness(&topic))))
    }

    pub(super) async fn create(&self, name: &str, creation: &TopicCreation) -> Outcome<()> {
        self.local.create(name, creation).await.map(drop)
    }

    /// The partition, if this node leads it and its topic has this id.
    pub(super) fn leads(&self, at: &TopicPartition, topic_id: TopicId) -> Option<Partition> {
        led_here(&self.broker, at).filter(|found| found.0 == topic_id).map(|found| found.1)
    }

    /// Waits until committed records are synced, or are on two nodes.
    pub(super) async fn durable(
        &self,
        at: &TopicPartition,
        end: i64,
        patience: Duration,
    ) -> kafka_client::Result<()> {
        if self.broker.config().durability == Durability::Disk {
            return Ok(());
        }
        let failed = |why: &dyn std::fmt::Display| {
            not_yet(format!("cannot sync {at}: {why}"), ErrorCode::LEADER_NOT_AVAILABLE)
        };
        let (_, partition) = find(&self.broker, at).ok_or_else(|| failed(&"it does not exist"))?;
        let syncing = async {
            match partition.placement().leader {
                _ if partition.is_led_here() => partition.durable(end).await.map(drop),
                // Only the leader knows for sure who is in sync.
                Some(leader) => {
                    let sync = Sync { topic: at.topic.to_string(), partition: at.partition, end };
                    let text = serde_json::to_vec(&sync).expect("it is a name and two numbers");
                    self.cluster.ask(leader, SYNC, text.into()).await.map(drop)
                }
                None => Err(ErrorCode::LEADER_NOT_AVAILABLE.into()),
            }
        };
        timeout(patience, syncing).await.map_err(|why| failed(&why))?.map_err(|why| failed(&why))
    }
}

/// Queues batches at once, with no socket in between, and gives the first offset of each. As with
/// those that were sent, the partition knows one that it has already.
pub(super) fn append(
    partition: &Partition,
    at: &TopicPartition,
    batches: &[Batch],
    deadline: Instant,
) -> impl Future<Output = Vec<kafka_client::Result<i64>>> + use<> {
    let (appender, subject) = (partition.appender(), format!("cannot write to {at}"));
    let queued: Vec<_> = batches.iter().map(|batch| appender.append(batch.clone())).collect();
    async move {
        let refused = |why: Refusal| {
            let (subject, message) = (subject.clone(), Some(why.to_string().into()));
            Error::Refused { subject, code: why.code(), message }
        };
        let mut offsets = Vec::new();
        for pending in queued {
            let late = |_| Err(ErrorCode::REQUEST_TIMED_OUT.into());
            let stored = timeout_at(deadline, pending).await.unwrap_or_else(late);
            offsets.push(stored.map(|stored| stored.base_offset).map_err(refused));
        }
        offsets
    }
}

/// A node that hangs would cost each connection to it a timeout, one after another.
async fn watch_nodes(cluster: Arc<Cluster>, departed: watch::Sender<BTreeSet<String>>) {
    let (mut changes, mut known) = (cluster.changes(), BTreeSet::new());
    loop {
        let ids = cluster.nodes().into_iter().map(|node| node.id).chain([cluster.member().node]);
        let addresses = ids.filter_map(|id| Some(cluster.peer_address(id)?.to_string()));
        let present = BTreeSet::from_iter(addresses);
        known.extend(present.iter().cloned());
        // A mirror that is out of date would never show that a node is back.
        let gone = if cluster.is_in_touch() { &known - &present } else { BTreeSet::new() };
        departed.send_if_modified(|last| std::mem::replace(last, gone) != *last);
        let _ = timeout(TOUCH_INTERVAL, changes.changed()).await;
    }
}

fn find(broker: &Broker, at: &TopicPartition) -> Option<(TopicId, Partition)> {
    let topic = broker.topic(&at.topic)?;
    Some((topic.id(), topic.partitions().get(usize::try_from(at.partition).ok()?)?.clone()))
}

fn led_here(broker: &Broker, at: &TopicPartition) -> Option<(TopicId, Partition)> {
    find(broker, at).filter(|(_, partition)| partition.is_led_here())
}

/// The bridge's own topics gain replicas as nodes join. Any other is for its user to see to.
fn weakness(topic: &broker::Topic) -> Option<String> {
    let is_alone = |partition: &Partition| partition.placement().replicas.len() < 2;
    match () {
        () if topic.is_internal() => None,
        () if topic.partitions().iter().any(is_alone) => Some("a replication factor of 1".into()),
        () => (topic.config().unclean_leader_election_enable)
            .then(|| "unclean.leader.election.enable=true".into()),
    }
}
