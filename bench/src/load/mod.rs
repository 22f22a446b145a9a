//! The load generator: one thread over non-blocking sockets.
//!
//! It behaves as Kafka's Java clients do by default. Producers are idempotent, ask for `acks=all`
//! and keep at most five requests in flight, each written by itself. Consumers use a fetch session
//! and check every checksum.

mod consumer;
mod fleet;
mod http;
mod ledger;
mod link;
mod messages;
mod nodes;
mod producer;
mod retrier;
mod schedule;
mod topic;

pub(crate) use self::consumer::Consumer;
pub(crate) use self::fleet::{Fleet, Shape};
pub(crate) use self::http::http;
pub(crate) use self::ledger::Ledger;
pub(crate) use self::messages::{MESSAGE_BYTES, message, verify_messages};
pub(crate) use self::nodes::Nodes;
pub(crate) use self::producer::Template;
pub(crate) use self::retrier::Retrier;
pub(crate) use self::schedule::Latencies;
pub(crate) use self::topic::Topic;
