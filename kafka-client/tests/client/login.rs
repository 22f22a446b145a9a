use std::time::Duration;

use kafka_client::{Config, Connection, Error};
use kafka_proto::ErrorCode;
use kafka_proto::messages::{
    MetadataRequest, MetadataResponse, SaslAuthenticateRequest, SaslAuthenticateResponse,
    SaslHandshakeRequest, SaslHandshakeResponse,
};
use security::sasl::{Login, Mechanism};
use tokio::io::{DuplexStream, duplex};
use tokio::join;
use tokio::time::{sleep, timeout};

use crate::peer::Peer;

const LIFETIME: Duration = Duration::from_secs(60);

async fn hear_login(peer: &mut Peer<DuplexStream>, verdict: &SaslAuthenticateResponse) {
    let handshake = peer.answer::<SaslHandshakeRequest>(&SaslHandshakeResponse::default()).await;
    assert_eq!(handshake.mechanism, "PLAIN");
    let login = peer.answer::<SaslAuthenticateRequest>(verdict).await;
    assert_eq!(login.auth_bytes.expose(), "\0alice\0hunter2");
}

fn consent() -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default().session_lifetime_ms(LIFETIME.as_millis() as i64)
}

async fn connect() -> (Connection, Peer<DuplexStream>) {
    let mut config = Config::default();
    config.security.login = Some(Login::new(Mechanism::Plain, "alice", "hunter2".into()));
    let (ours, theirs) = duplex(1 << 16);
    let broker = async {
        let mut peer = Peer::greet(theirs).await;
        hear_login(&mut peer, &consent()).await;
        peer
    };
    let (connection, peer) = join!(Connection::over(ours, "peer:1", &config), broker);
    (connection.unwrap(), peer)
}

#[tokio::test(start_paused = true)]
async fn login_is_repeated_before_it_expires_even_if_the_caller_gives_up_half_way() {
    let (connection, mut peer) = connect().await;
    let (request, response) = (MetadataRequest::default(), MetadataResponse::default());
    sleep(LIFETIME / 2).await;
    join!(connection.call(&request), peer.answer::<MetadataRequest>(&response)).0.unwrap();

    sleep(LIFETIME * 2 / 5).await;
    assert!(timeout(Duration::from_secs(1), connection.call(&request)).await.is_err());
    let broker = async {
        hear_login(&mut peer, &consent()).await;
        peer.answer::<MetadataRequest>(&response).await;
    };
    join!(connection.call(&request), broker).0.unwrap();
}

#[tokio::test(start_paused = true)]
async fn password_that_has_changed_ends_the_connection_with_an_error_that_is_not_retried() {
    let (connection, mut peer) = connect().await;
    sleep(LIFETIME).await;
    let refusal = SaslAuthenticateResponse::default()
        .error_code(ErrorCode::SASL_AUTHENTICATION_FAILED)
        .error_message("no");
    let request = MetadataRequest::default();
    let error = join!(connection.call(&request), hear_login(&mut peer, &refusal)).0.unwrap_err();
    assert_eq!(error.to_string(), "cannot log in to peer:1 as \"alice\" by PLAIN: no");
    assert!(!error.is_retriable() && connection.is_closed());
    assert!(matches!(connection.call(&request).await, Err(Error::Login { .. })));
}
