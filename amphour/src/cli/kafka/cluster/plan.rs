//! Choosing where replicas go. Nothing here does I/O.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use cluster::{Site, place};
use kafka_client::TopicPartition;
use kafka_proto::messages::MetadataResponse;

use super::described;
use crate::cli::kafka::Reassignments;
use crate::cli::output::count;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// So many replicas.
    Factor(usize),
    /// None on this node.
    Without(i32),
    /// As if the partitions were created now.
    Even,
}

#[derive(Debug)]
pub(super) struct Move {
    pub(super) from: Vec<i32>,
    pub(super) to: Vec<i32>,
}

pub(super) type Moves = BTreeMap<TopicPartition, Move>;

/// The moves that reach the goal. One that is under way and serves it is among them, so that a
/// command that is run again goes on waiting.
pub(super) fn moves(
    cluster: &MetadataResponse,
    under_way: &Reassignments,
    goal: Goal,
) -> Result<Moves> {
    let running = cluster.brokers.iter().filter(|broker| goal != Goal::Without(broker.node_id));
    let mut sites: Vec<_> = running
        .map(|it| Site { node: it.node_id, rack: it.rack.as_deref().map(Into::into), is_up: true })
        .collect();
    sites.sort_by_key(|site| site.node);

    let (mut moves, mut turn) = (Moves::new(), 0);
    for (name, partition) in described(cluster) {
        let without = |all: &[i32], unwanted: &[i32]| -> Vec<i32> {
            all.iter().copied().filter(|node| !unwanted.contains(node)).collect()
        };
        let (from, present) = match under_way.get(&name) {
            Some(it) => (
                without(&it.replicas, &it.adding_replicas),
                without(&it.replicas, &it.removing_replicas),
            ),
            None => (partition.replica_nodes.clone(), partition.replica_nodes.clone()),
        };
        let (factor, kept) = match goal {
            Goal::Factor(factor) => (factor, present.clone()),
            Goal::Without(node) => (present.len(), without(&present, &[node])),
            Goal::Even => (present.len(), Vec::new()),
        };
        let to = if kept.len() > factor {
            fewer(&sites, turn, factor, &kept, &partition.isr_nodes)
        } else if kept.len() < factor {
            place(&sites, turn, factor, &kept)
        } else {
            Some(kept.clone())
        };
        turn += usize::from(kept.len() != factor);
        let Some(to) = to else {
            bail!(
                "{name} cannot have {} with {} running{}; start another node, or choose a lower \
                 --replication-factor",
                count(factor as u64, "replica"),
                count(sites.len() as u64, "node"),
                if matches!(goal, Goal::Without(_)) { " besides the drained one" } else { "" },
            );
        };
        if to != present || (to != from && goal.is_served_by(&from, &to)) {
            moves.insert(name, Move { from, to });
        }
    }
    Ok(moves)
}

impl Goal {
    fn is_served_by(self, from: &[i32], to: &[i32]) -> bool {
        match self {
            Self::Factor(_) => from.len() != to.len(),
            Self::Without(node) => from.contains(&node),
            Self::Even => true,
        }
    }
}

/// Some of `replicas`: those in sync before others, and the first of them stays first.
fn fewer(
    running: &[Site],
    turn: usize,
    factor: usize,
    replicas: &[i32],
    in_sync: &[i32],
) -> Option<Vec<i32>> {
    let first = replicas.iter().find(|node| in_sync.contains(node)).or(replicas.first())?;
    let site = |&node: &i32| {
        let rack = running.iter().find(|site| site.node == node).and_then(|site| site.rack.clone());
        Site { node, rack, is_up: in_sync.contains(&node) || node == *first }
    };
    place(&Vec::from_iter(replicas.iter().map(site)), turn, factor, &[*first])
}

#[cfg(test)]
mod tests {
    use kafka_proto::messages::list_partition_reassignments as listed;
    use kafka_proto::messages::metadata::{ResponseBroker, ResponsePartition, ResponseTopic};

    use super::*;

    /// The replicas that are running are in sync.
    fn cluster(running: &[i32], partitions: &[&[i32]]) -> MetadataResponse {
        let partitions = partitions.iter().zip(0..).map(|(replicas, index)| {
            ResponsePartition::default()
                .partition_index(index)
                .replica_nodes(replicas.to_vec())
                .isr_nodes(replicas.iter().copied().filter(|node| running.contains(node)))
        });
        MetadataResponse::default()
            .brokers(running.iter().map(|&id| ResponseBroker::default().node_id(id)))
            .topics([ResponseTopic::default().name("t").partitions(partitions)])
    }

    fn targets(cluster: &MetadataResponse, goal: Goal) -> Vec<Vec<i32>> {
        let moves = moves(cluster, &Reassignments::new(), goal).unwrap();
        moves.into_values().map(|it| it.to).collect()
    }

    #[test]
    fn new_replicas_are_dealt_evenly_and_the_old_stay() {
        let cluster = cluster(&[1, 2, 3], &[&[1][..]; 6]);
        let mut added: Vec<_> = targets(&cluster, Goal::Factor(2));
        added.sort();
        assert_eq!(added, [[1, 2], [1, 2], [1, 2], [1, 3], [1, 3], [1, 3]]);
        assert_eq!(targets(&cluster, Goal::Even), [[2], [3], [2], [3]]);
        assert!(targets(&cluster, Goal::Factor(1)).is_empty());
    }

    #[test]
    fn replicas_that_are_out_of_sync_are_the_first_to_go() {
        let cluster = cluster(&[2, 3], &[&[1, 2, 3], &[3, 1, 2]]);
        assert_eq!(targets(&cluster, Goal::Factor(2)), [[2, 3], [3, 2]]);
    }

    #[test]
    fn a_drained_node_is_replaced_only_by_one_that_runs() {
        let partitions: [&[i32]; 3] = [&[1, 2], &[2, 3], &[3, 1]];
        let drained = targets(&cluster(&[1, 2, 3], &partitions), Goal::Without(1));
        assert_eq!(drained, [[2, 3], [3, 2]]);
        let error = moves(&cluster(&[1, 2], &partitions), &Reassignments::new(), Goal::Without(1));
        assert!(
            error.unwrap_err().to_string().starts_with("t-0 cannot have 2 replicas with 1 node")
        );
    }

    #[test]
    fn a_move_that_is_under_way_is_waited_for_only_if_it_serves_the_goal() {
        let cluster = cluster(&[1, 2, 3], &[&[3, 1]]);
        let moving = listed::ResponsePartition::default().replicas([3, 1]);
        let moving = moving.adding_replicas([3]).removing_replicas([1]);
        let under_way = Reassignments::from([(TopicPartition::new("t", 0), moving)]);
        let planned = |node| moves(&cluster, &under_way, Goal::Without(node)).unwrap();
        assert_eq!(Vec::from_iter(planned(1).into_values().map(|it| it.to)), [[3]]);
        assert!(planned(2).is_empty());
    }
}
