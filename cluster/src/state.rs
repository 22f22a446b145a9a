//! What the cluster agrees on about one partition, and what a replica may say of itself there.

use serde::{Deserialize, Serialize};

use crate::{Member, Move, NodeId, Nodes};

/// A partition's replicas, leader and in-sync set.
///
/// Every member of the in-sync set holds every committed record. The methods that return a state
/// give the one to swap in, or `None` if there is nothing to change.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartitionState {
    /// The nodes that hold it, its preferred leader first.
    pub replicas: Vec<NodeId>,
    /// One of the in-sync set.
    pub leader: Option<NodeId>,
    /// Rises whenever the leader changes, and whenever its followers' progress must be forgotten.
    pub epoch: i32,
    /// The in-sync set. It is empty only if its last member has lost its log.
    pub isr: Vec<Member>,
    /// An offset that was once the high watermark. A log that ends below it has lost records.
    pub floor: i64,
    /// Where the log of the last member in sync ended, if it stopped cleanly and nobody has led since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sealed: Option<Position>,
    /// What the replicas have, while there is no leader.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
    /// The reassignment that is under way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moving: Option<Move>,
}

/// Where a log ends. Of two logs, the greater is the more complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    /// The leader epoch of its last record, or -1.
    pub epoch: i32,
    /// The offset after that record.
    pub end: i64,
}

/// A replica's word on where its log ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// Who says so.
    pub member: Member,
    /// Where.
    pub position: Position,
}

impl PartitionState {
    /// The first state of a new partition, once one of its replicas is there.
    pub fn first(replicas: &[NodeId], nodes: &Nodes) -> Option<Self> {
        let isr: Vec<_> = replicas.iter().filter_map(|&node| nodes.staying(node)).collect();
        let leader = Some(isr.first()?.node);
        Some(Self { replicas: replicas.to_vec(), leader, isr, ..Self::default() })
    }

    /// The run of the leader's node that was elected. A later run does not lead.
    pub fn leading_member(&self) -> Option<Member> {
        self.in_sync(self.leader?)
    }

    /// The run of this node that is in sync, if one is.
    pub fn in_sync(&self, node: NodeId) -> Option<Member> {
        self.isr.iter().copied().find(|member| member.node == node)
    }

    /// Whether fewer are in sync than `min.insync.replicas`. As in Kafka, that counts as no more
    /// than there are replicas.
    pub fn is_below(&self, min_in_sync: usize) -> bool {
        self.isr.len() < min_in_sync.min(self.replication_factor())
    }

    /// Whether an election is waiting to hear where this member's log ends.
    pub fn awaits_claim(&self, member: Member) -> bool {
        self.leader.is_none()
            && self.replicas.contains(&member.node)
            && self.claims.iter().all(|claim| claim.member != member)
    }

    /// With a replica's claim. It must have stopped writing to its log under earlier states, and
    /// under `disk` synced it: the claim may put it in sync, just as a fetch may.
    pub fn with_claim(&self, claim: Claim) -> Option<Self> {
        self.awaits_claim(claim.member).then(|| {
            let mut next = self.clone();
            next.claims.retain(|earlier| earlier.member.node != claim.member.node);
            next.claims.push(claim);
            next
        })
    }

    /// Without a node whose log is gone, even if it was the last in sync. It says so before it
    /// makes an empty log, which after another restart would look like any other.
    pub fn without_lost(&self, node: NodeId) -> Option<Self> {
        let mut next = self.clone();
        next.retain_in_sync(|member| member.node != node);
        next.claims.retain(|claim| claim.member.node != node);
        (next != *self).then_some(next)
    }

    /// What must be agreed before a node cuts back a log that it last led or followed with in
    /// `epoch`. It does neither until this gives `None` and the log is mended.
    ///
    /// Whatever it has said of that log must be void by then. Only a new epoch sees to that: a
    /// leader could otherwise bring it into sync on the strength of a fetch from before the
    /// failure. If it is the last in sync it stays so, and may cut nothing that could be committed.
    ///
    /// A node that will lose nothing that it has vouched for passes -1, and need not wait.
    pub fn before_mending(&self, node: NodeId, epoch: i32) -> Option<Self> {
        let mut next = self.clone();
        if self.isr.iter().any(|member| member.node != node) {
            next.retain_in_sync(|member| member.node != node);
        }
        next.claims.retain(|claim| claim.member.node != node);
        next.epoch = next.epoch.max(epoch.saturating_add(1));
        (next != *self).then_some(next)
    }

    /// With the same leader in a new epoch. A leader whose log has been cut back needs one, or it
    /// would write other records at offsets that a follower may have.
    pub fn with_new_epoch(&self) -> Self {
        Self { epoch: self.epoch + 1, ..self.clone() }
    }

    /// Keeps some of the in-sync set. A leader that is not among them is deposed.
    pub(crate) fn retain_in_sync(&mut self, keep: impl FnMut(&Member) -> bool) {
        self.isr.retain(keep);
        if self.leading_member().is_none() {
            self.depose();
        }
    }

    pub(crate) fn depose(&mut self) {
        if self.leader.take().is_some() {
            self.epoch += 1;
        }
    }
}
