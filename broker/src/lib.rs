//! A Kafka broker over [`log_store`].
//!
//! [`Broker::open`] recovers a data directory and [`Broker::serve`] answers Kafka clients. Code in
//! the same process skips the socket, and appends to and reads a [`Partition`] directly.
//!
//! [`Broker::join`] opens the directory as one node of a [`cluster`](mod@cluster).
//!
//! No runtime waits for the disk here, and on the way of a record partitions share no lock.

pub mod access;
mod broker;
mod browse;
pub mod cluster;
mod config;
mod connection;
mod controls;
mod coordinator;
mod dynamic;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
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
mod threads;
mod topics;
mod transactions;

pub use broker::Broker;
pub use config::{Address, Config, Durability, ParseAddressError};
pub use error::{OpenError, Refusal};
pub use groups::{GroupView, MemberView, OffsetView};
#[doc(hidden)]
pub use identity::is_member_directory;
pub use interception::{Action, Fault, FaultError, Interceptor, LoggedRequest};
pub use listener::{Listener, ListenerSecurity};
pub use metadata::MetadataStore;
pub use metrics::{Activity, Latencies, Traffic};
pub use partition::{Appender, Hold, Partition, Pending, Placement, Stored};
pub use settings::{SettingError, Settings};
pub use status::{PartitionStatus, Redundancy, Replication};
#[doc(hidden)]
pub use topics::is_internal as is_internal_topic;
pub use topics::{NewTopic, Topic};

#[doc(hidden)]
pub use threads::blocking;
