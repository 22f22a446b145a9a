//! InitProducerId (key 22). A producer that is only idempotent gets a new id each time. From v3 a
//! transactional one can ask for the next epoch of the id that it has (KIP-360).

use kafka_proto::ErrorCode;
use kafka_proto::messages::{InitProducerIdRequest, InitProducerIdResponse};
use kafka_proto::record::Producer;

use super::Context;
use crate::access::Operation;
use crate::transactions::{Init, code_for};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let (producer, code) = match init(cx, request).await {
        Ok(producer) => (producer, ErrorCode::NONE),
        Err(code) => (Producer::NONE, code_for(cx.version(), 4, code)),
    };
    let response = InitProducerIdResponse::default().error_code(code);
    response.producer_id(producer.id).producer_epoch(producer.epoch)
}

async fn init(cx: &Context<'_>, request: InitProducerIdRequest) -> Result<Producer, ErrorCode> {
    match &request.transactional_id {
        Some(id) => cx.access().transaction(Operation::Write, id)?,
        None => cx.access().idempotence()?,
    }
    let held = match (request.producer_id, request.producer_epoch) {
        (-1, -1) => None,
        (-1, _) | (_, -1) => return Err(ErrorCode::INVALID_REQUEST),
        (id, epoch) => Some(Producer { id, epoch }),
    };
    let init = Init { timeout_ms: request.transaction_timeout_ms, held };
    match request.transactional_id {
        Some(id) => cx.broker.init_transactions(&id, init).await,
        None => Ok(Producer { id: cx.broker.producer_id_for_client().await?, epoch: 0 }),
    }
}
