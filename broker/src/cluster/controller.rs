//! The controller: one node at a time reviews every partition whenever anything changes.
//!
//! It remembers nothing that matters, so its successor starts at once. Two of them would only
//! waste swaps.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::store::Swap;
use cluster::{Nodes, PartitionState, Policy, Site};
use kafka_proto::TopicId;

use super::states::{Placed, Step};
use super::{Cluster, Tombstone, keys, next_change};
use crate::partition::Known;
use crate::{Broker, Refusal, metadata};

const IDLE_INTERVAL: Duration = Duration::from_secs(1);
/// How long a partition with no leader waits for the last of its replicas that were in sync.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(10);
const SWEEP_INTERVAL: Duration = Duration::from_secs(5);
/// A node that is away for longer sets a deleted topic's files aside, rather than delete them.
const TOMBSTONE_LIFE_MS: i64 = 7 * 24 * 60 * 60 * 1000;

struct Controller {
    leaderless_since: HashMap<(TopicId, i32), Instant>,
    last_rebalance: Instant,
}

pub(super) async fn run(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    let control = async {
        let (mut changes, mut controller) = (cluster.changes(), None);
        loop {
            let outcome = match cluster.controller() {
                Some(member) if member == cluster.member() => {
                    controller
                        .get_or_insert_with(Controller::new)
                        .review_all(&broker, &cluster)
                        .await
                }
                other => {
                    controller = None;
                    if other.is_none() { stand(&cluster).await } else { Ok(()) }
                }
            };
            if let Err(refusal) = outcome {
                tracing::debug!("the controller's work must wait: {refusal}");
            }
            next_change(&mut changes, IDLE_INTERVAL).await;
        }
    };
    let sweep = async {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if cluster.controller() == Some(cluster.member())
                && let Err(refusal) = sweep(&broker, &cluster).await
            {
                tracing::debug!("cannot tidy up after deleted topics: {refusal}");
            }
        }
    };
    tokio::join!(control, sweep);
}

async fn stand(cluster: &Cluster) -> Result<(), Refusal> {
    let tenure = cluster.lease.lock().filter(|tenure| tenure.is_steady());
    if let Some(tenure) = tenure {
        let (key, value) = (keys::CONTROLLER, metadata::encode(&cluster.member()));
        cluster.swap(Swap::expecting(key, 0).write_leased(key, value, tenure.lease)).await?;
    }
    Ok(())
}

impl Controller {
    fn new() -> Self {
        tracing::info!("this node is the controller");
        Self { leaderless_since: HashMap::new(), last_rebalance: Instant::now() }
    }

    async fn review_all(&mut self, broker: &Broker, cluster: &Cluster) -> Result<(), Refusal> {
        let steps = self.plan(broker, cluster, Instant::now());
        cluster.take(&steps).await.map(drop)
    }

    fn plan(&mut self, broker: &Broker, cluster: &Cluster, now: Instant) -> Vec<Step> {
        // In this order, a member that a state names is never one that we have yet to hear of.
        let states: Vec<_> = Placed::all(broker).map(|placed| (placed.known(), placed)).collect();
        let (nodes, sites) = (cluster.presence(), cluster.running_sites());

        let settings = &broker.config.settings;
        let interval = Duration::from_secs(settings.leader_imbalance_interval_s);
        let rebalances = settings.auto_leader_rebalance && now >= self.last_rebalance + interval;
        if rebalances {
            self.last_rebalance = now;
        }
        let earlier = std::mem::take(&mut self.leaderless_since);
        let decide = |(known, placed): (Known, Placed)| {
            let state = &*known.state;
            let mut since = now;
            if state.leader.is_none() {
                since = earlier.get(&placed.key()).copied().unwrap_or(now);
                self.leaderless_since.insert(placed.key(), since);
            }
            let allow_unclean = placed.topic.config().unclean_leader_election_enable;
            let policy = Policy { allow_unclean, has_waited: now >= since + STRAGGLER_PATIENCE };
            let wanted = settings.internal_replication_factor(placed.topic.name());
            let next = match known.revision {
                0 => PartitionState::first(&state.replicas, &nodes),
                _ => (state.review(&nodes, policy))
                    .or_else(|| grow(state, wanted?, placed.index, &sites, &nodes))
                    .or_else(|| rebalances.then(|| state.with_preferred_leader(&nodes).ok())?),
            };
            Some(placed.step(known, next?))
        };
        states.into_iter().filter_map(decide).collect()
    }
}

/// An internal topic that was made when there were few nodes gains replicas as more join.
fn grow(
    state: &PartitionState,
    wanted: usize,
    index: i32,
    sites: &[Site],
    nodes: &Nodes,
) -> Option<PartitionState> {
    let spare = sites.iter().filter(|site| !state.replicas.contains(&site.node)).count();
    let factor = wanted.min(state.replicas.len() + spare);
    if factor <= state.replicas.len() || state.moving.is_some() {
        return None;
    }
    state.reassigned(&cluster::place(sites, index as usize, factor, &state.replicas)?, nodes).ok()
}

/// Removes the states of deleted topics, and in the end their tombstones.
async fn sweep(broker: &Arc<Broker>, cluster: &Cluster) -> Result<(), Refusal> {
    let (mut swaps, mut expired) = (Vec::new(), Vec::new());
    for (topic, Tombstone { deleted_ms }) in Tombstone::all(&broker.metadata) {
        let states = cluster.under(&keys::partitions_of(topic));
        if states.is_empty()
            && broker.config.clock.wall_ms().saturating_sub(deleted_ms) > TOMBSTONE_LIFE_MS
        {
            expired.push(Tombstone::change(topic, None));
        }
        swaps.extend(
            states.into_iter().map(|it| Swap::expecting(&it.key, it.revision).write(it.key, None)),
        );
    }
    if !swaps.is_empty() {
        cluster.store.swap_each(swaps).await?;
    }
    expired.truncate(100);
    broker.blocking(move |broker| broker.metadata.write(&expired)).await
}

impl Cluster {
    /// The nodes that could take a replica now.
    pub(crate) fn running_sites(&self) -> Vec<Site> {
        let staying = self.nodes().into_iter().filter(|node| !node.is_leaving);
        staying.map(|node| Site { node: node.id, rack: node.rack.clone(), is_up: true }).collect()
    }
}
