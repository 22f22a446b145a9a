//! SyncGroup (key 14). From v5 a member must say which protocol it believes in (KIP-559).

use kafka_proto::ErrorCode;
use kafka_proto::messages::{SyncGroupRequest, SyncGroupResponse};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: SyncGroupRequest) -> SyncGroupResponse {
    let refused = |code| SyncGroupResponse::default().error_code(code);
    if cx.version() >= 5 && (request.protocol_type.is_none() || request.protocol_name.is_none()) {
        return refused(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
    }
    let group_id = request.group_id.clone();
    let syncing = cx
        .in_named_group(Operation::Read, &group_id, |groups, step| groups.sync(step, cx, request));
    cx.parked(syncing.await).await.unwrap_or_else(refused)
}
