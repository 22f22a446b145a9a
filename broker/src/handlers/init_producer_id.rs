//! InitProducerId (key 22), for idempotent producers. Each call gets a new id at epoch 0.

use kafka_proto::ErrorCode;
use kafka_proto::messages::{InitProducerIdRequest, InitProducerIdResponse};

use super::Context;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: InitProducerIdRequest,
) -> InitProducerIdResponse {
    let id = match request.transactional_id.as_deref() {
        Some("") => Err(ErrorCode::INVALID_REQUEST),
        Some(_) => Err(ErrorCode::COORDINATOR_NOT_AVAILABLE),
        None if (request.producer_id == -1) != (request.producer_epoch == -1) => {
            Err(ErrorCode::INVALID_REQUEST)
        }
        None => cx.broker.new_producer_id().await.map_err(|refusal| {
            tracing::warn!("cannot give a producer an id: {refusal}");
            // Of the codes that clients retry, this is the nearest.
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        }),
    };
    match id {
        Ok(id) => InitProducerIdResponse::default().producer_id(id),
        Err(code) => InitProducerIdResponse::default().error_code(code).producer_epoch(-1),
    }
}
