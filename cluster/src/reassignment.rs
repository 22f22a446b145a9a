//! Moving a partition to other nodes. The new replicas join first, and the old leave when those
//! are in sync.

use serde::{Deserialize, Serialize};

use crate::{NodeId, Nodes, PartitionState};

/// A reassignment that is under way.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    /// The replicas that it had, and returns to if the move is cancelled.
    pub from: Vec<NodeId>,
    /// Those that it will have.
    pub to: Vec<NodeId>,
}

impl Move {
    /// The nodes that gain a replica.
    pub fn adding(&self) -> impl Iterator<Item = NodeId> {
        self.to.iter().copied().filter(|node| !self.from.contains(node))
    }

    /// The nodes that lose one.
    pub fn removing(&self) -> impl Iterator<Item = NodeId> {
        self.from.iter().copied().filter(|node| !self.to.contains(node))
    }
}

/// Why a reassignment cannot be cancelled, or replaced by another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoCancel {
    /// There is none.
    #[error("the partition is not being reassigned")]
    NotMoving,
    /// Only replicas that it was adding have every record.
    #[error("only the replicas that are being added are in sync; let the reassignment finish")]
    WouldLoseRecords,
}

impl PartitionState {
    /// How many replicas it has, apart from those that a reassignment is adding.
    pub fn replication_factor(&self) -> usize {
        self.moving.as_ref().map_or(self.replicas.len(), |moving| moving.from.len())
    }

    /// On its way to these replicas, in place of any earlier reassignment.
    pub fn reassigned(&self, to: &[NodeId], nodes: &Nodes) -> Result<Self, NoCancel> {
        let from = self.moving.as_ref().map_or(&self.replicas, |moving| &moving.from).clone();
        let moving = Move { from, to: to.to_vec() };
        let mut next = self.restricted(to.iter().copied().chain(moving.removing()).collect())?;
        next.moving = Some(moving).filter(|moving| moving.from != moving.to);
        next.finish_move(nodes);
        next.elect_in_sync(nodes);
        Ok(next)
    }

    /// Back on the replicas that it had.
    pub fn with_move_cancelled(&self, nodes: &Nodes) -> Result<Self, NoCancel> {
        self.reassigned(&self.moving.as_ref().ok_or(NoCancel::NotMoving)?.from, nodes)
    }

    /// Ends the move if the new replicas are in sync, and it leaves no fewer copies than it must.
    pub(crate) fn finish_move(&mut self, nodes: &Nodes) {
        let Some(moving) = &self.moving else { return };
        let is_ready = |&node: &NodeId| self.in_sync(node).is_some_and(|it| nodes.is_staying(it));
        let ready = |among: &[NodeId]| among.iter().filter(|node| is_ready(node)).count();
        let needed = ready(&moving.from).min(moving.to.len()).max(1);
        if moving.adding().all(|node| is_ready(&node))
            && ready(&moving.to) >= needed
            && let Ok(next) = self.restricted(moving.to.clone())
        {
            *self = Self { moving: None, ..next };
        }
    }

    fn restricted(&self, replicas: Vec<NodeId>) -> Result<Self, NoCancel> {
        let mut next = self.clone();
        next.retain_in_sync(|member| replicas.contains(&member.node));
        if next.isr.is_empty() && !self.isr.is_empty() {
            return Err(NoCancel::WouldLoseRecords);
        }
        // A node that is dropped deletes its log, so what it has said no longer counts.
        if self.replicas.iter().any(|node| !replicas.contains(node)) {
            next.epoch = self.epoch + 1;
            next.claims.retain(|claim| replicas.contains(&claim.member.node));
        }
        Ok(Self { replicas, ..next })
    }
}
