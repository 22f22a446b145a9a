//! The HTTP port, which speaks Kafka Connect's REST API.

mod connect;
mod error;
mod request;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::map_response;
use bridge::worker::Worker;
use broker::Broker;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// How long requests in progress get to finish, so that a stalled client cannot hold up an exit.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// What the handlers share. A broker that is restarted under test gets a new one, and new routes.
struct Api {
    broker: Arc<Broker>,
    worker: Worker,
    /// The listener's address, which is how Connect names a worker.
    worker_id: String,
}

fn routes(api: Arc<Api>) -> Router {
    connect::routes().layer(map_response(error::in_connects_form)).with_state(api)
}

/// Answers requests until `shutdown` is cancelled.
pub(crate) async fn serve(
    listener: TcpListener,
    broker: Arc<Broker>,
    worker: Worker,
    shutdown: CancellationToken,
) -> io::Result<()> {
    let api = Arc::new(Api { broker, worker, worker_id: listener.local_addr()?.to_string() });
    let serving = axum::serve(listener, routes(api))
        .with_graceful_shutdown(shutdown.clone().cancelled_owned());
    let out_of_time = async {
        shutdown.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        outcome = serving => outcome,
        () = out_of_time => Ok(()),
    }
}
