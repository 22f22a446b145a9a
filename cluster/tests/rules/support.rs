use cluster::{Claim, Member, NodeId, Nodes, PartitionState, Policy, Position, Presence};

pub(crate) const AT_ONCE: Policy = Policy { allow_unclean: false, has_waited: false };
pub(crate) const AFTER_WAITING: Policy = Policy { allow_unclean: false, has_waited: true };

/// A node in its first run.
pub(crate) fn member(node: NodeId) -> Member {
    Member { node, incarnation: 1 }
}

/// A node in its second run.
pub(crate) fn returned(node: NodeId) -> Member {
    Member { node, incarnation: 2 }
}

pub(crate) fn present(members: impl IntoIterator<Item = Member>) -> Nodes {
    let entry = |Member { node, incarnation }| (node, Presence { incarnation, is_leaving: false });
    Nodes(members.into_iter().map(entry).collect())
}

pub(crate) fn all() -> Nodes {
    present([1, 2, 3, 4].map(member))
}

/// On nodes 1, 2 and 3 in epoch 5, with the floor at 10. The first that is in sync leads.
pub(crate) fn with_in_sync(nodes: &[NodeId]) -> PartitionState {
    PartitionState {
        replicas: vec![1, 2, 3],
        leader: Some(nodes[0]),
        epoch: 5,
        isr: nodes.iter().copied().map(member).collect(),
        floor: 10,
        ..PartitionState::default()
    }
}

pub(crate) fn at(epoch: i32, end: i64) -> Position {
    Position { epoch, end }
}

/// The state after every node has gone, and these have returned and made their claims.
pub(crate) fn claimed(state: PartitionState, claims: &[(NodeId, Position)]) -> PartitionState {
    let leaderless = state.review(&Nodes::default(), AT_ONCE).unwrap_or(state);
    claims.iter().fold(leaderless, |state, &(node, position)| {
        state.with_claim(Claim { member: returned(node), position }).unwrap()
    })
}
