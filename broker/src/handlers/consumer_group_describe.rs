//! ConsumerGroupDescribe (key 69). A classic group is not found, and clients then ask again with
//! DescribeGroups.

use kafka_proto::messages::consumer_group_describe::ResponseGroup;
use kafka_proto::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::Context;
use super::group_requests::{distinct, group_operations};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let operations = group_operations(request.include_authorized_operations);
    let mut response = ConsumerGroupDescribeResponse::default();
    for id in distinct(request.group_ids, |id| id) {
        let found = cx.in_named_group(&id, |groups, _| groups.describe_consumer(&**cx.broker, &id));
        let entry = match found.await.unwrap_or_else(|code| Err(code.into())) {
            Ok(entry) => entry.authorized_operations(operations),
            Err(refusal) => {
                ResponseGroup::default().error_code(refusal.code()).error_message(refusal.message())
            }
        };
        response.groups.push(entry.group_id(id));
    }
    response
}
