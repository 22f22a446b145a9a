//! Consumer groups, and how far behind they are in records and in time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use broker::{Broker, Partition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list::{Slice, Window, clipped};
use super::records::Reader;
use super::{ApiError, Disk, Params, Reply};
use crate::http::inquiry::{Group, Groups, Inquiry, Offset, Question, Sourced};

/// Lag matters most when the disk is slow, so it is shown without times rather than late.
const DISK_PATIENCE: Duration = Duration::from_millis(500);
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
    inquiry: Inquiry,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Json<Sourced<Slice<Value>>> {
    let mut groups = Group::gather(&inquiry, Groups(None)).await;
    groups.retain(|group| window.admits(&group.name));
    if let Some(topic) = &choice.topic {
        groups.retain_mut(|group| {
            group.offsets.retain(|offset| *offset.topic == **topic);
            !group.offsets.is_empty()
        });
    }
    Group::ask_for_ends(&inquiry, &mut groups).await;
    if choice.sort == Order::Lag {
        groups.sort_by_cached_key(|group| Reverse(group.lag().unwrap_or(0)));
    }
    inquiry.reply(rows(&inquiry, window.of(&groups)).await)
}

pub(super) async fn one(
    inquiry: Inquiry,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Reply<Json<Sourced<Value>>> {
    let mut found = Group::gather(&inquiry, Groups(Some(choice.name.clone()))).await;
    Group::ask_for_ends(&inquiry, &mut found).await;
    let mut group = found.pop().ok_or_else(|| {
        let is_sure = inquiry.nodes().into_iter().all(|id| inquiry.silence_of(id).is_none());
        let doubt = if is_sure { "" } else { " on the nodes that answer" };
        ApiError::not_found(format!("There is no group {}{doubt}.", choice.name))
    })?;
    if choice.sort == Order::Lag {
        group.offsets.sort_by_key(|offset| Reverse(offset.lag()));
    }
    let offsets = window.of(&group.offsets);
    let places =
        [furthest_behind(&group)].into_iter().chain(offsets.rows.iter().copied().map(Some));
    let mut times = unread_times(&inquiry, places.collect()).await.into_iter();
    let summary = row(&group, times.next().flatten());

    let offsets = offsets.map(|offset| {
        let reader = offset.reader.and_then(|index| group.members.get(index));
        json!({
            "topic": offset.topic,
            "partition": offset.partition,
            "committed": offset.committed,
            "end": offset.end,
            "lag": offset.lag(),
            "unread_ms": times.next().flatten(),
            "client": reader.map(|member| clipped(&member.client)),
        })
    });
    let members = Window::skipping(choice.skip_members).of(&group.members).map(|member| {
        json!({
            "id": clipped(&member.id),
            "client": clipped(&member.client),
            "host": member.host,
            "partitions": member.partitions,
        })
    });
    Ok(inquiry.reply(json!({ "group": summary, "offsets": offsets, "members": members })))
}

pub(super) async fn rows(inquiry: &Inquiry, groups: Slice<&Group>) -> Slice<Value> {
    let places = groups.rows.iter().copied().map(furthest_behind).collect();
    let mut times = unread_times(inquiry, places).await.into_iter();
    groups.map(|group| row(group, times.next().flatten()))
}

fn row(group: &Group, unread_ms: Option<i64>) -> Value {
    let topics: BTreeSet<&str> = group.offsets.iter().map(|offset| &*offset.topic).collect();
    json!({
        "name": group.name,
        "state": group.state,
        "members": group.members.len(),
        "topics": Window::first(TOPICS_NAMED).of(topics),
        "lag": group.lag(),
        "is_lag_partial": group.offsets.iter().any(Offset::lacks_lag),
        "unread_ms": unread_ms,
        "committed_ms": group.offsets.iter().filter_map(|offset| offset.committed_ms).max(),
    })
}

fn furthest_behind(group: &Group) -> Option<&Offset> {
    group.offsets.iter().max_by_key(|offset| offset.lag())
}

/// The time of the next unread record in each place, from its leader.
async fn unread_times(inquiry: &Inquiry, places: Vec<Option<&Offset>>) -> Vec<Option<i64>> {
    let mut questions = BTreeMap::<_, Times>::new();
    let ask = |place: Option<&Offset>| {
        let place = place.filter(|place| place.lag() > Some(0))?;
        let leader = find(inquiry.broker(), &place.topic, place.partition)?.placement().leader?;
        let (offset, Times(asked)) = (place.committed?, questions.entry(leader).or_default());
        asked.push((place.topic.clone(), place.partition, offset));
        Some((leader, asked.len() - 1))
    };
    let asked: Vec<_> = places.into_iter().map(ask).collect();
    let answers = inquiry.ask_each(questions).await;
    let time = |(leader, index): (i32, usize)| *answers.get(&leader)?.get(index)?;
    asked.into_iter().map(|asked| asked.and_then(time)).collect()
}

/// Asks for the time of the next record from each topic, partition and offset. All of them share
/// one reader's allowance.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(in crate::http) struct Times(Vec<(String, i32, i64)>);

impl Question for Times {
    const NAME: &str = "times";
    type Answer = Vec<Option<i64>>;

    async fn answer(self, broker: &Arc<Broker>, disk: &Disk) -> Self::Answer {
        let locate = |(topic, partition, offset): (String, _, _)| {
            Some((find(broker, &topic, partition)?.log_to_browse()?, offset))
        };
        let places: Vec<_> = self.0.into_iter().map(locate).collect();
        let read = move || {
            let mut reader = Reader::default();
            let time = |place: Option<_>| {
                place.and_then(|(log, offset)| reader.time_from(&log, offset).ok().flatten())
            };
            places.into_iter().map(time).collect()
        };
        disk.read(DISK_PATIENCE, read).await.unwrap_or_default()
    }
}

fn find(broker: &Broker, topic: &str, partition: i32) -> Option<Partition> {
    broker.topic(topic)?.partitions().get(usize::try_from(partition).ok()?).cloned()
}
