//! The records of `__transaction_state`, as Kafka writes them. Each holds all that is known of one
//! transactional id, so compaction keeps only the last.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::record::Producer;
use kafka_proto::{DecodeError, EncodeError, Message, Str};

use super::transaction::{Protocol, Status, Transaction};

const KEY_VERSION: i16 = 0;
const VALUE_VERSION: i16 = 1;

kafka_proto::wire_structs! {
    struct Key {
        transactional_id: Str,
    }

    struct Value {
        producer_id: i64,
        producer_epoch: i16,
        timeout_ms: i32,
        status: i8,
        partitions: Option<Vec<TopicPartitions>>,
        updated_ms: i64,
        started_ms: i64,
        former_id: i64 [1.., tag 0] = -1,
        next_id: i64 [1.., tag 1] = -1,
        transaction_version: i16 [1.., tag 2],
        /// Ours. Kafka keeps this in memory only, and skips tags that it does not know.
        former_epoch: i16 [1.., tag 10_000] = -1,
        /// Ours too.
        epoch_surplus: i32 [1.., tag 10_001],
    }
}

impl Message for Key {
    const VERSIONS: RangeInclusive<i16> = KEY_VERSION..=KEY_VERSION;
    const FLEXIBLE_FROM: Option<i16> = None;
}

impl Message for Value {
    const VERSIONS: RangeInclusive<i16> = 0..=VALUE_VERSION;
    const FLEXIBLE_FROM: Option<i16> = Some(1);
}

/// A transactional id with its new state, or with none if it is to be forgotten.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Record {
    pub(super) id: Str,
    pub(super) transaction: Option<Transaction>,
}

impl Record {
    pub(super) fn encode(&self) -> Result<(Bytes, Option<Bytes>), EncodeError> {
        let key = Key::default().transactional_id(&self.id).to_versioned_bytes(KEY_VERSION)?;
        let value = self.transaction.as_ref().map(Value::of);
        Ok((key, value.map(|value| value.to_versioned_bytes(VALUE_VERSION)).transpose()?))
    }

    /// Gives `None` for a kind of key that a later Kafka may add.
    pub(super) fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Self>, DecodeError> {
        let id = match Key::decode_versioned(key) {
            Err(DecodeError::UnsupportedVersion { .. }) => return Ok(None),
            decoded => decoded?.1.transactional_id,
        };
        let value = value.map(Value::decode_versioned).transpose()?;
        Ok(Some(Self { id, transaction: value.and_then(|(_, value)| value.into_transaction()) }))
    }
}

impl Value {
    fn of(transaction: &Transaction) -> Self {
        let former = transaction.former.unwrap_or(Producer::NONE);
        Self {
            producer_id: transaction.producer.id,
            producer_epoch: transaction.producer.epoch,
            timeout_ms: transaction.timeout_ms,
            status: transaction.status.number() as i8,
            partitions: (transaction.status != Status::Empty)
                .then(|| transaction.partitions.by_topic()),
            updated_ms: transaction.updated_ms,
            started_ms: transaction.started_ms,
            former_id: former.id,
            next_id: transaction.next_id.unwrap_or(-1),
            transaction_version: if transaction.protocol == Protocol::V2 { 2 } else { 0 },
            former_epoch: former.epoch,
            epoch_surplus: transaction.epoch_surplus,
        }
    }

    /// Gives `None` for a state such as Kafka's `Dead`, which stands for an id being forgotten.
    fn into_transaction(self) -> Option<Transaction> {
        let (status, _) = *Status::ALL.get(usize::try_from(self.status).ok()?)?;
        let protocol = Protocol::of(self.transaction_version, 2);
        let producer = Producer { id: self.producer_id, epoch: self.producer_epoch };
        let was_raised =
            protocol == Protocol::V2 && matches!(status, Status::Prepare(_) | Status::Complete(_));
        let former = match (self.former_epoch, producer.epoch) {
            (epoch @ 0.., _) => Some(Producer { id: self.former_id, epoch }),
            _ if !was_raised => None,
            (_, epoch @ 1..) => Some(Producer { epoch: epoch - 1, ..producer }),
            _ => Some(Producer { id: self.former_id, epoch: i16::MAX - 1 }),
        };
        let partitions = self.partitions.into_iter().flatten().flat_map(|entry| {
            entry.partitions.into_iter().map(move |index| (entry.topic.clone(), index))
        });
        Some(Transaction {
            producer,
            former,
            next_id: (self.next_id >= 0).then_some(self.next_id),
            status,
            partitions: partitions.collect(),
            protocol,
            timeout_ms: self.timeout_ms,
            started_ms: self.started_ms,
            updated_ms: self.updated_ms,
            epoch_surplus: self.epoch_surplus,
        })
    }
}
