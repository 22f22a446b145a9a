//! The HTTP port, with Kafka Connect's REST API, the metrics and the web console.

mod access;
mod bridge;
mod connect;
mod connections;
mod control;
mod error;
mod guard;
mod health;
mod inquiry;
mod metrics;
mod port;
mod request;
mod settings;
mod ui;

use std::net::SocketAddr;
use std::sync::Arc;

use ::bridge::worker::Worker;
use axum::Router;
use axum::middleware::{map_request_with_state, map_response};
use broker::Broker;

pub(crate) use self::guard::Guard;
pub(crate) use self::inquiry::answer_peers;
pub(crate) use self::port::Port;
pub use self::settings::HttpSettings;

/// What the handlers share. A broker that is restarted under test gets a new one, and new routes.
struct Api {
    broker: Arc<Broker>,
    worker: Worker,
    /// The first Kafka listener, as it was bound.
    kafka: SocketAddr,
    disk: ui::Disk,
}

fn routes(api: Arc<Api>, connect: connect::Connect) -> Router {
    connect::routes(Arc::new(connect))
        .merge(health::routes())
        .merge(metrics::routes())
        .merge(ui::routes())
        .layer(map_request_with_state(Arc::clone(&api.broker), access::authorize))
        .layer(map_response(error::in_connects_form))
        .with_state(api)
}
