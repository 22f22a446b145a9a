use std::time::Duration;

use kafka_client::{Config, Connection, Error};
use kafka_proto::messages::api_versions::{ApiVersion, ApiVersionsRequest, ApiVersionsResponse};
use kafka_proto::messages::{MetadataRequest, MetadataResponse, ProduceRequest};
use kafka_proto::{ApiKey, DecodeError, ErrorCode};
use tokio::io::{AsyncWriteExt, DuplexStream, duplex};
use tokio::join;
use tokio::time::timeout;

use crate::peer::Peer;

async fn connect(config: &Config) -> (Connection, Peer<DuplexStream>) {
    let (ours, theirs) = duplex(1 << 16);
    let (connection, peer) = join!(Connection::over(ours, "peer:1", config), Peer::greet(theirs));
    (connection.unwrap(), peer)
}

#[tokio::test]
async fn older_broker_is_asked_again_and_gets_the_newest_common_versions() {
    let (ours, theirs) = duplex(1 << 16);
    let broker = async {
        let mut peer = Peer::new(theirs);
        let (mut header, _) = peer.expect::<ApiVersionsRequest>().await;
        header.api_version = 0;
        let refusal = ApiVersionsResponse::default()
            .error_code(ErrorCode::UNSUPPORTED_VERSION)
            .api_keys([ApiVersion::new(ApiKey::ApiVersions, 0..=2)]);
        peer.reply(&header, &refusal).await;

        let (header, _) = peer.expect::<ApiVersionsRequest>().await;
        assert_eq!(header.api_version, 2);
        let offer = [(ApiKey::Metadata, 0..=8), (ApiKey::Fetch, 0..=99), (ApiKey::Produce, 0..=2)];
        let offer = offer.map(|(api, versions)| ApiVersion::new(api, versions));
        peer.reply(&header, &ApiVersionsResponse::default().api_keys(offer)).await;
    };
    let config = Config::default();
    let connection = join!(Connection::over(ours, "peer:1", &config), broker).0.unwrap();

    assert_eq!(connection.version(ApiKey::Metadata).unwrap(), 8);
    assert_eq!(connection.version(ApiKey::Fetch).unwrap(), *ApiKey::Fetch.versions().end());
    for api in [ApiKey::Produce, ApiKey::CreateTopics] {
        assert!(matches!(connection.version(api), Err(Error::Unsupported(named)) if named == api));
    }
}

#[tokio::test(start_paused = true)]
async fn broker_that_has_departed_is_not_waited_for() {
    let (departed, mut config) = (tokio::sync::watch::Sender::default(), Config::default());
    config.departed = Some(departed.subscribe());
    let (connection, _silent) = connect(&config).await;
    let pending = connection.send(1, &MetadataRequest::default()).await.unwrap();
    departed.send_replace(["peer:1".to_owned()].into());

    let reopened = Connection::open_with("peer:1", &config).await;
    for error in [pending.await.unwrap_err(), reopened.unwrap_err()] {
        assert!(error.is_retriable() && error.to_string().contains("has left"), "{error}");
    }
}

#[tokio::test]
async fn pipelined_requests_get_their_own_answers_despite_dropped_and_unanswered_ones() {
    let (connection, mut peer) = connect(&Config::default()).await;
    let request = MetadataRequest::default();
    let first = connection.send(1, &request).await.unwrap();
    drop(connection.send(9, &request).await.unwrap());
    connection.send_unanswered(9, &ProduceRequest::default()).await.unwrap();
    let third = connection.send(12, &request).await.unwrap();
    drop(connection);

    let mut headers = vec![peer.expect::<MetadataRequest>().await.0];
    headers.push(peer.expect::<MetadataRequest>().await.0);
    peer.expect::<ProduceRequest>().await;
    headers.push(peer.expect::<MetadataRequest>().await.0);
    for (id, header) in (1..).zip(&headers) {
        peer.reply(header, &MetadataResponse::default().controller_id(id)).await;
    }

    assert_eq!(third.await.unwrap().controller_id, 3);
    assert_eq!(first.await.unwrap().controller_id, 1);
    assert_eq!(peer.next_frame().await, None, "the socket closes after the last answer");
}

#[tokio::test(start_paused = true)]
async fn sender_waits_while_too_many_requests_are_in_flight() {
    let mut config = Config::default();
    config.max_in_flight = 1;
    let (connection, mut peer) = connect(&config).await;
    let request = MetadataRequest::default();
    let _first = connection.send(1, &request).await.unwrap();
    assert!(timeout(Duration::from_secs(1), connection.send(1, &request)).await.is_err());

    peer.answer::<MetadataRequest>(&MetadataResponse::default()).await;
    assert!(timeout(Duration::from_secs(1), connection.send(1, &request)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn silent_broker_fails_every_request_but_an_idle_connection_stays() {
    let (connection, _peer) = connect(&Config::default()).await;
    tokio::time::sleep(Duration::from_secs(3600)).await;
    assert!(!connection.is_closed());

    let request = MetadataRequest::default();
    let (first, second) = join!(connection.call(&request), connection.call(&request));
    for outcome in [first, second, connection.call(&request).await] {
        assert_eq!(outcome.unwrap_err().to_string(), "peer:1 did not answer within 60s");
    }
    assert!(connection.is_closed());
}

#[tokio::test]
async fn hang_up_is_noticed_while_idle() {
    let (connection, peer) = connect(&Config::default()).await;
    drop(peer);
    let error = connection.closed().await;
    assert_eq!(error.to_string(), "lost the connection to peer:1: the broker closed it");
    assert!(error.is_retriable());
}

#[tokio::test]
async fn answer_to_another_request_ends_the_connection() {
    let (connection, mut peer) = connect(&Config::default()).await;
    let pending = connection.send(1, &MetadataRequest::default()).await.unwrap();
    let (mut header, _) = peer.expect::<MetadataRequest>().await;
    header.correlation_id += 1;
    peer.reply(&header, &MetadataResponse::default()).await;
    assert!(matches!(pending.await, Err(Error::Unexpected(_))));
    assert!(connection.is_closed());
}

#[tokio::test]
async fn web_server_is_not_believed_about_the_length_of_its_answer() {
    let (connection, mut peer) = connect(&Config::default()).await;
    let pending = connection.send(1, &MetadataRequest::default()).await.unwrap();
    peer.stream.write_all(b"HTTP/1.1 400 Bad Request\r\n").await.unwrap();
    assert!(matches!(pending.await, Err(Error::Decode(DecodeError::FrameLength { .. }))));
}
