//! Finding a topic without taking a lock that other connections take.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_proto::{ErrorCode, Str, TopicId};
use parking_lot::Mutex;

use super::{Topic, Topics};

/// The topics that one connection has used since any topic last changed.
#[derive(Default)]
pub(crate) struct TopicCache(Mutex<Known>);

#[derive(Default)]
struct Known {
    version: u64,
    by_name: BTreeMap<Str, Arc<Topic>>,
    by_id: BTreeMap<TopicId, Arc<Topic>>,
}

/// How a request names a topic.
#[derive(Clone, Copy)]
pub(crate) enum TopicRef<'a> {
    Name(&'a Str),
    Id(&'a TopicId),
}

impl TopicCache {
    pub(crate) fn find(&self, topics: &Topics, by: TopicRef<'_>) -> Result<Arc<Topic>, ErrorCode> {
        let (mut known, version) = (self.0.lock(), topics.version());
        if known.version != version {
            *known = Known { version, ..Known::default() };
        }
        match by {
            TopicRef::Name(name) => remember(&mut known.by_name, name, || topics.by_name(name)),
            TopicRef::Id(id) => remember(&mut known.by_id, id, || topics.by_id(*id)),
        }
    }
}

fn remember<Key: Ord + Clone>(
    known: &mut BTreeMap<Key, Arc<Topic>>,
    key: &Key,
    look_up: impl FnOnce() -> Result<Arc<Topic>, ErrorCode>,
) -> Result<Arc<Topic>, ErrorCode> {
    match known.get(key) {
        Some(topic) => Ok(Arc::clone(topic)),
        None => look_up().inspect(|topic| drop(known.insert(key.clone(), Arc::clone(topic)))),
    }
}
