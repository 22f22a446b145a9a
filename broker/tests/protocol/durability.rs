use std::io::ErrorKind;
use std::time::Duration;

use broker::Durability;
use kafka_proto::ErrorCode;
use kafka_proto::record::Producer;
use platform::{Op, SimFileSystem, Verdict};

use crate::support::*;

pub(crate) fn fail_syncs(node: &Node) {
    node.setup.fs.intercept(|op, path| match op == Op::Sync && is_segment_of("t-0", path) {
        true => Verdict::Fail(ErrorKind::Other),
        false => Verdict::Proceed,
    });
}

async fn under_os() -> Node {
    let node = Setup { durability: Durability::Os, ..Setup::new() }.start().await;
    node.create("t", 2, &[]).await;
    node
}

#[tokio::test]
async fn under_disk_nothing_is_acknowledged_or_shown_before_its_sync() {
    let node = Node::with_topic(&[]).await;
    let producer = node.connect().await;
    for (acks, offset) in [(1, 0), (-1, 1)] {
        let stall = stall(&node, Op::Sync, "t-0");
        let request = produce_request([(0, batch(&["a"]))]).acks(acks);
        let mut answer = producer.send(BY_NAME, &request).await.unwrap();
        eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
        assert_waits(&mut answer).await;
        assert_eq!(node.fetch(0, offset).await, Ok(Vec::new()));
        drop(stall);
        assert_eq!(produced(answer.await.unwrap()), [Ok(offset)]);
    }
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["a", "a"]);
}

#[tokio::test]
async fn batches_that_arrive_during_a_sync_share_the_next() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["first"])).await.unwrap();
    let (stall, syncs_before) = (stall(&node, Op::Sync, "t-0"), node.setup.fs.count(Op::Sync));
    let used_before = node.setup.fs.used_bytes();
    let (value, mut answers) = ("x".repeat(8192), Vec::new());
    for _ in 0..50 {
        answers.push(
            node.client.send(BY_NAME, &produce_request([(0, batch(&[&value]))])).await.unwrap(),
        );
    }
    eventually(async || node.setup.fs.used_bytes() - used_before >= 50 * 8192).await;
    drop(stall);
    for (answer, offset) in answers.into_iter().zip(1..) {
        assert_eq!(produced(answer.await.unwrap()), [Ok(offset)]);
    }
    let syncs = node.setup.fs.count(Op::Sync) - syncs_before;
    assert!(syncs <= 3, "{syncs} syncs");
}

#[tokio::test]
async fn under_os_a_sync_happens_only_for_whoever_asks() {
    let node = under_os().await;
    let stall = stall(&node, Op::Sync, "t-0");
    node.produce(0, batch(&["asked for"])).await.unwrap();
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["asked for"]);
    let mut durable = node.broker.topic("t").unwrap().partitions()[0].durable(1);
    assert_waits(&mut durable).await;
    drop(stall);
    durable.await.unwrap();
    node.produce(0, batch(&["only written"])).await.unwrap();

    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["asked for"]);
}

#[tokio::test]
async fn a_full_disk_refuses_writes_serves_reads_and_heals() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["before"])).await.unwrap();
    node.setup.fs.set_capacity(node.setup.fs.used_bytes());
    let large = batch(&[&"x".repeat(100_000)]);
    assert_eq!(node.produce(0, large).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["before"]);

    node.setup.fs.set_capacity(u64::MAX);
    assert_eq!(node.produce(0, batch(&["after"])).await, Ok(1));
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["before", "after"]);
}

#[tokio::test]
async fn after_a_failed_sync_the_partition_comes_back_without_what_it_refused() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["synced"])).await.unwrap();
    fail_syncs(&node);
    assert_eq!(node.produce(0, batch(&["doubtful"])).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!(node.produce(1, batch(&["elsewhere"])).await, Ok(0));

    node.setup.fs.stop_intercepting();
    eventually(async || {
        node.setup.clock.advance(Duration::from_secs(5));
        node.produce(0, batch(&["later"])).await.is_ok()
    })
    .await;
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["synced", "later"]);
}

#[tokio::test]
async fn a_partition_does_not_come_back_by_dropping_acknowledged_records() {
    let node = under_os().await;
    node.produce(0, batch(&["acknowledged"])).await.unwrap();
    fail_syncs(&node);
    let refusal = node.broker.topic("t").unwrap().partitions()[0].durable(1).await.unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::KAFKA_STORAGE_ERROR);

    node.setup.fs.stop_intercepting();
    for _ in 0..3 {
        node.setup.clock.advance(Duration::from_secs(5));
        assert_eq!(node.produce(0, batch(&["later"])).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    }
}

/// Told that it had failed, librdkafka would send the batch again under its next epoch.
#[tokio::test]
async fn a_batch_that_stays_in_the_log_is_not_refused_for_want_of_a_descriptor() {
    for flush in ["1", "1000"] {
        let node =
            Node::with_topic(&[("segment.bytes", "1048576"), ("flush.messages", flush)]).await;
        let large = "x".repeat(600_000);
        node.produce(0, batch(&[&large])).await.unwrap();

        // It starts a segment, so its sync goes on to open the log's directory.
        let stall = stall(&node, Op::Sync, "t-0");
        let once = sequenced(Producer { id: 7, epoch: 0 }, 0, &[&large]).into_bytes();
        let mut answer = node.client.send(BY_NAME, &produce_request([(0, once)])).await.unwrap();
        eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
        node.setup.fs.set_descriptor_limit(0);
        drop(stall);
        assert_waits(&mut answer).await;

        node.setup.fs.set_descriptor_limit(1024);
        assert_eq!(produced(answer.await.unwrap()), [Ok(1)]);
    }
}
