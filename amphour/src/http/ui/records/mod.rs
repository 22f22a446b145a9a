//! The message browser's routes: a page of records, one record, and one key or value whole.

mod entry;
mod reader;
#[cfg(test)]
mod tests;

use std::time::Duration;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use log_store::Log;
use serde::Deserialize;
use serde_json::json;

use self::entry::{Detail, Entry};
pub(super) use self::reader::Reader;
use self::reader::Seek;
use super::disk::Disk;
use super::{ApiError, Params, Reply, State, topics};

const DEFAULT_RECORDS: usize = 50;
const MAX_RECORDS: usize = 200;
/// Less than the page waits, so that a stalled disk is not taken for a dead broker.
const PATIENCE: Duration = Duration::from_secs(6);

/// The parts of the path. Numbers are parsed later, so that a refusal can say which is wrong.
#[derive(Deserialize)]
pub(super) struct Place {
    topic: String,
    partition: String,
    #[serde(default)]
    offset: String,
    #[serde(default)]
    part: String,
}

impl Place {
    fn log(&self, api: &State) -> Reply<Log> {
        let topic = topics::find(&api.broker, &self.topic)?;
        let partitions = topic.partitions();
        let found = self.partition.parse().ok().and_then(|index: usize| partitions.get(index));
        found.and_then(|partition| partition.log_to_browse()).ok_or_else(|| {
            let (Self { topic, partition, .. }, last) = (self, partitions.len() - 1);
            ApiError::not_found(format!(
                "The topic {topic} has no partition {partition}; its last is {last}."
            ))
        })
    }

    async fn entry(&self, api: &State, disk: &Disk, detail: Detail) -> Reply<Entry> {
        let missing = || {
            let offset = &self.offset;
            ApiError::not_found(format!(
                "No record has offset {offset}. It has been removed, or is not written yet."
            ))
        };
        let (log, offset) = (self.log(api)?, self.offset.parse().map_err(|_| missing())?);
        let page = read(disk, move |reader| reader.page(&log, Seek::From(offset), 1, detail));
        page.await?.entries.pop().filter(|entry| entry.offset == offset).ok_or_else(missing)
    }
}

#[derive(Deserialize)]
pub(super) struct Choice {
    from: Option<i64>,
    time: Option<i64>,
    before: Option<i64>,
    limit: Option<usize>,
}

pub(super) async fn page(
    api: State,
    disk: Extension<Disk>,
    place: Path<Place>,
    Params(choice): Params<Choice>,
) -> Reply {
    let seek = match (choice.from, choice.time, choice.before) {
        (Some(offset), None, None) => Seek::From(offset),
        (None, Some(time), None) => Seek::Time(time),
        (None, None, before) => Seek::Before(before.unwrap_or(i64::MAX)),
        _ => return Err(ApiError::bad_request("Give only one of from, time and before.")),
    };
    let limit = choice.limit.unwrap_or(DEFAULT_RECORDS).clamp(1, MAX_RECORDS);
    let log = place.log(&api)?;
    let page = read(&disk, move |reader| reader.page(&log, seek, limit, Detail::ROW)).await?;
    Ok(Json(json!({
        "start": page.log.start,
        "end": page.log.end,
        "from": page.covers.start,
        "to": page.covers.end,
        "records": page.entries,
    })))
}

pub(super) async fn one(api: State, disk: Extension<Disk>, place: Path<Place>) -> Reply {
    Ok(Json(json!(place.entry(&api, &disk, Detail::PANEL).await?)))
}

pub(super) async fn download(
    api: State,
    disk: Extension<Disk>,
    place: Path<Place>,
) -> Reply<Response> {
    let entry = place.entry(&api, &disk, Detail::WHOLE).await?;
    let (Place { topic, part, .. }, offset) = (&*place, entry.offset);
    let found = match &**part {
        "key" => entry.key,
        "value" => entry.value,
        _ => None,
    };
    let found = found.ok_or_else(|| ApiError::not_found(format!("The record has no {part}.")))?;
    // A browser must save it, and never show it as a page of ours.
    let saved = format!("attachment; filename=\"{topic}-{}-{offset}.{part}\"", place.partition);
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, &saved)];
    Ok((headers, found.bytes).into_response())
}

async fn read<T: Send + 'static>(
    disk: &Disk,
    work: impl FnOnce(&mut Reader) -> log_store::Result<T> + Send + 'static,
) -> Reply<T> {
    let why = match disk.read(PATIENCE, || work(&mut Reader::default())).await {
        Some(Ok(found)) => return Ok(found),
        Some(Err(error)) => error.to_string(),
        None => format!("The disk has not answered within {} seconds.", PATIENCE.as_secs()),
    };
    Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why))
}
