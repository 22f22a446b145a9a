//! AddOffsetsToTxn (key 25).

use kafka_proto::ErrorCode;
use kafka_proto::messages::{AddOffsetsToTxnRequest, AddOffsetsToTxnResponse};
use kafka_proto::record::Producer;

use super::Context;
use crate::access::Operation;
use crate::transactions::{OFFSETS_TOPIC, Partitions, Protocol, code_for};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: AddOffsetsToTxnRequest,
) -> AddOffsetsToTxnResponse {
    let code = add(cx, &request).await.err().unwrap_or_default();
    AddOffsetsToTxnResponse::default().error_code(code_for(cx.version(), 2, code))
}

async fn add(cx: &Context<'_>, request: &AddOffsetsToTxnRequest) -> Result<bool, ErrorCode> {
    cx.access().transaction(Operation::Write, &request.transactional_id)?;
    cx.access().group(Operation::Read, &request.group_id)?;
    let producer = Producer { id: request.producer_id, epoch: request.producer_epoch };
    let index = cx.broker.offsets_partition_for(&request.group_id).await?;
    let added = Partitions::from_iter([(OFFSETS_TOPIC.into(), index)]);
    cx.broker.add_to_transaction(&request.transactional_id, producer, &added, Protocol::V1).await
}
