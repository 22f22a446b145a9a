//! Kafka messages and record batches, with no I/O.

mod uuid;

pub use uuid::{ParseUuidError, TopicId, Uuid};
