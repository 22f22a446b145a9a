//! Naming a partition.

use std::collections::BTreeMap;
use std::fmt;

use kafka_proto::Str;

/// One partition of one topic. It displays as `orders-0`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopicPartition {
    /// The topic's name.
    pub topic: Str,
    /// The partition's number, from 0.
    pub partition: i32,
}

impl TopicPartition {
    /// Names a partition.
    pub fn new(topic: impl Into<Str>, partition: i32) -> Self {
        Self { topic: topic.into(), partition }
    }

    /// The partitions' numbers under their topics, which is how requests list them.
    pub fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a Self>) -> BTreeMap<Str, Vec<i32>> {
        let mut topics = BTreeMap::<_, Vec<_>>::new();
        for each in partitions {
            topics.entry(each.topic.clone()).or_default().push(each.partition);
        }
        topics
    }
}

impl fmt::Display for TopicPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.partition)
    }
}
