//! A durable log in Apache Kafka's on-disk format, with no server and no async runtime.
//!
//! A [`Store`] is a directory of [`Log`]s. A log is a sequence of records, each at its own offset,
//! that you append to and read from any point, on any number of threads.
//!
//! ```
//! use log_store::{NewRecord, Store};
//!
//! # let dir = tempfile::tempdir()?;
//! let orders = Store::open(&dir)?.log("orders")?;
//! orders.append(["buy 100 IBM", "sell 40 IBM"])?;
//! orders.append([NewRecord::new("buy 5 MSFT").key("desk 7")])?;
//! orders.sync()?; // Now a power cut cannot take them back.
//!
//! let mut reader = orders.reader(1);
//! let record = reader.next().unwrap()?;
//! assert_eq!((record.offset, record.value.unwrap()), (1, "sell 40 IBM".into()));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Following the tail
//!
//! Readers do not hold up the writer, and wake as soon as there is a record for them.
//!
//! ```
//! use std::time::Duration;
//!
//! # let dir = tempfile::tempdir()?;
//! let log = log_store::Store::open(&dir)?.log("ticks")?;
//! let mut reader = log.reader(log.offsets().end);
//! let follower = std::thread::spawn(move || reader.next_within(Duration::from_secs(60)));
//!
//! log.append(["101.5"])?;
//! assert_eq!(follower.join().unwrap()?.unwrap().value.unwrap(), "101.5");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Keeping it small
//!
//! A log keeps everything unless its [`LogConfig`] says otherwise, and even then nothing goes until
//! you call [`Log::apply_retention`], [`Log::compact`] or [`Store::start_maintenance`].
//!
//! ```
//! use log_store::{CleanupPolicy, LogConfig, NewRecord, Store};
//!
//! # let dir = tempfile::tempdir()?;
//! let mut config = LogConfig::default();
//! config.cleanup_policy = CleanupPolicy::COMPACT;
//! let prices = Store::open(&dir)?.log_with("prices", config)?;
//! for price in ["101.5", "101.7", "101.6"] {
//!     prices.append([NewRecord::new(price).key("IBM")])?;
//! }
//! prices.roll()?; // Compaction leaves the segment that is being written alone.
//! prices.compact()?;
//!
//! let left = prices.reader(0).collect::<Result<Vec<_>, _>>()?;
//! assert_eq!((left.len(), left[0].offset), (1, 2));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # What survives
//!
//! | Failure | What is there afterwards |
//! |---|---|
//! | The process dies | Everything appended |
//! | The power fails | Everything synced, and of the rest some prefix, in whole appends |
//! | The disk fills | Everything. Appends fail until there is room |
//! | A sync fails | Everything synced before, once you call [`Log::recover`] |
//! | Synced bytes rot | The log goes offline, names the file and the byte, and destroys nothing |
//!
//! # Under a broker
//!
//! The crate does a Kafka partition's storage: [validation](ValidBatch), idempotent and
//! transactional producers, leader epochs, the high watermark, and [fetches](Log::fetch) that end
//! in `sendfile`. It leaves to its caller the network, replication, producer ids, and remembering
//! which topics have which settings.
//!
//! # Features
//!
//! `compression`, on by default, adds Kafka's four codecs. Without it the crate compiles no C.

mod checkpoint;
mod compaction;
mod config;
mod data_dir;
mod epochs;
mod error;
pub mod inspect;
mod log;
mod log_dir;
mod metadata;
mod name;
mod parallel;
mod pool;
mod producers;
mod recovery;
mod segment;
mod store;
mod validate;

pub use compaction::Compacted;
pub use config::{Applied, CleanupPolicy, ConfigError, LogConfig, Setting, SettingKind};
pub use epochs::EpochEnd;
pub use error::{Error, Result};
pub use kafka_proto::{TopicId, record};
pub use log::{
    Appended, Fetched, FileRange, Hold, Log, NewRecord, Offsets, Reader, StoredRecord, TimedOffset,
    Upto,
};
pub use name::LogName;
pub use platform;
pub use producers::{AbortedTransaction, ActiveProducer};
pub use store::{Commit, Maintenance, PRIVATE_TOPIC, Store, StoreOptions};
pub use validate::{Rejection, ValidBatch};

/// A record's place in its log. Offsets count up from 0, and are signed as Kafka's are.
pub type Offset = i64;

/// A byte's place in one segment file. Being unsigned, it cannot be mistaken for an offset.
type Position = u64;

/// Has the manual's examples tested.
#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Manual;
