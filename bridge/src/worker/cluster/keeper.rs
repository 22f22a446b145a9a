//! Taking connectors that have no owner, and giving them up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::assignment::{Owner, Plan, Post};
use super::{Cluster, Peer};
use crate::config::TargetState;
use crate::partitions::Standing;
use crate::source::{Context, Guarantee, TaskState};
use crate::worker::Worker;
use crate::worker::connector::Connector;
use crate::worker::roster::Roster;

const TICK: Duration = Duration::from_millis(250);
/// How long a node waits for the one before it in a queue.
const TURN: Duration = Duration::from_secs(1);
/// Nodes that start together, or lost the store together, get this long to appear.
const GATHERING: Duration = Duration::from_secs(3);
/// As many as a new topic gets replicas, so that there is no need to wait for more.
const QUORATE: usize = 3;
/// Nothing may have come, gone or moved for this long before work is evened out.
const STEADY: Duration = Duration::from_secs(10);
const PARTING: Duration = Duration::from_secs(2);

/// A connector that this node owns.
pub(super) struct Duty {
    /// The last owner did not stop it, and may even be running it still.
    is_unsettled: bool,
    /// Does for a connector that is not running what its tasks would have done first.
    settling: Option<(Context, AbortOnDropHandle<()>)>,
}

struct Keeper {
    roster: Arc<Roster>,
    cluster: Arc<Cluster>,
    in_touch_since: Instant,
    nodes: Vec<Peer>,
    owners: BTreeMap<String, (Owner, i64)>,
    /// When either of those last changed. A node that shuts down first shows it by its connectors.
    steady_since: Instant,
    vacant_since: BTreeMap<String, Instant>,
    /// Given up for these nodes. If one has come back, no other node can run it.
    offered: BTreeSet<String>,
}

/// It ends with the worker's shutdown.
pub(super) async fn run(worker: Worker, cluster: Arc<Cluster>) {
    let (mut changes, now) = (cluster.peers.changes(), Instant::now());
    let mut keeper = Keeper {
        roster: Arc::clone(&worker.roster),
        cluster,
        in_touch_since: now,
        nodes: Vec::new(),
        owners: BTreeMap::new(),
        steady_since: now,
        vacant_since: BTreeMap::new(),
        offered: BTreeSet::new(),
    };
    loop {
        let is_open = worker.is_open.lock().await;
        if !*is_open {
            return;
        }
        keeper.review().await;
        drop(is_open);
        let _ = timeout(TICK, changes.changed()).await;
    }
}

impl Keeper {
    async fn review(&mut self) {
        let (cluster, roster) = (Arc::clone(&self.cluster), Arc::clone(&self.roster));
        let owners = cluster.owners();
        // This comes first, so that no change is made to the tasks of a connector that has gone.
        for name in cluster.duty_names() {
            let is_ours = owners.get(&name).is_some_and(|(owner, _)| owner.is(&cluster.own));
            if !is_ours || cluster.is_succeeded(&roster, &name) {
                tracing::warn!("connector {name}: another node has taken it over");
                cluster.abandon(&roster, &name);
            }
        }
        cluster.follow(&roster).await;
        for name in cluster.duty_names() {
            if cluster.settle(&roster, &name) && roster.get(&name).is_err() {
                cluster.abandon(&roster, &name);
                let _ = cluster.peers.swap_owner(&name, owners[&name].1, None).await;
            }
        }

        let (nodes, now) = (cluster.peers.present(), Instant::now());
        if !cluster.peers.is_in_touch() {
            self.in_touch_since = now;
            return self.vacant_since.clear();
        }
        if nodes != self.nodes {
            (self.nodes, self.steady_since) = (nodes, now);
            self.offered.clear();
        }
        if owners != self.owners {
            (self.owners, self.steady_since) = (owners, now);
        }
        self.assign(now).await;
    }

    async fn assign(&mut self, now: Instant) {
        let (owners, own) = (self.cluster.owners(), self.cluster.own.clone());
        let post = |name: &String, is_work| {
            (name.clone(), Post { owner: owners.get(name).map(|it| it.0), is_work })
        };
        // One that was deleted while it had no owner still has to be settled.
        let mut posts: BTreeMap<_, _> = owners.keys().map(|name| post(name, false)).collect();
        for (name, connector) in self.roster.connectors.read().iter() {
            posts.extend([post(name, connector.target == TargetState::Running)]);
        }
        let plan = Plan::new(&posts, &self.nodes);
        self.vacant_since.retain(|name, _| plan.queues.contains_key(name.as_str()));

        for (name, Post { owner, .. }) in &posts {
            let is_able = self.roster.get(name).map_or(true, |it| it.checked.is_ok());
            let is_ours_to_take = match plan.queues.get(name.as_str()) {
                _ if self.cluster.owns(name) => false,
                Some(queue) => self.has_turn(name, *owner, queue, is_able, now),
                // A run that was succeeded asks the store whether it is the owner all the same.
                None if owner.is_some_and(|owner| owner.is(&own)) => true,
                None => {
                    is_able && owner.is_some_and(|it| self.cluster.has_failed_on(name, it.node))
                }
            };
            if is_ours_to_take && !self.take(name, owners.get(name).copied()).await {
                return;
            }
        }
        if now - self.steady_since >= STEADY && plan.is_overloaded(own.node) {
            self.offer_one().await;
        }
    }

    fn has_turn(
        &mut self,
        name: &str,
        owner: Option<Owner>,
        queue: &[i32],
        is_able: bool,
        now: Instant,
    ) -> bool {
        let nodes = &self.nodes;
        let is_missing = |it: Owner| !it.has_left && nodes.iter().all(|peer| peer.node != it.node);
        let expects_more = owner.map_or(nodes.len() < QUORATE, is_missing);
        if expects_more && now - self.in_touch_since < GATHERING {
            return false;
        }
        let since = *self.vacant_since.entry(name.to_owned()).or_insert(now);
        let Some(place) = queue.iter().position(|&node| node == self.cluster.own.node) else {
            return false;
        };
        // If no node can run it, one must still say why.
        let turns = if is_able { place } else { queue.len() + place };
        now - since >= TURN * turns as u32
    }

    /// Says whether the store answered.
    async fn take(&self, name: &str, last: Option<(Owner, i64)>) -> bool {
        let (cluster, revision) = (&self.cluster, last.map_or(0, |it| it.1));
        let own = Owner::new(&cluster.own, false).encode();
        match cluster.peers.swap_owner(name, revision, Some(own)).await {
            Ok(true) => {}
            Ok(false) => return true,
            Err(cause) => {
                tracing::debug!("connector {name}: cannot take it: {cause}");
                return false;
            }
        }
        // It may have been changed just before.
        cluster.follow(&self.roster).await;
        let is_unsettled = last.is_some_and(|(owner, _)| !owner.has_left);
        cluster.duties.lock().insert(name.to_owned(), Duty { is_unsettled, settling: None });
        cluster.heard.lock().remove(name);
        if let Ok(mut connector) = self.roster.get(name) {
            connector.checked = self.roster.check(&connector.settings).await.map(Arc::new);
            self.roster.add(connector);
        }
        true
    }

    /// A move is an outage, and only those that lose and repeat nothing by one are moved for comfort.
    async fn offer_one(&mut self) {
        let is_movable = |connector: &Connector| {
            let mut tasks = connector.tasks.iter().flat_map(|tasks| tasks.status());
            connector.is_running()
                && tasks.all(|it| {
                    (it.state, it.guarantee) == (TaskState::Running, Guarantee::ExactlyOnce)
                })
        };
        let names = self.cluster.duty_names().into_iter().filter(|it| !self.offered.contains(it));
        let Some(connector) = names.filter_map(|it| self.roster.get(&it).ok()).find(is_movable)
        else {
            return;
        };
        let name = connector.name();
        tracing::info!("connector {name}: moving to a node that has less to do");
        self.offered.insert(name.to_owned());
        connector.stop().await;
        self.cluster.abandon(&self.roster, name);
        self.cluster.leave([name.to_owned()]).await;
    }
}

impl Cluster {
    pub(super) fn duty_names(&self) -> Vec<String> {
        self.duties.lock().keys().cloned().collect()
    }

    /// Something else is about to claim the connector, which settling would undo.
    pub(in crate::worker) fn interrupt_settling(&self, name: &str) {
        self.duties.lock().get_mut(name).into_iter().for_each(|duty| duty.settling = None);
    }

    /// Lets other nodes have every connector. Their tasks have stopped.
    pub(in crate::worker) async fn leave_all(&self) {
        let names: Vec<_> = {
            let duties = self.duties.lock();
            // The rest are taken over as from a crash.
            let is_clean = |(_, duty): &(_, &Duty)| !duty.is_unsettled && duty.settling.is_none();
            duties.iter().filter(is_clean).map(|(name, _)| String::clone(name)).collect()
        };
        self.duties.lock().values_mut().for_each(|duty| duty.settling = None);
        if self.peers.is_in_touch() {
            let _ = timeout(PARTING, self.leave(names)).await;
        }
    }

    /// Where this fails, the connector stays this node's for as long as that lives.
    async fn leave(&self, names: impl IntoIterator<Item = String>) {
        let (owners, mut swaps) = (self.owners(), JoinSet::new());
        for name in names {
            if let Some(&(_, revision)) = owners.get(&name).filter(|it| it.0.is(&self.own)) {
                let (peers, left) = (Arc::clone(&self.peers), Owner::new(&self.own, true).encode());
                swaps.spawn(async move { peers.swap_owner(&name, revision, Some(left)).await });
            }
        }
        swaps.join_all().await;
    }

    fn is_succeeded(&self, roster: &Roster, name: &str) -> bool {
        let running = running_context(roster, name);
        let settling = || Some(self.duties.lock().get(name)?.settling.as_ref()?.0.clone());
        running
            .or_else(settling)
            .is_some_and(|it| it.partitions().standing() == Standing::Succeeded)
    }

    /// Ends its tasks as a crash would.
    fn abandon(&self, roster: &Roster, name: &str) {
        self.duties.lock().remove(name);
        if let Some(connector) = roster.connectors.write().get_mut(name) {
            (connector.tasks, connector.context) = (None, None);
            connector.earlier_topics.clear();
        }
        roster.context.forget(name);
    }

    /// Shuts the last owner out of a connector that is not running, and completes its checkpoints so
    /// that they hold no cleaning back. Says whether there is nothing of that left to do.
    fn settle(&self, roster: &Roster, name: &str) -> bool {
        let run = running_context(roster, name);
        let holds = roster.context.holds(name).or_else(|| self.holds.lock().get(name).cloned());
        let mut duties = self.duties.lock();
        let Some(duty) = duties.get_mut(name) else { return true };
        match &duty.settling {
            Some((_, settling)) if !settling.is_finished() => return false,
            None if run.is_none()
                && (duty.is_unsettled || holds.is_some_and(|it| !it.is_empty())) =>
            {
                let (context, name) = (roster.context.for_connector(name), name.to_owned());
                let own = context.clone();
                let settling = tokio::spawn(async move { own.settle(&name).await });
                duty.settling = Some((context, AbortOnDropHandle::new(settling)));
                return false;
            }
            // It could be paused before its tasks have claimed it.
            None if run.is_some_and(|it| it.partitions().standing() != Standing::Latest) => {}
            _ => *duty = Duty { is_unsettled: false, settling: None },
        }
        true
    }
}

fn running_context(roster: &Roster, name: &str) -> Option<Context> {
    roster.get(name).ok().filter(Connector::is_running)?.context
}
