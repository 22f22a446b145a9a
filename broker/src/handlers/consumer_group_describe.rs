//! ConsumerGroupDescribe (key 69). A classic group is not found, and clients then ask again with
//! DescribeGroups.

use kafka_proto::Str;
use kafka_proto::messages::consumer_group_describe::ResponseGroup;
use kafka_proto::messages::{ConsumerGroupDescribeRequest, ConsumerGroupDescribeResponse};

use super::Context;
use super::group_requests::distinct;
use crate::Refusal;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: ConsumerGroupDescribeRequest,
) -> ConsumerGroupDescribeResponse {
    let with_operations = request.include_authorized_operations;
    let mut response = ConsumerGroupDescribeResponse::default();
    for id in distinct(request.group_ids, |id| id) {
        let entry = match describe(cx, &id).await {
            Ok(entry) => entry.authorized_operations(cx.group_operations(&id, with_operations)),
            Err(refusal) => {
                ResponseGroup::default().error_code(refusal.code()).error_message(refusal.message())
            }
        };
        response.groups.push(entry.group_id(id));
    }
    response
}

/// A group is not shown to a client that may not describe all of its topics.
async fn describe(cx: &Context<'_>, id: &Str) -> Result<ResponseGroup, Refusal> {
    let found =
        cx.in_named_group(Operation::Describe, id, |groups, _| groups.describe_consumer(cx, id));
    let group = found.await??;
    let assignments = group.members.iter().flat_map(|m| [&m.assignment, &m.target_assignment]);
    for topic in assignments.flat_map(|assignment| &assignment.topic_partitions) {
        cx.access().topic(Operation::Describe, &topic.topic_name)?;
    }
    Ok(group)
}
