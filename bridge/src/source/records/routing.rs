//! Which partition a message belongs to, decided from the message alone.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZeroU32;

use amps_proto::Bookmark;
use kafka_proto::record::partition_for_key;
use serde::{Deserialize, Serialize};

use super::batcher::{Batcher, Lane};
use super::key::KeyRule;
use crate::config::{EventHeader, RegexRouter, SourceConfig};
use crate::partitions::Topic;
use crate::source::{POSITIONS_TOPIC, SourceError};

/// How many consecutive sequence numbers of a publisher share a partition when there is no key.
/// Recovery relies on it, so it can change only with the checkpoint's version.
const KEYLESS_RUN: u64 = 128;
/// A transform can fold any number of AMPS topics into one, so the cache needs a bound.
const MAX_CACHED_NAMES: usize = 16_384;
const INTERNAL_TOPICS: [&str; 3] = [POSITIONS_TOPIC, "__consumer_offsets", "__transaction_state"];

/// Everything that decides where a message goes, as a checkpoint stores it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Routing {
    pub(crate) key: KeyRule,
    /// The pattern and replacement of each `RegexRouter`.
    pub(crate) transforms: Vec<(String, String)>,
    /// Event headers add to a record's size, and size can make it a dead letter.
    pub(crate) headers: Vec<String>,
    pub(crate) topics: BTreeMap<String, Shape>,
}

impl Routing {
    /// The rules of `config`, with no topic yet.
    pub(super) fn of(config: &SourceConfig) -> Self {
        let written = |router: &RegexRouter| (router.pattern().into(), router.replacement().into());
        Self {
            key: (&config.key).into(),
            transforms: config.transforms.iter().map(written).collect(),
            headers: config.event_headers.iter().map(|header| header.name().into()).collect(),
            topics: BTreeMap::new(),
        }
    }
}

/// What routing depends on in a topic.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Shape {
    pub(crate) id: String,
    pub(crate) partitions: NonZeroU32,
    pub(crate) max_batch_bytes: usize,
    pub(crate) compacted: bool,
}

impl From<Topic> for Shape {
    fn from(topic: Topic) -> Self {
        let Topic { id, partitions, max_batch_bytes, compacted } = topic;
        Self { id: id.to_string(), partitions, max_batch_bytes, compacted }
    }
}

/// A topic that is ready for records.
#[derive(Debug, Clone, Copy)]
pub(super) struct Target {
    pub(super) lane: Lane,
    pub(super) partitions: NonZeroU32,
    pub(super) max_batch_bytes: usize,
    pub(super) compacted: bool,
}

impl Target {
    /// A key goes where a Java producer would put it. Without one, `identity` decides.
    #[inline]
    pub(super) fn partition(&self, key: Option<&[u8]>, identity: Bookmark) -> u32 {
        match key {
            _ if self.partitions == NonZeroU32::MIN => 0,
            Some(key) => partition_for_key(key, self.partitions),
            None => {
                let run = identity.publisher.wrapping_add(identity.sequence / KEYLESS_RUN);
                (run % u64::from(self.partitions.get())) as u32
            }
        }
    }
}

/// Why a message has no [`Target`].
#[derive(Debug)]
pub(super) enum NoTarget {
    /// The task has not opened this topic yet.
    Closed(String),
    /// No topic of ours can have this name.
    Illegal(String),
}

/// A [`Routing`] at work.
#[derive(Debug, Clone)]
pub(super) struct Router {
    routing: Routing,
    transforms: Vec<RegexRouter>,
    headers: Vec<EventHeader>,
    cache: HashMap<Box<[u8]>, Target>,
    /// Most messages are on the topic of the one before, and comparing is cheaper than hashing.
    last_name: Vec<u8>,
    last_target: Option<Target>,
}

impl Router {
    pub(super) fn new(routing: Routing) -> Result<Self, SourceError> {
        let transforms = routing.transforms.iter().map(|(pattern, replacement)| {
            RegexRouter::new(pattern, replacement)
                .map_err(|why| SourceError::Unreadable(format!("its transform {pattern:?} {why}")))
        });
        let named = |name: &String| EventHeader::ALL.into_iter().find(|known| known.name() == name);
        Ok(Self {
            transforms: transforms.collect::<Result<_, _>>()?,
            headers: routing.headers.iter().filter_map(named).collect(),
            routing,
            cache: HashMap::new(),
            last_name: Vec::new(),
            last_target: None,
        })
    }

    #[inline]
    pub(super) fn routing(&self) -> &Routing {
        &self.routing
    }

    #[inline]
    pub(super) fn headers(&self) -> &[EventHeader] {
        &self.headers
    }

    pub(super) fn topics_mut(&mut self) -> &mut BTreeMap<String, Shape> {
        self.cache.clear();
        self.last_target = None;
        &mut self.routing.topics
    }

    /// Where the messages of an AMPS topic go.
    #[inline]
    pub(super) fn route(&mut self, name: &[u8], batcher: &Batcher) -> Result<Target, NoTarget> {
        match self.last_target {
            Some(target) if self.last_name == name => Ok(target),
            _ => self.route_other(name, batcher),
        }
    }

    fn route_other(&mut self, name: &[u8], batcher: &Batcher) -> Result<Target, NoTarget> {
        let target = match self.cache.get(name) {
            Some(&target) => target,
            None => {
                let rename =
                    |topic: String, rule: &RegexRouter| rule.apply(&topic).unwrap_or(topic);
                let topic =
                    self.transforms.iter().fold(String::from_utf8_lossy(name).into(), rename);
                let target = self.target(&topic, batcher)?;
                if self.cache.len() == MAX_CACHED_NAMES {
                    self.cache.clear();
                }
                self.cache.insert(name.into(), target);
                target
            }
        };
        name.clone_into(&mut self.last_name);
        self.last_target = Some(target);
        Ok(target)
    }

    /// A Kafka topic by its own name.
    pub(super) fn target(&self, topic: &str, batcher: &Batcher) -> Result<Target, NoTarget> {
        match (batcher.lane(topic), self.routing.topics.get(topic)) {
            (Some(lane), Some(&Shape { partitions, max_batch_bytes, compacted, .. })) => {
                Ok(Target { lane, partitions, max_batch_bytes, compacted })
            }
            _ if is_legal(topic) => Err(NoTarget::Closed(topic.to_owned())),
            _ => Err(NoTarget::Illegal(topic.to_owned())),
        }
    }
}

fn is_legal(topic: &str) -> bool {
    (1..=249).contains(&topic.len())
        && topic.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        && !matches!(topic, "." | "..")
        && !INTERNAL_TOPICS.contains(&topic)
}
