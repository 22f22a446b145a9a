//! WriteTxnMarkers (key 27), which `kafka-transactions abort` sends. It goes past the coordinator.

use kafka_proto::ErrorCode;
use kafka_proto::messages::common::{PartitionOutcome, TopicOutcome};
use kafka_proto::messages::write_txn_markers::{RequestMarker, ResponseMarker};
use kafka_proto::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};
use kafka_proto::record::{Marker, Outcome, Producer};

use super::Context;
use crate::access::Operation;
use crate::topics;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let mut response = WriteTxnMarkersResponse::default();
    for asked in request.markers {
        let mut entry = ResponseMarker::default().producer_id(asked.producer_id);
        for topic in &asked.topics {
            let mut outcomes = TopicOutcome::default().name(&topic.name);
            for &index in &topic.partition_indexes {
                let code = write(cx, &asked, &topic.name, index).await.err().unwrap_or_default();
                let outcome = PartitionOutcome::default().partition_index(index).error_code(code);
                outcomes.partitions.push(outcome);
            }
            entry.topics.push(outcomes);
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
    if topics::is_own(topic) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    if producer.id < 0 || producer.epoch < 0 {
        return Err(ErrorCode::INVALID_REQUEST);
    }
    let outcome = if asked.transaction_result { Outcome::Commit } else { Outcome::Abort };
    let marker = Marker { outcome, coordinator_epoch: asked.coordinator_epoch };
    cx.broker.write_marker(topic, index, producer, marker).await
}
