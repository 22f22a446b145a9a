//! The routes of Kafka Connect's REST API. A handler only translates; the worker decides.

mod connectors;
mod offsets;
mod plugins;
mod replies;

use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::VARY;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post, put};
use axum::{Json, Router};
use bridge::worker::Worker;
use serde_json::{Value, json};

use super::error::ApiError;
use super::ui;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub(super) struct Connect {
    pub(super) worker: Worker,
    /// The listener's address, which is how Connect names a worker.
    pub(super) worker_id: String,
    pub(super) cluster_id: String,
    pub(super) has_console: bool,
}

type State = axum::extract::State<Arc<Connect>>;
type Reply<T = Json<Value>> = Result<T, ApiError>;

pub(super) fn routes<S>(connect: Arc<Connect>) -> Router<S> {
    let routes = [
        ("/health", get(health)),
        ("/connectors", get(connectors::list).post(connectors::create)),
        ("/connectors/{name}", get(connectors::info).delete(connectors::delete)),
        (
            "/connectors/{name}/config",
            get(connectors::config).put(connectors::put).patch(connectors::patch),
        ),
        ("/connectors/{name}/status", get(connectors::status)),
        ("/connectors/{name}/pause", put(connectors::pause)),
        ("/connectors/{name}/resume", put(connectors::resume)),
        ("/connectors/{name}/stop", put(connectors::stop)),
        ("/connectors/{name}/restart", post(connectors::restart)),
        ("/connectors/{name}/tasks", get(connectors::tasks)),
        ("/connectors/{name}/tasks/{task}/status", get(connectors::task_status)),
        ("/connectors/{name}/tasks/{task}/restart", post(connectors::restart_task)),
        ("/connectors/{name}/topics", get(connectors::topics)),
        ("/connectors/{name}/topics/reset", put(connectors::reset_topics)),
        (
            "/connectors/{name}/offsets",
            get(offsets::read).patch(offsets::alter).delete(offsets::reset),
        ),
        ("/connector-plugins", get(plugins::list)),
        ("/connector-plugins/{class}/config", get(plugins::config)),
        ("/connector-plugins/{class}/config/validate", put(plugins::validate)),
    ];
    // Connect ignores a trailing slash, and many a tutorial posts to `/connectors/`.
    let router =
        routes.into_iter().fold(Router::new().route("/", get(root)), |router, (path, methods)| {
            router.route(&format!("{path}/"), methods.clone()).route(path, methods)
        });
    router.with_state(connect)
}

async fn root(api: State, headers: HeaderMap) -> Response {
    let vary = [(VARY, "Accept")];
    if api.has_console && ui::is_browser(&headers) {
        return (vary, ui::to_console()).into_response();
    }
    let about =
        json!({ "version": VERSION, "commit": "unknown", "kafka_cluster_id": api.cluster_id });
    (vary, Json(about)).into_response()
}

/// The port is served only once the broker and the connectors have started.
async fn health() -> Json<Value> {
    Json(json!({ "status": "healthy", "message": "amphour has started and takes requests" }))
}
