//! DescribeGroups (key 15), for classic groups. Any other is `Dead`, and from v6 also an error
//! (KIP-1043).

use kafka_proto::messages::describe_groups::ResponseGroup;
use kafka_proto::messages::{DescribeGroupsRequest, DescribeGroupsResponse};

use super::Context;
use super::group_requests::distinct;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeGroupsRequest,
) -> DescribeGroupsResponse {
    let mut response = DescribeGroupsResponse::default();
    for id in distinct(request.groups, |id| id) {
        let dead = ResponseGroup::default().group_state("Dead");
        let operations = cx.group_operations(&id, request.include_authorized_operations);
        let found = cx.in_group(Operation::Describe, &id, |groups, _| groups.describe_classic(&id));
        let entry = match found.await {
            Ok(Ok(entry)) => entry.authorized_operations(operations),
            Ok(Err(_)) if cx.version() < 6 => dead.authorized_operations(operations),
            Ok(Err(refusal)) => dead.error_code(refusal.code()).error_message(refusal.message()),
            Err(code) => ResponseGroup::default().error_code(code),
        };
        response.groups.push(entry.group_id(id));
    }
    response
}
