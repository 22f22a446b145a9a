//! `/healthz`, which says whether to restart the process, and `/readyz`, which says whether to
//! send it clients.
//!
//! Neither fails for a fault in one partition or connector, or for the loss of etcd: acting on that
//! would take down all that still works. `/readyz` names such faults instead.
//!
//! `/readyz/replicas` says whether a rolling restart may go on to the next node.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use bridge::source::ConnectionState;
use bridge::worker::{self, ConnectorView, Worker};
use broker::{Broker, Redundancy, Topic};
use serde_json::{Value, json};

use super::Api;
use super::access::Need;
use super::error::ApiError;
use super::guard::{Caller, Identity};

/// A sync that has taken this long is not just slow.
pub(super) const STALLED: Duration = Duration::from_secs(10);
const MAX_PROBLEMS: usize = 20;
const BEHIND: &str = "is not in sync on this node";

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new()
        .route("/healthz", alive())
        .route("/readyz", get(readiness))
        .route("/readyz/replicas", get(replicas))
}

pub(super) fn of_bridge(worker: Worker) -> Router {
    let readiness = async move |caller: Extension<Caller>| {
        let connectors = worker.connectors();
        verdict(
            connectors.iter().flat_map(connector_problems),
            caller.identity != Identity::Stranger,
        )
    };
    Router::new().route("/healthz", alive()).route("/readyz", get(readiness))
}

/// All the routes of a port whose broker is `starting` or `stopping`.
pub(super) fn without_broker(phase: &'static str) -> Router {
    let status = StatusCode::SERVICE_UNAVAILABLE;
    let not_ready = async move || (status, Json(json!({ "status": phase, "problems": [] })));
    let refuse = async move || ApiError::new(status, format_args!("amphour is {phase}"));
    Router::new()
        .route("/healthz", alive())
        .route("/readyz", get(not_ready))
        .route("/readyz/replicas", get(not_ready))
        .fallback(refuse)
}

/// That it is answered at all shows that the runtime which accepts clients and runs connectors turns.
fn alive<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    get(async || Json(json!({ "status": "alive" })))
}

async fn readiness(State(api): State<Arc<Api>>, caller: Extension<Caller>) -> Json<Value> {
    let (topics, mut connectors) = (api.broker.topics(), api.worker.connectors());
    connectors.retain(|view| view.is_here || view.state == worker::State::Unassigned);
    let storage = topics.iter().flat_map(|topic| storage_problems(topic));
    let replication = topics.iter().flat_map(|topic| replication_problems(&api.broker, topic));
    let problems = etcd_problem(&api.broker).into_iter().chain(storage);
    let problems =
        problems.chain(connectors.iter().flat_map(connector_problems)).chain(replication);
    verdict(problems, Need::Overview.check(&api.broker, &caller).is_ok())
}

/// A node that has lost etcd cannot tell whether it still counts as in sync.
async fn replicas(
    State(api): State<Arc<Api>>,
    caller: Extension<Caller>,
) -> (StatusCode, Json<Value>) {
    let topics = api.broker.topics();
    let behind = topics.iter().flat_map(|topic| {
        let behind = api.broker.replication(topic).enumerate().filter(|(_, it)| it.is_behind_here);
        behind.map(|(index, _)| format!("{}-{index} {BEHIND}", topic.name()))
    });
    let problems = etcd_problem(&api.broker).into_iter().chain(behind);
    let may_see_them = Need::Overview.check(&api.broker, &caller).is_ok();
    match report(problems, may_see_them, ["in-sync", "out-of-sync"]) {
        (true, body) => (StatusCode::OK, body),
        (false, body) => (StatusCode::SERVICE_UNAVAILABLE, body),
    }
}

fn verdict(problems: impl Iterator<Item = String>, may_see_them: bool) -> Json<Value> {
    report(problems, may_see_them, ["ready", "degraded"]).1
}

/// Whether there are no problems, and the body that says so in one of two words.
fn report(
    problems: impl Iterator<Item = String>,
    may_see_them: bool,
    [well, unwell]: [&str; 2],
) -> (bool, Json<Value>) {
    let mut problems: Vec<_> = problems.take(MAX_PROBLEMS).collect();
    let is_well = problems.is_empty();
    if !may_see_them {
        problems.clear();
    }
    let status = if is_well { well } else { unwell };
    (is_well, Json(json!({ "status": status, "problems": problems })))
}

fn etcd_problem(broker: &Broker) -> Option<String> {
    (!broker.cluster()?.is_in_touch()).then(|| "this node is out of touch with etcd".to_owned())
}

/// A partition that has only lost some redundancy is the problem of the node that is behind.
fn replication_problems(broker: &Broker, topic: &Topic) -> impl Iterator<Item = String> {
    broker.replication(topic).enumerate().filter_map(|(index, replication)| {
        let trouble = match replication.redundancy {
            Redundancy::Leaderless => "has no leader",
            Redundancy::UnderMinIsr => "has fewer replicas in sync than min.insync.replicas",
            _ if replication.is_behind_here => BEHIND,
            _ => return None,
        };
        Some(format!("{}-{index} {trouble}", topic.name()))
    })
}

fn storage_problems(topic: &Topic) -> impl Iterator<Item = String> {
    topic.partitions().iter().enumerate().filter_map(|(index, partition)| {
        let (name, status) = (topic.name(), partition.status());
        let seconds = status.syncing_for.as_secs();
        let is_stalled = status.syncing_for >= STALLED;
        let stall = || format!("{name}-{index} has been waiting for the disk for {seconds} s");
        status.offline.or_else(|| is_stalled.then(stall))
    })
}

fn connector_problems(connector: &ConnectorView) -> impl Iterator<Item = String> {
    let name = connector.settings.name();
    let tasks = connector.tasks.iter().filter_map(move |task| {
        let trouble = match (task.state, task.status.connection) {
            (worker::State::Failed, _) => "has failed",
            (_, ConnectionState::Connected | ConnectionState::Finished) => return None,
            (worker::State::Running, _) => "is not connected to AMPS",
            _ => return None,
        };
        Some(format!("connector {name}, task {} {trouble}", task.status.id))
    });
    let whole = match connector.state {
        worker::State::Failed => Some(format!("connector {name} cannot start")),
        worker::State::Unassigned => Some(format!("connector {name} runs on no node")),
        _ => None,
    };
    // Every task has the same ones.
    let warnings = connector.tasks.iter().take(1).flat_map(|task| &task.status.warnings);
    let warnings = warnings.map(move |warning| format!("connector {name}: {warning}"));
    whole.into_iter().chain(tasks).chain(warnings)
}
