//! FindCoordinator (key 10). From v4 one request asks about several keys (KIP-699).
//!
//! Kafka answers the first such request with an error, and creates the coordinator's topic behind
//! it. We create it first, which saves the client a round of retries.

use kafka_proto::messages::find_coordinator::{Coordinator, GROUP, TRANSACTION};
use kafka_proto::messages::{FindCoordinatorRequest, FindCoordinatorResponse};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use super::brokers::Reachable;
use crate::Refusal;
use crate::access::Operation;
use crate::error::refuse;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: FindCoordinatorRequest,
) -> FindCoordinatorResponse {
    let mut response = FindCoordinatorResponse::default();
    if cx.version() < 4 {
        let found = find(cx, request.key_type, &request.key).await;
        let response = response.node_id(found.node_id).host(found.host).port(found.port);
        return response.error_code(found.error_code).error_message(found.error_message);
    }
    for key in request.coordinator_keys {
        response.coordinators.push(find(cx, request.key_type, &key).await.key(key));
    }
    response
}

async fn find(cx: &Context<'_>, key_type: i8, key: &Str) -> Coordinator {
    let entry = Coordinator::default();
    let found = node_for(cx, key_type, key).await.and_then(|node| {
        let found = cx.brokers().into_iter().find(|broker| broker.id == node);
        found.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE.into())
    });
    match found {
        Ok(Reachable { id, address, .. }) => {
            entry.node_id(id).host(&address.host).port(i32::from(address.port))
        }
        Err(refusal) => {
            entry.node_id(-1).port(-1).error_code(refusal.code()).error_message(refusal.message())
        }
    }
}

async fn node_for(cx: &Context<'_>, key_type: i8, key: &Str) -> Result<i32, Refusal> {
    let broker = cx.broker;
    match key_type {
        GROUP => {
            cx.access().group(Operation::Describe, key)?;
            Ok(broker.groups.node_for(broker, key).await?)
        }
        TRANSACTION => {
            cx.access().transaction(Operation::Describe, key)?;
            Ok(broker.transactions.coordinator.node_for(broker, key).await?)
        }
        _ => refuse!(INVALID_REQUEST, "only groups and transactions have coordinators here"),
    }
}
