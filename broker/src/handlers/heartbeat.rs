//! Heartbeat (key 12). From v3 a static member also sends its instance id (KIP-345).

use kafka_proto::messages::{HeartbeatRequest, HeartbeatResponse};

use super::Context;
use super::group_requests::code_of;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: HeartbeatRequest) -> HeartbeatResponse {
    let outcome = cx.in_named_group(Operation::Read, &request.group_id, |groups, step| {
        groups.heartbeat(step, cx, &request)
    });
    HeartbeatResponse::default().error_code(code_of(outcome.await.flatten()))
}
