//! ListPartitionReassignments (key 46). Kafka's topic tool asks this whenever it describes a topic.

use std::collections::HashSet;

use kafka_proto::messages::list_partition_reassignments::{ResponsePartition, ResponseTopic};
use kafka_proto::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let response = ListPartitionReassignmentsResponse::default();
    if let Err(code) = cx.access().cluster(Operation::Describe) {
        return response.error_code(code);
    }
    let wanted = request.topics.as_ref().map(|topics| {
        let each = topics.iter().flat_map(|topic| {
            topic.partition_indexes.iter().map(|&index| (topic.name.as_str(), index))
        });
        each.collect::<HashSet<_>>()
    });
    let topics = cx.broker.topics().into_iter().map(|topic| {
        let is_wanted =
            |index| wanted.as_ref().is_none_or(|it| it.contains(&(topic.name(), index)));
        let partitions = (0..).zip(topic.partitions()).filter(|&(index, _)| is_wanted(index));
        let moving = partitions
            .map(|(index, partition)| (index, partition.placement()))
            .filter(|(_, placement)| !placement.adding.is_empty() || !placement.removing.is_empty())
            .map(|(index, placement)| {
                ResponsePartition::default()
                    .partition_index(index)
                    .replicas(placement.replicas)
                    .adding_replicas(placement.adding)
                    .removing_replicas(placement.removing)
            });
        ResponseTopic::default().name(topic.name()).partitions(moving)
    });
    response.topics(topics.filter(|topic| !topic.partitions.is_empty()))
}
