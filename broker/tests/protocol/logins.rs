//! The states of a SASL connection. The mechanisms themselves are tested with real clients.

use bytes::Bytes;
use kafka_proto::messages::{
    ApiVersionsRequest, MetadataRequest, MetadataResponse, SaslAuthenticateRequest,
    SaslAuthenticateResponse, SaslHandshakeRequest,
};
use kafka_proto::{ErrorCode, Request, frame};
use security::sasl::{Hash, Login, Mechanism, SaltedPassword};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::connections::{assert_closes, encoded, read_frame};
use crate::support::*;

const USERS: (&str, &str) = (
    "sasl.jaas.config",
    "org.apache.kafka.common.security.plain.PlainLoginModule required user_alice=a user_bob=b;",
);
const SCRAM: Mechanism = Mechanism::Scram(Hash::Sha256);

/// Gives the node a second listener, with SASL, and carol a stored password.
async fn secured(node: &Node, settings: &[(&str, &str)]) -> std::net::SocketAddr {
    node.broker
        .set_password("carol", &SaltedPassword::new(Hash::Sha256, &"c".into(), 4096))
        .unwrap();
    let mut lookup = |key: &str| settings.iter().find(|(k, _)| *k == key).map(|(_, v)| (*v).into());
    let security = broker::ListenerSecurity::from_settings("SASL_PLAINTEXT", &mut lookup).unwrap();
    let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    let listener = broker::Listener::new(socket, None).secured(security);
    tokio::spawn(node.broker.serve(listener, std::future::pending()).unwrap());
    address
}

async fn call<R: Request>(socket: &mut TcpStream, version: i16, request: R) -> R::Response {
    socket.write_all(&encoded(1, version, &request)).await.unwrap();
    frame::decode_response(read_frame(socket).await, version).unwrap()
}

async fn choose(socket: &mut TcpStream, version: i16, mechanism: Mechanism) {
    let request = SaslHandshakeRequest::default().mechanism(mechanism.name());
    assert_eq!(call(socket, version, request).await.error_code, ErrorCode::NONE);
}

/// Gives the last answer.
async fn log_in(socket: &mut TcpStream, login: Login) -> SaslAuthenticateResponse {
    choose(socket, 1, login.mechanism()).await;
    let (mut attempt, mut message) = login.start();
    loop {
        let answer = call(socket, 2, SaslAuthenticateRequest::default().auth_bytes(message)).await;
        if answer.error_code.is_error() {
            return answer;
        }
        match attempt.step(answer.auth_bytes.expose()).unwrap() {
            Some(next) => message = next,
            None => return answer,
        }
    }
}

fn plain(user: &str, password: &str) -> Login {
    Login::new(Mechanism::Plain, user, password.into())
}

async fn metadata(socket: &mut TcpStream) -> MetadataResponse {
    call(socket, 12, MetadataRequest::default()).await
}

#[tokio::test]
async fn a_listener_that_lists_its_plain_users_admits_no_stored_ones_by_plain() {
    let node = Setup::new().start().await;
    let listing = secured(&node, &[USERS]).await;
    let open = secured(&node, &[("sasl.enabled.mechanisms", "PLAIN")]).await;
    for (address, login, admitted) in [
        (listing, plain("alice", "a"), true),
        (listing, plain("alice", "b"), false),
        (listing, plain("carol", "c"), false),
        (listing, Login::new(SCRAM, "carol", "c".into()), true),
        (listing, Login::new(SCRAM, "alice", "a".into()), false),
        (open, plain("carol", "c"), true),
        (open, plain("carol", ""), false),
    ] {
        let mut socket = TcpStream::connect(address).await.unwrap();
        let answer = log_in(&mut socket, login.clone()).await;
        if admitted {
            assert_eq!(metadata(&mut socket).await.brokers.len(), 1, "{login:?}");
        } else {
            assert_eq!(answer.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED, "{login:?}");
            let expected = "Authentication failed: invalid username or password";
            assert_eq!(answer.error_message.unwrap(), expected);
            assert_closes(&mut socket).await;
        }
    }
    eventually(async || node.broker.activity().failed_logins == 4).await;
}

#[tokio::test]
async fn after_a_handshake_of_version_0_the_messages_are_bare() {
    let node = Setup::new().start().await;
    let mut socket = TcpStream::connect(secured(&node, &[]).await).await.unwrap();
    choose(&mut socket, 0, SCRAM).await;
    let (mut attempt, first) = Login::new(SCRAM, "carol", "c".into()).start();
    let mut next = Some(first);
    while let Some(message) = next {
        socket.write_u32(message.len() as u32).await.unwrap();
        socket.write_all(&message).await.unwrap();
        next = attempt.step(&read_frame(&mut socket).await).unwrap();
    }
    assert_eq!(metadata(&mut socket).await.brokers.len(), 1);
}

#[tokio::test]
async fn nothing_is_served_in_the_middle_of_a_login() {
    let node = Node::with_topic(&[]).await;
    let address = secured(&node, &[USERS, ("connections.max.reauth.ms", "3600000")]).await;
    let produce = encoded(1, BY_NAME, &produce_request([(0, batch(&["unwanted"]))]));
    for is_second_login in [false, true] {
        let mut socket = TcpStream::connect(address).await.unwrap();
        if is_second_login {
            log_in(&mut socket, plain("alice", "a")).await;
        }
        choose(&mut socket, 1, SCRAM).await;
        let (_, first) = Login::new(SCRAM, "carol", "guess".into()).start();
        call(&mut socket, 2, SaslAuthenticateRequest::default().auth_bytes(first)).await;
        socket.write_all(&produce).await.unwrap();
        assert_closes(&mut socket).await;
    }
    assert_eq!(node.list_offset(-1).await, Ok((0, -1)));
}

#[tokio::test]
async fn a_mechanism_that_is_off_is_refused_with_those_that_are_on() {
    let node = Setup::new().start().await;
    let mut socket = TcpStream::connect(secured(&node, &[]).await).await.unwrap();
    call(&mut socket, 0, ApiVersionsRequest::default()).await;
    let answer = call(&mut socket, 1, SaslHandshakeRequest::default().mechanism("PLAIN")).await;
    assert_eq!(answer.error_code, ErrorCode::UNSUPPORTED_SASL_MECHANISM);
    assert_eq!(answer.mechanisms, ["SCRAM-SHA-256", "SCRAM-SHA-512"]);
    assert_closes(&mut socket).await;

    let answer = node.client.call(&SaslHandshakeRequest::default().mechanism("PLAIN")).await;
    assert_eq!(answer.unwrap().error_code, ErrorCode::ILLEGAL_SASL_STATE);
}

#[tokio::test]
async fn a_login_can_be_renewed_by_the_same_user_only() {
    let node = Setup::new().start().await;
    let address = secured(&node, &[USERS, ("connections.max.reauth.ms", "3600000")]).await;
    let mut socket = TcpStream::connect(address).await.unwrap();
    for _ in 0..2 {
        assert_eq!(log_in(&mut socket, plain("alice", "a")).await.session_lifetime_ms, 3_600_000);
        metadata(&mut socket).await;
    }
    let answer = log_in(&mut socket, plain("bob", "b")).await;
    assert_eq!(answer.error_code, ErrorCode::SASL_AUTHENTICATION_FAILED);
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn a_request_after_the_login_has_expired_ends_the_connection() {
    let node = Setup::new().start().await;
    let address = secured(&node, &[USERS, ("connections.max.reauth.ms", "1")]).await;
    let mut socket = TcpStream::connect(address).await.unwrap();
    assert_eq!(log_in(&mut socket, plain("alice", "a")).await.error_code, ErrorCode::NONE);
    tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    socket.write_all(&encoded(1, 12, &MetadataRequest::default())).await.unwrap();
    assert_closes(&mut socket).await;
}

#[tokio::test]
async fn only_a_client_that_has_logged_in_may_send_much() {
    let node = Setup::new().set("sasl.server.max.receive.size", "1000").start().await;
    node.create("t", 1, &[]).await;
    let address = secured(&node, &[USERS]).await;
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_u32(1001).await.unwrap();
    assert_closes(&mut socket).await;

    let mut socket = TcpStream::connect(address).await.unwrap();
    log_in(&mut socket, plain("alice", "a")).await;
    let large: Bytes = batch(&[&"x".repeat(100_000)]);
    assert_eq!(produced(call(&mut socket, BY_NAME, produce_request([(0, large)])).await), [Ok(0)]);
}

#[tokio::test]
async fn a_client_that_does_not_log_in_in_time_is_closed() {
    let node = Setup::new().set("socket.connection.setup.timeout.ms", "50").start().await;
    let mut socket = TcpStream::connect(secured(&node, &[]).await).await.unwrap();
    assert_closes(&mut socket).await;
    metadata(&mut TcpStream::connect(node.address).await.unwrap()).await;
}

#[tokio::test]
async fn strangers_take_no_memory_from_a_client_that_has_logged_in() {
    let setup = Setup::new().set("socket.connection.setup.timeout.ms", "600000");
    let node = setup.set("queued.max.request.bytes", "2000000").start().await;
    node.create("t", 1, &[]).await;
    let address = secured(&node, &[USERS]).await;
    let mut strangers = Vec::new();
    for _ in 0..30 {
        let mut socket = TcpStream::connect(address).await.unwrap();
        socket.write_u32(500_000).await.unwrap();
        socket.write_all(&[0; 5000]).await.unwrap();
        strangers.push(socket);
    }
    assert_closes(&mut strangers[0]).await;
    assert_eq!(node.broker.activity().request_memory_bytes, 0);

    let mut socket = TcpStream::connect(address).await.unwrap();
    log_in(&mut socket, plain("alice", "a")).await;
    let large = produce_request([(0, batch(&[&"x".repeat(900_000)]))]);
    assert_eq!(produced(call(&mut socket, BY_NAME, large).await), [Ok(0)]);
}
