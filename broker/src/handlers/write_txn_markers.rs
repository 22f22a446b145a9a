//! WriteTxnMarkers (key 27), which other nodes' coordinators send. So does `kafka-transactions
//! abort`, which goes past the coordinator.

use kafka_proto::ErrorCode;
use kafka_proto::messages::common::{PartitionOutcome, TopicOutcome};
use kafka_proto::messages::write_txn_markers::{RequestMarker, ResponseMarker};
use kafka_proto::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_proto::record::{Marker, Outcome, Producer};

use super::Context;
use super::group_requests::{code_of, side_by_side};
use crate::access::Operation;
use crate::topics;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut places = Vec::new();
    for asked in &request.markers {
        for topic in &asked.topics {
            places.extend(topic.partition_indexes.iter().map(|&index| (asked, &topic.name, index)));
        }
    }
    let written = side_by_side(&places, |&(asked, topic, index)| write(cx, asked, topic, index));
    let mut codes = written.await.into_iter().map(code_of);

    let mut response = WriteTxnMarkersResponse::default();
    for asked in &request.markers {
        let mut entry = ResponseMarker::default().producer_id(asked.producer_id);
        for topic in &asked.topics {
            let outcomes = topic.partition_indexes.iter().zip(&mut codes).map(|(&index, code)| {
                PartitionOutcome::default().partition_index(index).error_code(code)
            });
            entry.topics.push(TopicOutcome::default().name(&topic.name).partitions(outcomes));
        }
        response.markers.push(entry);
    }
    response
}

async fn write(
    cx: &Context<'_>,
    asked: &RequestMarker,
    topic: &str,
    index: i32,
) -> Result<(), ErrorCode> {
    let as_operator = cx.access().quietly().cluster(Operation::Alter);
    as_operator.or_else(|_| cx.access().cluster(Operation::ClusterAction))?;
    let producer = Producer { id: asked.producer_id, epoch: asked.producer_epoch };
    if topics::is_own(topic) && cx.is_shut_out_of(topic) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    if producer.id < 0 || producer.epoch < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let outcome = if asked.transaction_result { Outcome::Commit } else { Outcome::Abort };
    let marker = Marker { outcome, coordinator_epoch: asked.coordinator_epoch };
    cx.broker.write_marker(topic, index, producer, marker).await
}
