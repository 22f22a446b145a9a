//! A Kafka broker with a built-in AMPS bridge.
//!
//! A [`Server`] is what `amphour serve` runs: the broker, the connectors that feed it, and the
//! HTTP port that manages them. A [`Bridge`] is the connectors alone, against a Kafka cluster.
//! In a test, use [`testing::TestBroker`]. For a durable log with no
//! server, use the `log-store` crate.
//!
//! ```
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let dir = tempfile::tempdir()?;
//! let server = amphour::Server::start(amphour::ServerConfig::new(dir.path())).await?;
//! println!("bootstrap.servers={}", server.kafka_address());
//! server.shutdown().await?;
//! # Ok(()) }
//! ```

mod cluster_connectors;
mod connector_store;
#[cfg(feature = "http")]
mod http;
mod local_partitions;
#[cfg(feature = "etcd")]
mod membership;
mod node;
mod ports;
mod remote_bridge;
mod remote_partitions;
mod server;
pub mod testing;

pub use broker::{Address, Durability, ListenerSecurity, NewTopic, Settings};
pub use connector_store::environment as connector_environment;
#[cfg(feature = "http")]
pub use http::HttpSettings;
#[cfg(feature = "etcd")]
pub use membership::ClusterConfig;
pub use remote_bridge::{Bridge, BridgeConfig};
pub use server::{Server, ServerConfig, ServerError};
