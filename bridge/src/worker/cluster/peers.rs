//! What a worker needs of the cluster that it is part of.

use bytes::Bytes;
use tokio::sync::watch;

use crate::worker::StoreReply;

/// The nodes of a cluster, and two maps by connector name that they share: of configs and of owners.
///
/// Reads come from a copy that may lag. A swap that succeeds shows in the copy by the time that it
/// answers, and one that fails with an error may have been made.
pub trait Peers: Send + Sync {
    /// This node.
    fn own(&self) -> Peer;

    /// The nodes that are thought to be alive.
    fn present(&self) -> Vec<Peer>;

    /// Whether the copy is being kept up to date.
    fn is_in_touch(&self) -> bool;

    /// Marks each change to the copy.
    fn changes(&self) -> watch::Receiver<i64>;

    /// Waits until the copy has every change to a config that was made before the call.
    fn catch_up(&self) -> StoreReply<'_, ()>;

    /// Each connector's config, in order of name.
    fn configs(&self) -> Vec<(String, Bytes)>;

    /// Sets or removes a config if all of them are still as `seen`, and says whether they were.
    fn swap_config<'a>(
        &'a self,
        name: &'a str,
        seen: Vec<(String, Bytes)>,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool>;

    /// Each connector's owner, with the revision of that entry.
    fn owners(&self) -> Vec<(String, Bytes, i64)>;

    /// Sets or removes an owner if the entry still has this revision, and says whether it had. An
    /// entry that is missing has revision 0.
    fn swap_owner<'a>(
        &'a self,
        name: &'a str,
        revision: i64,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool>;

    /// Puts a question to another node's [`Answerer`], once.
    fn ask(&self, node: i32, question: Bytes) -> StoreReply<'_, Bytes>;

    /// Has the other nodes' questions answered from now on.
    fn answer_with(&self, answerer: Answerer);
}

/// Answers what another node [asks](Peers::ask). It may be called on any runtime.
pub type Answerer = Box<dyn Fn(Bytes) -> StoreReply<'static, Bytes> + Send + Sync>;

/// One run of one node.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peer {
    /// Its id.
    pub node: i32,
    /// Differs at each of its starts.
    pub incarnation: i64,
    /// What a status calls it.
    pub worker_id: String,
    /// It is shutting down, and takes no more connectors.
    pub is_leaving: bool,
}

impl Peer {
    /// A node that is not leaving.
    pub fn new(node: i32, incarnation: i64, worker_id: impl Into<String>) -> Self {
        Self { node, incarnation, worker_id: worker_id.into(), is_leaving: false }
    }
}
