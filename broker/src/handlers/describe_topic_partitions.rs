//! DescribeTopicPartitions (key 75): what Metadata says of topics, a page at a time (KIP-966).

use std::collections::BTreeSet;

use kafka_proto::messages::describe_topic_partitions::{Cursor, ResponsePartition, ResponseTopic};
use kafka_proto::messages::{
    DescribeTopicPartitionsRequest, DescribeTopicPartitionsResponse, metadata,
};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use crate::access::{Operation, ResourceType};
use crate::topics;

const MAX_PAGE: i32 = 2000;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeTopicPartitionsRequest,
) -> DescribeTopicPartitionsResponse {
    let named: BTreeSet<Str> = request.topics.iter().map(|topic| topic.name.clone()).collect();
    let mut response = DescribeTopicPartitionsResponse::default();
    if let Some(cursor) = &request.cursor
        && (cursor.partition_index < 0 || !(named.is_empty() || named.contains(&cursor.topic_name)))
    {
        let refused =
            |name| ResponseTopic::default().name(name).error_code(ErrorCode::INVALID_REQUEST);
        return response.topics(named.into_iter().map(refused));
    }
    let (access, from) = (cx.access(), request.cursor.unwrap_or_default());
    let mut names = BTreeSet::<Str>::new();
    if named.is_empty() {
        names.extend(super::metadata::visible(cx).map(|topic| topic.name().into()));
    }
    for name in named.into_iter().filter(|name| *name >= from.topic_name) {
        match access.topic(Operation::Describe, &name) {
            Ok(()) => _ = names.insert(name),
            Err(code) => response.topics.push(ResponseTopic::default().name(name).error_code(code)),
        }
    }

    let mut room = request.response_partition_limit.clamp(1, MAX_PAGE) as usize;
    for name in names.range::<Str, _>(&from.topic_name..) {
        let next_page = |index: usize| {
            Some(Cursor::default().topic_name(name.clone()).partition_index(index as i32))
        };
        if room == 0 {
            response.next_cursor = next_page(0);
            break;
        }
        let entry = ResponseTopic::default()
            .name(name.clone())
            .topic_authorized_operations(access.operations(ResourceType::Topic, name));
        let Some(topic) = cx.broker.topic(name) else {
            response.topics.push(entry.error_code(match topics::check_name(name) {
                Ok(()) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
                Err(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            }));
            continue;
        };
        let described = super::metadata::describe(&topic, &cx.brokers());
        let first = if *name == from.topic_name { from.partition_index as usize } else { 0 };
        let page = described.partitions.into_iter().skip(first).take(room).map(translate);
        let entry = entry.topic_id(topic.id()).is_internal(described.is_internal).partitions(page);
        let (listed, end) = (entry.partitions.len(), first + entry.partitions.len());
        response.topics.push(entry);
        room -= listed;
        if end < topic.partitions().len() {
            response.next_cursor = next_page(end);
            break;
        }
    }
    response
}

fn translate(partition: metadata::ResponsePartition) -> ResponsePartition {
    let mut entry = ResponsePartition::default()
        .partition_index(partition.partition_index)
        .leader_id(partition.leader_id)
        .leader_epoch(partition.leader_epoch)
        .replica_nodes(partition.replica_nodes)
        .isr_nodes(partition.isr_nodes)
        .offline_replicas(partition.offline_replicas);
    (entry.eligible_leader_replicas, entry.last_known_elr) = (Some(Vec::new()), Some(Vec::new()));
    entry
}
