//! A Kafka broker over [`log_store`].
//!
//! [`Broker::open`] recovers a data directory and [`Broker::serve`] answers Kafka clients. Code in
//! the same process skips the socket, and appends to and reads a [`Partition`] directly.
//!
//! Nothing here waits for the disk on the runtime's threads: whatever may block goes to Tokio's
//! blocking pool. Apart from a brief lookup of the topic, partitions share no lock.

mod broker;
mod browse;
mod config;
mod connection;
mod controls;
mod coordinator;
mod dynamic;
mod error;
mod groups;
mod handlers;
mod identity;
mod interception;
mod listener;
mod metadata;
mod metrics;
mod partition;
mod pattern;
mod producer_ids;
mod reserve;
mod settings;
mod status;
mod topics;
mod transactions;

pub use broker::Broker;
pub use config::{Address, Config, Durability, ParseAddressError};
pub use error::{OpenError, Refusal};
pub use groups::{GroupView, MemberView, OffsetView};
pub use interception::{Action, Fault, FaultError, Interceptor, LoggedRequest};
pub use listener::Listener;
pub use metadata::MetadataStore;
pub use metrics::{Activity, Latencies, Traffic};
pub use partition::{Appender, Hold, Partition, Pending, Stored};
pub use settings::{SettingError, Settings};
pub use status::PartitionStatus;
pub use topics::{NewTopic, Topic};

/// Runs work that may wait for the disk. It goes on to its end even if the caller stops waiting.
#[doc(hidden)]
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_cancelled)) => std::future::pending().await,
    }
}
