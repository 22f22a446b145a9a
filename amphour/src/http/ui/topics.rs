//! Topics, their partitions and their settings.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use broker::{Broker, Redundancy, Topic, Traffic};
use kafka_proto::messages::common::config_source;
use kafka_proto::messages::describe_configs::ResponseConfig;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list::{Slice, Window};
use super::{ApiError, Params, Reply, State};
use crate::http::inquiry::{Census, Inquiry, Sourced};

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
    /// A partition counts in only the worst of these three.
    pub(super) under_replicated: usize,
    pub(super) under_min_isr: usize,
    pub(super) leaderless: usize,
    /// Partitions that the sums lack, because no node that holds them has answered.
    unknown: usize,
    /// Where the message browser opens.
    first_filled: Option<usize>,
    records: i64,
    pub(super) bytes: u64,
    #[serde(flatten)]
    pub(super) traffic: Traffic,
}

impl TopicRow {
    pub(super) fn of(broker: &Broker, topic: &Topic, census: &Census) -> Self {
        let mut row = Self {
            name: topic.name().to_owned(),
            internal: topic.is_internal(),
            compacted: topic.config().cleanup_policy.compact,
            partitions: topic.partitions().len(),
            traffic: census.traffic(topic.name()),
            ..Self::default()
        };
        for (index, replication) in broker.replication(topic).enumerate() {
            match replication.redundancy {
                Redundancy::UnderReplicated => row.under_replicated += 1,
                Redundancy::UnderMinIsr => row.under_min_isr += 1,
                Redundancy::Leaderless => row.leaderless += 1,
                _ => {}
            }
            let Some(log) = census.log(topic.name(), index) else {
                row.unknown += 1;
                continue;
            };
            let records = log.end.saturating_sub(log.start);
            row.first_filled = row.first_filled.or((records > 0).then_some(index));
            row.offline += usize::from(log.offline.is_some());
            row.stalled += usize::from(log.is_stalled);
            row.records = row.records.saturating_add(records);
            row.bytes += log.size.unwrap_or(0);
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
    inquiry: Inquiry,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Json<Sourced<Slice<TopicRow>>> {
    let census = Census::of(&inquiry, None).await;
    let mut topics = api.broker.topics();
    topics.retain(|topic| (choice.internal || !topic.is_internal()) && window.admits(topic.name()));
    let mut rows: Vec<_> =
        topics.iter().map(|topic| TopicRow::of(&api.broker, topic, &census)).collect();
    match choice.sort {
        Order::Name => {}
        Order::Partitions => rows.sort_by_key(|row| Reverse(row.partitions)),
        Order::Records => rows.sort_by_key(|row| Reverse(row.records)),
        Order::Size => rows.sort_by_key(|row| Reverse(row.bytes)),
    }
    inquiry.reply(window.of(rows))
}

pub(super) async fn one(
    inquiry: Inquiry,
    name: Path<String>,
    Params(window): Params<Window>,
) -> Reply<Json<Sourced<Value>>> {
    let broker = inquiry.broker();
    let topic = find(broker, &name)?;
    let census = Census::of(&inquiry, Some([name.0].into())).await;
    let replications: Vec<_> = broker.replication(&topic).collect();
    let partitions = window.of(topic.partitions().iter().enumerate()).map(|(index, partition)| {
        let log = census.log(topic.name(), index);
        let mut row = json!({
            "index": index,
            "start": log.map(|log| log.start),
            "end": log.map(|log| log.end),
            "bytes": log.and_then(|log| log.size),
            "error": log.and_then(|log| log.offline.as_ref()),
            "stalled": log.is_some_and(|log| log.is_stalled),
        });
        if broker.cluster().is_some() {
            let placement = partition.placement();
            row["placement"] = json!({
                "redundancy": replications[index].redundancy,
                "leader": placement.leader,
                "replicas": placement.replicas,
                "in_sync": placement.in_sync,
                "adding": placement.adding,
                "removing": placement.removing,
            });
        }
        row
    });
    let topic = TopicRow::of(broker, &topic, &census);
    Ok(inquiry.reply(json!({ "topic": topic, "partitions": partitions })))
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
