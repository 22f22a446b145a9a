//! Copying from the leaders: one task and one connection for each node that leads any partition
//! that this one holds.

mod fetcher;
mod session;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::TopicId;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::states::Placed;
use super::{Cluster, next_change};
use crate::{Broker, Partition};

/// Hearsay and mended logs change what there is to copy, and nothing announces them.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

type Key = (TopicId, i32);

/// A partition under one leader epoch.
#[derive(Clone)]
struct Followed {
    partition: Partition,
    epoch: i32,
}

impl PartialEq for Followed {
    fn eq(&self, other: &Self) -> bool {
        self.epoch == other.epoch && self.partition.is_same(&other.partition)
    }
}

/// What to copy from one node.
type Assignment = BTreeMap<Key, Followed>;

pub(super) async fn run(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    let mut fetchers = HashMap::<i32, watch::Sender<Assignment>>::new();
    let (mut changes, mut tasks) = (cluster.changes(), JoinSet::new());
    loop {
        let assignments = assign(&broker);
        // A fetcher ends with its sender.
        fetchers.retain(|leader, _| assignments.contains_key(leader));
        for (leader, assignment) in assignments {
            let fetcher = fetchers.entry(leader).or_insert_with(|| {
                let (sender, receiver) = watch::channel(Assignment::new());
                tasks.spawn(fetcher::run(
                    Arc::clone(&broker),
                    Arc::clone(&cluster),
                    leader,
                    receiver,
                ));
                sender
            });
            if *fetcher.borrow() != assignment {
                fetcher.send_replace(assignment);
            }
        }
        while tasks.try_join_next().is_some() {}
        next_change(&mut changes, IDLE_INTERVAL).await;
    }
}

fn assign(broker: &Broker) -> HashMap<i32, Assignment> {
    let mut assignments = HashMap::<_, Assignment>::new();
    for placed in Placed::all(broker).filter(|placed| placed.partition().can_follow()) {
        let state = placed.known().state;
        if let Some(leader) = state.leader.filter(|&leader| leader != broker.identity.node_id) {
            let followed = Followed { partition: placed.partition().clone(), epoch: state.epoch };
            assignments.entry(leader).or_default().insert(placed.key(), followed);
        }
    }
    assignments
}
