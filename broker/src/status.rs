//! How the partitions and the disk stand, for whoever watches the broker.
//!
//! That matters most when the disk has stalled, so nothing here waits for it for long.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use platform::Space;
use serde::Serialize;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::partition::Known;
use crate::{Broker, Partition, Topic, Traffic, threads, topics};

/// How long a watcher waits for what needs the disk, before it makes do with what is in memory.
pub(crate) const PATIENCE: Duration = Duration::from_millis(250);

/// A partition at one moment. One that is offline has the last offsets that it knew.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// The lowest offset that can be read.
    pub start: i64,
    /// Records below it are committed, and in no open transaction.
    pub last_stable: i64,
    /// Records below it are committed.
    pub high_watermark: i64,
    /// The offset that the next record will get.
    pub end: i64,
    /// The bytes of its batches. That is unknown while it is offline, and after a restart until
    /// [`Broker::measure_disk`] has reached it.
    pub size: Option<u64>,
    /// Why it cannot be used, if it cannot.
    pub offline: Option<String>,
    /// How long the sync in progress has taken so far. Zero if there is none.
    pub syncing_for: Duration,
    /// What has gone in and come out.
    pub traffic: Traffic,
}

impl Partition {
    /// How it stands on this node: all zeros, if only others hold it. It does no I/O and waits for none.
    pub fn status(&self) -> PartitionStatus {
        let (Ok(log), meter) = (self.held(), self.meter()) else {
            return PartitionStatus::default();
        };
        let offsets = log.offsets();
        PartitionStatus {
            start: offsets.start,
            last_stable: offsets.last_stable,
            high_watermark: offsets.high_watermark,
            end: offsets.end,
            size: log.known_size(),
            offline: log.check().err().map(|error| error.to_string()),
            syncing_for: meter.syncing_for(),
            traffic: meter.traffic(),
        }
    }
}

/// How well a partition is replicated, the worst last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Redundancy {
    /// As many replicas are in sync as it should have.
    #[default]
    Whole,
    /// Fewer are, but enough to commit records.
    UnderReplicated,
    /// Fewer are than `min.insync.replicas`, so nothing is committed.
    UnderMinIsr,
    /// Nothing can be written or read.
    Leaderless,
}

/// A partition's replicas at one moment, as this node sees them.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct Replication {
    /// Whether enough are in sync.
    pub redundancy: Redundancy,
    /// This node is one of them, and is not in sync with a leader. What was in sync before a
    /// restart does not count.
    pub is_behind_here: bool,
    /// If this node leads, how many offsets the furthest behind lacks, of those that fetch.
    pub follower_lag: i64,
}

impl Broker {
    /// How each of a topic's partitions is replicated. It does no I/O.
    pub fn replication<'a>(&self, topic: &'a Topic) -> impl Iterator<Item = Replication> + use<'a> {
        let member = self.cluster().map(|cluster| cluster.member());
        let min_in_sync = topic.config().min_insync_replicas as usize;
        topic.partitions().iter().map(move |partition| {
            let (Some(member), Some(Known { state, .. })) = (member, partition.known()) else {
                return Replication::default();
            };
            let redundancy = match state.leader {
                None => Redundancy::Leaderless,
                _ if state.is_below(min_in_sync) => Redundancy::UnderMinIsr,
                _ if state.isr.len() < state.replication_factor() => Redundancy::UnderReplicated,
                _ => Redundancy::Whole,
            };
            let is_in_sync = state.leader.is_some() && state.isr.contains(&member);
            let hindmost = partition.as_leader(|leader| {
                state.replicas.iter().filter_map(|&it| leader.end_of(it)).min()
            });
            let lag = hindmost.flatten().map(|end| partition.log().offsets().end - end);
            Replication {
                redundancy,
                is_behind_here: state.replicas.contains(&member.node) && !is_in_sync,
                follower_lag: lag.unwrap_or(0).max(0),
            }
        })
    }
}

impl Topic {
    /// That of all its partitions.
    pub fn traffic(&self) -> Traffic {
        self.partitions().iter().map(|partition| partition.meter().traffic()).sum()
    }

    /// Whether only the broker and its embedder write to it.
    pub fn is_internal(&self) -> bool {
        topics::is_internal(self.name())
    }
}

/// The disk work that is done for watchers.
#[derive(Debug, Default)]
pub(crate) struct Surveys {
    measure_disk: Survey,
    space: Mutex<Option<Space>>,
}

/// Work in the background, one run at a time, so that a stalled disk collects no queue of them.
#[derive(Debug, Default)]
pub(crate) struct Survey(Mutex<Option<(Instant, CancellationToken)>>);

impl Survey {
    /// Starts `work` unless a run is in progress, and waits until the run has ended or has
    /// outlasted [`PATIENCE`].
    pub(crate) async fn run(&self, work: impl Future<Output = ()> + Send + 'static) {
        let (began, ended) = {
            let mut run = self.0.lock();
            run.take_if(|(_, ended)| ended.is_cancelled());
            let start = || {
                let ended = CancellationToken::new();
                let however_it_ends = ended.clone().drop_guard();
                threads::spawn(async move {
                    work.await;
                    drop(however_it_ends);
                });
                (Instant::now(), ended)
            };
            run.get_or_insert_with(start).clone()
        };
        let _ = tokio::time::timeout_at(began + PATIENCE, ended.cancelled()).await;
    }
}

impl Broker {
    /// Learns the sizes of the logs, and gives the room on their disk. It waits a quarter of a
    /// second at most, and then gives the last that it knew.
    pub async fn measure_disk(self: &Arc<Self>) -> Option<Space> {
        let broker = Arc::clone(self);
        let measure = |broker: &Self| {
            *broker.surveys.space.lock() = broker.config.fs.space(&broker.config.data_dir).ok();
            for topic in broker.topics() {
                let logs = topic.partitions().iter().flat_map(Partition::held);
                // A log remembers what it finds. One that fails goes on saying that it does not know.
                logs.filter(|log| log.known_size().is_none()).for_each(|log| drop(log.size()));
            }
        };
        self.surveys.measure_disk.run(async move { broker.blocking(measure).await }).await;
        *self.surveys.space.lock()
    }
}
