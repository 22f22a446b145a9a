//! AddPartitionsToTxn (key 24). Clients send v3 and below. From v4 it is for brokers, carries
//! several transactions, and can ask for a check alone (KIP-890).

use kafka_proto::messages::add_partitions_to_txn::{
    RequestTransaction, ResponsePartition, ResponseTopic, ResponseTransaction,
};
use kafka_proto::messages::{AddPartitionsToTxnRequest, AddPartitionsToTxnResponse};
use kafka_proto::record::Producer;
use kafka_proto::{ErrorCode, Str};

use super::Context;
use super::group_requests::side_by_side;
use crate::access::Operation;
use crate::transactions::{OFFSETS_TOPIC, Partitions, Protocol, code_for};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: AddPartitionsToTxnRequest,
) -> AddPartitionsToTxnResponse {
    let mut response = AddPartitionsToTxnResponse::default();
    if cx.version() < 4 {
        let only = RequestTransaction::default()
            .transactional_id(request.v3_and_below_transactional_id)
            .producer_id(request.v3_and_below_producer_id)
            .producer_epoch(request.v3_and_below_producer_epoch)
            .topics(request.v3_and_below_topics);
        response.results_by_topic_v3_and_below =
            match cx.access().transaction(Operation::Write, &only.transactional_id) {
                Ok(()) => add(cx, &only).await,
                Err(code) => entries(&only, |_, _| code),
            };
    } else if let Err(code) = cx.access().cluster(Operation::ClusterAction) {
        return response.error_code(code);
    }
    let results = side_by_side(&request.transactions, |asked| add(cx, asked)).await;
    for (asked, results) in request.transactions.into_iter().zip(results) {
        let entry = ResponseTransaction::default().topic_results(results);
        response.results_by_transaction.push(entry.transactional_id(asked.transactional_id));
    }
    response
}

/// Adds all of the partitions or none.
async fn add(cx: &Context<'_>, asked: &RequestTransaction) -> Vec<ResponseTopic> {
    let named = asked.topics.iter().flat_map(|t| t.partitions.iter().map(|&i| (t.name.clone(), i)));
    let partitions: Partitions = named.collect();
    if partitions.iter().any(|(topic, index)| check(cx, &topic, index).is_err()) {
        return entries(asked, |topic, index| {
            check(cx, topic, index).err().unwrap_or(ErrorCode::OPERATION_NOT_ATTEMPTED)
        });
    }
    let id = &asked.transactional_id;
    let producer = Producer { id: asked.producer_id, epoch: asked.producer_epoch };
    let refused = if cx.version() >= 4 {
        // A broker adds partitions only for a producer that does not add them itself.
        let protocol = if asked.verify_only { Protocol::V1 } else { Protocol::V2 };
        cx.broker.admit_here(id, producer, &partitions, protocol).await
    } else {
        let added = cx.broker.add_to_transaction(id, producer, &partitions, Protocol::V1).await;
        added.map(|_| Partitions::default())
    };
    entries(asked, |topic, index| match &refused {
        Ok(refused) if refused.contains(topic, index) => ErrorCode::TRANSACTION_ABORTABLE,
        Ok(_) => ErrorCode::NONE,
        Err(code) => code_for(cx.version(), 2, *code),
    })
}

fn check(cx: &Context<'_>, topic: &str, index: i32) -> Result<(), ErrorCode> {
    // A marker is a write, which an internal topic takes only on behalf of a group.
    if cx.is_shut_out_of(topic) && (cx.version() < 4 || topic != OFFSETS_TOPIC) {
        return Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    }
    if cx.version() < 4 {
        cx.access().topic(Operation::Write, topic)?;
    }
    cx.broker.topics.by_name(topic)?.any_partition(index).map(drop)
}

fn entries(
    asked: &RequestTransaction,
    code_of: impl Fn(&Str, i32) -> ErrorCode,
) -> Vec<ResponseTopic> {
    let entries = asked.topics.iter().map(|topic| {
        let results = topic.partitions.iter().map(|&index| {
            let code = code_of(&topic.name, index);
            ResponsePartition::default().partition_index(index).partition_error_code(code)
        });
        ResponseTopic::default().name(&topic.name).results_by_partition(results)
    });
    entries.collect()
}
