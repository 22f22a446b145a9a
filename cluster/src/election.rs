//! Choosing leaders.
//!
//! While a member of the in-sync set is there, it can lead. Once all have gone, those that return
//! are new members with disks of unknown worth, and the election goes by their [claims](Claim).

use crate::{Claim, Member, NodeId, Nodes, PartitionState, Position};

/// What the controller goes by, besides the state and the nodes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Policy {
    /// `unclean.leader.election.enable`.
    pub allow_unclean: bool,
    /// The partition has been without a leader for so long that the absent are not waited for,
    /// where it is safe to go on without them.
    pub has_waited: bool,
}

/// Why an election that was asked for was not held.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum NoElection {
    /// It has the leader that it would get.
    #[error("the partition has that leader already")]
    NotNeeded,
    /// Nobody can be chosen.
    #[error("no replica that could lead is running")]
    NoCandidate,
}

impl PartitionState {
    /// What the controller makes of it: the absent leave the in-sync set, a finished reassignment
    /// ends, and a partition with no leader gets one if it can.
    pub fn review(&self, nodes: &Nodes, policy: Policy) -> Option<Self> {
        let mut next = self.clone();
        if next.has_member_in(nodes) {
            next.retain_in_sync(|&member| nodes.has(member));
            next.finish_move(nodes);
            next.elect_in_sync(nodes);
        } else {
            next.depose();
            next.elect_by_claims(nodes, policy);
        }
        (next != *self).then_some(next)
    }

    /// With its first replica as leader.
    pub fn with_preferred_leader(&self, nodes: &Nodes) -> Result<Self, NoElection> {
        let preferred = self.replicas.first().and_then(|&node| self.in_sync(node));
        match preferred.filter(|&member| nodes.is_staying(member)) {
            None => Err(NoElection::NoCandidate),
            Some(member) if self.leader == Some(member.node) => Err(NoElection::NotNeeded),
            Some(member) => {
                let mut next = self.clone();
                next.crown(member.node);
                Ok(next)
            }
        }
    }

    /// With a leader at any price, as an operator may ask: the running replica with the most.
    pub fn with_any_leader(&self, nodes: &Nodes) -> Result<Self, NoElection> {
        if self.leading_member().is_some_and(|member| nodes.has(member)) {
            return Err(NoElection::NotNeeded);
        }
        let next = self.review(nodes, Policy { allow_unclean: true, has_waited: true });
        next.filter(|next| next.leader.is_some()).ok_or(NoElection::NoCandidate)
    }

    /// Without a member that is shutting down, and whose log will stay at `position`. If it is the
    /// last that is there it stays in the set, and seals the partition.
    pub fn handed_over(
        &self,
        member: Member,
        position: Position,
        high_watermark: i64,
        nodes: &Nodes,
    ) -> Option<Self> {
        if !self.isr.contains(&member) {
            return None;
        }
        let mut next = self.clone();
        if self.isr.iter().any(|&other| other != member && nodes.has(other)) {
            next.retain_in_sync(|&other| other != member);
            next.elect_in_sync(nodes);
        } else {
            next.depose();
            next.sealed = Some(position);
        }
        next.floor = next.floor.max(high_watermark);
        (next != *self).then_some(next)
    }

    fn has_member_in(&self, nodes: &Nodes) -> bool {
        self.isr.iter().any(|&member| nodes.has(member))
    }

    /// If there is no leader, the first replica that is in sync and means to stay becomes it.
    pub(crate) fn elect_in_sync(&mut self, nodes: &Nodes) {
        let can_lead = |&node: &NodeId| self.in_sync(node).is_some_and(|it| nodes.is_staying(it));
        if let (None, Some(node)) = (self.leader, self.replicas.iter().copied().find(can_lead)) {
            self.crown(node);
        }
    }

    fn elect_by_claims(&mut self, nodes: &Nodes, policy: Policy) {
        let claim_of = |&node: &NodeId| {
            self.claims.iter().copied().find(|claim| Some(claim.member) == nodes.staying(node))
        };
        let claims: Vec<Claim> = self.replicas.iter().filter_map(claim_of).collect();
        let floor = self.floor;
        for short in claims.iter().filter(|claim| claim.position.end < floor) {
            self.isr.retain(|member| member.node != short.member.node);
        }
        let Some(best) = claims.iter().map(|claim| claim.position).max() else { return };

        let running = self.replicas.iter().filter_map(|&node| nodes.staying(node)).count();
        let has_heard_enough = claims.len() == running || policy.has_waited;
        let nothing_to_lose = claims.len() == self.replicas.len() && best.end == 0 && floor == 0;
        let may_lose = policy.allow_unclean && has_heard_enough;
        let sealed = self.sealed.filter(|&at| claims.iter().any(|claim| claim.position == at));
        let chosen =
            sealed.or_else(|| self.clean_position(&claims, policy).filter(|_| has_heard_enough));
        let Some(chosen) = chosen.or((nothing_to_lose || may_lose).then_some(best)) else { return };

        // A log is ahead of the state only if the store has been restored from a backup. The set
        // that it had then may have fallen behind since.
        let chosen = if best.epoch >= self.epoch { best } else { chosen };

        // Logs that end in the same epoch at the same offset are the same.
        self.isr = claims.iter().filter(|it| it.position == chosen).map(|it| it.member).collect();
        self.floor = floor.min(chosen.end);
        self.epoch = self.epoch.max(best.epoch);
        self.crown(self.isr[0].node);
    }

    /// The end of a log that can be trusted to have every committed record.
    ///
    /// A disk can lose its tail and show no sign. So one node's word is taken only if it was the
    /// last in sync, and two nodes' only after the others have had time to return.
    fn clean_position(&self, claims: &[Claim], policy: Policy) -> Option<Position> {
        let were_in_sync = claims.iter().filter(|claim| self.in_sync(claim.member.node).is_some());
        let count = were_in_sync.clone().count();
        let are_enough = count == self.isr.len() || (count >= 2 && policy.has_waited);
        let trusted = were_in_sync.map(|claim| claim.position).max().filter(|_| are_enough)?;
        // A log that goes on from that one has all that it has, and perhaps a tail that it has lost.
        let goes_on = |position: &Position| position.epoch == trusted.epoch || trusted.end == 0;
        claims.iter().map(|claim| claim.position).filter(goes_on).max()
    }

    fn crown(&mut self, node: NodeId) {
        self.leader = Some(node);
        self.epoch += 1;
        self.sealed = None;
        self.claims.clear();
    }
}
