//! What a coordinator is to its shell.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::record::{Outcome, Producer};
use kafka_proto::{DecodeError, EncodeError};
use platform::Clock;

use super::Shard;
use crate::{Broker, Settings};

/// The state of the keys in one partition of an internal topic. It does no I/O and reads no clock.
///
/// What must outlive the process changes only in [`apply`](Self::apply), whether the record is new
/// or replayed. The state may run ahead of the disk, but nobody hears of it until the disk has
/// caught up; if it cannot, the machine is dropped and another is built from the log.
pub(crate) trait Machine: Send + Sized + 'static {
    /// The compacted topic that holds the records.
    const TOPIC: &'static str;

    /// A key with its new value, or with none.
    type Record: Send;

    /// Something to do outside the machine.
    type Effect: Send + 'static;

    /// The partition count and the settings that the topic is created with.
    fn layout(settings: &Settings) -> (i32, BTreeMap<String, String>);

    /// A machine that has seen no record.
    fn new(settings: &Settings) -> Self;

    /// A record that changes nothing: the tombstone of a key that cannot have a value.
    fn blank() -> Self::Record;

    /// The record's key and value.
    fn encode(record: &Self::Record) -> Result<(Bytes, Option<Bytes>), EncodeError>;

    /// Gives `None` for a kind of record that means nothing here.
    fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Self::Record>, DecodeError>;

    /// Takes a record in. `transaction` is the producer id, if the record is part of one.
    fn apply(&mut self, record: Self::Record, transaction: Option<i64>);

    /// Takes in the marker that ends a producer's transaction.
    fn apply_marker(&mut self, _producer_id: i64, _outcome: Outcome) {}

    /// Reads what the broker knows of the keys that the replay has brought.
    fn configure(&mut self, _broker: &Broker) {}

    /// The replay is over. Clients could have called for `unattended` already, and none did.
    fn resume(&mut self, unattended: Duration, step: &mut Step<Self>);

    /// When [`handle_timeout`](Self::handle_timeout) is next due. It is asked after every step.
    fn poll_timeout(&self) -> Option<Instant>;

    /// Does what is due, so that the next timeout lies in the future.
    fn handle_timeout(&mut self, step: &mut Step<Self>);

    /// Carries out an effect, once its step and all before it are committed. It must not block.
    fn perform(broker: &Arc<Broker>, shard: &Shard<Self>, effect: Self::Effect);

    /// Applies a new record, and has it appended.
    fn write(&mut self, step: &mut Step<Self>, record: Self::Record) {
        step.records.push(Self::encode(&record));
        self.apply(record, step.transaction.map(|producer| producer.id));
    }
}

/// The time, by both of the clock's hands.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Now {
    /// For deadlines.
    pub(crate) instant: Instant,
    /// For what is stored.
    pub(crate) wall_ms: i64,
}

impl Now {
    pub(crate) fn of(clock: &dyn Clock) -> Self {
        Self { instant: clock.monotonic(), wall_ms: clock.wall_ms() }
    }
}

/// One operation on a machine: when it happens, and what comes of it. A crash keeps all of its
/// records or none, unless they come to megabytes.
pub(crate) struct Step<M: Machine> {
    pub(crate) now: Now,
    /// Added to by [`Machine::write`].
    pub(crate) records: Vec<Result<(Bytes, Option<Bytes>), EncodeError>>,
    /// Dropped if the records cannot be committed.
    pub(crate) effects: Vec<M::Effect>,
    /// The producer whose transaction the records are part of.
    pub(crate) transaction: Option<Producer>,
}

impl<M: Machine> Step<M> {
    pub(crate) fn new(now: Now) -> Self {
        Self { now, records: Vec::new(), effects: Vec::new(), transaction: None }
    }
}
