//! `/connectors/{name}/offsets`. A sink's are Kafka's partitions and offsets, as in Connect. For a
//! source, what Connect calls a partition is a task, and its offset is the bookmark to resume after.

use axum::Json;
use axum::extract::Path;
use bridge::config::Direction;
use bridge::partitions::PartitionId;
use bridge::source::TaskOffset;
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};

use super::{ApiError, Reply, State};
use crate::http::request::JsonBody;

const SOURCE_EXAMPLE: &str =
    r#"{"offsets":[{"partition":{"task":0},"offset":{"bookmark":"77|12|"}}]}"#;
const SINK_EXAMPLE: &str = r#"{"offsets":[{"partition":{"kafka_topic":"orders","kafka_partition":0},"offset":{"kafka_offset":12}}]}"#;

/// Other fields are passed over, so that what `read` gave can be sent back.
#[derive(Deserialize)]
#[serde(bound = "P: DeserializeOwned, O: DeserializeOwned")]
struct Changes<P, O> {
    offsets: Vec<Change<P, O>>,
}

#[derive(Deserialize)]
#[serde(bound = "P: DeserializeOwned, O: DeserializeOwned")]
struct Change<P, O> {
    partition: P,
    /// Null resets the partition. A mistyped field must not, so this one cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    offset: Option<O>,
}

#[derive(Deserialize)]
struct SourcePartition {
    task: u32,
}

#[derive(Deserialize)]
struct SourceOffset {
    bookmark: String,
}

#[derive(Deserialize)]
struct SinkPartition {
    kafka_topic: String,
    #[serde(deserialize_with = "number")]
    kafka_partition: u32,
}

#[derive(Deserialize)]
struct SinkOffset {
    #[serde(deserialize_with = "number")]
    kafka_offset: i64,
}

/// Connect takes these with or without quotes.
fn number<'de, D: Deserializer<'de>, T: std::str::FromStr>(source: D) -> Result<T, D::Error> {
    let value = Value::deserialize(source)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().map_err(|_| D::Error::custom("a partition or an offset must be a whole number"))
}

fn is_sink(api: &State, name: &str) -> bool {
    api.worker.connector(name).is_ok_and(|connector| connector.direction == Direction::Sink)
}

pub(super) async fn read(api: State, name: Path<String>) -> Reply {
    let offsets: Value = if is_sink(&api, &name) {
        let entry = |(PartitionId { topic, index }, offset)| {
            let partition = json!({ "kafka_topic": &*topic, "kafka_partition": index });
            json!({ "partition": partition, "offset": { "kafka_offset": offset } })
        };
        api.worker.sink_offsets(&name).await?.into_iter().map(entry).collect()
    } else {
        let entry = |TaskOffset { task, bookmark, time_ms, sequences, .. }| {
            let offset =
                json!({ "bookmark": bookmark, "time_ms": time_ms, "sequences": sequences });
            json!({ "partition": { "task": task }, "offset": offset })
        };
        api.worker.offsets(&name).await?.into_iter().map(entry).collect()
    };
    Ok(Json(json!({ "offsets": offsets })))
}

fn changes<P: DeserializeOwned, O: DeserializeOwned>(
    body: &JsonBody,
    example: &str,
) -> Reply<impl Iterator<Item = (P, Option<O>)> + use<P, O>> {
    let refuse = |cause: String| {
        ApiError::bad_request(format!(
            "cannot read the offsets: {cause}; send a body such as {example}"
        ))
    };
    let text = properties::decode_text(&body.0).map_err(|error| refuse(error.to_string()))?;
    let Changes::<P, O> { offsets } =
        serde_json::from_str(&text).map_err(|error| refuse(error.to_string()))?;
    if offsets.is_empty() {
        return Err(refuse("the list is empty".to_owned()));
    }
    Ok(offsets.into_iter().map(|change| (change.partition, change.offset)))
}

pub(super) async fn alter(api: State, name: Path<String>, body: JsonBody) -> Reply {
    if is_sink(&api, &name) {
        let changes = changes::<SinkPartition, SinkOffset>(&body, SINK_EXAMPLE)?.map(|(at, to)| {
            (PartitionId::new(at.kafka_topic, at.kafka_partition), to.map(|to| to.kafka_offset))
        });
        api.worker.alter_sink_offsets(&name, changes.collect()).await?;
    } else {
        let changes = changes::<SourcePartition, SourceOffset>(&body, SOURCE_EXAMPLE)?;
        let changes = changes.map(|(at, to)| (at.task, to.map(|to| to.bookmark)));
        api.worker.alter_offsets(&name, changes.collect()).await?;
    }
    Ok(Json(json!({ "message": "The offsets for this connector have been altered successfully" })))
}

pub(super) async fn reset(api: State, name: Path<String>) -> Reply {
    api.worker.reset_offsets(&name).await?;
    Ok(Json(json!({ "message": "The offsets for this connector have been reset successfully" })))
}
