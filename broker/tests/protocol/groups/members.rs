use kafka_proto::ApiKey;
use kafka_proto::messages::leave_group::RequestMember;
use kafka_proto::messages::{FindCoordinatorRequest, LeaveGroupRequest, find_coordinator};

use super::*;

/// `version`, or the nearest that the API has.
fn near(version: i16, api: ApiKey) -> i16 {
    version.clamp(*api.versions().start(), *api.versions().end())
}

#[tokio::test]
async fn the_first_request_finds_either_coordinator_and_only_then_is_its_topic_made() {
    let node = Node::with_topic(&[]).await;
    assert_eq!(states(&node.client).await, [""; 0]);
    let kinds = [
        (find_coordinator::GROUP, OFFSETS),
        (find_coordinator::TRANSACTION, "__transaction_state"),
    ];
    for (key_type, topic) in kinds {
        assert!(node.broker.topic(topic).is_none());
        let request = FindCoordinatorRequest::default().key_type(key_type);
        let request = request.key("a").coordinator_keys(["a", "b"]);
        let single = node.client.call_at(3, &request).await.unwrap();
        assert_eq!((single.error_code, single.port), (ErrorCode::NONE, node.address.port().into()));
        let several = node.client.call(&request).await.unwrap().coordinators;
        assert_eq!(
            Vec::from_iter(several.iter().map(|c| (&*c.key, c.node_id))),
            [("a", 1), ("b", 1)]
        );
        assert!(node.broker.topic(topic).unwrap().config().cleanup_policy.compact);
    }
    let unknown = FindCoordinatorRequest::default().key_type(9);
    let refused = node.client.call_at(3, &unknown).await.unwrap();
    assert_eq!((refused.error_code, refused.node_id), (ErrorCode::INVALID_REQUEST, -1));
}

#[tokio::test]
async fn a_member_joins_commits_and_leaves_in_every_version() {
    let node = Node::with_topic(&[]).await;
    let client = &node.client;
    for version in 0..=9 {
        let (group, at) = (&format!("v{version}"), |api| near(version, api));
        let mut member = client.call_at(version, &join_request(group)).await.unwrap();
        if version >= 4 {
            assert_eq!(member.error_code, ErrorCode::MEMBER_ID_REQUIRED);
            let again = join_request(group).member_id(member.member_id);
            member = client.call_at(version, &again).await.unwrap();
        }
        assert_eq!(member.members[0].metadata, "wish");
        let synced = client.call_at(at(ApiKey::SyncGroup), &sync_request(group, &member)).await;
        assert_eq!(synced.unwrap().assignment, "share");
        let beat = client.call_at(at(ApiKey::Heartbeat), &heartbeat_request(group, &member)).await;
        assert_eq!(beat.unwrap().error_code, ErrorCode::NONE);

        for expected in [-1, 7] {
            let fetched = client.call_at(at(ApiKey::OffsetFetch), &offset_request(group)).await;
            let fetched = fetched.unwrap();
            let topics = fetched.groups.first().map_or(&fetched.topics, |group| &group.topics);
            let entry = &topics[0].partitions[0];
            // Some clients fail on a null note.
            assert_eq!((entry.committed_offset, entry.metadata.as_deref()), (expected, Some("")));
            let commit = commit_request(group, &[("t", 0, 7)]).member_id(&member.member_id);
            let commit = commit.generation_id_or_member_epoch(member.generation_id);
            client.call_at(at(ApiKey::OffsetCommit), &commit).await.unwrap();
        }

        let leave = LeaveGroupRequest::default().group_id(group).member_id(&member.member_id);
        let leave = leave.members([RequestMember::default().member_id(&member.member_id)]);
        for expected in [ErrorCode::NONE, ErrorCode::UNKNOWN_MEMBER_ID] {
            let left = client.call_at(at(ApiKey::LeaveGroup), &leave).await.unwrap();
            assert_eq!(left.members.first().map_or(left.error_code, |m| m.error_code), expected);
        }
    }
}

#[tokio::test]
async fn every_partition_of_a_commit_gets_its_own_answer() {
    let node = Node::with_topic(&[]).await;
    let request = commit_request("g", &[("nope", 0, 1), ("t", 0, 2), ("t", 2, 3), ("t", -1, 4)]);
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    for (epoch, known) in [(5, ErrorCode::GROUP_ID_NOT_FOUND), (-1, ErrorCode::NONE)] {
        let request = request.clone().generation_id_or_member_epoch(epoch);
        let topics = node.client.call(&request).await.unwrap().topics;
        let codes = Vec::from_iter(topics.iter().map(|topic| topic.partitions[0].error_code));
        assert_eq!(codes, [unknown, known, unknown, unknown]);
    }
    let all = OffsetFetchRequest::default().group_id("g").topics(None);
    let topics = node.client.call_at(7, &all).await.unwrap().topics;
    assert_eq!((topics.len(), topics[0].partitions.len()), (1, 1));
}

#[tokio::test]
async fn members_need_a_group_id_and_offsets_do_not() {
    let node = Node::with_topic(&[]).await;
    let refused = node.client.call(&join_request("")).await.unwrap();
    assert_eq!(refused.error_code, ErrorCode::INVALID_GROUP_ID);
    assert_eq!(commit(&node.client, "", 3).await, Ok(()));
    assert_eq!(offset(&node.client, "").await, Ok(3));
}

#[tokio::test]
async fn moving_the_clock_releases_a_parked_join_with_no_other_request() {
    let node = Node::with_topic(&[]).await;
    lone_member(&node.client, "g").await;
    let newcomer = node.connect().await;
    let parked = newcomer.send(3, &join_request("g")).await.unwrap();
    eventually(async || states(&node.client).await == ["g PreparingRebalance"]).await;
    node.setup.clock.advance(SESSION);
    let joined = tokio::time::timeout(PATIENCE, parked).await.unwrap().unwrap();
    assert_eq!((joined.generation_id, joined.members.len()), (2, 1));
}

#[tokio::test]
async fn a_parked_join_is_answered_when_the_broker_stops() {
    let node = Node::with_topic(&[]).await;
    lone_member(&node.client, "g").await;
    let newcomer = node.connect().await;
    let parked = newcomer.send(3, &join_request("g")).await.unwrap();
    eventually(async || states(&node.client).await == ["g PreparingRebalance"]).await;
    node.stop().await;
    assert_eq!(parked.await.unwrap().error_code, ErrorCode::NOT_COORDINATOR);
}

#[tokio::test]
async fn a_consumer_gets_its_partitions_at_once_and_new_ones_at_its_next_heartbeat() {
    let node = Node::with_topic(&[]).await;
    let first = node.client.call_at(0, &joining("g").member_id("")).await.unwrap();
    assert_eq!(first.assignment.unwrap().topic_partitions[0].partitions, [0, 1]);
    node.broker.create_partitions("t", 3).await.unwrap();
    let next = staying("g", first.member_epoch).member_id(first.member_id.unwrap());
    let next = node.client.call(&next).await.unwrap();
    assert_eq!(next.assignment.unwrap().topic_partitions[0].partitions, [0, 1, 2]);
}
