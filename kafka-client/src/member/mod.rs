//! Membership of a consumer group, kept up by a task of its own however slow its user is.

mod assignors;
mod classic;
mod consumer;
mod session;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::Str;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use crate::{Client, Result, TopicPartition};
use session::Session;

/// How members and their coordinator share out partitions.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum GroupProtocol {
    /// One member assigns them: by `range`, `roundrobin` or `cooperative-sticky`, whichever the
    /// others know. Brokers also let such a member into a group of the other kind.
    #[default]
    Classic,
    /// The coordinator assigns them (KIP-848), and sets the heartbeat and the session's length.
    Consumer,
}

/// The settings of a [`Member`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MemberConfig {
    /// How partitions are shared out.
    pub protocol: GroupProtocol,
    /// How long the group waits for a silent member.
    pub session_timeout: Duration,
    /// How often a heartbeat is sent, and so how soon a rebalance is noticed.
    pub heartbeat_interval: Duration,
    /// How often [`Marks`] that have moved are committed.
    pub commit_interval: Duration,
}

impl Default for MemberConfig {
    fn default() -> Self {
        Self {
            protocol: GroupProtocol::Classic,
            session_timeout: Duration::from_secs(45),
            heartbeat_interval: Duration::from_secs(1),
            commit_interval: Duration::from_secs(1),
        }
    }
}

/// What a member is to do. The two alternate, beginning with an assignment.
#[derive(Debug)]
pub enum Rebalance {
    /// Read these partitions, each from the group's offset if it has one.
    Assigned(BTreeMap<TopicPartition, Option<i64>>),
    /// Stop reading all partitions, mark what is done, and drop this.
    Revoked(Handover),
}

/// Holds up a rebalance until it is dropped, which must be well within the session timeout.
#[derive(Debug)]
pub struct Handover {
    _done: oneshot::Sender<()>,
}

/// How far the user has got in each partition. Nothing else is ever committed.
#[derive(Debug, Clone, Default)]
pub struct Marks(Arc<Mutex<BTreeMap<TopicPartition, Mark>>>);

#[derive(Debug, Clone, Copy)]
struct Mark {
    done: Option<i64>,
    committed: Option<i64>,
}

impl Marks {
    /// Says that all before `next_offset` is done. Once the partition has gone to another member,
    /// this does nothing.
    pub fn set(&self, partition: &TopicPartition, next_offset: i64) {
        if let Some(mark) = self.0.lock().get_mut(partition) {
            mark.done = Some(next_offset);
        }
    }
}

/// A member of a consumer group. It only learns which partitions to read; a
/// [`Reader`](crate::Reader) reads them.
#[derive(Debug)]
pub struct Member {
    topics: watch::Sender<BTreeSet<Str>>,
    /// It holds two entries at most, since a revocation waits for its handover.
    rebalances: mpsc::UnboundedReceiver<Result<Rebalance>>,
    marks: Marks,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Member {
    /// Joins `group` as soon as it has [topics](Self::subscribe).
    pub fn new(client: &Client, group: &str, config: MemberConfig) -> Self {
        let (topics, subscription) = watch::channel(BTreeSet::new());
        let (announce, rebalances) = mpsc::unbounded_channel();
        let (stop, stopped) = oneshot::channel();
        let marks = Marks::default();
        let session = Session::new(client, group, config, subscription, announce, marks.clone());
        Self { topics, rebalances, marks, stop, task: tokio::spawn(session.run(stopped)) }
    }

    /// Asks for a share of these topics, in place of any others.
    pub fn subscribe(&self, topics: BTreeSet<Str>) {
        self.topics.send_replace(topics);
    }

    /// Where to say what is done, from any thread.
    pub fn marks(&self) -> Marks {
        self.marks.clone()
    }

    /// Waits for the next change. Cancelling the wait loses nothing. After an error none comes.
    pub async fn next(&mut self) -> Result<Rebalance> {
        match self.rebalances.recv().await {
            Some(rebalance) => rebalance,
            None => std::future::pending().await,
        }
    }

    /// Commits the marks and leaves, so that the others take over at once. An error means that
    /// the marks may not be committed.
    pub async fn leave(self) -> Result<()> {
        drop(self.stop);
        self.task.await.expect("a member's task neither panics nor is aborted")
    }
}
