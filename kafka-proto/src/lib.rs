//! Kafka messages and record batches, with no I/O.

pub mod record;
mod uuid;

pub use uuid::{ParseUuidError, TopicId, Uuid};
