//! Crashes and disk faults at chosen moments.

use std::io::ErrorKind;

use broker::Durability;
use kafka_proto::record::Outcome::{Abort, Commit};
use platform::{SimFileSystem, Verdict};

use super::*;

fn fail(node: &Node, failing: Op, partition: &'static str) {
    node.setup.fs.intercept(move |op, path| {
        match op == failing && is_segment_of(partition, path) {
            true => Verdict::Fail(ErrorKind::Other),
            false => Verdict::Proceed,
        }
    });
}

async fn sync(node: &Node, topic: &str, index: usize) {
    let partition = node.broker.topic(topic).unwrap().partitions()[index].clone();
    partition.durable(partition.offsets().unwrap().end).await.unwrap();
}

async fn under_os() -> Node {
    start(Setup { durability: Durability::Os, ..setup() }).await
}

async fn cut_power(node: Node) -> Node {
    node.crash(SimFileSystem::power_cut_losing_all).await.start().await
}

#[tokio::test]
async fn markers_that_a_crash_cut_short_are_written_unprompted() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        client.write(0, "half").await.unwrap();
        client.write(1, "other half").await.unwrap();
        let _stalled = stall(&node, Op::Write, "t-1");
        client.try_end(Commit).await.unwrap();
        assert_eq!(read_committed(&node, 0).await, ["half"]);
        assert_eq!(fetch_committed(&node, 1, 0).await.last_stable_offset, 0);

        let node = cut_power(node).await;
        assert_eq!(read_committed(&node, 1).await, ["other half"]);
        assert_eq!(read_committed(&node, 0).await, ["half"]);
    }
}

#[tokio::test]
async fn nothing_is_answered_or_written_before_its_partition_is_on_record() {
    let node = start(setup()).await;
    let (old, new) =
        (Client::started(&node, "a", OLD).await, Client::started(&node, "b", NEW).await);
    let stalled = stall(&node, Op::Sync, STATE_LOG);
    let mut adding = old.connection.send(3, &old.add_request("t", &[0])).await.unwrap();
    let request = new.produce_request(1, "b");
    let mut producing = new.connection.send(NEW.produce, &request).await.unwrap();
    until_hit(&stalled).await;
    assert_waits(&mut adding).await;
    assert_waits(&mut producing).await;
    assert_eq!(node.produce(1, batch(&["plain"])).await, Ok(0));

    drop(stalled);
    adding.await.unwrap();
    assert_eq!(produced(producing.await.unwrap()), [Ok(1)]);
}

#[tokio::test]
async fn an_open_transaction_goes_on_after_a_crash() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        client.write(0, "before").await.unwrap();

        let node = cut_power(node).await;
        client.connection = node.connect().await;
        client.write(1, "after").await.unwrap();
        client.end(Commit).await.unwrap();
        assert_eq!(read_committed(&node, 0).await, ["before"]);
        assert_eq!(read_committed(&node, 1).await, ["after"]);
    }
}

#[tokio::test]
async fn a_marker_is_tried_until_its_partition_takes_it() {
    for failing in [Op::Write, Op::Sync] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", OLD).await;
        client.write(0, "a").await.unwrap();
        fail(&node, failing, "t-0");
        client.try_end(Commit).await.unwrap();
        assert_eq!(client.add(1).await, Err(ErrorCode::CONCURRENT_TRANSACTIONS));

        node.setup.fs.stop_intercepting();
        eventually(async || {
            node.setup.clock.advance(Duration::from_secs(1));
            client.describe().await.transaction_state == "CompleteCommit"
        })
        .await;
        assert_eq!(read_committed(&node, 0).await, ["a"]);
    }
}

#[tokio::test]
async fn a_decision_that_could_not_be_stored_writes_no_marker() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", OLD).await;
    client.write(0, "a").await.unwrap();
    fail(&node, Op::Write, STATE_LOG);
    assert_eq!(client.try_end(Commit).await, Err(ErrorCode::NOT_COORDINATOR));

    node.setup.fs.stop_intercepting();
    client.end(Abort).await.unwrap();
    assert!(read_committed(&node, 0).await.is_empty());
}

#[tokio::test]
async fn under_os_a_batch_that_outlives_its_record_is_aborted_with_its_producer() {
    for dialect in [OLD, NEW] {
        let node = under_os().await;
        let mut client = Client::started(&node, "a", dialect).await;
        client.write(0, "known").await.unwrap();
        sync(&node, "__transaction_state", 0).await;
        client.write(1, "unknown").await.unwrap();
        sync(&node, "t", 0).await;
        sync(&node, "t", 1).await;

        let node = cut_power(node).await;
        assert!(read_committed(&node, 0).await.is_empty());
        assert!(read_committed(&node, 1).await.is_empty());
        client.connection = node.connect().await;
        assert_eq!(client.try_end(Commit).await, Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
    }
}

#[tokio::test]
async fn under_os_a_lost_marker_leaves_nothing_hanging() {
    let node = under_os().await;
    let mut client = Client::started(&node, "a", OLD).await;
    client.write(0, "a").await.unwrap();
    sync(&node, "t", 0).await;
    client.end(Commit).await.unwrap();
    sync(&node, "__transaction_state", 0).await;

    let node = cut_power(node).await;
    assert!(read_committed(&node, 0).await.is_empty());
}

#[tokio::test]
async fn under_os_an_abort_is_not_lost_to_the_next_commit() {
    let node = under_os().await;
    let mut client = Client::started(&node, "a", OLD).await;
    client.write(0, "aborted").await.unwrap();
    sync(&node, "t", 0).await;
    client.end(Abort).await.unwrap();
    client.add(0).await.unwrap();
    sync(&node, "__transaction_state", 0).await;

    let node = cut_power(node).await;
    client.connection = node.connect().await;
    client.write(0, "committed").await.unwrap();
    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(&node, 0).await, ["committed"]);
}

#[tokio::test]
async fn under_os_epochs_that_the_coordinator_lost_do_not_shut_out_the_next_producer() {
    let node = under_os().await;
    let mut client = Client::started(&node, "a", NEW).await;
    sync(&node, "__transaction_state", 0).await;
    for value in ["a", "b", "c"] {
        client.write(0, value).await.unwrap();
        client.end(Commit).await.unwrap();
    }
    sync(&node, "t", 0).await;

    let node = cut_power(node).await;
    let mut client = Client::started(&node, "a", NEW).await;
    client.write(0, "d").await.unwrap();
    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(&node, 0).await, ["a", "b", "c", "d"]);
}

#[tokio::test]
async fn a_state_that_is_unreadable_only_at_start_leaves_nothing_hanging() {
    let node = under_os().await;
    let mut decided = Client::started(&node, "a", OLD).await;
    decided.write(0, "decided").await.unwrap();
    sync(&node, "t", 0).await;
    let stalled = stall(&node, Op::Write, "t-0");
    decided.try_end(Commit).await.unwrap();
    sync(&node, "__transaction_state", 0).await;
    Client::started(&node, "b", OLD).await.write(1, "forgotten").await.unwrap();
    sync(&node, "t", 1).await;
    let setup = node.crash(SimFileSystem::power_cut_losing_all).await;
    drop(stalled);

    // The log opens, and then cannot be replayed.
    setup.fs.intercept(|op, path| {
        let is_open = std::thread::current().name().is_some_and(|name| name.starts_with("tokio"));
        match is_open && op == Op::Read && is_segment_of(STATE_LOG, path) {
            true => Verdict::Fail(ErrorKind::Other),
            false => Verdict::Proceed,
        }
    });
    let node = setup.start().await;
    decided.connection = node.connect().await;
    assert_eq!(decided.describe().await.error_code, ErrorCode::COORDINATOR_NOT_AVAILABLE);
    assert_eq!(fetch_committed(&node, 0, 0).await.last_stable_offset, 0);

    node.setup.fs.stop_intercepting();
    assert_eq!(read_committed(&node, 0).await, ["decided"]);
    assert!(read_committed(&node, 1).await.is_empty());
}
