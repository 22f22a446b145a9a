//! The HTTP port, which speaks Kafka Connect's REST API.

mod connect;
mod control;
mod error;
mod health;
mod metrics;
mod port;
mod request;

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use bridge::worker::Worker;
use broker::Broker;

pub(crate) use self::port::Port;

/// What the handlers share. A broker that is restarted under test gets a new one, and new routes.
struct Api {
    broker: Arc<Broker>,
    worker: Worker,
    /// The listener's address, which is how Connect names a worker.
    worker_id: String,
    /// The first Kafka listener, as it was bound.
    #[allow(dead_code)]
    kafka: SocketAddr,
}

fn routes(api: Arc<Api>) -> Router {
    connect::routes()
        .merge(health::routes())
        .merge(metrics::routes())
        .layer(map_response(error::in_connects_form))
        .with_state(api)
}
