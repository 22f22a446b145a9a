//! Who is there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Kafka's broker id.
pub type NodeId = i32;

/// One run of a node's process.
///
/// It is a member that is in sync, and not a node. So a node that restarts, with whatever is left
/// on its disk, inherits nothing, and no late message from before the restart can vouch for it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Member {
    /// The node.
    pub node: NodeId,
    /// Rises with each start of the node. Kafka calls it the broker epoch.
    pub incarnation: i64,
}

/// What a node that holds a lease says of itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Presence {
    /// See [`Member::incarnation`].
    pub incarnation: i64,
    /// It is shutting down, and wants no new duties.
    pub is_leaving: bool,
}

/// The nodes that hold a lease, as someone last heard.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Nodes(pub BTreeMap<NodeId, Presence>);

impl Nodes {
    /// Whether this run of the node is the one that is there.
    pub fn has(&self, member: Member) -> bool {
        self.0.get(&member.node).is_some_and(|found| found.incarnation == member.incarnation)
    }

    /// The node's present run, if it is there and is not leaving.
    pub fn staying(&self, node: NodeId) -> Option<Member> {
        let found = self.0.get(&node).filter(|found| !found.is_leaving)?;
        Some(Member { node, incarnation: found.incarnation })
    }

    /// Whether the member is there and is not leaving.
    pub fn is_staying(&self, member: Member) -> bool {
        self.staying(member.node) == Some(member)
    }
}
