//! JoinGroup (key 11). From v4 a new member is first sent back with an id (KIP-394), from v5 it may
//! be static (KIP-345), and from v9 a static leader can be told to keep its assignment (KIP-814).

use kafka_proto::ErrorCode;
use kafka_proto::messages::{JoinGroupRequest, JoinGroupResponse};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, mut request: JoinGroupRequest) -> JoinGroupResponse {
    if request.rebalance_timeout_ms == -1 {
        request.rebalance_timeout_ms = request.session_timeout_ms;
    }
    let (group_id, member_id) = (request.group_id.clone(), request.member_id.clone());
    let caller = cx.caller();
    let joining = cx.in_named_group(Operation::Read, &group_id, |groups, step| {
        groups.join(step, cx, &caller, request)
    });
    let refused = |code| match code {
        ErrorCode::GROUP_AUTHORIZATION_FAILED => JoinGroupResponse::default().error_code(code),
        _ => JoinGroupResponse::default().member_id(member_id).error_code(code),
    };
    cx.parked(joining.await).await.unwrap_or_else(refused)
}
