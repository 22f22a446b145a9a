//! Groups over the wire. What needs no socket and no disk is tested beside the state machine.

mod admin;
mod durability;
mod members;
mod transactions;
mod watching;

use std::time::Duration;

use bytes::Bytes;
use kafka_client::Connection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::messages::sync_group::RequestAssignment;
use kafka_proto::messages::{
    ConsumerGroupHeartbeatRequest, HeartbeatRequest, JoinGroupRequest, JoinGroupResponse,
    ListGroupsRequest, OffsetCommitRequest, OffsetFetchRequest, SyncGroupRequest, offset_commit,
    offset_fetch,
};

use crate::support::*;

pub(crate) const SESSION: Duration = Duration::from_secs(10);
pub(crate) const OFFSETS: &str = "__consumer_offsets";
const OFFSETS_LOG: &str = "__consumer_offsets-0";

fn commit_request(group: &str, offsets: &[(&str, i32, i64)]) -> OffsetCommitRequest {
    let topics = offsets.iter().map(|&(topic, index, offset)| {
        let entry = offset_commit::RequestPartition::default().partition_index(index);
        offset_commit::RequestTopic::default()
            .name(topic)
            .partitions([entry.committed_offset(offset)])
    });
    OffsetCommitRequest::default().group_id(group).topics(topics)
}

/// Commits in partition 0 of `t`, from outside the group.
pub(crate) async fn commit(client: &Connection, group: &str, offset: i64) -> Result<(), ErrorCode> {
    let answer = client.call(&commit_request(group, &[("t", 0, offset)])).await.unwrap();
    answer.topics[0].partitions[0].error_code.into_result()
}

pub(crate) fn offset_request(group: &str) -> OffsetFetchRequest {
    let topics = [offset_fetch::RequestTopic::default().name("t").partition_indexes([0])];
    let entry = offset_fetch::RequestGroup::default().group_id(group).topics(topics.clone());
    OffsetFetchRequest::default().group_id(group).topics(topics).groups([entry])
}

pub(crate) async fn offset_by(
    client: &Connection,
    request: OffsetFetchRequest,
) -> Result<i64, ErrorCode> {
    let group = client.call(&request).await.unwrap().groups.remove(0);
    group.error_code.into_result()?;
    let entry = &group.topics[0].partitions[0];
    entry.error_code.into_result().map(|()| entry.committed_offset)
}

/// The offset in partition 0 of `t`.
pub(crate) async fn offset(client: &Connection, group: &str) -> Result<i64, ErrorCode> {
    offset_by(client, offset_request(group)).await
}

pub(crate) fn join_request(group: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .group_id(group)
        .session_timeout_ms(SESSION.as_millis() as i32)
        .rebalance_timeout_ms(60_000)
        .protocol_type("consumer")
        .protocols([RequestProtocol::default().name("range").metadata(Bytes::from("wish"))])
}

fn sync_request(group: &str, member: &JoinGroupResponse) -> SyncGroupRequest {
    let share = RequestAssignment::default().member_id(&member.member_id);
    SyncGroupRequest::default()
        .group_id(group)
        .generation_id(member.generation_id)
        .member_id(&member.member_id)
        .protocol_type("consumer")
        .protocol_name("range")
        .assignments([share.assignment(Bytes::from("share"))])
}

/// Makes a stable classic group of one.
pub(crate) async fn lone_member(client: &Connection, group: &str) -> JoinGroupResponse {
    let member = client.call_at(3, &join_request(group)).await.unwrap();
    assert_eq!(client.call(&sync_request(group, &member)).await.unwrap().assignment, "share");
    member
}

pub(crate) fn heartbeat_request(group: &str, member: &JoinGroupResponse) -> HeartbeatRequest {
    let request = HeartbeatRequest::default().group_id(group).member_id(&member.member_id);
    request.generation_id(member.generation_id)
}

pub(crate) fn staying(group: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default().group_id(group).member_id("m").member_epoch(epoch)
}

pub(crate) fn joining(group: &str) -> ConsumerGroupHeartbeatRequest {
    let request = staying(group, 0).rebalance_timeout_ms(60_000);
    request.subscribed_topic_names(["t"]).topic_partitions(Vec::new())
}

/// The id and the state of each group that is listed.
async fn listed(client: &Connection, request: ListGroupsRequest) -> Vec<String> {
    let answer = client.call(&request).await.unwrap();
    assert_eq!(answer.error_code, ErrorCode::NONE);
    answer.groups.iter().map(|group| format!("{} {}", group.group_id, group.group_state)).collect()
}

pub(crate) async fn states(client: &Connection) -> Vec<String> {
    listed(client, ListGroupsRequest::default()).await
}
