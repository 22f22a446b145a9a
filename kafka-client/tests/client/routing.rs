use std::time::Duration;

use kafka_client::Client;
use kafka_proto::messages::{FetchRequest, MetadataRequest, MetadataResponse, ProduceRequest};
use kafka_proto::messages::{fetch, metadata, produce};
use kafka_proto::record::{Batch, BatchBuilder};
use kafka_proto::{ErrorCode, TopicId};
use tokio::join;
use tokio::net::{TcpListener, TcpSocket, TcpStream};

use crate::peer::Peer;

pub(crate) const TOPIC_ID: TopicId = TopicId::from_bytes([7; 16]);

pub(crate) async fn listen() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").await.unwrap()
}

pub(crate) async fn accept(listener: &TcpListener) -> Peer<TcpStream> {
    Peer::greet(listener.accept().await.unwrap().0).await
}

pub(crate) async fn connect(listener: &TcpListener) -> (Client, Peer<TcpStream>) {
    let (client, peer) = join!(Client::connect(listener.local_addr().unwrap()), accept(listener));
    (client.unwrap(), peer)
}

/// A cluster with one partition, orders-0, whose leader is at `listener`.
pub(crate) fn led_by(listener: &TcpListener) -> MetadataResponse {
    let port = i32::from(listener.local_addr().unwrap().port());
    let broker = metadata::ResponseBroker::default().node_id(port).host("127.0.0.1").port(port);
    let partition = metadata::ResponsePartition::default().leader_id(port);
    let topic = metadata::ResponseTopic::default().name("orders").topic_id(TOPIC_ID);
    MetadataResponse::default().brokers([broker]).topics([topic.partitions([partition])])
}

pub(crate) fn produced(error: ErrorCode, offset: i64) -> produce::ProduceResponse {
    let partition = produce::ResponsePartition::default().error_code(error).base_offset(offset);
    let topic = produce::ResponseTopic::default().partition_responses([partition]);
    produce::ProduceResponse::default().responses([topic])
}

pub(crate) fn batch(values: &[&str]) -> Batch {
    let mut builder = BatchBuilder::new();
    for value in values {
        builder.push(0, None, Some(value.as_bytes()), &[]);
    }
    builder.finish().unwrap()
}

#[tokio::test]
async fn leader_is_remembered_until_it_refuses_and_is_then_looked_up_again() {
    let (old, new) = (listen().await, listen().await);
    let (client, mut peer) = connect(&old).await;
    let cluster = async {
        let asked = peer.answer::<MetadataRequest>(&led_by(&old)).await;
        assert!(!asked.allow_auto_topic_creation);
        let request = peer.answer::<ProduceRequest>(&produced(ErrorCode::NONE, 10)).await;
        assert_eq!((request.acks, request.topic_data[0].topic_id), (produce::ACKS_ALL, TOPIC_ID));
        peer.answer::<ProduceRequest>(&produced(ErrorCode::NOT_LEADER_OR_FOLLOWER, -1)).await;
        peer.answer::<MetadataRequest>(&led_by(&new)).await;
        accept(&new).await.answer::<ProduceRequest>(&produced(ErrorCode::NONE, 11)).await;
    };
    let user = async {
        assert_eq!(client.produce("orders", 0, batch(&["a"])).await.unwrap(), 10);
        let error = client.produce("orders", 0, batch(&["b"])).await.unwrap_err();
        assert_eq!(error.to_string(), "cannot produce to orders-0: NOT_LEADER_OR_FOLLOWER");
        assert_eq!(client.produce("orders", 0, batch(&["b"])).await.unwrap(), 11);
    };
    join!(cluster, user);
}

#[tokio::test]
async fn waiting_fetch_does_not_hold_up_a_produce_and_starts_at_its_offset() {
    let listener = listen().await;
    let (client, mut peer) = connect(&listener).await;
    let (fetching, is_fetching) = tokio::sync::oneshot::channel();
    let broker = async {
        peer.answer::<MetadataRequest>(&led_by(&listener)).await;
        let mut long_poll = accept(&listener).await;
        let (header, _) = long_poll.expect::<FetchRequest>().await;
        fetching.send(()).unwrap();
        peer.answer::<ProduceRequest>(&produced(ErrorCode::NONE, 0)).await;

        let whole = batch(&["a", "b", "c"]);
        let records = bytes::Bytes::from([whole.as_bytes(), &whole.as_bytes()[..20]].concat());
        let partition = fetch::ResponsePartition::default().high_watermark(6).records(records);
        let topic = fetch::ResponseTopic::default().partitions([partition]);
        long_poll.reply(&header, &fetch::FetchResponse::default().responses([topic])).await;
    };
    let producer = async {
        is_fetching.await.unwrap();
        client.produce("orders", 0, batch(&["a"])).await.unwrap();
    };
    let fetched = join!(client.fetch("orders", 0, 1, Duration::MAX), broker, producer).0.unwrap();

    let mut values = Vec::new();
    fetched.for_each_record(|record| values.push(record.value.unwrap().to_vec())).unwrap();
    assert_eq!(values, [b"b", b"c"]);
    assert_eq!((fetched.next_offset, fetched.high_watermark), (3, 6));
}

#[tokio::test]
async fn missing_partition_is_named() {
    let listener = listen().await;
    let (client, mut peer) = connect(&listener).await;
    let cluster = led_by(&listener);
    let (outcome, _) =
        join!(client.end_offset("orders", 1), peer.answer::<MetadataRequest>(&cluster));
    let message = "cannot find the leader of orders-1: UNKNOWN_TOPIC_OR_PARTITION";
    assert_eq!(outcome.unwrap_err().to_string(), message);
}

#[tokio::test]
async fn dead_bootstrap_address_is_passed_over_or_else_named() {
    // Bound but not listening: it refuses connections, and nobody else can take the port.
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let dead = socket.local_addr().unwrap();
    let error = Client::connect(dead).await.unwrap_err().to_string();
    assert!(error.starts_with(&format!("cannot connect to {dead}: ")), "{error}");

    let listener = listen().await;
    let live = listener.local_addr().unwrap();
    let (client, _peer) = join!(Client::connect(format!("{dead}, {live}")), accept(&listener));
    assert_eq!(client.unwrap().connection().await.unwrap().address(), live.to_string());
}
