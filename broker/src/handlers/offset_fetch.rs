//! OffsetFetch (key 9). From v2 it can ask for all of a group's offsets, from v7 for only those
//! that no transaction is about to replace (KIP-447), and from v8 about several groups (KIP-709).

use kafka_proto::ErrorCode;
use kafka_proto::messages::offset_fetch::{
    RequestGroup, RequestTopic, ResponseGroup, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{OffsetFetchRequest, OffsetFetchResponse};

use super::Context;
use super::group_requests::distinct;
use crate::access::Operation;
use crate::groups::Groups;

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
    cx.access().group(Operation::Describe, &group.group_id)?;
    let read = |groups: &mut Groups, _: &mut _| groups.fetch(cx, group, require_stable);
    // Exactly once rests on a stable offset, so one must not come from a node that has been replaced.
    let fetched = match require_stable {
        true => cx.broker.surely_in_group(&group.group_id, read).await,
        false => cx.broker.in_group(&group.group_id, read).await,
    };
    let mut topics = match fetched {
        Ok(topics) => topics?,
        Err(code) => return Err(retriable(cx, &group.group_id, code).await),
    };
    // A topic that is denied gets an error if the client has named it, and is otherwise left out.
    let is_named = group.topics.is_some();
    let access = if is_named { cx.access() } else { cx.access().quietly() };
    topics.retain_mut(|topic| {
        let Err(code) = access.topic(Operation::Describe, &topic.name) else { return true };
        topic.partitions.iter_mut().for_each(|entry| *entry = refusal(entry.partition_index, code));
        is_named
    });
    Ok(topics)
}

/// After either of these codes librdkafka neither asks again nor reads the partitions, until its
/// next rebalance. So they are for when the group may have gone elsewhere. While it is still here,
/// its shard is loaded again when it can be.
async fn retriable(cx: &Context<'_>, group_id: &str, code: ErrorCode) -> ErrorCode {
    let broker = cx.broker;
    let is_still_here = match broker.cluster() {
        Some(cluster) if cluster.is_in_touch() => {
            broker.groups.node_for(broker, group_id).await == Ok(broker.identity.node_id)
        }
        cluster => cluster.is_none(),
    };
    match code {
        ErrorCode::NOT_COORDINATOR | ErrorCode::COORDINATOR_NOT_AVAILABLE if is_still_here => {
            ErrorCode::COORDINATOR_LOAD_IN_PROGRESS
        }
        other => other,
    }
}

fn refused(topic: &RequestTopic, code: ErrorCode) -> ResponseTopic {
    let entries = topic.partition_indexes.iter().map(|&index| refusal(index, code));
    ResponseTopic::default().name(&topic.name).partitions(entries)
}

fn refusal(index: i32, code: ErrorCode) -> ResponsePartition {
    let entry = ResponsePartition::default().partition_index(index).error_code(code);
    entry.committed_offset(-1).metadata("")
}
