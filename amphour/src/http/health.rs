//! `/healthz`, which says whether to restart the process, and `/readyz`, which says whether to
//! send it clients.
//!
//! Neither fails for a fault in one partition or connector. There is no other node to turn to, so
//! acting on that would take down all that still works. `/readyz` names such faults instead.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get};
use axum::{Extension, Json, Router};
use bridge::source::ConnectionState;
use bridge::worker::{self, ConnectorView, Worker};
use broker::Topic;
use serde_json::{Value, json};

use super::Api;
use super::access::Need;
use super::error::ApiError;
use super::guard::{Caller, Identity};

/// A sync that has taken this long is not just slow.
pub(super) const STALLED: Duration = Duration::from_secs(10);
const MAX_PROBLEMS: usize = 20;

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new().route("/healthz", alive()).route("/readyz", get(readiness))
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
    Router::new().route("/healthz", alive()).route("/readyz", get(not_ready)).fallback(refuse)
}

/// That it is answered at all shows that the runtime which accepts clients and runs connectors turns.
fn alive<S: Clone + Send + Sync + 'static>() -> MethodRouter<S> {
    get(async || Json(json!({ "status": "alive" })))
}

async fn readiness(State(api): State<Arc<Api>>, caller: Extension<Caller>) -> Json<Value> {
    let (topics, connectors) = (api.broker.topics(), api.worker.connectors());
    let storage = topics.iter().flat_map(|topic| storage_problems(topic));
    let problems = storage.chain(connectors.iter().flat_map(connector_problems));
    verdict(problems, Need::Overview.check(&api.broker, &caller).is_ok())
}

fn verdict(problems: impl Iterator<Item = String>, may_see_them: bool) -> Json<Value> {
    let mut problems: Vec<_> = problems.take(MAX_PROBLEMS).collect();
    let status = if problems.is_empty() { "ready" } else { "degraded" };
    if !may_see_them {
        problems.clear();
    }
    Json(json!({ "status": status, "problems": problems }))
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
    let has_failed = connector.state == worker::State::Failed;
    // Every task has the same ones.
    let warnings = connector.tasks.iter().take(1).flat_map(|task| &task.status.warnings);
    let warnings = warnings.map(move |warning| format!("connector {name}: {warning}"));
    has_failed
        .then(|| format!("connector {name} cannot start"))
        .into_iter()
        .chain(tasks)
        .chain(warnings)
}
