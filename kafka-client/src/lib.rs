//! A small asynchronous Kafka client over `kafka-proto`.
//!
//! [`Client`] has the everyday calls and finds the right broker for each. Below it, a
//! [`Connection`] sends any request at any version, many at a time. Above it, a [`Producer`]
//! batches records, a [`Reader`] follows partitions, and a [`Member`] takes part in a group. These
//! three retry as the client's [`Config`] says, as does an [`Epoch`], which fences other producers.
//! All open their sockets through
//! [`Connection::open_with`], which speaks TLS and logs in as its [`Security`] says.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use kafka_proto::record::BatchBuilder;
//!
//! # async fn example() -> kafka_client::Result<()> {
//! let client = kafka_client::Client::connect("127.0.0.1:9092").await?;
//! client.create_topic("orders", 1, &[("retention.ms", "-1")]).await?;
//!
//! let mut batch = BatchBuilder::new();
//! batch.push(1_700_000_000_000, None, Some(b"buy 100"), &[]);
//! let offset = client.produce("orders", 0, batch.finish()?).await?;
//!
//! let fetched = client.fetch("orders", 0, offset, Duration::from_secs(1)).await?;
//! fetched.for_each_record(|record| println!("{}: {:?}", record.offset, record.value))?;
//! # Ok(())
//! # }
//! ```

mod client;
mod cluster;
mod config;
mod connection;
mod driver;
mod epoch;
mod error;
mod fetched;
mod leaders;
mod login;
mod member;
mod offsets;
mod partition;
mod producer;
mod reader;
mod retry;

pub use client::{Client, Target};
pub use cluster::{Led, Routes};
pub use config::Config;
pub use connection::{Connection, Pending};
pub use epoch::Epoch;
pub use error::{Error, Result};
pub use fetched::Fetched;
pub use login::Security;
pub use member::{GroupProtocol, Handover, Marks, Member, MemberConfig, Rebalance};
pub use offsets::{Committed, Isolation, Place};
pub use partition::{TopicPartition, is_online};
pub use producer::{Acks, Producer, ProducerConfig, Progress};
pub use reader::Reader;
pub use retry::Backoff;
