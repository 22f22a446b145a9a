//! The two kinds of server that `serve` runs.

use std::net::SocketAddr;
use std::sync::Arc;

use amphour::testing::Fixture;
use amphour::{Server, ServerConfig, ServerError};

pub(in crate::cli) enum Running {
    Lasting(Box<Server>),
    /// It has the test controls.
    Ephemeral(Arc<Fixture>),
}

impl Running {
    pub(super) async fn start(config: ServerConfig, ephemeral: bool) -> Result<Self, ServerError> {
        match ephemeral {
            true => Fixture::start(config).await.map(Self::Ephemeral),
            false => Server::start(config).await.map(Self::from),
        }
    }

    /// The Kafka ports, and the HTTP port.
    pub(super) fn addresses(&self) -> (&[SocketAddr], Option<SocketAddr>) {
        match self {
            Self::Lasting(server) => (server.kafka_addresses(), server.http_address()),
            Self::Ephemeral(fixture) => (fixture.kafka_addresses(), fixture.http_address()),
        }
    }

    pub(super) fn http_url(&self) -> Option<String> {
        match self {
            Self::Lasting(server) => server.http_url(),
            Self::Ephemeral(fixture) => fixture.http_url(),
        }
    }

    pub(super) async fn expelled(&self) -> String {
        match self {
            Self::Lasting(server) => server.expelled().await,
            Self::Ephemeral(_) => std::future::pending().await,
        }
    }

    pub(super) async fn shutdown(self) -> Result<(), ServerError> {
        match self {
            Self::Lasting(server) => server.shutdown().await,
            Self::Ephemeral(fixture) => fixture.shutdown().await,
        }
    }
}

impl From<Server> for Running {
    fn from(server: Server) -> Self {
        Self::Lasting(Box::new(server))
    }
}
