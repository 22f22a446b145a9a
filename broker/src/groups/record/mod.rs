//! What is stored about groups. Each record sets one key, or removes it where the value is `None`.

mod schemas;

use bytes::Bytes;
use kafka_proto::{DecodeError, EncodeError, Message, Str};

pub(super) use self::schemas::*;

const LEGACY_OFFSET: i16 = 0;
const OFFSET: i16 = 1;
const CLASSIC: i16 = 2;
const EPOCH: i16 = 3;
const TOPIC_LIST: i16 = 4;
const PROFILE: i16 = 5;
const TARGET_EPOCH: i16 = 6;
const TARGET: i16 = 7;
const HOLDING: i16 = 8;
const PATTERN: i16 = 16;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Record {
    pub(super) group: Str,
    pub(super) change: Change,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Change {
    /// By topic and partition.
    Offset((Str, i32), Option<OffsetValue>),
    Classic(Option<ClassicValue>),
    Consumer(ConsumerChange),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum ConsumerChange {
    Epoch(Option<EpochValue>),
    /// Kafka 4.0 kept a list where there is now a hash. It is never read, only removed.
    NoTopicList,
    Profile(Str, Option<Profile>),
    TargetEpoch(Option<TargetEpochValue>),
    Target(Str, Option<TargetValue>),
    Holding(Str, Option<HoldingValue>),
    Pattern(Str, Option<PatternValue>),
}

impl ConsumerChange {
    pub(super) fn is_tombstone(&self) -> bool {
        matches!(
            self,
            Self::Epoch(None)
                | Self::NoTopicList
                | Self::Profile(_, None)
                | Self::TargetEpoch(None)
                | Self::Target(_, None)
                | Self::Holding(_, None)
                | Self::Pattern(_, None)
        )
    }
}

impl Record {
    pub(super) fn encode(&self) -> Result<(Bytes, Option<Bytes>), EncodeError> {
        fn pair(
            kind: i16,
            key: Key,
            value: &Option<impl Message>,
            version: i16,
        ) -> Result<(Bytes, Option<Bytes>), EncodeError> {
            let value = value.as_ref().map(|value| value.to_versioned_bytes(version));
            Ok((key.to_versioned_bytes(kind)?, value.transpose()?))
        }
        let key = Key::default().group(&self.group);
        match &self.change {
            Change::Offset((topic, partition), value) => {
                // Only version 1 has room for a time of expiry.
                let expires = value.as_ref().is_some_and(|value| value.expire_ms != -1);
                let version = if expires { 1 } else { 4 };
                pair(OFFSET, key.topic(topic).partition(*partition), value, version)
            }
            Change::Classic(value) => pair(CLASSIC, key, value, 3),
            Change::Consumer(change) => match change {
                ConsumerChange::Epoch(value) => pair(EPOCH, key, value, 0),
                ConsumerChange::NoTopicList => Ok((key.to_versioned_bytes(TOPIC_LIST)?, None)),
                ConsumerChange::Profile(id, value) => pair(PROFILE, key.name(id), value, 0),
                ConsumerChange::TargetEpoch(value) => pair(TARGET_EPOCH, key, value, 0),
                ConsumerChange::Target(id, value) => pair(TARGET, key.name(id), value, 0),
                ConsumerChange::Holding(id, value) => pair(HOLDING, key.name(id), value, 0),
                ConsumerChange::Pattern(text, value) => pair(PATTERN, key.name(text), value, 0),
            },
        }
    }

    /// Gives `None` for the records of share groups, of streams groups, and of kinds yet to come.
    pub(super) fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Self>, DecodeError> {
        fn read<M: Message>(value: Option<&Bytes>) -> Result<Option<M>, DecodeError> {
            value.map(|bytes| Ok(M::decode_versioned(bytes)?.1)).transpose()
        }
        let kind = key.first_chunk().map(|&kind| i16::from_be_bytes(kind));
        let Some(kind @ (LEGACY_OFFSET..=EPOCH | PROFILE..=HOLDING | PATTERN)) = kind else {
            return Ok(None);
        };
        let Key { group, topic, partition, name } = Key::decode_versioned(key)?.1;
        let change = match kind {
            LEGACY_OFFSET | OFFSET => Change::Offset((topic, partition), read(value)?),
            CLASSIC => Change::Classic(read(value)?),
            EPOCH => Change::Consumer(ConsumerChange::Epoch(read(value)?)),
            PROFILE => Change::Consumer(ConsumerChange::Profile(name, read(value)?)),
            TARGET_EPOCH => Change::Consumer(ConsumerChange::TargetEpoch(read(value)?)),
            TARGET => Change::Consumer(ConsumerChange::Target(name, read(value)?)),
            HOLDING => Change::Consumer(ConsumerChange::Holding(name, read(value)?)),
            _ => Change::Consumer(ConsumerChange::Pattern(name, read(value)?)),
        };
        Ok(Some(Self { group, change }))
    }
}
