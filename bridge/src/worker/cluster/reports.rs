//! What the owners say of their connectors. Every node asks them, so none of it passes through the
//! store, whose history is not free.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};

use super::questions::{Answer, Question};
use super::{Cluster, Peer};
use crate::config::Direction;
use crate::partitions::PartitionId;
use crate::source::{ConnectionState, TaskStatus};
use crate::worker::roster::Roster;
use crate::worker::{ConnectorView, State, TaskView};

const INTERVAL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(2);
/// An owner that has not answered for this long is not taken to be running anything.
const STALE: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Report {
    state: State,
    trace: Option<String>,
    tasks: Vec<(State, TaskStatus)>,
    topics: BTreeSet<String>,
    /// Unknown until the owner has read the checkpoints.
    holds: Option<Vec<(PartitionId, i64)>>,
}

pub(super) struct Heard {
    from: Peer,
    /// It is no older than this.
    at: Instant,
    report: Report,
    /// Whether that node still had the connector when this one last looked.
    is_of_owner: bool,
}

impl Heard {
    fn is_current(&self) -> bool {
        self.is_of_owner && self.at.elapsed() < STALE
    }
}

pub(super) async fn listen(roster: Arc<Roster>, cluster: Arc<Cluster>) {
    loop {
        let (began, mut polls) = (Instant::now(), JoinSet::new());
        let owners = cluster.living_owners();
        for (name, heard) in cluster.heard.lock().iter_mut() {
            heard.is_of_owner = owners.get(name).is_some_and(|owner| owner.node == heard.from.node);
        }
        let nodes: BTreeMap<_, _> = owners.into_values().map(|peer| (peer.node, peer)).collect();
        for peer in nodes.into_values().filter(|peer| peer.node != cluster.own.node) {
            let cluster = Arc::clone(&cluster);
            polls.spawn(async move {
                let asked = timeout(PATIENCE, cluster.ask(peer.node, &Question::Reports)).await;
                if let Ok(Ok(Answer::Reports(reports))) = asked {
                    cluster.hear(&peer, began, reports);
                }
            });
        }
        polls.join_all().await;
        cluster.hold(&roster);
        sleep_until(began + INTERVAL).await;
    }
}

impl Cluster {
    /// Of a connector that this node owns.
    pub(super) fn report(&self, roster: &Roster, name: &str) -> Option<(String, Report)> {
        let ConnectorView { state, trace, tasks, topics, direction, .. } =
            roster.get(name).ok()?.view();
        let tasks = tasks.into_iter().map(|task| (task.state, task.status)).collect();
        let holds = roster.context.holds(name).or((direction == Direction::Sink).then(Vec::new));
        Some((name.to_owned(), Report { state, trace, tasks, topics, holds }))
    }

    pub(super) fn hear(
        &self,
        from: &Peer,
        at: Instant,
        reports: impl IntoIterator<Item = (String, Report)>,
    ) {
        let owners = self.living_owners();
        let mut heard = self.heard.lock();
        for (name, mut report) in reports {
            let is_owner = owners.get(&name).is_some_and(|owner| owner.node == from.node);
            if is_owner && heard.get(&name).is_none_or(|last| last.at <= at) {
                self.holds.lock().extend(report.holds.take().map(|holds| (name.clone(), holds)));
                heard.insert(name, Heard { from: from.clone(), at, report, is_of_owner: true });
            }
        }
    }

    /// Whether a node has found the settings bad, as when it lacks a placeholder's file.
    pub(super) fn has_failed_on(&self, name: &str, node: i32) -> bool {
        let heard = self.heard.lock();
        let heard = heard.get(name).filter(|it| it.is_current() && it.from.node == node);
        heard.is_some_and(|it| it.report.state == State::Failed)
    }

    /// Completes what this node knows of a connector with what its owner does.
    pub(in crate::worker) fn view(&self, own: ConnectorView) -> ConnectorView {
        let on = |peer: &Peer| (Some(peer.node), Some(peer.worker_id.clone()));
        let (name, is_meant_to_run) =
            (own.settings.name(), matches!(own.state, State::Running | State::Failed));
        if self.owns(name) {
            let (node, worker_id) = on(&self.own);
            return ConnectorView { node, worker_id, ..own };
        }
        let heard = self.heard.lock();
        let heard = heard.get(name);
        let Some(Heard { from, report, .. }) = heard.filter(|heard| heard.is_current()) else {
            let state = if is_meant_to_run { State::Unassigned } else { own.state };
            let last = heard.iter().filter(|_| state != State::Stopped);
            let tasks = last.flat_map(|heard| &heard.report.tasks).map(|(_, status)| {
                let connection = ConnectionState::Disconnected;
                TaskView { state, status: TaskStatus { connection, ..status.clone() } }
            });
            let tasks = tasks.collect();
            return ConnectorView { state, tasks, trace: None, is_here: false, ..own };
        };
        let (Report { state, trace, tasks, topics, .. }, (node, worker_id)) =
            (report.clone(), on(from));
        let tasks = tasks.into_iter().map(|(state, status)| TaskView { state, status }).collect();
        ConnectorView { state, trace, tasks, topics, node, worker_id, is_here: false, ..own }
    }

    /// Keeps the cleaning of this node's replicas from what any connector's recovery would read. A
    /// hold outlives its owner, until the next one has recovered.
    fn hold(&self, roster: &Roster) {
        let (owners, partitions) = (self.owners(), roster.context.partitions());
        self.heard.lock().retain(|name, _| owners.contains_key(name));
        let own = self.duty_names().into_iter().filter_map(|name| {
            let holds = self.report(roster, &name).map(|(_, report)| report.holds);
            Some((name.clone(), holds.unwrap_or_else(|| roster.context.holds(&name))?))
        });
        let own: Vec<_> = own.collect();
        let mut holds = self.holds.lock();
        holds.extend(own);
        holds.retain(|name, from| {
            if !owners.contains_key(name) {
                from.clear();
            }
            partitions.hold(name, from);
            !from.is_empty()
        });
    }
}
