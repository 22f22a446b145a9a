//! Topics, their partitions and their settings.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use broker::{Broker, Partition, Topic};
use kafka_proto::messages::common::config_source;
use kafka_proto::messages::describe_configs::ResponseConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list::{Slice, Window};
use super::{ApiError, Params, Reply, State};
use crate::http::health::STALLED;

/// A topic's partitions, added up.
#[derive(Default, Serialize)]
pub(super) struct TopicRow {
    name: String,
    pub(super) internal: bool,
    compacted: bool,
    pub(super) partitions: usize,
    pub(super) offline: usize,
    /// Partitions whose writes are waiting for a sync that takes far too long.
    pub(super) stalled: usize,
    /// Where the message browser opens.
    first_filled: Option<usize>,
    records: i64,
    pub(super) bytes: u64,
    pub(super) records_in: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl TopicRow {
    pub(super) fn of(topic: &Topic) -> Self {
        let mut row = Self {
            name: topic.name().to_owned(),
            internal: topic.is_internal(),
            compacted: topic.config().cleanup_policy.compact,
            partitions: topic.partitions().len(),
            ..Self::default()
        };
        for (index, status) in topic.partitions().iter().map(Partition::status).enumerate() {
            let records = status.high_watermark - status.start;
            row.first_filled = row.first_filled.or((records > 0).then_some(index));
            row.offline += usize::from(status.offline.is_some());
            row.stalled += usize::from(status.syncing_for >= STALLED);
            row.records = row.records.saturating_add(records);
            row.bytes += status.size.unwrap_or(0);
            row.records_in += status.traffic.records_in;
            row.bytes_in += status.traffic.bytes_in;
            row.bytes_out += status.traffic.bytes_out;
        }
        row
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Choice {
    sort: Order,
    internal: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Order {
    #[default]
    Name,
    Partitions,
    Records,
    Size,
}

pub(super) async fn list(
    api: State,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Json<Slice<TopicRow>> {
    api.broker.measure_disk().await;
    let mut topics = api.broker.topics();
    topics.retain(|topic| (choice.internal || !topic.is_internal()) && window.admits(topic.name()));
    let mut rows: Vec<_> = topics.iter().map(|topic| TopicRow::of(topic)).collect();
    match choice.sort {
        Order::Name => {}
        Order::Partitions => rows.sort_by_key(|row| Reverse(row.partitions)),
        Order::Records => rows.sort_by_key(|row| Reverse(row.records)),
        Order::Size => rows.sort_by_key(|row| Reverse(row.bytes)),
    }
    Json(window.of(rows))
}

pub(super) async fn one(api: State, name: Path<String>, Params(window): Params<Window>) -> Reply {
    let topic = find(&api.broker, &name)?;
    api.broker.measure_disk().await;
    let partitions = window.of(topic.partitions().iter().enumerate()).map(|(index, partition)| {
        let status = partition.status();
        json!({
            "index": index,
            "start": status.start,
            "end": status.high_watermark,
            "bytes": status.size,
            "error": status.offline,
            "stalled": status.syncing_for >= STALLED,
        })
    });
    Ok(Json(json!({ "topic": TopicRow::of(&topic), "partitions": partitions })))
}

pub(super) async fn settings(api: State, name: Path<String>) -> Reply {
    let topic = find(&api.broker, &name)?;
    let settings = (api.broker.settings_to_browse(&topic))
        .map_err(|refusal| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, refusal))?;
    Ok(Json(settings.iter().map(setting).collect()))
}

fn setting(setting: &ResponseConfig) -> Value {
    let source = match setting.config_source {
        config_source::TOPIC => "topic",
        config_source::DEFAULT => "default",
        _ => "broker",
    };
    let (value, doc) = (setting.value.as_deref(), setting.documentation.as_deref());
    json!({ "name": &*setting.name, "value": value, "source": source, "doc": doc })
}

pub(super) fn find(broker: &Broker, name: &str) -> Reply<Arc<Topic>> {
    broker.topic(name).ok_or_else(|| ApiError::not_found(format!("There is no topic {name}.")))
}
