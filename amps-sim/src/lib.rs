//! An AMPS server for demos and tests.
//!
//! It speaks the wire protocol over real TCP and evaluates what it is asked: content filters, SOW
//! queries, aggregation, conflation, bookmark replay and queues. It also fails on request, and shows
//! a test what its clients did. Everything is held in memory.
//!
//! It follows the vendor's documentation, and has not been compared with a real AMPS server.
//!
//! ```
//! use amps_sim::{Config, QueueConfig, Simulator, TopicConfig};
//!
//! let config = Config::default()
//!     .topic(TopicConfig::sow("prices", &["/symbol"]))
//!     .topic(TopicConfig::queue("work", QueueConfig::at_least_once(100)));
//! let amps = Simulator::start(config)?;
//! amps.publish("prices", r#"{"symbol":"IBM","bid":214.1}"#)?;
//! amps.publish("work", r#"{"job":1}"#)?;
//!
//! // Point the code under test at `amps.uri()`, and make its life hard.
//! amps.drop_mid_frame_after(10);
//! assert_eq!(amps.queue("work").unwrap().depth, 1);
//! # Ok::<(), amps_sim::Error>(())
//! ```

#![forbid(unsafe_code)]

mod config;
mod content;
mod control;
mod engine;
mod error;
mod faults;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod observe;
mod orders;
mod server;
mod simulator;
mod world;

pub use amps_proto::{Bookmark, Command, Field, Message, Timestamp};
pub use config::{Config, QueueConfig, TlsConfig, TopicConfig};
pub use control::control;
pub use error::Error;
pub use faults::{Faults, Verdict};
pub use observe::{ClientInfo, QueueStats, Received, Stats, Stored};
pub use orders::{Order, Orders};
pub use simulator::Simulator;
