use kafka_proto::messages::list_offsets::{EARLIEST, LATEST, MAX_TIMESTAMP};
use kafka_proto::{ApiKey, ErrorCode};

use crate::support::*;

#[tokio::test]
async fn a_fetch_starts_with_the_batch_that_holds_its_offset() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["0", "1"])).await.unwrap();
    node.produce(0, batch(&["2", "3"])).await.unwrap();
    assert_eq!(node.fetch(0, 1).await.unwrap(), ["0", "1", "2", "3"]);
    assert_eq!(node.fetch(0, 3).await.unwrap(), ["2", "3"]);
    assert_eq!(node.fetch(0, 4).await, Ok(Vec::new()));
    for outside in [5, -1] {
        assert_eq!(node.fetch(0, outside).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    }
}

#[tokio::test]
async fn every_version_reads_copied_and_sent_ranges_in_one_reply() {
    let node = Setup::new().start().await;
    node.create("t", 4, &[]).await;
    let stored = ["a".repeat(900_000), "tiny".into(), "c".repeat(20_000), "d".repeat(50_000)];
    for (value, partition) in stored.iter().zip(0..) {
        node.produce(partition, batch(&[value])).await.unwrap();
    }
    let mut request = fetch_request((0..4).map(|partition| (partition, 0)));
    request.topics[0].topic_id = node.broker.topic("t").unwrap().id();
    for version in ApiKey::Fetch.versions() {
        let entries = fetched(node.client.call_at(version, &request).await.unwrap());
        assert!(entries.iter().flat_map(values).eq(stored.iter().cloned()), "v{version}");
    }
}

#[tokio::test]
async fn a_reply_larger_than_the_socket_buffers_arrives_whole() {
    let node = Node::with_topic(&[("max.message.bytes", "30000000")]).await;
    let value: String = (0..2_500_000).map(|n| format!("{n:08}")).collect();
    node.produce(0, batch(&[&value])).await.unwrap();
    assert!(node.fetch(0, 0).await.unwrap() == [value]);
}

#[tokio::test]
async fn only_the_first_partition_with_records_may_exceed_the_limits() {
    let node = Setup::new().start().await;
    node.create("t", 3, &[]).await;
    for partition in [1, 1, 2] {
        node.produce(partition, batch(&[&"x".repeat(5000)])).await.unwrap();
    }
    let mut request = fetch_request([(0, 0), (1, 0), (2, 0)]);
    request.topics[0].partitions.iter_mut().for_each(|asked| asked.partition_max_bytes = 1024);
    let entries = fetched(node.client.call_at(BY_NAME, &request).await.unwrap());
    assert_eq!(entries.iter().map(|entry| values(entry).len()).collect::<Vec<_>>(), [0, 1, 0]);
}

#[tokio::test]
async fn the_broker_caps_a_reply_whatever_the_client_allows() {
    let node = Setup::new().set("fetch.max.bytes", "3000").start().await;
    node.create("t", 2, &[]).await;
    for partition in [0, 0, 1, 1] {
        node.produce(partition, batch(&[&"x".repeat(900)])).await.unwrap();
    }
    let entries =
        fetched(node.client.call_at(BY_NAME, &fetch_request([(0, 0), (1, 0)])).await.unwrap());
    assert_eq!(entries.iter().flat_map(values).count(), 3);
}

#[tokio::test]
async fn a_fetch_waits_until_its_partitions_have_min_bytes_between_them() {
    let node = Node::with_topic(&[]).await;
    let request = fetch_request([(0, 0), (1, 0)]).min_bytes(1500).max_wait_ms(600_000);
    let consumer = node.connect().await;
    let mut waiting = consumer.send(BY_NAME, &request).await.unwrap();
    node.produce(0, batch(&[&"x".repeat(900)])).await.unwrap();
    assert_waits(&mut waiting).await;
    node.produce(1, batch(&[&"x".repeat(900)])).await.unwrap();
    assert_eq!(fetched(waiting.await.unwrap()).iter().flat_map(values).count(), 2);
}

#[tokio::test]
async fn a_fetch_does_not_wait_at_the_end_of_an_old_segment() {
    let node = Node::with_topic(&[("segment.bytes", "100")]).await;
    node.produce(0, batch(&["first"])).await.unwrap();
    node.produce(0, batch(&["second"])).await.unwrap();
    let request = fetch_request([(0, 0)]).min_bytes(1 << 20).max_wait_ms(600_000);
    assert_eq!(
        values(&fetched(node.client.call_at(BY_NAME, &request).await.unwrap())[0]),
        ["first"]
    );
}

#[tokio::test]
async fn a_fetch_gives_what_there_is_when_its_time_is_up() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["little"])).await.unwrap();
    let request = fetch_request([(0, 0)]).min_bytes(1 << 20).max_wait_ms(20);
    assert_eq!(
        values(&fetched(node.client.call_at(BY_NAME, &request).await.unwrap())[0]),
        ["little"]
    );
}

#[tokio::test]
async fn an_error_in_one_partition_is_reported_without_waiting() {
    let node = Node::with_topic(&[]).await;
    let mut request = fetch_request([(0, 0), (1, 0), (2, 0)]).max_wait_ms(600_000);
    request.topics[0].partitions[1].current_leader_epoch = 1;
    let entries = fetched(node.client.call_at(BY_NAME, &request).await.unwrap());
    assert_eq!(
        entries.iter().map(|entry| (entry.error_code, entry.high_watermark)).collect::<Vec<_>>(),
        [
            (ErrorCode::NONE, 0),
            (ErrorCode::UNKNOWN_LEADER_EPOCH, -1),
            (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, -1)
        ]
    );
    assert!(entries.iter().all(|entry| entry.preferred_read_replica == -1));
}

#[tokio::test]
async fn offsets_are_found_by_time() {
    let node = Node::with_topic(&[]).await;
    assert_eq!(
        (node.list_offset(EARLIEST).await, node.list_offset(LATEST).await),
        (Ok((0, -1)), Ok((0, -1)))
    );
    let mut builder = builder(&[]);
    [100, 300, 200].iter().for_each(|&time| builder.push(time, None, None, &[]));
    node.produce(0, builder.finish().unwrap().into_bytes()).await.unwrap();
    assert_eq!(node.list_offset(0).await, Ok((0, 100)));
    assert_eq!(node.list_offset(150).await, Ok((1, 300)));
    assert_eq!(node.list_offset(301).await, Ok((-1, -1)));
    assert_eq!(node.list_offset(MAX_TIMESTAMP).await, Ok((1, 300)));
    assert_eq!(node.list_offset(LATEST).await, Ok((3, -1)));
}
