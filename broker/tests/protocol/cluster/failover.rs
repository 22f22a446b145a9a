//! Changes of leader.

use kafka_proto::ErrorCode;
use kafka_proto::messages::list_offsets::LATEST;
use kafka_proto::messages::{
    ListOffsetsRequest, MetadataRequest, OffsetForLeaderEpochRequest, list_offsets,
    offset_for_leader_epoch,
};
use kafka_proto::record::Producer;
use platform::Op;

use super::rig::*;
use crate::support::*;

async fn latest(node: &Node, version: i16, epoch: i32) -> Result<i64, ErrorCode> {
    let asked = list_offsets::RequestPartition::default().timestamp(LATEST);
    let topic = list_offsets::RequestTopic::default().name("t");
    let topic = topic.partitions([asked.current_leader_epoch(epoch)]);
    let request = ListOffsetsRequest::default().replica_id(-1).topics([topic]);
    let entry = &node.client.call_at(version, &request).await.unwrap().topics[0].partitions[0];
    entry.error_code.into_result().map(|()| entry.offset)
}

async fn end_of_epoch(node: &Node, current: i32, epoch: i32) -> Result<(i32, i64), ErrorCode> {
    use offset_for_leader_epoch::{RequestPartition, RequestTopic};
    let asked = RequestPartition::default().current_leader_epoch(current).leader_epoch(epoch);
    let topic = RequestTopic::default().topic("t").partitions([asked]);
    let request = OffsetForLeaderEpochRequest::default().topics([topic]);
    let entry = &node.client.call(&request).await.unwrap().topics[0].partitions[0];
    entry.error_code.into_result().map(|()| (entry.leader_epoch, entry.end_offset))
}

#[tokio::test]
async fn a_former_leader_drops_what_its_successor_lacks() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [first, ..] = cluster.roles().await;
    cluster.produce(&["common"]).await.unwrap();
    cluster.set_reachable(first, false);
    assert_eq!(produce_to_leader_alone(cluster.node(first), "dropped").await, Ok(1));
    cluster.crash(&[first]).await;

    // The high watermark passes the end of the old log, so only the epochs show where they part.
    assert_eq!(cluster.produce(&["kept"]).await, Ok(1));
    assert_eq!(cluster.produce(&["later"]).await, Ok(2));
    cluster.start(first).await;
    assert_eq!(cluster.converged().await, ["common", "kept", "later"]);
}

#[tokio::test]
async fn after_unclean_elections_logs_are_cut_back_through_epochs_that_they_do_not_share() {
    let mut cluster = Cluster::with_topic(&[("unclean.leader.election.enable", "true")]).await;
    cluster.produce(&["common"]).await.unwrap();
    cluster.crash(&[1, 2, 3]).await;
    for (id, value) in [(1, "a"), (2, "b"), (1, "c"), (2, "d")] {
        cluster.start(id).await;
        cluster.produce(&[value]).await.unwrap();
        cluster.crash(&[id]).await;
    }
    cluster.start_all(&[2, 1, 3]).await;
    assert_eq!(cluster.converged().await, ["common", "b", "d"]);
}

#[tokio::test]
async fn a_new_leader_shows_no_end_until_it_has_committed_what_it_took_over() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [first, second, slow] = cluster.roles().await;
    let stall = stall(cluster.node(slow), Op::Sync, "t-0");
    for value in ["a", "b"] {
        produce_to_leader_alone(cluster.node(first), value).await.unwrap();
    }
    eventually(async || cluster.end_on(second) == Some(2)).await;
    eventually(async || cluster.end_on(slow) > Some(0)).await;
    cluster.crash(&[first]).await;
    assert_eq!(cluster.leader_of("t", 0).await, second);

    let leader = cluster.node(second);
    assert_eq!(latest(leader, 5, -1).await, Err(ErrorCode::OFFSET_NOT_AVAILABLE));
    assert_eq!(latest(leader, 4, -1).await, Err(ErrorCode::LEADER_NOT_AVAILABLE));
    assert_eq!(leader.fetch(0, 2).await, Ok(Vec::new()));
    assert_eq!(leader.fetch(0, 3).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    drop(stall);
    eventually(async || latest(leader, 5, -1).await == Ok(2)).await;
}

#[tokio::test]
async fn a_request_s_leader_epoch_is_checked_unless_it_has_none() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [first, second, third] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.stop(first).await;
    cluster.produce(&["b"]).await.unwrap();
    let epoch = cluster.partition_on(second, "t", 0).unwrap().placement().leader_epoch;
    for (id, believed, expected) in [
        (second, epoch - 1, ErrorCode::FENCED_LEADER_EPOCH),
        (second, epoch + 1, ErrorCode::UNKNOWN_LEADER_EPOCH),
        (second, epoch, ErrorCode::NONE),
        (second, -1, ErrorCode::NONE),
        (third, epoch, ErrorCode::NOT_LEADER_OR_FOLLOWER),
        (third, -1, ErrorCode::NOT_LEADER_OR_FOLLOWER),
    ] {
        let (node, mut fetch) = (cluster.node(id), fetch_request([(0, 0)]));
        fetch.topics[0].partitions[0].current_leader_epoch = believed;
        let entry = fetched(node.client.call_at(BY_NAME, &fetch).await.unwrap()).remove(0);
        assert_eq!(entry.error_code, expected);
        assert_eq!(latest(node, 5, believed).await, expected.into_result().map(|()| 2));
        assert_eq!(end_of_epoch(node, believed, 0).await, expected.into_result().map(|()| (0, 1)));
    }
    assert_eq!(end_of_epoch(cluster.node(second), epoch, epoch).await, Ok((epoch, 2)));
    let refused = cluster.node(third).produce(0, batch(&["c"])).await;
    assert_eq!(refused, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
}

#[tokio::test]
async fn the_last_of_three_has_every_record_and_knows_their_producer() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [first, second, last] = cluster.roles().await;
    let once = || sequenced(Producer { id: 7, epoch: 0 }, 0, &["a", "b"]).into_bytes();
    assert_eq!(cluster.node(first).produce(0, once()).await, Ok(0));
    cluster.crash(&[first, second]).await;
    assert_eq!(cluster.leader_of("t", 0).await, last);
    assert_eq!(cluster.node(last).produce(0, once()).await, Ok(0));
    assert_eq!(cluster.node(last).fetch(0, 0).await.unwrap(), ["a", "b"]);
}

#[tokio::test]
async fn a_leader_that_is_cut_off_from_the_store_learns_of_its_successor_from_its_peers() {
    let cluster = Cluster::with_topic(&[]).await;
    let [deposed, second, third] = cluster.roles().await;
    let node = cluster.node(deposed);
    cluster.produce(&["a"]).await.unwrap();
    [second, third].into_iter().for_each(|id| cluster.set_reachable(id, false));
    cluster.cut_off(deposed);
    assert_eq!(cluster.leader_of("t", 0).await, second);

    let producer = node.connect().await;
    let request = produce_request([(0, batch(&["never acknowledged"]))]);
    let mut answer = producer.send(BY_NAME, &request).await.unwrap();
    eventually(async || cluster.end_on(deposed) == Some(2)).await;
    assert_waits(&mut answer).await;
    [second, third].into_iter().for_each(|id| cluster.set_reachable(id, true));
    assert_eq!(produced(answer.await.unwrap()), [Err(ErrorCode::NOT_LEADER_OR_FOLLOWER)]);
    let metadata = node.client.call(&MetadataRequest::default().topics(None)).await.unwrap();
    assert_eq!(metadata.topics[0].partitions[0].leader_id, second);

    assert_eq!(cluster.produce(&["b"]).await, Ok(1));
    cluster.link(deposed).set_cut(false);
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn after_a_clean_stop_of_all_any_one_that_was_in_sync_leads_alone() {
    let mut cluster = Cluster::with_topic(&[]).await;
    cluster.produce(&["a"]).await.unwrap();
    for id in 1..=3 {
        cluster.stop(id).await;
    }
    cluster.start(1).await;
    assert_eq!(cluster.produce(&["b"]).await, Ok(1));
    cluster.start_all(&[2, 3]).await;
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn an_election_does_not_wait_for_logs_that_are_being_made() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [leader, second, third] = cluster.roles().await;
    let hang = |id| {
        let is_new_log = |_, path: &std::path::Path| path.to_string_lossy().contains("/slow-");
        cluster.node(id).setup.fs.stall(is_new_log)
    };
    let hangs = [second, third].map(hang);
    let mut slow = broker::NewTopic::new("slow");
    slow.replicas = vec![vec![second, third]];
    cluster.node(leader).broker.create_topic(slow).await.unwrap();
    eventually(async || hangs.iter().all(|it| it.wait_until_hit(std::time::Duration::ZERO))).await;

    cluster.crash(&[leader]).await;
    assert_eq!(cluster.produce(&["a"]).await, Ok(0));
    drop(hangs);
    cluster.leader_of("slow", 0).await;
}
