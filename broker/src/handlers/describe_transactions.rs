//! DescribeTransactions (key 65).

use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::messages::describe_transactions::ResponseTransaction;
use kafka_proto::messages::{DescribeTransactionsRequest, DescribeTransactionsResponse};

use super::Context;
use super::group_requests::distinct;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeTransactionsRequest,
) -> DescribeTransactionsResponse {
    let mut response = DescribeTransactionsResponse::default();
    let is_visible = |topic: &TopicPartitions| {
        cx.access().quietly().topic(Operation::Describe, &topic.topic).is_ok()
    };
    for id in distinct(request.transactional_ids, |id| id) {
        let entry = ResponseTransaction::default().transactional_id(&id);
        let found = match cx.access().transaction(Operation::Describe, &id) {
            Ok(()) => cx.broker.transaction(&id).await,
            Err(code) => Err(code),
        };
        response.transaction_states.push(match found {
            Ok(known) => entry
                .transaction_state(known.status.name())
                .transaction_timeout_ms(known.timeout_ms)
                .transaction_start_time_ms(known.started_ms)
                .producer_id(known.producer.id)
                .producer_epoch(known.producer.epoch)
                .topics(known.partitions.by_topic().into_iter().filter(is_visible)),
            Err(code) => entry.error_code(code),
        });
    }
    response
}
