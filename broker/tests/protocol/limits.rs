use broker::NewTopic;
use kafka_proto::ErrorCode;
use kafka_proto::messages::{DeleteTopicsRequest, MetadataRequest};
use platform::Op;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::connections::{assert_closes, encoded, read_frame};
use crate::support::*;

#[tokio::test]
async fn a_connection_too_many_is_closed_at_once() {
    let node = Setup::new().set("max.connections", "1").start().await;
    assert_closes(&mut TcpStream::connect(node.address).await.unwrap()).await;
    node.client.call(&MetadataRequest::default()).await.unwrap();
    assert_eq!(node.broker.activity().connections_refused, 1);
}

#[tokio::test]
async fn partitions_are_limited_across_topics() {
    let node = Setup::new().set("max.partitions", "3").start().await;
    node.create("t", 2, &[]).await;
    let refusal = node.broker.create_partitions("t", 4).await.unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::POLICY_VIOLATION);
    assert!(refusal.to_string().contains("2 partitions, and 2 more would pass max.partitions (3)"));
    node.create("u", 1, &[]).await;
    let refusal = node.broker.create_topic(NewTopic::new("v")).await.unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::POLICY_VIOLATION);

    node.client.call_at(5, &DeleteTopicsRequest::default().topic_names(["u"])).await.unwrap();
    node.broker.create_partitions("t", 3).await.unwrap();
    node.broker.create_topic(NewTopic::new("v")).await.unwrap_err();
}

#[tokio::test]
async fn producers_take_turns_at_memory_while_the_disk_is_slow_and_none_is_lost() {
    let node = Setup::new().set("queued.max.request.bytes", "2000000").start().await;
    node.create("t", 2, &[]).await;
    let stalled = stall(&node, Op::Write, "t-0");
    let request = produce_request([(0, batch(&[&"x".repeat(400_000)]))]);
    let mut producers = tokio::task::JoinSet::new();
    for _ in 0..12 {
        let (client, request) = (node.connect().await, request.clone());
        // After this its connection would read ahead.
        client
            .call_at(BY_NAME, &produce_request([(1, batch(&[&"x".repeat(16_000)]))]))
            .await
            .unwrap();
        producers
            .spawn(async move { produced(client.call_at(BY_NAME, &request).await.unwrap())[0] });
    }
    eventually(async || node.broker.activity().request_memory_bytes > 1_200_000).await;
    node.client.call(&MetadataRequest::default()).await.unwrap();
    // Longer than a client may stall. Those that wait for us are not stalling.
    tokio::time::sleep(std::time::Duration::from_millis(4500)).await;
    assert!(node.broker.activity().request_memory_bytes <= 2_000_000);

    drop(stalled);
    let mut offsets: Vec<_> = producers.join_all().await.into_iter().map(Result::unwrap).collect();
    offsets.sort_unstable();
    assert_eq!(offsets, Vec::from_iter(0..12));
    eventually(async || node.broker.activity().request_memory_bytes == 0).await;
}

#[tokio::test]
async fn a_large_request_that_waits_is_answered_early_when_another_needs_its_memory() {
    let node = Setup::new().set("queued.max.request.bytes", "24000000").start().await;
    node.create("t", 1, &[]).await;
    let request = fetch_request(std::iter::repeat_n((0, 0), 12_000)).max_wait_ms(i32::MAX);
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    socket.write_all(&encoded(1, BY_NAME, &request)).await.unwrap();
    eventually(async || node.broker.activity().request_memory_bytes > 11_000_000).await;

    let reply = node.client.call_at(BY_NAME, &request.max_wait_ms(0)).await;
    assert_eq!(fetched(reply.unwrap())[0].error_code, ErrorCode::NONE);
    tokio::time::timeout(PATIENCE, read_frame(&mut socket)).await.expect("it kept its memory");
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn a_small_request_that_waits_holds_no_memory_whatever_came_before_and_after_it() {
    let node = Node::with_topic(&[]).await;
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    let large = produce_request([(1, batch(&[&"x".repeat(250_000)]))]);
    socket.write_all(&encoded(1, BY_NAME, &large)).await.unwrap();
    read_frame(&mut socket).await;

    let fetch = encoded(2, BY_NAME, &fetch_request([(0, 0)]).max_wait_ms(i32::MAX));
    socket.write_all(&[&fetch[..], &[0, 0]].concat()).await.unwrap();
    assert_waits(&mut Box::pin(read_frame(&mut socket))).await;
    eventually(async || node.broker.activity().request_memory_bytes == 0).await;
}

#[tokio::test]
async fn a_fetch_session_is_not_kept_for_names_that_are_made_up() {
    let node = Node::with_topic(&[]).await;
    let mut long_name = fetch_request([(0, 0)]);
    long_name.topics[0].topic = "t".repeat(250).into();
    let some = |count| fetch_request((0..count).map(|partition| (partition, 0)));
    for (request, is_kept) in [(some(100), true), (some(200), false), (long_name, false)] {
        let reply = node.client.call_at(BY_NAME, &request.session_epoch(0)).await.unwrap();
        assert_eq!(reply.session_id != 0, is_kept);
    }
}

#[tokio::test]
async fn a_produce_of_empty_entries_is_charged_for_them() {
    let node = Node::with_topic(&[]).await;
    let _stalled = stall(&node, Op::Write, "t-0");
    let empty = (2..10_000).map(|partition| (partition, bytes::Bytes::new()));
    let request = produce_request([(0, batch(&["waits"]))].into_iter().chain(empty));
    let _reply = node.client.send(BY_NAME, &request).await.unwrap();
    eventually(async || node.broker.activity().request_memory_bytes > 4_000_000).await;
}
