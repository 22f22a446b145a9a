//! Being one broker of several.
//!
//! The nodes share a [`Store`], which is etcd, and each keeps a mirror of all of it. Whatever a
//! node is to do follows from its mirror, and whatever it decides it writes back by
//! compare-and-swap. The rules are in the `cluster` crate, and a record never waits for the store.
//!
//! | Task | Job |
//! |---|---|
//! | `presence` | Holds the node's lease |
//! | `mirror` | Follows the store, and has partitions, ACLs and users follow it |
//! | `settling` | Makes and removes topics and their logs |
//! | `controller` | On one node at a time: elections, and the ends of reassignments |
//! | `upkeep` | Says what this node's replicas have to say: who is in sync, where a log ends |
//! | `fetchers` | Copies from the leaders |
//! | `hearsay` | While the store is out of reach, asks the other nodes who leads |

mod controller;
mod fetchers;
mod founding;
mod hearsay;
mod joining;
mod keys;
mod leaving;
mod mirror;
mod node;
mod presence;
mod questions;
mod settling;
mod states;
mod upkeep;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use cluster::Member;
use cluster::Nodes;
pub use cluster::store::{self, Store};
use cluster::store::{Entry, Lease, Revision, StoreError, Swap};
use kafka_client::{Connection, Security};
use kafka_proto::ErrorCode;
use parking_lot::{Mutex, RwLock};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::founding::refuse_if_member;
pub(crate) use self::keys::{META, META_SERIAL, Tombstone};
pub use self::node::{Endpoint, Node};
pub(crate) use self::questions::Question;
use crate::{Address, Broker, Refusal};

/// How the client id of a node starts.
pub(crate) const PEER_CLIENT_ID: &str = "amphour-node-";
/// How long the mirror gets to show a change that this node has made.
const ECHO_PATIENCE: Duration = Duration::from_secs(20);

/// What a broker [joins](Broker::join) a cluster with.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Membership {
    /// What the nodes share.
    pub store: Arc<dyn Store>,
    /// Where this node's listeners are reached. Every node should use the same names.
    pub endpoints: Vec<Endpoint>,
    /// The listener on which this node reaches the others.
    pub peer_listener: String,
    /// The TLS and the login for that.
    pub peer_security: Security,
    /// Where the others can reach this node's HTTP port.
    pub http_url: Option<String>,
}

impl Membership {
    /// The nodes reach one another on the first of the endpoints, with no TLS and no login.
    pub fn new(store: Arc<dyn Store>, endpoints: Vec<Endpoint>) -> Self {
        let peer_listener = endpoints.first().map(|it| it.listener.clone()).unwrap_or_default();
        Self { store, endpoints, peer_listener, peer_security: Security::default(), http_url: None }
    }
}

/// The cluster, as one of its nodes sees it.
#[derive(Debug)]
pub struct Cluster {
    store: Arc<dyn Store>,
    own: Arc<Node>,
    peer_listener: String,
    peer_config: kafka_client::Config,
    /// Every key of the store.
    entries: RwLock<BTreeMap<String, Entry>>,
    nodes: RwLock<BTreeMap<i32, Arc<Node>>>,
    /// The revision that the mirror has reached.
    applied: watch::Sender<Revision>,
    backlog: settling::Backlog,
    lease: Mutex<Option<presence::Tenure>>,
    is_watching: AtomicBool,
    is_leaving: AtomicBool,
    expulsion: OnceLock<String>,
    questions: questions::Questions,
    /// Ends the tasks.
    halted: CancellationToken,
}

impl Cluster {
    /// This run of this node.
    pub fn member(&self) -> Member {
        self.own.member()
    }

    /// What this node tells the others of itself.
    pub fn own(&self) -> &Node {
        &self.own
    }

    /// The nodes that hold a lease, in order of id.
    pub fn nodes(&self) -> Vec<Arc<Node>> {
        self.nodes.read().values().cloned().collect()
    }

    /// The node of this id, if it holds a lease.
    pub fn node(&self, id: i32) -> Option<Arc<Node>> {
        self.nodes.read().get(&id).cloned()
    }

    /// The node that holds elections, if one does just now.
    pub fn controller(&self) -> Option<Member> {
        keys::decode(self.entries.read().get(keys::CONTROLLER)?)
    }

    /// Whether this node holds a lease and hears the store's news. If not, what it says of the
    /// cluster may be out of date.
    pub fn is_in_touch(&self) -> bool {
        self.is_watching.load(Ordering::Relaxed)
            && self.lease.lock().is_some_and(|it| it.is_fresh())
    }

    /// The lease that this node's presence lives by, unless it has ended.
    pub fn lease(&self) -> Option<Lease> {
        self.lease.lock().map(|tenure| tenure.lease)
    }

    /// Marks each change to the store, once it is in effect here.
    pub fn changes(&self) -> watch::Receiver<Revision> {
        self.applied.subscribe()
    }

    /// The embedder's entries whose keys start with `prefix`.
    pub fn shared(&self, prefix: &str) -> Vec<Entry> {
        let entries = self.under(&format!("{}{prefix}", keys::SHARED)).into_iter();
        entries
            .map(|entry| Entry { key: entry.key[keys::SHARED.len()..].into(), ..entry })
            .collect()
    }

    /// Swaps some of the embedder's entries, and says whether they were as expected. If so,
    /// [`shared`](Self::shared) shows the change by then.
    pub async fn share(&self, mut swap: Swap) -> Result<bool, Refusal> {
        let expected = swap.expected.iter_mut().map(|(key, _)| key);
        let written = swap.writes.iter_mut().map(|write| &mut write.key);
        expected.chain(written).for_each(|key| key.insert_str(0, keys::SHARED));
        self.swap(swap).await
    }

    /// The settings for a client of the other nodes.
    pub fn peer_config(&self) -> &kafka_client::Config {
        &self.peer_config
    }

    /// Where this node reaches another, or itself.
    pub fn peer_address(&self, id: i32) -> Option<Address> {
        let node = self.node(id).or_else(|| (id == self.own.id).then(|| Arc::clone(&self.own)))?;
        node.address(&self.peer_listener).cloned()
    }

    /// Opens a connection to a node.
    pub async fn connect(&self, id: i32) -> Result<Connection, Refusal> {
        let unreachable =
            |why: &dyn std::fmt::Display| Refusal::new(ErrorCode::BROKER_NOT_AVAILABLE, why);
        let address = self.peer_address(id).ok_or_else(|| match self.node(id) {
            Some(_) => {
                unreachable(&format_args!("node {id} has no listener {}", self.peer_listener))
            }
            None => unreachable(&format_args!("node {id} is not running")),
        })?;
        Connection::open_with(address, &self.peer_config).await.map_err(|error| unreachable(&error))
    }

    /// Waits until this node can be a member no longer, and says why. It should then stop.
    pub async fn expelled(&self) -> String {
        self.halted.cancelled().await;
        match self.expulsion.get() {
            Some(reason) => reason.clone(),
            None => std::future::pending().await,
        }
    }

    /// Ends this node's tasks and says nothing to the others, as a crash would.
    #[doc(hidden)]
    pub fn halt(&self) {
        self.halted.cancel();
    }

    pub(crate) fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Runs a task until the node stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        crate::threads::spawn(self.halted.clone().run_until_cancelled_owned(task));
    }

    /// Gives a call up if the node stops first.
    pub(crate) async fn while_running<T>(
        &self,
        call: impl Future<Output = Result<T, Refusal>>,
    ) -> Result<T, Refusal> {
        let stopping = || Err(Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "the broker is stopping"));
        self.halted.run_until_cancelled(call).await.unwrap_or_else(stopping)
    }

    /// Who is there, in the terms of the rules.
    pub(crate) fn presence(&self) -> Nodes {
        Nodes(self.nodes.read().iter().map(|(&id, node)| (id, node.presence())).collect())
    }

    /// Makes a swap, and if it succeeds waits until it is in effect here.
    pub(crate) async fn swap(&self, swap: Swap) -> Result<bool, Refusal> {
        // Removing what is not there makes no revision, so there would be none to wait for.
        let is_there = |key| self.entries.read().contains_key(key);
        let has_echo =
            swap.writes.iter().any(|write| write.value.is_some() || is_there(&write.key));
        let revision = self.store.swap(swap).await?;
        if let Some(revision) = revision.filter(|_| has_echo) {
            self.caught_up(revision).await?;
        }
        Ok(revision.is_some())
    }

    /// Waits until the mirror, and the partitions that exist here, have a revision.
    pub(crate) async fn caught_up(&self, revision: Revision) -> Result<(), Refusal> {
        self.reached(self.changes(), revision).await
    }

    /// Waits until the topics and their logs are as the mirror has them now.
    pub(crate) async fn settled(&self) -> Result<(), Refusal> {
        let revision = *self.applied.borrow();
        self.reached(self.backlog.settled.subscribe(), revision).await
    }

    async fn reached(
        &self,
        mut applied: watch::Receiver<Revision>,
        revision: Revision,
    ) -> Result<(), Refusal> {
        let echo =
            self.halted.run_until_cancelled(applied.wait_for(|&applied| applied >= revision));
        match tokio::time::timeout(ECHO_PATIENCE, echo).await {
            Ok(Some(Ok(_))) => Ok(()),
            _ => {
                Err(StoreError::Unavailable("this broker is behind with etcd's news".into()).into())
            }
        }
    }

    fn under(&self, prefix: &str) -> Vec<Entry> {
        let entries = self.entries.read();
        let from = entries.range(prefix.to_owned()..).map(|(_, entry)| entry);
        from.take_while(|entry| entry.key.starts_with(prefix)).cloned().collect()
    }

    fn expel(&self, reason: String) {
        let _ = self.expulsion.set(reason);
        self.halted.cancel();
    }
}

impl Broker {
    /// The cluster, unless this broker is alone.
    pub fn cluster(&self) -> Option<&Arc<Cluster>> {
        self.cluster.as_ref()
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Refused(_) => Self::new(ErrorCode::UNKNOWN_SERVER_ERROR, error),
            _ => Self::new(ErrorCode::REQUEST_TIMED_OUT, error),
        }
    }
}

/// Waits for the next change, but no longer than `patience`.
async fn next_change(changes: &mut watch::Receiver<Revision>, patience: Duration) {
    let _ = tokio::time::timeout(patience, changes.changed()).await;
}
