//! What groups need to know about topics.

use kafka_proto::{Str, TopicId};

use crate::{Broker, topics};

/// The topics that exist. It does no I/O.
pub(crate) trait Catalog {
    /// Changes whenever any other answer does.
    fn version(&self) -> u64;

    /// The topic's id and its number of partitions.
    fn find(&self, name: &str) -> Option<(TopicId, i32)>;

    fn name_of(&self, id: TopicId) -> Option<Str>;

    /// What a regular expression is tried on, in order.
    fn names(&self) -> Vec<Str>;

    /// The topic's id, if it has this partition.
    fn id_of(&self, name: &str, partition: i32) -> Option<TopicId> {
        self.find(name).and_then(|(id, count)| (0..count).contains(&partition).then_some(id))
    }
}

impl Catalog for Broker {
    fn version(&self) -> u64 {
        self.topics.version()
    }

    fn find(&self, name: &str) -> Option<(TopicId, i32)> {
        self.topic(name).map(|topic| (topic.id(), topic.partitions().len() as i32))
    }

    fn name_of(&self, id: TopicId) -> Option<Str> {
        self.topics.by_id(id).ok().map(|topic| topic.name().into())
    }

    fn names(&self) -> Vec<Str> {
        let names = self.topics().into_iter().map(|topic| Str::from(topic.name()));
        names.filter(|name| !topics::is_own(name)).collect()
    }
}
