//! Logs that fail, are damaged, or come back short.

use std::path::Path;
use std::time::Duration;

use broker::Durability;
use kafka_proto::ErrorCode;
use kafka_proto::record::Producer;
use platform::{FileSystem, Op, OpenMode};

use super::rig::*;
use crate::durability::fail_syncs;
use crate::support::*;

const SEGMENT: &str = "/data/t-0/00000000000000000000.log";

async fn under_os(settings: &[(&'static str, &'static str)]) -> Cluster {
    let mut cluster = Cluster::empty(settings);
    cluster.durability = Durability::Os;
    cluster.start_all(&[1, 2, 3]).await;
    cluster.create("t", 1, 3, &[]).await;
    cluster
}

/// Ends a disk's failures, and waits until the node has its log back.
async fn mend(cluster: &Cluster, id: i32) {
    cluster.node(id).setup.fs.stop_intercepting();
    eventually(async || {
        cluster.clock.advance(Duration::from_secs(2));
        cluster.end_on(id).is_some()
    })
    .await;
}

fn fill(node: &Node) {
    node.setup.fs.set_capacity(node.setup.fs.used_bytes());
}

async fn sync(cluster: &Cluster, id: i32) -> Result<(), ErrorCode> {
    let synced = cluster.partition_on(id, "t", 0).unwrap().durable(i64::MAX).await;
    // It has synced, if it has only found that the log does not reach so far.
    match synced.unwrap_err().code() {
        ErrorCode::KAFKA_STORAGE_ERROR => Err(ErrorCode::KAFKA_STORAGE_ERROR),
        _ => Ok(()),
    }
}

async fn assert_leaderless(cluster: &Cluster, id: i32) {
    some_ticks().await;
    assert_eq!(cluster.partition_on(id, "t", 0).unwrap().placement().leader, None);
    assert_eq!(cluster.node(id).fetch(0, 0).await, Err(ErrorCode::NOT_LEADER_OR_FOLLOWER));
}

#[tokio::test]
async fn a_leader_whose_sync_fails_writes_nothing_else_at_those_offsets() {
    let cluster = Cluster::with_topic(&[]).await;
    let [first, ..] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    fail_syncs(cluster.node(first));
    assert_eq!(cluster.produce(&["doubtful"]).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    let placement = || cluster.partition_on(first, "t", 0).unwrap().placement();
    eventually(async || placement().leader_epoch > 0).await;

    mend(&cluster, first).await;
    eventually(async || cluster.produce(&["b"]).await.is_ok()).await;
    let values = cluster.converged().await;
    assert!(values == ["a", "b"] || values == ["a", "doubtful", "b"], "{values:?}");
}

#[tokio::test]
async fn a_follower_whose_sync_fails_leaves_the_set_until_it_is_mended() {
    let cluster = Cluster::with_topic(&[]).await;
    let [leader, second, failing] = cluster.roles().await;
    fail_syncs(cluster.node(failing));
    assert_eq!(cluster.produce(&["a"]).await, Ok(0));
    cluster.await_in_sync("t", 0, &[leader, second]).await;
    mend(&cluster, failing).await;
    assert_eq!(cluster.converged().await, ["a"]);
}

#[tokio::test]
async fn under_os_a_follower_drops_nothing_while_it_may_be_counted_on() {
    // The follower is not told the high watermark while the test runs.
    let cluster = under_os(&[("replica.fetch.wait.max.ms", "600000")]).await;
    let [_, _, failing] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.link(failing).set_cut(true);
    fail_syncs(cluster.node(failing));
    assert_eq!(sync(&cluster, failing).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    cluster.node(failing).setup.fs.stop_intercepting();
    cluster.clock.advance(Duration::from_secs(2));
    some_ticks().await;
    assert_eq!(cluster.end_on(failing), None);

    cluster.link(failing).set_cut(false);
    mend(&cluster, failing).await;
    assert_eq!(cluster.converged().await, ["a"]);
}

#[tokio::test]
async fn a_damaged_log_is_set_aside_and_copied_anew() {
    let mut cluster = Cluster::with_topic(&[]).await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.stop(1).await;
    let fs = cluster.setup(1).fs.clone();
    fs.open(Path::new(SEGMENT), OpenMode::Write).unwrap().set_len(30).unwrap();
    cluster.start(1).await;
    assert_eq!(cluster.converged().await, ["a"]);
    let names = fs.list(Path::new("/data")).unwrap();
    assert!(names.iter().any(|entry| entry.name.to_string_lossy().ends_with("-stray")));
}

#[tokio::test]
async fn the_last_in_sync_does_not_lead_without_its_log_even_after_another_restart() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [last, second, third] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.crash(&[second, third]).await;
    cluster.produce(&["only here"]).await.unwrap();
    cluster.crash(&[last]).await;
    cluster.setup(last).fs.remove_dir_all(Path::new("/data/t-0")).unwrap();
    cluster.start(last).await;
    cluster.crash(&[last]).await;
    cluster.start_all(&[last, second, third]).await;
    cluster.await_in_sync("t", 0, &[]).await;
    assert_leaderless(&cluster, last).await;
}

#[tokio::test]
async fn after_all_have_crashed_the_first_back_does_not_lead_with_its_short_log() {
    let mut cluster = under_os(&[]).await;
    let [short, second, third] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    some_ticks().await;
    sync(&cluster, short).await.unwrap();
    cluster.produce(&["b"]).await.unwrap();
    for id in [second, third] {
        sync(&cluster, id).await.unwrap();
    }
    cluster.crash(&[1, 2, 3]).await;

    cluster.start(short).await;
    assert_eq!(cluster.end_on(short), Some(1));
    assert_leaderless(&cluster, short).await;
    cluster.start_all(&[second, third]).await;
    assert_eq!(cluster.converged().await, ["a", "b"]);
}

#[tokio::test]
async fn a_log_that_retention_has_emptied_still_beats_a_short_one() {
    let mut cluster = under_os(&[]).await;
    let [leader, short, third] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    some_ticks().await;
    sync(&cluster, short).await.unwrap();
    cluster.produce(&["b"]).await.unwrap();
    // So that no fetch takes the new start to the short one.
    cluster.set_reachable(leader, false);
    for id in [leader, third] {
        let log = cluster.partition_on(id, "t", 0).unwrap().log_to_browse().unwrap();
        log.delete_before(log.advance_high_watermark(2)).unwrap();
    }
    cluster.crash(&[1, 2, 3]).await;

    cluster.start_all(&[short, leader, third]).await;
    cluster.await_in_sync("t", 0, &[1, 2, 3]).await;
    assert_eq!(cluster.produce(&["c"]).await, Ok(2));
}

#[tokio::test]
async fn a_leader_whose_sync_hangs_gives_way() {
    let cluster = Cluster::of_three(&[("replica.lag.time.max.ms", "1000")]).await;
    cluster.create("t", 1, 3, &[]).await;
    let [leader, second, third] = cluster.roles().await;
    let hang = stall(cluster.node(leader), Op::Sync, "t-0");
    let request = produce_request([(0, batch(&["a"]))]);
    let _unanswered = cluster.node(leader).client.send(BY_NAME, &request).await.unwrap();
    cluster.await_in_sync("t", 0, &[second, third]).await;
    cluster.produce(&["b"]).await.unwrap();
    drop(hang);
    assert_eq!(cluster.converged().await.last().unwrap(), "b");
}

#[tokio::test]
async fn a_leader_that_returns_first_with_an_empty_disk_waits_and_follows() {
    let mut cluster = Cluster::with_topic(&[]).await;
    let [wiped, ..] = cluster.roles().await;
    cluster.produce(&["a"]).await.unwrap();
    cluster.crash(&[1, 2, 3]).await;
    cluster.wipe(wiped);
    cluster.start(wiped).await;
    assert_leaderless(&cluster, wiped).await;
    for id in (1..=3).filter(|&id| id != wiped) {
        cluster.start(id).await;
    }
    assert_eq!(cluster.converged().await, ["a"]);
}

#[tokio::test]
async fn a_leader_whose_disk_is_full_gives_way() {
    let cluster = Cluster::of_three(&[("replica.lag.time.max.ms", "1000")]).await;
    cluster.create("t", 1, 3, &[]).await;
    let [full, second, third] = cluster.roles().await;
    let large = "x".repeat(100_000);
    fill(cluster.node(full));
    assert_eq!(cluster.produce(&[&large]).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    eventually(async || cluster.leader_of("t", 0).await != full).await;
    assert_eq!(cluster.produce(&[&large]).await, Ok(0));
    cluster.await_in_sync("t", 0, &[second, third]).await;

    cluster.node(full).setup.fs.set_capacity(u64::MAX);
    assert_eq!(cluster.converged().await, [large]);
}

#[tokio::test]
async fn when_every_disk_is_full_the_lead_comes_to_rest() {
    let cluster = Cluster::with_topic(&[]).await;
    let large = "x".repeat(100_000);
    cluster.nodes().for_each(fill);
    let mut leaders = Vec::new();
    for _ in 0..5 {
        leaders.push(cluster.leader_of("t", 0).await);
        assert!(cluster.produce(&[&large]).await.is_err());
        some_ticks().await;
    }
    // Each gives way once.
    leaders.dedup();
    assert!((2..=4).contains(&leaders.len()), "{leaders:?}");

    cluster.nodes().for_each(|node| node.setup.fs.set_capacity(u64::MAX));
    eventually(async || cluster.produce(&[&large]).await.is_ok()).await;
    assert_eq!(cluster.converged().await, [large]);
}

#[tokio::test]
async fn a_batch_behind_one_that_a_full_disk_refused_is_not_called_out_of_order() {
    let cluster = Cluster::of_three(&[]).await;
    cluster.create("t", 1, 1, &[]).await;
    let leader = cluster.node(cluster.leader_of("t", 0).await);
    let send = async |sequence, value: &str| {
        let batch = sequenced(Producer { id: 7, epoch: 0 }, sequence, &[value]);
        leader.produce(0, batch.into_bytes()).await
    };
    assert_eq!(send(0, "a").await, Ok(0));
    fill(leader);
    assert_eq!(send(1, &"x".repeat(100_000)).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    leader.setup.fs.set_capacity(u64::MAX);
    assert_eq!(send(2, "c").await, Err(ErrorCode::KAFKA_STORAGE_ERROR));

    assert_eq!(send(1, "b").await, Ok(1));
    assert_eq!(send(2, "c").await, Ok(2));
    assert_eq!(send(4, "e").await, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
}
