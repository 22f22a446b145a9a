//! Topics, and the messages published to them.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use amps_proto::{Bookmark, Timestamp};

use super::Refusal;
use crate::content::{Format, Path, Value};
use crate::{Config, Stored};

/// Any name makes a topic, so their number needs a bound.
const MAX_TOPICS: usize = 100_000;

/// A name and a message type. Two types may use one name and never see each other's messages.
#[derive(Debug)]
pub(crate) struct Topic {
    pub(super) id: usize,
    pub(super) name: String,
    pub(super) message_type: String,
    pub(super) format: Format,
    pub(super) journaled: bool,
    /// The key fields, if it has a SOW.
    pub(super) key: Option<Vec<Path>>,
    pub(super) expiration: Option<Duration>,
    /// If it is a queue, the name of the topic that feeds it, which may be its own.
    pub(super) underlying: Option<String>,
}

#[derive(Debug)]
pub(super) struct Topics {
    by_name: HashMap<String, Vec<Arc<Topic>>>,
    count: usize,
    journal_undeclared: bool,
}

impl Topics {
    /// Declared topics get their place in the configuration as their id.
    pub(super) fn new(config: &Config) -> Self {
        let mut topics = Self {
            by_name: HashMap::new(),
            count: 0,
            journal_undeclared: config.journal_undeclared,
        };
        for declared in &config.topics {
            let paths =
                |key: &Vec<String>| key.iter().flat_map(|field| Path::parse(field)).collect();
            topics.add(Topic {
                journaled: declared.journal,
                key: declared.key.as_ref().map(paths),
                expiration: declared.expiration,
                underlying: declared
                    .queue
                    .as_ref()
                    .map(|queue| queue.underlying.as_ref().unwrap_or(&declared.name).clone()),
                ..topics.undeclared(&declared.name, config.type_of(declared))
            });
        }
        for declared in &config.topics {
            if let Some(name) = declared.queue.as_ref().and_then(|queue| queue.underlying.as_ref())
                && topics.find(name, config.type_of(declared)).is_none()
            {
                topics.add(Topic {
                    journaled: true,
                    ..topics.undeclared(name, config.type_of(declared))
                });
            }
        }
        topics
    }

    fn undeclared(&self, name: &str, message_type: &str) -> Topic {
        Topic {
            id: self.count,
            name: name.to_owned(),
            message_type: message_type.to_owned(),
            format: Format::of(message_type),
            journaled: self.journal_undeclared,
            key: None,
            expiration: None,
            underlying: None,
        }
    }

    fn add(&mut self, topic: Topic) -> Arc<Topic> {
        let topic = Arc::new(topic);
        self.by_name.entry(topic.name.clone()).or_default().push(topic.clone());
        self.count += 1;
        topic
    }

    pub(super) fn find(&self, name: &str, message_type: &str) -> Option<&Arc<Topic>> {
        self.by_name.get(name)?.iter().find(|topic| topic.message_type == message_type)
    }

    /// The topic that a publish to `name` lands in: for a queue, the underlying one.
    pub(super) fn target(&mut self, name: &str, message_type: &str) -> Result<Arc<Topic>, Refusal> {
        match self.find(name, message_type) {
            Some(topic) => {
                let underlying =
                    topic.underlying.as_ref().and_then(|name| self.find(name, message_type));
                Ok(underlying.unwrap_or(topic).clone())
            }
            None if name.is_empty() || name.starts_with("/AMPS") => Err("invalid topic"),
            None if self.count >= MAX_TOPICS => Err("too many topics"),
            None => Ok(self.add(self.undeclared(name, message_type))),
        }
    }
}

/// A message, as every store and subscription shares it.
#[derive(Debug, Clone)]
pub(crate) struct Record {
    pub(super) topic: Arc<Topic>,
    pub(super) bookmark: Option<Bookmark>,
    pub(super) time: Timestamp,
    pub(super) key: Option<Arc<str>>,
    pub(super) correlation_id: Option<Arc<[u8]>>,
    pub(super) expires: Option<Timestamp>,
    pub(super) body: Arc<[u8]>,
}

impl Record {
    pub(super) fn content(&self) -> Value {
        self.topic.format.read(&self.body)
    }

    /// Roughly the memory that it takes, with its place in an index.
    pub(super) fn size(&self) -> usize {
        size_of::<Self>()
            + 64
            + self.body.len()
            + self.correlation_id.as_ref().map_or(0, |id| id.len())
    }

    pub(super) fn to_stored(&self) -> Stored {
        Stored {
            topic: self.topic.name.clone(),
            bookmark: self.bookmark,
            sow_key: self.key.as_deref().map(str::to_owned),
            time: self.time,
            body: self.body.to_vec(),
        }
    }
}

/// A record whose body is parsed at most once, and only if some subscription looks inside.
pub(super) struct Opened<'a> {
    pub(super) record: &'a Arc<Record>,
    content: OnceCell<Arc<Value>>,
}

impl<'a> Opened<'a> {
    pub(super) fn new(record: &'a Arc<Record>) -> Self {
        Self { record, content: OnceCell::new() }
    }

    pub(super) fn content(&self) -> &Arc<Value> {
        self.content.get_or_init(|| Arc::new(self.record.content()))
    }
}

/// FNV-1a. Publisher ids and SOW keys must be the same in every run and on both of a pair.
pub(super) fn stable_hash(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
