//! `/connectors/{name}/offsets`. In Connect's terms a source partition is a task here, and its
//! offset is the bookmark to resume after.

use axum::Json;
use axum::extract::Path;
use bridge::source::TaskOffset;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ApiError, Reply, State};
use crate::http::request::JsonBody;

/// Other fields are passed over, so that what `read` gave can be sent back.
#[derive(Deserialize)]
struct Changes {
    offsets: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    partition: Partition,
    /// Null resets the task. A mistyped field must not, so this one cannot be left out.
    #[serde(deserialize_with = "Option::deserialize")]
    offset: Option<Offset>,
}

#[derive(Deserialize)]
struct Partition {
    task: u32,
}

#[derive(Deserialize)]
struct Offset {
    bookmark: String,
}

pub(super) async fn read(api: State, name: Path<String>) -> Reply {
    let entry = |TaskOffset { task, bookmark, time_ms, sequences, .. }| json!({ "partition": { "task": task }, "offset": { "bookmark": bookmark, "time_ms": time_ms, "sequences": sequences } });
    let offsets: Value = api.worker.offsets(&name).await?.into_iter().map(entry).collect();
    Ok(Json(json!({ "offsets": offsets })))
}

pub(super) async fn alter(api: State, name: Path<String>, body: JsonBody) -> Reply {
    let refuse = |cause: String| {
        let example = r#"{"offsets":[{"partition":{"task":0},"offset":{"bookmark":"77|12|"}}]}"#;
        ApiError::bad_request(format!(
            "cannot read the offsets: {cause}; send a body such as {example}"
        ))
    };
    let text = properties::decode_text(&body.0).map_err(|error| refuse(error.to_string()))?;
    let Changes { offsets } =
        serde_json::from_str(&text).map_err(|error| refuse(error.to_string()))?;
    if offsets.is_empty() {
        return Err(refuse("the list is empty".to_owned()));
    }
    let changes = offsets
        .into_iter()
        .map(|change| (change.partition.task, change.offset.map(|to| to.bookmark)));
    api.worker.alter_offsets(&name, changes.collect()).await?;
    Ok(Json(json!({ "message": "The offsets for this connector have been altered successfully" })))
}

pub(super) async fn reset(api: State, name: Path<String>) -> Reply {
    api.worker.reset_offsets(&name).await?;
    Ok(Json(json!({ "message": "The offsets for this connector have been reset successfully" })))
}
