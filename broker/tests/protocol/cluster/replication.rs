//! Copying, and what an acknowledgement waits for.

use std::pin::pin;

use kafka_proto::ErrorCode;
use kafka_proto::record::BatchBuilder;
use platform::Op;

use super::rig::*;
use crate::admin::delete_before;
use crate::support::*;

#[tokio::test]
async fn acks_all_waits_for_every_replica_in_sync_and_acks_1_for_none() {
    let cluster = Cluster::with_topic(&[("min.insync.replicas", "2")]).await;
    let [leader, quick, slow] = cluster.roles().await;
    let (leader, stall) = (cluster.node(leader), stall(cluster.node(slow), Op::Sync, "t-0"));
    assert_eq!(produce_to_leader_alone(leader, "a").await, Ok(0));

    let (producer, request) = (leader.connect().await, produce_request([(0, batch(&["b"]))]));
    let mut answer = producer.send(BY_NAME, &request).await.unwrap();
    eventually(async || cluster.end_on(quick) == Some(2)).await;
    assert_waits(&mut answer).await;
    assert_eq!(leader.fetch(0, 0).await, Ok(Vec::new()));
    drop(stall);
    assert_eq!(produced(answer.await.unwrap()), [Ok(1)]);
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn with_too_few_in_sync_acks_all_is_refused_and_nothing_is_committed() {
    let mut cluster = Cluster::with_topic(&[("min.insync.replicas", "2")]).await;
    let [leader, second, third] = cluster.roles().await;
    cluster.set_reachable(leader, false);
    let producer = cluster.node(leader).connect().await;
    let answer = producer.send(BY_NAME, &produce_request([(0, batch(&["a"]))])).await.unwrap();
    eventually(async || cluster.end_on(leader) == Some(1)).await;
    cluster.crash(&[second, third]).await;
    assert_eq!(produced(answer.await.unwrap()), [Err(ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND)]);

    assert_eq!(cluster.produce(&["refused"]).await, Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    assert_eq!(produce_to_leader_alone(cluster.node(leader), "b").await, Ok(1));
    assert_eq!(cluster.node(leader).fetch(0, 0).await, Ok(Vec::new()));

    cluster.set_reachable(leader, true);
    cluster.start_all(&[second, third]).await;
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn a_produce_that_times_out_may_still_be_committed() {
    let cluster = Cluster::with_topic(&[]).await;
    let [leader, ..] = cluster.roles().await;
    cluster.set_reachable(leader, false);
    let request = produce_request([(0, batch(&["a"]))]).timeout_ms(50);
    let answer = cluster.node(leader).client.call_at(BY_NAME, &request).await.unwrap();
    assert_eq!(produced(answer), [Err(ErrorCode::REQUEST_TIMED_OUT)]);
    cluster.set_reachable(leader, true);
    assert_eq!(cluster.converged().await, ["a"]);
}

#[tokio::test]
async fn a_follower_that_lags_leaves_the_set_and_returns_only_with_every_record() {
    let cluster = Cluster::of_three(&[("replica.lag.time.max.ms", "1000")]).await;
    cluster.create("t", 1, 3, &[]).await;
    let [leader, quick, slow] = cluster.roles().await;
    let stall = stall(cluster.node(slow), Op::Sync, "t-0");
    assert_eq!(cluster.produce(&["a"]).await, Ok(0));
    some_ticks().await;
    cluster.await_in_sync("t", 0, &[leader, quick]).await;
    drop(stall);
    assert_eq!(cluster.converged().await, ["a"]);
}

#[tokio::test]
async fn a_follower_holds_commits_back_before_the_leader_hears_that_it_has_joined() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [leader, second, joiner] = cluster.roles().await;
    cluster.stop(joiner).await;
    cluster.await_in_sync("t", 0, &[leader, second]).await;
    cluster.set_reachable(leader, false);
    cluster.start_all(&[joiner]).await;
    cluster.link(leader).set_deaf(true);
    cluster.set_reachable(leader, true);
    cluster.await_in_sync("t", 0, &[1, 2, 3]).await;
    assert_eq!(cluster.partition_on(leader, "t", 0).unwrap().placement().in_sync.len(), 2);

    let stall = stall(cluster.node(joiner), Op::Sync, "t-0");
    let mut answer = pin!(cluster.node(leader).produce(0, batch(&["a"])));
    assert_waits(&mut answer).await;
    some_ticks().await;
    assert_waits(&mut answer).await;
    drop(stall);
    assert_eq!(answer.await, Ok(0));
}

#[tokio::test]
async fn while_the_store_is_down_a_leader_with_a_full_set_serves() {
    let cluster = Cluster::with_topic(&[("min.insync.replicas", "2")]).await;
    let leader = cluster.node(cluster.roles().await[0]);
    (1..=3).for_each(|id| cluster.link(id).set_cut(true));
    eventually(async || cluster.nodes().all(|it| !it.broker.cluster().unwrap().is_in_touch()))
        .await;
    assert_eq!(leader.produce(0, batch(&["a"])).await, Ok(0));
    some_ticks().await;
    assert_eq!(leader.produce(0, batch(&["b"])).await, Ok(1));
    assert_eq!(leader.fetch(0, 0).await.unwrap(), ["a", "b"]);

    // After an outage that outlasts the leases, the nodes return as the members that they were.
    (1..=3).for_each(|id| cluster.link(id).end_leases());
    (1..=3).for_each(|id| cluster.link(id).set_cut(false));
    eventually(async || cluster.store.entries("nodes/").len() == 3).await;
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn records_are_deleted_on_every_replica_before_the_answer() {
    let cluster = Cluster::with_topic(&[]).await;
    let [leader, ..] = cluster.roles().await;
    for (value, end) in [("a", 1), ("b", 2), ("c", 3)] {
        cluster.produce(&[value]).await.unwrap();
        assert_eq!(delete_before(cluster.node(leader), end).await, Ok(end));
        for id in 1..=3 {
            assert_eq!(cluster.partition_on(id, "t", 0).unwrap().offsets().unwrap().start, end);
        }
    }
}

#[tokio::test]
async fn a_follower_that_is_behind_the_leader_s_start_begins_again_there() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [leader, second, behind] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.stop(behind).await;
    cluster.produce(&["b"]).await.unwrap();
    cluster.produce(&["c", "d"]).await.unwrap();
    // The log now starts inside a batch.
    assert_eq!(delete_before(cluster.node(leader), 3).await, Ok(3));

    cluster.start(behind).await;
    cluster.await_in_sync("t", 0, &[1, 2, 3]).await;
    let partition = cluster.partition_on(behind, "t", 0).unwrap();
    eventually(async || partition.offsets().ok() == Some(3..4)).await;
    cluster.crash(&[leader, second]).await;
    assert_eq!(cluster.produce(&["e"]).await, Ok(4));
    assert_eq!(cluster.node(behind).fetch(0, 3).await.unwrap(), ["c", "d", "e"]);
    assert_eq!(cluster.node(behind).fetch(0, 2).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
}

#[tokio::test]
async fn a_compacted_log_is_copied_with_its_gaps() {
    let mut cluster = Cluster::with_topic(&[("cleanup.policy", "compact")]).await;
    let [leader, second, wiped] = cluster.roles().await;
    cluster.crash(&[wiped]).await;
    for (key, value) in [("x", "a"), ("y", "b"), ("x", "c"), ("x", "d")] {
        let mut builder = BatchBuilder::new();
        builder.push(NOW, Some(key.as_bytes()), Some(value.as_bytes()), &[]);
        cluster.node(leader).produce(0, builder.finish().unwrap().into_bytes()).await.unwrap();
    }
    cluster.node(leader).broker.compact().await.unwrap();

    cluster.wipe(wiped);
    cluster.start(wiped).await;
    cluster.await_in_sync("t", 0, &[1, 2, 3]).await;
    cluster.crash(&[leader, second]).await;
    assert_eq!(cluster.leader_of("t", 0).await, wiped);
    let heir = cluster.node(wiped);
    eventually(async || heir.list_offset(-1).await == Ok((4, -1))).await;
    assert_eq!(heir.fetch(0, 0).await.unwrap(), ["b", "d"]);
}

#[tokio::test]
async fn a_partition_that_found_no_room_in_one_answer_comes_in_the_next() {
    let settings = [("replica.fetch.response.max.bytes", "1")];
    let mut cluster = Cluster::empty(&settings);
    cluster.durability = broker::Durability::Os;
    cluster.start_all(&[1, 2]).await;
    let mut new = broker::NewTopic::new("t");
    new.replicas = vec![vec![1, 2]; 40];
    cluster.node(1).broker.create_topic(new).await.unwrap();
    for index in 0..40 {
        cluster.leader_of("t", index).await;
    }
    let request = produce_request((0..40).map(|index| (index, batch(&["a"]))));
    let answer = cluster.node(1).client.call_at(BY_NAME, &request).await.unwrap();
    assert_eq!(produced(answer), [Ok(0); 40]);
}
