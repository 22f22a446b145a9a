//! An AMPS server that says only what the test writes out for it, and uses none of our codecs.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::rig::{Rig, Settings};

const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Peer(TcpStream);

pub(crate) async fn listen(settings: &[Settings<'_>]) -> (TcpListener, Rig) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let uri = format!("tcp://ann:p%40ss@{}/amps/json", listener.local_addr().unwrap());
    (listener, Rig::started(&uri, &settings.concat()))
}

impl Peer {
    /// Accepts a connection and its logon, and gives the subscription that follows.
    pub(crate) async fn accept(listener: &TcpListener, version: &str) -> (Self, Value) {
        let mut peer = Self(timeout(PATIENCE, listener.accept()).await.unwrap().unwrap().0);
        let logon = peer.receive().await;
        let expected = json!(["logon", "ann", "p@ss", "json"]);
        assert_eq!(json!(["c", "user_id", "pw", "mt"].map(|it| &logon[it])), expected);
        assert!(logon["client_name"].as_str().unwrap().starts_with("bridge_"));
        peer.send(&[&format!(
            r#"{{"c":"ack","cid":{},"s":41,"bm":"88150|41|","client_name":"bridge_0","a":"processed",
                "status":"success","reason":"authentication disabled","version":"{version}"}}"#,
            logon["cid"]
        )])
        .await;
        let heartbeat = peer.receive().await;
        assert_eq!(
            (&heartbeat["c"], &heartbeat["opts"]),
            (&json!("heartbeat"), &json!("start,3600"))
        );
        let subscription = peer.receive().await;
        (peer, subscription)
    }

    pub(crate) async fn receive(&mut self) -> Value {
        let mut frame =
            vec![0; timeout(PATIENCE, self.0.read_u32()).await.unwrap().unwrap() as usize];
        self.0.read_exact(&mut frame).await.unwrap();
        serde_json::from_slice(&frame).unwrap()
    }

    /// Waits for the client to close the connection, with nothing more said.
    pub(crate) async fn expect_hang_up(&mut self) {
        assert!(timeout(PATIENCE, self.0.read_u8()).await.unwrap().is_err());
    }

    pub(crate) async fn send(&mut self, frames: &[&str]) {
        for frame in frames {
            self.0.write_u32(frame.len() as u32).await.unwrap();
            self.0.write_all(frame.as_bytes()).await.unwrap();
        }
    }
}

pub(crate) const ACCEPTED: &str = r#"{"c":"ack","cid":"s1","a":"processed","status":"success"}"#;
