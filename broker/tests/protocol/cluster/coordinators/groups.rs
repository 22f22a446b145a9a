use kafka_proto::messages::find_coordinator::{GROUP, TRANSACTION};
use platform::Op;

use super::*;
use crate::groups::*;

async fn stable(client: &Connection, group: &str) -> Result<i64, ErrorCode> {
    offset_by(client, offset_request(group).require_stable(true)).await
}

#[tokio::test]
async fn every_node_names_the_leader_and_only_that_has_the_group() {
    let mut cluster = Cluster::of_three(&[("transaction.state.log.replication.factor", "1")]).await;
    cluster.create("t", 1, 3, &[]).await;
    // Java's hashes of these are 97, 98 and 99.
    let mut coordinators = Vec::new();
    for (group, index) in [("a", 1), ("b", 2), ("c", 3)] {
        let (id, port) =
            retried(async || find(&cluster.node(1).client, GROUP, group).await).await.unwrap();
        assert_eq!(
            (id, port),
            (cluster.leader_of(OFFSETS, index).await, cluster.node(id).address.port())
        );
        retried(async || commit(&cluster.node(id).client, group, 7).await).await.unwrap();
        let other = &cluster.node(id % 3 + 1).client;
        assert_eq!(find(other, GROUP, group).await, Ok((id, port)));
        assert_eq!(commit(other, group, 8).await, Err(ErrorCode::NOT_COORDINATOR));
        assert_eq!(offset(other, group).await, Err(ErrorCode::NOT_COORDINATOR));
        coordinators.push((id, format!("{group} Empty")));
    }
    for (id, listed) in coordinators {
        assert_eq!(states(&cluster.node(id).client).await, [listed]);
    }
    assert_eq!(cluster.node(1).broker.topic(OFFSETS).unwrap().partitions().len(), 12);

    place(&cluster, STATE, &[&[2]]).await;
    cluster.crash(&[2]).await;
    let unavailable = Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
    eventually(async || find(&cluster.node(1).client, TRANSACTION, "a").await == unavailable).await;
}

#[tokio::test]
async fn offsets_and_members_outlive_two_of_three_nodes() {
    let mut cluster = start(&[]).await;
    let client = &cluster.node(2).client;
    retried(async || commit(client, "idle", 5).await).await.unwrap();
    let classic = lone_member(client, "classic").await;
    let epoch = client.call(&joining("modern")).await.unwrap().member_epoch;

    cluster.crash(&[1, 2]).await;
    let client = &cluster.node(3).client;
    assert_eq!(retried(async || stable(client, "idle").await).await, Ok(5));
    let beat = client.call(&heartbeat_request("classic", &classic)).await.unwrap();
    assert_eq!(beat.error_code, ErrorCode::NONE);
    let beat = client.call(&staying("modern", epoch)).await.unwrap();
    assert_eq!((beat.member_epoch, beat.assignment), (epoch, None));
    assert_eq!(commit(client, "idle", 6).await, Ok(()));
}

#[tokio::test]
async fn a_new_leader_answers_nobody_until_its_whole_log_is_committed() {
    let mut cluster = start(&[]).await;
    retried(async || commit(&cluster.node(2).client, "g", 5).await).await.unwrap();
    cluster.set_reachable(1, false);
    cluster.set_reachable(3, false);
    // Both get this record, and neither need have heard yet that it is committed.
    commit(&cluster.node(2).client, "g", 6).await.unwrap();
    cluster.crash(&[2]).await;
    let client = &cluster.node(cluster.leader_of(OFFSETS, 0).await).client;
    let seen = offset(client, "g").await;
    assert!(matches!(seen, Ok(6) | Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS)), "{seen:?}");

    cluster.set_reachable(1, true);
    cluster.set_reachable(3, true);
    assert_eq!(retried(async || offset(client, "g").await).await, Ok(6));
}

#[tokio::test]
async fn a_parked_join_is_sent_on_when_the_coordinator_moves() {
    let cluster = start(&[]).await;
    let old = cluster.node(2);
    retried(async || commit(&old.client, "other", 1).await).await.unwrap();
    lone_member(&old.client, "g").await;
    let second = old.connect().await;
    let mut joining = second.send(3, &join_request("g")).await.unwrap();
    assert_waits(&mut joining).await;

    let new = cluster.node(move_off_node_2(&cluster, OFFSETS).await);
    assert_eq!(joining.await.unwrap().error_code, ErrorCode::NOT_COORDINATOR);
    assert!(states(&old.client).await.is_empty());
    assert_eq!(retried(async || offset(&new.client, "other").await).await, Ok(1));
}

#[tokio::test]
async fn a_coordinator_that_has_not_heard_of_its_successor_gives_no_stable_offset() {
    let cluster = start(&[IMPATIENT]).await;
    let old = &cluster.node(2).client;
    retried(async || commit(old, "g", 1).await).await.unwrap();
    cluster.link(2).set_deaf(true);
    let new = &cluster.node(move_off_node_2(&cluster, OFFSETS).await).client;
    retried(async || commit(new, "g", 2).await).await.unwrap();

    assert!(stable(old, "g").await.is_err());
    assert!(commit(old, "g", 3).await.is_err());
    assert_eq!(retried(async || stable(new, "g").await).await, Ok(2));
}

#[tokio::test]
async fn a_commit_that_a_replica_holds_up_is_refused_and_the_log_is_not_read_meanwhile() {
    let cluster = start(&[IMPATIENT]).await;
    let node = cluster.node(2);
    retried(async || commit(&node.client, "g", 1).await).await.unwrap();
    cluster.link(2).set_cut(true);
    cluster.set_reachable(2, false);
    assert_eq!(commit(&node.client, "g", 2).await, Err(ErrorCode::NOT_COORDINATOR));
    let reads = node.setup.fs.count(Op::Read);
    for _ in 0..3 {
        assert_eq!(commit(&node.client, "g", 3).await, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    }
    assert_eq!(node.setup.fs.count(Op::Read), reads);

    cluster.set_reachable(2, true);
    assert_eq!(retried(async || offset(&node.client, "g").await).await, Ok(2));
}

#[tokio::test]
async fn with_too_few_in_sync_commits_are_refused_and_members_stay() {
    let mut cluster = start(&[("min.insync.replicas", "3")]).await;
    retried(async || commit(&cluster.node(2).client, "idle", 1).await).await.unwrap();
    let member = lone_member(&cluster.node(2).client, "g").await;
    cluster.crash(&[3]).await;
    cluster.await_in_sync(OFFSETS, 0, &[1, 2]).await;

    let client = cluster.node(2).client.clone();
    assert_eq!(commit(&client, "idle", 2).await, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
    assert_eq!(offset(&client, "idle").await, Ok(1));
    let beat = client.call(&heartbeat_request("g", &member)).await.unwrap();
    assert_eq!(beat.error_code, ErrorCode::NONE);
    cluster.start(3).await;
    assert_eq!(retried(async || commit(&client, "idle", 2).await).await, Ok(()));
}

#[tokio::test]
async fn offsets_go_with_a_topic_that_is_deleted_through_another_node() {
    let cluster = start(&[]).await;
    let client = &cluster.node(2).client;
    retried(async || commit(client, "g", 1).await).await.unwrap();
    let other = &cluster.node(1).broker;
    other.delete_topic(other.topic("t").unwrap().id()).await.unwrap();
    eventually(async || offset(client, "g").await == Ok(-1)).await;
}

#[tokio::test]
async fn a_lone_founders_offsets_outlive_it_once_others_have_joined() {
    let mut cluster = Cluster::empty(&[("offsets.topic.num.partitions", "1")]);
    cluster.start(1).await;
    cluster.create("t", 1, 1, &[]).await;
    let mut last = 0;
    for id in [2, 3] {
        last += 1;
        retried(async || commit(&cluster.node(1).client, "g", last).await).await.unwrap();
        cluster.start(id).await;
    }
    cluster.await_in_sync(OFFSETS, 0, &[1, 2, 3]).await;
    cluster.crash(&[1]).await;
    let client = &cluster.node(cluster.leader_of(OFFSETS, 0).await).client;
    assert_eq!(retried(async || stable(client, "g").await).await, Ok(last));
}

#[tokio::test]
async fn offsets_go_with_a_topic_that_is_deleted_while_they_have_no_coordinator() {
    let mut cluster = three(&[]).await;
    place(&cluster, "t", &[&[1]]).await;
    place(&cluster, OFFSETS, &[&[2]]).await;
    retried(async || commit(&cluster.node(2).client, "g", 1).await).await.unwrap();
    cluster.stop(2).await;
    let other = &cluster.node(1).broker;
    other.delete_topic(other.topic("t").unwrap().id()).await.unwrap();
    cluster.start(2).await;
    assert_eq!(retried(async || offset(&cluster.node(2).client, "g").await).await, Ok(-1));
}

#[tokio::test]
async fn a_coordinator_that_is_cut_off_from_everything_stops_answering_heartbeats() {
    let cluster = start(&[IMPATIENT, ("broker.session.timeout.ms", "1000")]).await;
    let client = &cluster.node(2).client;
    retried(async || commit(client, "other", 1).await).await.unwrap();
    let beat = heartbeat_request("g", &lone_member(client, "g").await);
    (1..=3).for_each(|id| cluster.set_reachable(id, false));
    cluster.cut_off(2);
    let unavailable = ErrorCode::COORDINATOR_NOT_AVAILABLE;
    eventually(async || client.call(&beat).await.unwrap().error_code == unavailable).await;
}
