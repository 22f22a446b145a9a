//! OffsetFetch (key 9). From v2 it can ask for all of a group's offsets, from v7 for only those
//! that no transaction is about to replace (KIP-447), and from v8 about several groups (KIP-709).

use kafka_proto::ErrorCode;
use kafka_proto::messages::offset_fetch::{
    RequestGroup, RequestTopic, ResponseGroup, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Context;
use super::group_requests::distinct;

pub(super) async fn handle(cx: &Context<'_>, request: OffsetFetchRequest) -> OffsetFetchResponse {
    let (mut response, require_stable) = (OffsetFetchResponse::default(), request.require_stable);
    if cx.version() < 8 {
        let group = RequestGroup::default().group_id(request.group_id).topics(request.topics);
        return match fetch(cx, &group, require_stable).await {
            Ok(topics) => response.topics(topics),
            Err(code) if cx.version() >= 2 => response.error_code(code),
            Err(code) => response.topics(group.topics.iter().flatten().map(|t| refused(t, code))),
        };
    }
    for group in distinct(request.groups, |group| &group.group_id) {
        let entry = ResponseGroup::default().group_id(&group.group_id);
        response.groups.push(match fetch(cx, &group, require_stable).await {
            Ok(topics) => entry.topics(topics),
            Err(code) => entry.error_code(code),
        });
    }
    response
}

async fn fetch(
    cx: &Context<'_>,
    group: &RequestGroup,
    require_stable: bool,
) -> Result<Vec<ResponseTopic>, ErrorCode> {
    let (broker, id) = (cx.broker, &group.group_id);
    broker.in_group(id, |groups, _| groups.fetch(&**broker, group, require_stable)).await?
}

fn refused(topic: &RequestTopic, code: ErrorCode) -> ResponseTopic {
    let entry = ResponsePartition::default().committed_offset(-1).metadata("").error_code(code);
    let entries = topic.partition_indexes.iter().map(|&index| entry.clone().partition_index(index));
    ResponseTopic::default().name(&topic.name).partitions(entries)
}
