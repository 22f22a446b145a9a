//! `/_test/topics`: creating them, seeding them and reading them back.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use broker::NewTopic;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::body::{Body, Config, Query};
use super::{ApiError, DONE, Reply, State};
use crate::testing::Record;

const DEFAULT_TIMEOUT_MS: u64 = 10_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TopicJson {
    name: String,
    partitions: Option<i32>,
    #[serde(default)]
    config: Config,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct RecordJson {
    partition: Option<i32>,
    /// Ignored in seeding, so that what was read can be sent back.
    offset: Option<i64>,
    timestamp_ms: Option<i64>,
    key: Option<Data>,
    value: Option<Data>,
    headers: Vec<(String, Option<Data>)>,
}

/// Bytes, as a string if they are UTF-8 and otherwise as `{"base64":"..."}`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
struct Data(Vec<u8>);

impl TryFrom<Value> for Data {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if let Value::String(text) = value {
            return Ok(Self(text.into()));
        }
        let encoded = value.as_object().filter(|fields| fields.len() == 1);
        let encoded = encoded.and_then(|fields| fields.get("base64")?.as_str());
        let encoded = encoded.ok_or(r#"a key or value is a string, null or {"base64":"..."}"#)?;
        STANDARD.decode(encoded).map(Self).map_err(|error| format!("bad base64: {error}"))
    }
}

impl From<Data> for Value {
    fn from(Data(bytes): Data) -> Self {
        let encode = |bytes: &[u8]| json!({ "base64": STANDARD.encode(bytes) });
        String::from_utf8(bytes).map_or_else(|error| encode(error.as_bytes()), Self::String)
    }
}

impl From<RecordJson> for Record {
    fn from(json: RecordJson) -> Self {
        let bytes = |data: Option<Data>| data.map(|data| data.0);
        Self {
            key: bytes(json.key),
            value: bytes(json.value),
            headers: json.headers.into_iter().map(|(name, value)| (name, bytes(value))).collect(),
            partition: json.partition,
            offset: None,
            timestamp_ms: json.timestamp_ms,
        }
    }
}

impl From<Record> for RecordJson {
    fn from(Record { key, value, headers, partition, offset, timestamp_ms }: Record) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name, value.map(Data))).collect();
        Self {
            partition,
            offset,
            timestamp_ms,
            key: key.map(Data),
            value: value.map(Data),
            headers,
        }
    }
}

pub(super) async fn create(fixture: State, Body(topic): Body<TopicJson>) -> Reply<StatusCode> {
    let mut new = NewTopic::new(topic.name);
    (new.partitions, new.settings) = (topic.partitions, topic.config.0);
    fixture.create_topic(new).await?;
    DONE
}

pub(super) async fn seed(
    fixture: State,
    topic: Path<String>,
    body: Body<Vec<RecordJson>>,
) -> Reply {
    let stored = fixture.seed(&topic, body.0.into_iter().map(Record::from).collect()).await?;
    let places = stored.iter().map(|at| json!({ "partition": at.partition, "offset": at.offset }));
    Ok(Json(places.collect()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wait {
    at_least: Option<usize>,
    timeout_ms: Option<u64>,
}

pub(super) async fn read(
    fixture: State,
    topic: Path<String>,
    Query(wait): Query<Wait>,
) -> Reply<Json<Vec<RecordJson>>> {
    let timeout = Duration::from_millis(wait.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
    let records = match wait.at_least {
        Some(count) => fixture.wait_for_records(&topic, count, timeout).await?,
        None if wait.timeout_ms.is_some() => {
            return Err(ApiError::bad_request(
                "timeout_ms needs at_least, the records to wait for",
            ));
        }
        None => fixture.records(&topic).await?,
    };
    Ok(Json(records.into_iter().map(RecordJson::from).collect()))
}
