//! What consumers see of a transaction, and when.

use kafka_proto::messages::{ListOffsetsRequest, list_offsets};
use kafka_proto::record::Outcome::{Abort, Commit};

use super::*;

async fn latest(node: &Node, isolation_level: i8) -> i64 {
    let asked = list_offsets::RequestPartition::default().timestamp(-1);
    let topic = list_offsets::RequestTopic::default().name("t").partitions([asked]);
    let request = ListOffsetsRequest::default().replica_id(-1).isolation_level(isolation_level);
    node.client.call(&request.topics([topic])).await.unwrap().topics[0].partitions[0].offset
}

#[tokio::test]
async fn an_open_transaction_hides_all_that_follows_it_from_read_committed() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        node.produce(0, batch(&["0", "1", "2", "3", "4"])).await.unwrap();
        assert_eq!(client.write(0, "5").await, Ok(5));
        node.produce(0, batch(&["6", "7", "8", "9"])).await.unwrap();

        let entry = fetch_committed(&node, 0, 0).await;
        assert_eq!(values(&entry), ["0", "1", "2", "3", "4"]);
        assert_eq!((entry.last_stable_offset, entry.high_watermark), (5, 10));
        assert!(values(&fetch_committed(&node, 0, 5).await).is_empty());
        assert_eq!((latest(&node, READ_COMMITTED).await, latest(&node, 0).await), (5, 10));
        assert_eq!(node.fetch(0, 5).await.unwrap(), ["5", "6", "7", "8", "9"]);

        client.end(Commit).await.unwrap();
        assert_eq!(latest(&node, READ_COMMITTED).await, 11);
        assert_eq!(read_committed(&node, 0).await.concat(), "0123456789");
    }
}

#[tokio::test]
async fn a_producers_commits_are_shown_and_its_aborts_are_not() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        for (value, outcome) in [("a", Commit), ("b", Abort), ("c", Abort), ("d", Commit)] {
            client.write(0, value).await.unwrap();
            client.write(1, value).await.unwrap();
            client.write(0, value).await.unwrap();
            client.end(outcome).await.unwrap();
        }
        assert_eq!(read_committed(&node, 0).await, ["a", "a", "d", "d"]);
        assert_eq!(read_committed(&node, 1).await, ["a", "d"]);
        assert_eq!(client.producer.epoch, if dialect == NEW { 4 } else { 0 });
    }
}

#[tokio::test]
async fn a_fetch_from_inside_an_aborted_transaction_is_told_where_that_began() {
    let node = setup().start().await;
    node.create("t", 1, &[("segment.bytes", "1048576")]).await;
    let mut client = Client::started(&node, "a", OLD).await;
    node.produce(0, batch(&["plain"])).await.unwrap();
    // Each takes a segment of its own, so the marker is two segments on from the fetch.
    for _ in 0..4 {
        client.write(0, &"x".repeat(600_000)).await.unwrap();
    }
    client.end(Abort).await.unwrap();

    let request = committed_request(0, 2).max_bytes(1);
    let entry = fetched(node.client.call_at(BY_NAME, &request).await.unwrap()).remove(0);
    assert_eq!((values(&entry).len(), aborted(&entry)), (1, vec![(client.producer.id, 1)]));
}

#[tokio::test]
async fn a_fetch_that_waits_through_an_abort_is_told_of_it() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", OLD).await;
    client.write(0, "doomed").await.unwrap();
    let request = committed_request(0, 0).max_wait_ms(i32::MAX);
    let mut waiting = node.client.send(BY_NAME, &request).await.unwrap();
    assert_waits(&mut waiting).await;

    client.end(Abort).await.unwrap();
    let entry = fetched(waiting.await.unwrap()).remove(0);
    assert_eq!((entry.last_stable_offset, aborted(&entry)), (2, vec![(client.producer.id, 0)]));
}

#[tokio::test]
async fn a_deleted_topic_does_not_keep_its_transaction_from_ending() {
    let node = start(setup()).await;
    node.create("doomed", 1, &[]).await;
    let mut client = Client::started(&node, "a", OLD).await;
    assert_eq!(client.add_in("doomed", &[0]).await, [ErrorCode::NONE]);
    client.write(0, "kept").await.unwrap();
    node.broker.delete_topic(node.broker.topic("doomed").unwrap().id()).await.unwrap();

    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(&node, 0).await, ["kept"]);
    assert_eq!(client.write(0, "next").await, Ok(2));
}
