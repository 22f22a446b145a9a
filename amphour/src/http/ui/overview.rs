//! The broker as a whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::{Extension, Json};
use broker::{Durability, GroupView, Traffic};
use serde_json::{Value, json};

use super::connectors::{self, Health};
use super::disk::Disk;
use super::list::Window;
use super::topics::TopicRow;
use super::{State, groups};

/// Of each list, the overview has so many of the rows that matter most.
const ROWS: usize = 6;

/// What every page asks for each second.
pub(super) async fn pulse(api: State) -> Json<Value> {
    // Commits and checkpoints are records too, and would make a dead feed look alive.
    let topics = api.broker.topics();
    let traffic: Traffic =
        topics.iter().filter(|topic| !topic.is_internal()).map(|topic| topic.traffic()).sum();
    Json(json!({
        "now_ms": api.broker.config().clock.wall_ms(),
        "kafka": api.kafka,
        "records_in": traffic.records_in,
        "bytes_in": traffic.bytes_in,
        "bytes_out": traffic.bytes_out,
    }))
}

pub(super) async fn overview(api: State, disk: Extension<Disk>) -> Json<Value> {
    let (broker, window) = (&api.broker, Window::first(ROWS));
    let (space, mut groups) = tokio::join!(broker.measure_disk(), broker.groups());
    groups.sort_by_cached_key(|group| Reverse(group.lag()));

    let mut topics: Vec<_> = broker.topics().iter().map(|topic| TopicRow::of(topic)).collect();
    let offline: usize = topics.iter().map(|topic| topic.offline).sum();
    let stalled: usize = topics.iter().map(|topic| topic.stalled).sum();
    topics.retain(|topic| !topic.internal);
    topics.sort_by_key(|topic| Reverse((topic.records_in, topic.bytes)));

    let mut connectors = api.worker.connectors();
    connectors.sort_by_key(Health::of);
    let mut health = BTreeMap::<_, usize>::new();
    for connector in &connectors {
        *health.entry(Health::of(connector)).or_default() += 1;
    }
    let tasks = connectors.iter().flat_map(|connector| &connector.tasks);

    Json(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "durability": if broker.config().durability == Durability::Disk { "disk" } else { "os" },
        "connections": broker.activity().connections,
        "partitions": topics.iter().map(|topic| topic.partitions).sum::<usize>(),
        "offline": offline,
        "stalled": stalled,
        "bytes": topics.iter().map(|topic| topic.bytes).sum::<u64>(),
        "free_bytes": space.map(|space| space.usable),
        "lag": groups.iter().map(GroupView::lag).fold(0, i64::saturating_add),
        "health": health,
        "possible_gaps": tasks.map(|task| task.status.counters.possible_gaps).sum::<u64>(),
        "topics": window.of(topics),
        "groups": groups::rows(broker, &disk, window.of(&groups)).await,
        "connectors": window.of(&connectors).map(connectors::row),
    }))
}
