//! Naming a partition, and telling whether it is in use.

use std::collections::BTreeMap;
use std::fmt;

use kafka_proto::Str;
use kafka_proto::messages::metadata::ResponsePartition;

/// Whether a partition can be read and written now. Kafka gives one that cannot no leader, and
/// amphour lists its leader among the offline replicas.
pub fn is_online(partition: &ResponsePartition) -> bool {
    partition.leader_id >= 0 && !partition.offline_replicas.contains(&partition.leader_id)
}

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
