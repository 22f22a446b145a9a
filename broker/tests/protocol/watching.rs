//! What the broker tells whoever watches it, and that a stalled disk does not keep them waiting.

use std::time::Duration;

use kafka_proto::messages::DeleteRecordsRequest;
use kafka_proto::messages::delete_records::{RequestPartition, RequestTopic};
use kafka_proto::record::Producer;
use kafka_proto::{ApiKey, ErrorCode};
use platform::Op;
use tokio::time::timeout;

use crate::support::*;

fn size(node: &Node) -> Option<u64> {
    node.broker.topic("t").unwrap().partitions()[0].status().size
}

#[tokio::test]
async fn traffic_is_what_was_stored_and_outlives_its_topic() {
    let node = Node::with_topic(&[]).await;
    let once = sequenced(Producer { id: 7, epoch: 0 }, 0, &["a", "b", "c"]).into_bytes();
    for _ in 0..2 {
        assert_eq!(node.produce(0, once.clone()).await, Ok(0));
    }
    assert!(node.produce(0, once.slice(..70)).await.is_err());
    for _ in 0..2 {
        assert_eq!(node.fetch(0, 0).await.unwrap().len(), 3);
    }

    let topic = node.broker.topic("t").unwrap();
    let (traffic, bytes) = (topic.traffic(), once.len() as u64);
    assert_eq!((traffic.records_in, traffic.bytes_in, traffic.bytes_out), (3, bytes, 2 * bytes));
    node.broker.delete_topic(topic.id()).await.unwrap();
    assert_eq!(node.broker.activity().traffic, traffic);
}

#[tokio::test]
async fn requests_and_their_first_errors_are_counted_for_every_api() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["a"])).await.unwrap();
    node.produce(9, batch(&["a"])).await.unwrap_err();
    node.fetch(0, 5).await.unwrap_err();
    // The error lies two levels down, after a success.
    let partitions = [0, 9].map(|index| RequestPartition::default().partition_index(index));
    let topic = RequestTopic::default().name("t").partitions(partitions);
    node.client.call(&DeleteRecordsRequest::default().topics([topic])).await.unwrap();

    let activity = node.broker.activity();
    let counts: Vec<_> = activity.requests.iter().map(|(api, times)| (*api, times.count)).collect();
    let expected = [
        (ApiKey::Produce, 2),
        (ApiKey::Fetch, 1),
        (ApiKey::ApiVersions, 1),
        (ApiKey::DeleteRecords, 1),
    ];
    assert_eq!(counts, expected);
    let expected = [
        (ApiKey::Produce, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 1),
        (ApiKey::Fetch, ErrorCode::OFFSET_OUT_OF_RANGE, 1),
        (ApiKey::DeleteRecords, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 1),
    ];
    assert_eq!(activity.errors, expected);
    assert_eq!((activity.connections, activity.syncs.count), (1, 1));
}

#[tokio::test]
async fn a_stalled_sync_shows_while_it_lasts_and_is_timed_when_it_ends() {
    let node = Node::with_topic(&[]).await;
    let status = || node.broker.topic("t").unwrap().partitions()[0].status();
    let (stall, least) = (stall(&node, Op::Sync, "t-0"), Duration::from_millis(20));
    let answer = node.client.send(BY_NAME, &produce_request([(0, batch(&["a"]))])).await.unwrap();
    eventually(async || status().syncing_for > least).await;
    assert_eq!((status().high_watermark, status().end), (0, 1));

    drop(stall);
    answer.await.unwrap();
    let activity = node.broker.activity();
    assert_eq!(status().syncing_for, Duration::ZERO);
    assert!(activity.syncs.sum > least && activity.requests[0].1.sum > least);
}

#[tokio::test]
async fn sizes_after_a_restart_come_from_the_disk_but_never_wait_for_it() {
    let node = Node::with_topic(&[("segment.bytes", "200")]).await;
    let records = batch(&["a"]);
    for count in 1..=9 {
        node.produce(0, records.clone()).await.unwrap();
        assert_eq!(size(&node), Some(count * records.len() as u64));
    }

    let node = node.stop().await.start().await;
    let stall = node.setup.fs.stall(|_, _| true);
    for _ in 0..3 {
        timeout(PATIENCE, node.broker.measure_disk()).await.unwrap();
        assert_eq!(size(&node), None);
    }
    drop(stall);
    eventually(async || node.broker.measure_disk().await.is_some() && size(&node).is_some()).await;
    assert_eq!(size(&node), Some(9 * records.len() as u64));
}
