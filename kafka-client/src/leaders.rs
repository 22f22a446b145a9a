//! The latest leader that any broker has named for each partition.
//!
//! A broker that is cut off from its controller goes on naming the leaders that it knew, and if it
//! was one of them, on answering from its old log.

use std::collections::HashMap;

use kafka_proto::messages::metadata::ResponseTopic;
use kafka_proto::{Str, TopicId};

#[derive(Debug, Default)]
pub(crate) struct Leaders(HashMap<Str, (TopicId, HashMap<i32, Term>)>);

#[derive(Debug, Clone, Copy)]
struct Term {
    epoch: i32,
    leader: i32,
}

impl Leaders {
    /// The leader of each partition: as `topic` says, unless a later one is known.
    pub(crate) fn learn(&mut self, name: &Str, topic: &ResponseTopic) -> HashMap<i32, i32> {
        let (id, terms) = self.0.entry(name.clone()).or_default();
        // Without an id, a topic that was made again cannot be told from an old answer.
        if std::mem::replace(id, topic.topic_id) != topic.topic_id || id.is_zero() {
            terms.clear();
        }
        let latest = topic.partitions.iter().map(|partition| {
            let named = Term { epoch: partition.leader_epoch, leader: partition.leader_id };
            let term = terms.entry(partition.partition_index).or_insert(named);
            if named.epoch >= term.epoch || named.epoch < 0 {
                *term = named;
            }
            (partition.partition_index, term.leader)
        });
        latest.collect()
    }
}

#[cfg(test)]
mod tests {
    use kafka_proto::messages::metadata::ResponsePartition;

    use super::*;

    #[test]
    fn an_earlier_leader_is_believed_only_of_a_topic_that_was_made_again() {
        let mut leaders = Leaders::default();
        let mut hear = |id: u8, epoch: i32, leader: i32| {
            let partition = ResponsePartition::default().leader_epoch(epoch).leader_id(leader);
            let id = TopicId::generate(|| [id; 16]);
            let topic = ResponseTopic::default().topic_id(id).partitions([partition]);
            leaders.learn(&"orders".into(), &topic)[&0]
        };
        assert_eq!([hear(1, 5, 1), hear(1, 6, 2), hear(1, 5, 1), hear(2, 0, 3)], [1, 2, 2, 3]);
    }
}
