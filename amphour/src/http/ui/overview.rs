//! The broker, or the cluster, as a whole.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use broker::{Broker, Durability, Traffic};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::connectors::{self, Health};
use super::list::Window;
use super::topics::TopicRow;
use super::{Disk, State, Vitals, groups, nodes};
use crate::http::inquiry::{Census, Group, Groups, Inquiry, Question, Sourced};

/// Of each list, the overview has so many of the rows that matter most.
const ROWS: usize = 6;

/// Asks what has gone through a node.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http) struct Flow;

impl Question for Flow {
    const NAME: &str = "flow";
    type Answer = Traffic;

    async fn answer(self, broker: &Arc<Broker>, _: &Disk) -> Traffic {
        // Commits and checkpoints are records too, and would make a dead feed look alive.
        let topics = broker.topics();
        topics.iter().filter(|topic| !topic.is_internal()).map(|topic| topic.traffic()).sum()
    }
}

/// What every page asks for each second.
pub(super) async fn pulse(api: State, inquiry: Inquiry) -> Json<Sourced<Value>> {
    let traffic: Traffic = inquiry.ask_all(Flow).await.into_values().sum();
    inquiry.reply(json!({
        "now_ms": api.broker.config().clock.wall_ms(),
        "kafka": api.kafka,
        "records_in": traffic.records_in,
        "bytes_in": traffic.bytes_in,
        "bytes_out": traffic.bytes_out,
    }))
}

pub(super) async fn overview(api: State, inquiry: Inquiry) -> Json<Sourced<Value>> {
    let (broker, window) = (&api.broker, Window::first(ROWS));
    let (conditions, census, mut groups) = tokio::join!(
        inquiry.ask_all(Vitals),
        Census::of(&inquiry, None),
        Group::gather(&inquiry, Groups(None)),
    );
    Group::take_ends(&census, &mut groups);
    groups.sort_by_cached_key(|group| Reverse(group.lag().unwrap_or(0)));

    let row = |topic: &Arc<_>| TopicRow::of(broker, topic, &census);
    let mut topics: Vec<_> = broker.topics().iter().map(row).collect();
    let total = |count: fn(&TopicRow) -> usize| topics.iter().map(count).sum::<usize>();
    let stalled = total(|topic| topic.stalled);
    let cluster = broker.cluster().map(|_| {
        let (nodes, running) = (nodes::duties(&inquiry).len(), inquiry.nodes().len());
        json!({
            "nodes": nodes,
            "down": nodes.saturating_sub(running),
            "silent": running.saturating_sub(conditions.len()),
            "out_of_touch": conditions.values().filter(|it| !it.in_touch).count(),
            "under_replicated": total(|topic| topic.under_replicated),
            "under_min_isr": total(|topic| topic.under_min_isr),
            "leaderless": total(|topic| topic.leaderless),
        })
    });
    topics.retain(|topic| !topic.internal);
    topics.sort_by_key(|topic| Reverse((topic.traffic.records_in, topic.bytes)));

    let mut connectors = api.worker.connectors();
    connectors.sort_by_key(Health::of);
    let mut health = BTreeMap::<_, usize>::new();
    for connector in &connectors {
        *health.entry(Health::of(connector)).or_default() += 1;
    }
    let tasks = connectors.iter().flat_map(|connector| &connector.tasks);

    inquiry.reply(json!({
        "version": env!("CARGO_PKG_VERSION"),
        "durability": if broker.config().durability == Durability::Disk { "disk" } else { "os" },
        "cluster": cluster,
        "connections": conditions.values().map(|it| it.connections).sum::<u64>(),
        "partitions": topics.iter().map(|topic| topic.partitions).sum::<usize>(),
        "offline": conditions.values().map(|it| it.offline).sum::<usize>(),
        "stalled": stalled,
        "bytes": topics.iter().map(|topic| topic.bytes).sum::<u64>(),
        "free_bytes": conditions.values().filter_map(|it| it.free_bytes).min(),
        "lag": groups.iter().filter_map(Group::lag).fold(0, i64::saturating_add),
        "health": health,
        "possible_gaps": tasks.map(|task| task.status.counters.possible_gaps).sum::<u64>(),
        "topics": window.of(topics),
        "groups": groups::rows(&inquiry, window.of(&groups)).await,
        "connectors": window.of(&connectors).map(connectors::row),
    }))
}
