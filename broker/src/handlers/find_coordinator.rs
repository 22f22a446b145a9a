//! FindCoordinator (key 10). From v4 one request asks about several keys (KIP-699).
//!
//! There is no coordinator to find. The API is served because librdkafka compresses with lz4 only
//! if v0 is on offer.

use kafka_proto::messages::find_coordinator::Coordinator;
use kafka_proto::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_proto::{ErrorCode, Str};

use super::Context;

pub(super) async fn handle(
    _: &Context<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let code = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    let message = Some(Str::from("this broker has no consumer groups or transactions"));
    let coordinators = request.coordinator_keys.into_iter().map(|key| {
        Coordinator::default()
            .key(key)
            .node_id(-1)
            .port(-1)
            .error_code(code)
            .error_message(message.clone())
    });
    let response = FindCoordinatorResponse::default().coordinators(coordinators);
    response.node_id(-1).port(-1).error_code(code).error_message(message)
}
