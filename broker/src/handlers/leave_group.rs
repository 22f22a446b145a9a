//! LeaveGroup (key 13). From v3 it removes any number of members, each with its own outcome.

use kafka_proto::messages::leave_group::{RequestMember, ResponseMember};
use kafka_proto::messages::{LeaveGroupRequest, LeaveGroupResponse};

use super::Context;
use super::group_requests::code_of;
use crate::access::Operation;

pub(super) async fn handle(cx: &Context<'_>, request: LeaveGroupRequest) -> LeaveGroupResponse {
    let (id, is_single) = (&request.group_id, cx.version() < 3);
    let members = match is_single {
        true => vec![RequestMember::default().member_id(request.member_id)],
        false => request.members,
    };
    let left =
        cx.in_named_group(Operation::Read, id, |groups, step| groups.leave(step, cx, id, &members));
    let response = LeaveGroupResponse::default();
    match left.await {
        Err(code) => response.error_code(code),
        Ok(outcomes) if is_single => response.error_code(code_of(outcomes[0])),
        Ok(outcomes) => {
            response.members(members.into_iter().zip(outcomes).map(|(member, outcome)| {
                ResponseMember::default()
                    .member_id(member.member_id)
                    .group_instance_id(member.group_instance_id)
                    .error_code(code_of(outcome))
            }))
        }
    }
}
