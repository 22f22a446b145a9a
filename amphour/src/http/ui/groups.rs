//! Consumer groups, and how far behind they are in records and in time.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use axum::{Extension, Json};
use broker::{Broker, GroupView, OffsetView};
use serde::Deserialize;
use serde_json::{Value, json};

use super::disk::Disk;
use super::list::{Slice, Window, clipped};
use super::records::Reader;
use super::{ApiError, Params, Reply, State};

/// Lag matters most when the disk is slow, so it is shown without times rather than late.
const PATIENCE: Duration = Duration::from_millis(500);
const TOPICS_NAMED: usize = 3;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    sort: Order,
    /// For the list: only the groups that read this topic, and only their lag in it.
    topic: Option<String>,
    name: String,
    skip_members: usize,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Name,
    Lag,
}

pub(super) async fn list(
    api: State,
    disk: Extension<Disk>,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Json<Slice<Value>> {
    let mut groups = api.broker.groups().await;
    groups.retain(|group| window.admits(&group.name));
    if let Some(topic) = &choice.topic {
        groups.retain_mut(|group| {
            group.offsets.retain(|offset| *offset.topic == **topic);
            !group.offsets.is_empty()
        });
    }
    if choice.sort == Order::Lag {
        groups.sort_by_cached_key(|group| Reverse(group.lag()));
    }
    Json(rows(&api.broker, &disk, window.of(&groups)).await)
}

pub(super) async fn one(
    api: State,
    disk: Extension<Disk>,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Reply {
    let missing = || ApiError::not_found(format!("There is no group {}.", choice.name));
    let mut group = api.broker.group(&choice.name).await.ok_or_else(missing)?;
    if choice.sort == Order::Lag {
        group.offsets.sort_by_key(|offset| Reverse(offset.lag));
    }
    let offsets = window.of(&group.offsets);
    let places =
        [furthest_behind(&group)].into_iter().chain(offsets.rows.iter().copied().map(Some));
    let mut times = unread_times(&api.broker, &disk, places.collect()).await.into_iter();
    let summary = row(&group, times.next().flatten());

    let offsets = offsets.map(|offset| {
        let place = (offset.topic.clone(), offset.partition);
        let reader = group.members.iter().find(|one| one.assigned.binary_search(&place).is_ok());
        json!({
            "topic": &*offset.topic,
            "partition": offset.partition,
            "committed": offset.committed,
            "end": offset.end,
            "lag": offset.lag,
            "unread_ms": times.next().flatten(),
            "client": reader.map(|member| clipped(&member.client_id)),
        })
    });
    let members = Window::skipping(choice.skip_members).of(&group.members).map(|member| {
        json!({
            "id": clipped(&member.id),
            "client": clipped(&member.client_id),
            "host": member.host,
            "partitions": member.assigned.len(),
        })
    });
    Ok(Json(json!({ "group": summary, "offsets": offsets, "members": members })))
}

pub(super) async fn rows(broker: &Broker, disk: &Disk, groups: Slice<&GroupView>) -> Slice<Value> {
    let places = groups.rows.iter().copied().map(furthest_behind).collect();
    let mut times = unread_times(broker, disk, places).await.into_iter();
    groups.map(|group| row(group, times.next().flatten()))
}

fn row(group: &GroupView, unread_ms: Option<i64>) -> Value {
    let topics: BTreeSet<&str> = group.offsets.iter().map(|offset| &*offset.topic).collect();
    let has_committed = group.offsets.iter().any(|offset| offset.lag.is_some());
    json!({
        "name": group.name,
        "state": group.state,
        "members": group.members.len(),
        "topics": Window::first(TOPICS_NAMED).of(topics),
        "lag": has_committed.then(|| group.lag()),
        "unread_ms": unread_ms,
        "committed_ms": group.offsets.iter().filter_map(|offset| offset.committed_ms).max(),
    })
}

fn furthest_behind(group: &GroupView) -> Option<&OffsetView> {
    group.offsets.iter().max_by_key(|offset| offset.lag)
}

/// The time of the next unread record in each place. All of them share one reader's allowance.
async fn unread_times(
    broker: &Broker,
    disk: &Disk,
    places: Vec<Option<&OffsetView>>,
) -> Vec<Option<i64>> {
    let locate = |place: Option<&OffsetView>| {
        let place = place.filter(|place| place.lag > Some(0))?;
        let topic = broker.topic(&place.topic)?;
        let partition = topic.partitions().get(usize::try_from(place.partition).ok()?)?;
        Some((partition.log_to_browse()?, place.committed?))
    };
    let places: Vec<_> = places.into_iter().map(locate).collect();
    if places.iter().all(Option::is_none) {
        return Vec::new();
    }
    let read = move || {
        let mut reader = Reader::default();
        let time = |place: Option<_>| {
            place.and_then(|(log, offset)| reader.time_from(&log, offset).ok().flatten())
        };
        places.into_iter().map(time).collect()
    };
    disk.read(PATIENCE, read).await.unwrap_or_default()
}
