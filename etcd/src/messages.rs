//! etcd's messages as its gateway writes them: bytes in base64, 64-bit numbers as strings, and
//! nothing for a field that is zero.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

pub(crate) trait Request: Serialize {
    const PATH: &'static str;
    /// How long one member is given to answer.
    const TIMEOUT: Duration = Duration::from_secs(4);
    type Response: DeserializeOwned + Send + 'static;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Base64(pub(crate) Bytes);

impl Base64 {
    /// The least key that is greater.
    pub(crate) fn successor(&self) -> Self {
        Self([&self.0[..], &[0]].concat().into())
    }
}

impl Serialize for Base64 {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Base64 {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = STANDARD.decode(String::deserialize(deserializer)?);
        Ok(Self(bytes.map_err(D::Error::custom)?.into()))
    }
}

mod int64 {
    use super::{Deserialize, Deserializer, Error, Serializer};

    pub(super) fn serialize<S: Serializer>(number: &i64, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(number)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<i64, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}

#[derive(Deserialize)]
pub(crate) struct Header {
    #[serde(default, with = "int64")]
    pub(crate) revision: i64,
}

/// One message of a stream.
#[derive(Deserialize)]
pub(crate) struct Streamed<T> {
    pub(crate) result: T,
}

#[derive(Deserialize)]
pub(crate) struct KeyValue {
    pub(crate) key: Base64,
    #[serde(default)]
    pub(crate) value: Base64,
    #[serde(with = "int64")]
    pub(crate) mod_revision: i64,
    #[serde(default, with = "int64")]
    pub(crate) lease: i64,
}

#[derive(Default, Serialize)]
pub(crate) struct Range {
    pub(crate) key: Base64,
    pub(crate) range_end: Base64,
    #[serde(with = "int64")]
    pub(crate) limit: i64,
    /// 0 is the latest.
    #[serde(with = "int64")]
    pub(crate) revision: i64,
}

impl Range {
    pub(crate) fn of(key: Base64) -> Self {
        Self { key, ..Self::default() }
    }
}

#[derive(Deserialize)]
pub(crate) struct Page {
    pub(crate) header: Header,
    #[serde(default)]
    pub(crate) kvs: Vec<KeyValue>,
    #[serde(default)]
    pub(crate) more: bool,
}

impl Request for Range {
    const PATH: &'static str = "/v3/kv/range";
    type Response = Page;
}

/// A read that is made only to see that a member is in touch with a majority.
#[derive(Serialize)]
pub(crate) struct Probe {
    pub(crate) key: Base64,
}

impl Request for Probe {
    const PATH: &'static str = Range::PATH;
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Response = Page;
}

#[derive(Serialize)]
pub(crate) struct Transaction {
    pub(crate) compare: Vec<Compare>,
    pub(crate) success: Vec<Operation>,
}

/// It tests for equality, which is etcd's default.
#[derive(Serialize)]
#[serde(tag = "target", rename = "MOD")]
pub(crate) struct Compare {
    pub(crate) key: Base64,
    #[serde(with = "int64")]
    pub(crate) mod_revision: i64,
}

#[derive(Serialize)]
pub(crate) enum Operation {
    #[serde(rename = "request_put")]
    Put {
        key: Base64,
        value: Base64,
        #[serde(with = "int64")]
        lease: i64,
    },
    #[serde(rename = "request_delete_range")]
    Delete { key: Base64 },
    #[serde(rename = "request_txn")]
    Nested(Transaction),
}

#[derive(Deserialize)]
pub(crate) struct Committed {
    pub(crate) header: Header,
    #[serde(default)]
    pub(crate) succeeded: bool,
    #[serde(default)]
    pub(crate) responses: Vec<Outcome>,
}

/// What came of an [`Operation`]. Only a nested transaction has anything to say.
#[derive(Deserialize)]
pub(crate) struct Outcome {
    pub(crate) response_txn: Option<NestedOutcome>,
}

#[derive(Deserialize)]
pub(crate) struct NestedOutcome {
    #[serde(default)]
    pub(crate) succeeded: bool,
    #[serde(default)]
    pub(crate) responses: Vec<Outcome>,
}

impl Request for Transaction {
    const PATH: &'static str = "/v3/kv/txn";
    type Response = Committed;
}

#[derive(Serialize)]
pub(crate) struct Grant {
    #[serde(rename = "TTL", with = "int64")]
    pub(crate) seconds: i64,
}

#[derive(Deserialize)]
pub(crate) struct LeaseState {
    #[serde(rename = "ID", with = "int64")]
    pub(crate) id: i64,
    #[serde(rename = "TTL", default, with = "int64")]
    pub(crate) seconds: i64,
}

impl Request for Grant {
    const PATH: &'static str = "/v3/lease/grant";
    type Response = LeaseState;
}

#[derive(Serialize)]
pub(crate) struct KeepAlive {
    #[serde(rename = "ID", with = "int64")]
    pub(crate) id: i64,
}

impl Request for KeepAlive {
    const PATH: &'static str = "/v3/lease/keepalive";
    /// Every member passes it on to etcd's leader, and would wait long for one that hangs. The next
    /// renewal must reach its successor while the lease still lasts.
    const TIMEOUT: Duration = Duration::from_millis(1200);
    type Response = Streamed<LeaseState>;
}

#[derive(Serialize)]
pub(crate) struct Revoke {
    #[serde(rename = "ID", with = "int64")]
    pub(crate) id: i64,
}

impl Request for Revoke {
    const PATH: &'static str = "/v3/lease/revoke";
    type Response = IgnoredAny;
}

#[derive(Serialize)]
pub(crate) struct Authenticate<'a> {
    pub(crate) name: &'a str,
    pub(crate) password: &'a str,
}

#[derive(Deserialize)]
pub(crate) struct Token {
    pub(crate) token: String,
}

impl Request for Authenticate<'_> {
    const PATH: &'static str = "/v3/auth/authenticate";
    type Response = Token;
}

#[derive(Serialize)]
pub(crate) enum WatchRequest {
    #[serde(rename = "create_request")]
    Create {
        key: Base64,
        range_end: Base64,
        #[serde(with = "int64")]
        start_revision: i64,
        /// Lets etcd cut a long backlog into messages of about 2 MiB.
        fragment: bool,
    },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Events {
    pub(crate) events: Vec<Event>,
    /// The last revision may go on in the next message.
    pub(crate) fragment: bool,
    pub(crate) canceled: bool,
    pub(crate) cancel_reason: String,
    #[serde(with = "int64")]
    pub(crate) compact_revision: i64,
}

#[derive(Deserialize)]
pub(crate) struct Event {
    #[serde(rename = "type")]
    kind: Option<String>,
    pub(crate) kv: KeyValue,
}

impl Event {
    pub(crate) fn is_put(&self) -> bool {
        self.kind.as_deref() != Some("DELETE")
    }
}

impl Request for WatchRequest {
    const PATH: &'static str = "/v3/watch";
    type Response = Streamed<Events>;
}
