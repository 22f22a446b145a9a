//! What a request is about, as far as faults can tell.

use std::collections::BTreeMap;

use kafka_proto::frame::RequestHeader;
use kafka_proto::{ApiKey, ErrorCode, Str, TopicId};

use super::Fault;
use crate::Broker;

/// The smallest part of a request that can fail by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Whole,
    Topics,
    Partitions,
}

/// A topic as a request gives it: by its name, or with a name that is empty by its id.
pub(super) type TopicKey = (Str, TopicId);

#[derive(Debug, Default)]
pub(super) struct Subject {
    /// The partitions named in each topic. With none, the whole topic is meant.
    pub(super) topics: BTreeMap<Str, Vec<i32>>,
    /// It asks about whatever topics there are.
    pub(super) is_every_topic: bool,
    /// A Fetch's place in its session, which is 0 at the start. `None` outside a session.
    pub(super) session_epoch: Option<i32>,
}

impl Subject {
    pub(super) fn add(
        &mut self,
        broker: &Broker,
        topic: TopicKey,
        partitions: impl IntoIterator<Item = i32>,
    ) {
        self.topics.entry(name_of(broker, topic)).or_default().extend(partitions);
    }

    /// Whether the request has a part that `fault` names and none of `taken` covers.
    pub(super) fn has_part_for(&self, fault: &Fault, taken: &[Fault]) -> bool {
        let is_left = |topic: Option<&str>, partition| {
            fault.covers(topic, partition) && !taken.iter().any(|t| t.covers(topic, partition))
        };
        if self.is_every_topic || fault.reach() == Reach::Whole {
            return is_left(fault.topic.as_deref(), fault.partition);
        }
        self.topics.iter().any(|(name, partitions)| match partitions.is_empty() {
            true => is_left(Some(name), fault.partition),
            false => partitions.iter().any(|&index| is_left(Some(name), Some(index))),
        })
    }

    /// Whether the response has a place for the error. Clients ask for Metadata about no topic to
    /// learn the brokers, and that must not use up a fault.
    pub(super) fn can_carry(&self, header: &RequestHeader, code: ErrorCode) -> bool {
        match (header.api_key, code) {
            (ApiKey::Metadata, ErrorCode::REBOOTSTRAP_REQUIRED) => header.api_version >= 13,
            (ApiKey::Metadata, _) => self.is_every_topic || !self.topics.is_empty(),
            _ => true,
        }
    }
}

/// The errors that one request is to get.
pub(super) struct Errors<'a> {
    pub(super) broker: &'a Broker,
    pub(super) version: i16,
    pub(super) faults: &'a [Fault],
}

impl Errors<'_> {
    /// The error for all of the request.
    pub(super) fn whole(&self) -> Option<ErrorCode> {
        self.find(None, None)
    }

    /// The error for all of a topic, or for one of its partitions.
    pub(super) fn of(&self, topic: TopicKey, partition: Option<i32>) -> Option<ErrorCode> {
        self.find(Some(&name_of(self.broker, topic)), partition)
    }

    fn find(&self, topic: Option<&str>, partition: Option<i32>) -> Option<ErrorCode> {
        self.faults.iter().find(|fault| fault.covers(topic, partition))?.code()
    }
}

pub(super) fn named(name: &Str) -> TopicKey {
    (name.clone(), TopicId::ZERO)
}

/// An id that no topic has stands for itself.
fn name_of(broker: &Broker, (name, id): TopicKey) -> Str {
    if id.is_zero() {
        return name;
    }
    broker.topics.by_id(id).map_or_else(|_| id.to_string().into(), |topic| topic.name().into())
}
