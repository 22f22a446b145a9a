//! The shape that many messages share: a row for each topic, and in it a cell for each partition.

use kafka_proto::ErrorCode;
use kafka_proto::messages::common::{PartitionOutcome, TopicOutcome};
use kafka_proto::messages::*;

use crate::Broker;
use crate::interception::subject::{Errors, Subject, TopicKey, named};

pub(super) trait Row: Clone + Default {
    type Cell;

    fn new(topic: TopicKey) -> Self;
    fn topic(&self) -> TopicKey;
    fn cells(&self) -> &[Self::Cell];
    fn cells_mut(&mut self) -> &mut Vec<Self::Cell>;
    fn index(cell: &Self::Cell) -> i32;
}

/// Each line has a row's type, its fields for the topic, and its cells with their index.
macro_rules! rows {
    ($($row:ty [$name:ident $(, $id:ident)?] $cells:ident: $cell:ty [$($index:ident)?];)*) => {$(
        impl Row for $row {
            type Cell = $cell;

            fn new(topic: TopicKey) -> Self {
                Self::default().$name(topic.0)$(.$id(topic.1))?
            }

            fn topic(&self) -> TopicKey {
                let key = named(&self.$name);
                $(let key = (key.0, self.$id);)?
                key
            }

            fn cells(&self) -> &[$cell] {
                &self.$cells
            }

            fn cells_mut(&mut self) -> &mut Vec<$cell> {
                &mut self.$cells
            }

            fn index(cell: &$cell) -> i32 {
                (*cell)$(.$index)?
            }
        }
    )*};
}

rows! {
    TopicOutcome [name] partitions: PartitionOutcome [partition_index];
    add_partitions_to_txn::RequestTopic [name] partitions: i32 [];
    add_partitions_to_txn::ResponseTopic [name]
        results_by_partition: add_partitions_to_txn::ResponsePartition [partition_index];
    alter_partition_reassignments::RequestTopic [name]
        partitions: alter_partition_reassignments::RequestPartition [partition_index];
    alter_partition_reassignments::ResponseTopic [name]
        partitions: alter_partition_reassignments::ResponsePartition [partition_index];
    delete_records::RequestTopic [name] partitions: delete_records::RequestPartition [partition_index];
    delete_records::ResponseTopic [name] partitions: delete_records::ResponsePartition [partition_index];
    describe_producers::RequestTopic [name] partition_indexes: i32 [];
    describe_producers::ResponseTopic [name]
        partitions: describe_producers::ResponsePartition [partition_index];
    elect_leaders::RequestTopic [topic] partitions: i32 [];
    elect_leaders::ResponseTopic [topic]
        partition_result: elect_leaders::ResponsePartition [partition_id];
    fetch::RequestTopic [topic, topic_id] partitions: fetch::RequestPartition [partition];
    fetch::ResponseTopic [topic, topic_id] partitions: fetch::ResponsePartition [partition_index];
    list_offsets::RequestTopic [name] partitions: list_offsets::RequestPartition [partition_index];
    list_offsets::ResponseTopic [name] partitions: list_offsets::ResponsePartition [partition_index];
    offset_commit::RequestTopic [name] partitions: offset_commit::RequestPartition [partition_index];
    offset_delete::RequestTopic [name] partitions: offset_delete::RequestPartition [partition_index];
    offset_fetch::RequestTopic [name] partition_indexes: i32 [];
    offset_fetch::ResponseTopic [name] partitions: offset_fetch::ResponsePartition [partition_index];
    offset_for_leader_epoch::RequestTopic [topic]
        partitions: offset_for_leader_epoch::RequestPartition [partition];
    offset_for_leader_epoch::ResponseTopic [topic]
        partitions: offset_for_leader_epoch::ResponsePartition [partition];
    produce::RequestTopic [name, topic_id] partition_data: produce::RequestPartition [index];
    produce::ResponseTopic [name, topic_id] partition_responses: produce::ResponsePartition [index];
    txn_offset_commit::RequestTopic [name]
        partitions: txn_offset_commit::RequestPartition [partition_index];
    write_txn_markers::RequestTopic [name] partition_indexes: i32 [];
}

pub(super) fn describe<R: Row>(rows: &[R], broker: &Broker, subject: &mut Subject) {
    for row in rows {
        subject.add(broker, row.topic(), row.cells().iter().map(R::index));
    }
}

/// Takes out the partitions that fail, and says whether any is left.
pub(super) fn spare<R: Row>(rows: &mut Vec<R>, errors: &Errors<'_>) -> bool {
    rows.retain_mut(|row| {
        let topic = row.topic();
        row.cells_mut().retain(|cell| errors.of(topic.clone(), Some(R::index(cell))).is_none());
        !row.cells().is_empty()
    });
    !rows.is_empty()
}

/// Gives each partition that fails a cell, in the one row that a client expects for its topic.
pub(super) fn fail<R: Row, A: Row>(
    asked: &[R],
    errors: &Errors<'_>,
    answers: &mut Vec<A>,
    cell: impl Fn(i32, ErrorCode) -> A::Cell,
) {
    for row in asked {
        let failed = |index| Some(cell(index, errors.of(row.topic(), Some(index))?));
        let cells: Vec<_> = row.cells().iter().map(R::index).filter_map(failed).collect();
        if !cells.is_empty() {
            let topic = row.topic();
            let answer = find_or_add(answers, |a| a.topic() == topic, || A::new(topic.clone()));
            answer.cells_mut().extend(cells);
        }
    }
}

pub(super) fn find_or_add<T>(
    list: &mut Vec<T>,
    is_wanted: impl Fn(&T) -> bool,
    new: impl FnOnce() -> T,
) -> &mut T {
    let place = list.iter().position(is_wanted).unwrap_or_else(|| {
        list.push(new());
        list.len() - 1
    });
    &mut list[place]
}
