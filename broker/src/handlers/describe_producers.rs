//! DescribeProducers (key 61).

use std::collections::HashSet;

use kafka_proto::messages::describe_producers::{ProducerState, ResponsePartition, ResponseTopic};
use kafka_proto::messages::{DescribeProducersRequest, DescribeProducersResponse};
use log_store::ActiveProducer;

use super::Context;
use crate::access::Operation;
use crate::topics;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeProducersRequest,
) -> DescribeProducersResponse {
    let mut response = DescribeProducersResponse::default();
    // A partition may have thousands of producers, so a repeat must not get them again.
    let mut seen = HashSet::new();
    for mut topic in request.topics {
        topic.partition_indexes.retain(|&index| seen.insert((topic.name.clone(), index)));
        let mut entries = ResponseTopic::default().name(&topic.name);
        let admitted = topics::check_name(&topic.name)
            .and_then(|()| Ok(cx.access().topic(Operation::Read, &topic.name)?));
        for index in topic.partition_indexes {
            let found = match admitted.clone() {
                Ok(()) => cx.broker.producers_of(&topic.name, index).await,
                Err(refusal) => Err(refusal),
            };
            let entry = ResponsePartition::default().partition_index(index);
            entries.partitions.push(match found {
                Ok(producers) => entry.active_producers(producers.iter().map(describe)),
                Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
            });
        }
        response.topics.push(entries);
    }
    response
}

fn describe(active: &ActiveProducer) -> ProducerState {
    ProducerState::default()
        .producer_id(active.producer.id)
        .producer_epoch(i32::from(active.producer.epoch))
        .last_sequence(active.last_sequence)
        .last_timestamp(active.last_timestamp)
        .coordinator_epoch(active.coordinator_epoch)
        .current_txn_start_offset(active.open_transaction.unwrap_or(-1))
}
