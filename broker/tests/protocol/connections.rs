use bytes::{Bytes, BytesMut};
use kafka_proto::messages::{
    ApiVersionsRequest, ApiVersionsResponse, MetadataRequest, MetadataResponse,
};
use kafka_proto::{ApiKey, ErrorCode, Request, frame};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

pub(crate) fn encoded<R: Request>(correlation_id: i32, version: i16, request: &R) -> Vec<u8> {
    let mut out = BytesMut::new();
    frame::encode_request(&mut out, correlation_id, version, None, request).unwrap();
    out.into()
}

pub(crate) async fn read_frame(socket: &mut TcpStream) -> Bytes {
    let mut frame = vec![0; socket.read_u32().await.unwrap() as usize];
    socket.read_exact(&mut frame).await.unwrap();
    frame.into()
}

pub(crate) async fn assert_closes(socket: &mut TcpStream) {
    let read = tokio::time::timeout(PATIENCE, socket.read(&mut [0])).await.expect("it stayed open");
    assert!(!matches!(read, Ok(1)), "it answered");
}

#[tokio::test]
async fn a_client_from_the_future_learns_what_we_speak_on_the_same_connection() {
    let node = Setup::new().start().await;
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    socket.write_all(b"\0\0\0\x0d\0\x12\0\x63\0\0\0\x07\xff\xffnew").await.unwrap();
    assert_eq!(read_frame(&mut socket).await, &b"\0\0\0\x07\0\x23\0\0\0\x01\0\x12\0\0\0\x04"[..]);

    let request =
        ApiVersionsRequest::default().client_software_name("c").client_software_version("1");
    socket.write_all(&encoded(8, 3, &request)).await.unwrap();
    let reply = read_frame(&mut socket).await;
    assert_eq!(reply[..6], [0, 0, 0, 8, 0, 0], "the header has no tag byte");
    let offered: ApiVersionsResponse = frame::decode_response(reply, 3).unwrap();
    let oldest = |api: ApiKey| {
        offered.api_keys.iter().find(|o| o.api_key == api.code()).unwrap().min_version
    };
    for api in [ApiKey::Produce, ApiKey::FindCoordinator, ApiKey::InitProducerId] {
        assert_eq!(oldest(api), 0, "older librdkafka looks for {api} v0");
    }
}

#[tokio::test]
async fn a_bad_frame_closes_only_its_own_connection() {
    let node = Setup::new().set("socket.request.max.bytes", "1000").start().await;
    let frames: [&[u8]; 6] = [
        b"\xff\xff\xff\xff",
        b"\0\0\x03\xe9",
        b"\0\0\0\0",
        b"\0\0\0\x0a\x7f\0\0\0\0\0\0\x01\xff\xff",
        b"\0\0\0\x0a\0\0\0\x02\0\0\0\x01\xff\xff",
        b"\0\0\0\x0e\0\x03\0\x01\0\0\0\x01\xff\xff\x7f\xff\xff\xff",
    ];
    for bad in frames {
        let mut socket = TcpStream::connect(node.address).await.unwrap();
        socket.write_all(bad).await.unwrap();
        assert_closes(&mut socket).await;
        node.client.call(&MetadataRequest::default()).await.unwrap();
    }
}

#[tokio::test]
async fn requests_before_a_bad_frame_are_still_answered() {
    let node = Node::with_topic(&[]).await;
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    let good = encoded(1, BY_NAME, &produce_request([(0, batch(&["kept"]))]));
    socket.write_all(&[&good, &b"\xff\xff\xff\xff"[..]].concat()).await.unwrap();
    assert_eq!(
        produced(frame::decode_response(read_frame(&mut socket).await, BY_NAME).unwrap()),
        [Ok(0)]
    );
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn a_request_may_come_a_byte_at_a_time_and_be_followed_by_a_half_close() {
    let node = Setup::new().start().await;
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    socket.set_nodelay(true).unwrap();
    for byte in encoded(1, 12, &MetadataRequest::default()) {
        socket.write_u8(byte).await.unwrap();
        tokio::task::yield_now().await;
    }
    socket.shutdown().await.unwrap();
    let reply: MetadataResponse =
        frame::decode_response(read_frame(&mut socket).await, 12).unwrap();
    assert_eq!(
        (&*reply.brokers[0].host, reply.brokers[0].port),
        ("127.0.0.1", node.address.port().into())
    );
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn a_request_behind_a_waiting_fetch_waits_too() {
    let node = Node::with_topic(&[]).await;
    let other = node.connect().await;
    let fetch = other.send(BY_NAME, &fetch_request([(0, 0)]).max_wait_ms(600_000)).await.unwrap();
    let mut metadata = other.send(12, &MetadataRequest::default()).await.unwrap();
    assert_waits(&mut metadata).await;

    node.produce(0, batch(&["wake"])).await.unwrap();
    assert_eq!(values(&fetched(fetch.await.unwrap())[0]), ["wake"]);
    assert_eq!(metadata.await.unwrap().topics.len(), 1);
}

#[tokio::test]
async fn a_request_sees_the_produces_sent_before_it() {
    let node = Node::with_topic(&[]).await;
    for _ in 0..300 {
        let request = produce_request([(0, batch(&["unanswered"]))]).acks(0);
        node.client.send_unanswered(BY_NAME, &request).await.unwrap();
    }
    assert_eq!(node.list_offset(-1).await, Ok((300, -1)));
}

#[tokio::test]
async fn a_refusal_under_acks_0_closes_the_connection() {
    let node = Node::with_topic(&[]).await;
    let mut socket = TcpStream::connect(node.address).await.unwrap();
    socket
        .write_all(&encoded(1, BY_NAME, &produce_request([(9, batch(&["x"]))]).acks(0)))
        .await
        .unwrap();
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let node = Setup::new().set("connections.max.idle.ms", "2000").start().await;
    assert_closes(&mut TcpStream::connect(node.address).await.unwrap()).await;
}

#[tokio::test]
async fn stopping_answers_a_waiting_fetch() {
    let node = Node::with_topic(&[]).await;
    let other = node.connect().await;
    let mut fetch =
        other.send(BY_NAME, &fetch_request([(0, 0)]).max_wait_ms(600_000)).await.unwrap();
    assert_waits(&mut fetch).await;
    node.stop().await;
    assert_eq!(fetched(fetch.await.unwrap())[0].error_code, ErrorCode::NONE);
}
