//! The message browser's routes: a page of records, one record, and one key or value whole.

mod entry;
mod read;
mod reader;
#[cfg(test)]
mod tests;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use broker::Placement;
use serde::Deserialize;

pub(in crate::http) use self::read::Read;
use self::read::{Found, Miss, Want, no_record};
pub(super) use self::reader::Reader;
use self::reader::Seek;
use super::{ApiError, Params, Reply, topics};
use crate::http::inquiry::Inquiry;

const DEFAULT_RECORDS: usize = 50;
/// The page would give up on a third.
const MAX_REPLICAS_ASKED: usize = 2;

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
    fn offset(&self) -> Reply<i64> {
        self.offset.parse().map_err(|_| ApiError::not_found(no_record(&self.offset)))
    }

    /// Reads from the leader if it can, and otherwise from another replica.
    async fn read(&self, inquiry: &Inquiry, want: Want) -> Reply<Response> {
        let topic = topics::find(inquiry.broker(), &self.topic)?;
        let partitions = topic.partitions();
        let index = self.partition.parse().ok().filter(|&index: &usize| index < partitions.len());
        let index = index.ok_or_else(|| {
            let (Self { topic, partition, .. }, last) = (self, partitions.len() - 1);
            ApiError::not_found(format!(
                "The topic {topic} has no partition {partition}; its last is {last}."
            ))
        })?;
        let (read, mut trouble) = (Read { topic: self.topic.clone(), index, want }, None);
        for id in best_replicas(inquiry, partitions[index].placement()) {
            let why = match inquiry.ask(id, read.clone()).await {
                Some(Ok(found)) => return Ok(self.present(found)),
                Some(Err(Miss::Absent(why))) => return Err(ApiError::not_found(why)),
                Some(Err(Miss::Unreadable(why))) => why,
                None => {
                    let why = inquiry.silence_of(id).unwrap_or_default();
                    format!("Node {id} cannot be asked for them: {why}.")
                }
            };
            trouble.get_or_insert(why);
        }
        let why = trouble.as_deref().unwrap_or("No node that holds this partition is running.");
        Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why))
    }

    fn present(&self, found: Found) -> Response {
        match found {
            Found::Json(json) => Json(json).into_response(),
            Found::Bytes { offset, bytes } => {
                let Self { topic, partition, part, .. } = self;
                // A browser must save it, and never show it as a page of ours.
                let saved = format!("attachment; filename=\"{topic}-{partition}-{offset}.{part}\"");
                let kind = (CONTENT_TYPE, "application/octet-stream");
                ([kind, (CONTENT_DISPOSITION, &saved)], bytes).into_response()
            }
        }
    }
}

fn best_replicas(inquiry: &Inquiry, placement: Placement) -> Vec<i32> {
    let Placement { replicas, leader, in_sync, .. } = placement;
    let mut nodes = inquiry.nodes();
    nodes.retain(|id| replicas.contains(id));
    nodes.sort_by_key(|id| (leader != Some(*id), !in_sync.contains(id)));
    nodes.truncate(MAX_REPLICAS_ASKED);
    nodes
}

#[derive(Deserialize)]
pub(super) struct Choice {
    from: Option<i64>,
    time: Option<i64>,
    before: Option<i64>,
    limit: Option<usize>,
}

pub(super) async fn page(
    inquiry: Inquiry,
    place: Path<Place>,
    Params(choice): Params<Choice>,
) -> Reply<Response> {
    let seek = match (choice.from, choice.time, choice.before) {
        (Some(offset), None, None) => Seek::From(offset),
        (None, Some(time), None) => Seek::Time(time),
        (None, None, before) => Seek::Before(before.unwrap_or(i64::MAX)),
        _ => return Err(ApiError::bad_request("Give only one of from, time and before.")),
    };
    let limit = choice.limit.unwrap_or(DEFAULT_RECORDS);
    place.read(&inquiry, Want::Page { seek, limit }).await
}

pub(super) async fn one(inquiry: Inquiry, place: Path<Place>) -> Reply<Response> {
    place.read(&inquiry, Want::Record { offset: place.offset()? }).await
}

pub(super) async fn download(inquiry: Inquiry, place: Path<Place>) -> Reply<Response> {
    place.read(&inquiry, Want::Part { offset: place.offset()?, part: place.part.clone() }).await
}
