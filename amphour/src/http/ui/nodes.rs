//! The nodes of a cluster, each in its own words where it answers.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use broker::{Broker, Partition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list::{Slice, Window};
use super::{ApiError, Disk, Params, Reply};
use crate::http::inquiry::{Inquiry, Question, Sourced};

/// Asks how a node is.
#[derive(Clone, Serialize, Deserialize)]
pub(in crate::http) struct Vitals;

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Condition {
    version: String,
    pub(super) in_touch: bool,
    pub(super) connections: u64,
    /// Of all its replicas.
    bytes: u64,
    pub(super) free_bytes: Option<u64>,
    /// Replicas that a storage fault has put out of use.
    pub(super) offline: usize,
}

impl Question for Vitals {
    const NAME: &str = "vitals";
    type Answer = Condition;

    async fn answer(self, broker: &Arc<Broker>, _: &Disk) -> Condition {
        let (space, topics) = (broker.measure_disk().await, broker.topics());
        let (mut bytes, mut offline) = (0, 0);
        for status in topics.iter().flat_map(|topic| topic.partitions()).map(Partition::status) {
            bytes += status.size.unwrap_or(0);
            offline += usize::from(status.offline.is_some());
        }
        Condition {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            in_touch: broker.cluster().is_none_or(|cluster| cluster.is_in_touch()),
            connections: broker.activity().connections,
            bytes,
            free_bytes: space.map(|space| space.usable),
            offline,
        }
    }
}

/// What a node has to do, as the cluster has agreed it.
#[derive(Default, Serialize)]
pub(super) struct Duties {
    led: usize,
    held: usize,
    out_of_sync: usize,
}

/// Of every node that runs, and every one that is missed because it holds a replica.
pub(super) fn duties(inquiry: &Inquiry) -> BTreeMap<i32, Duties> {
    let mut all: BTreeMap<_, _> =
        inquiry.nodes().into_iter().map(|id| (id, Duties::default())).collect();
    for topic in inquiry.broker().topics() {
        for placement in topic.partitions().iter().map(Partition::placement) {
            for &id in &placement.replicas {
                let is_in_sync = placement.leader.is_some() && placement.in_sync.contains(&id);
                let duties = all.entry(id).or_default();
                duties.held += 1;
                duties.led += usize::from(placement.leader == Some(id));
                duties.out_of_sync += usize::from(!is_in_sync);
            }
        }
    }
    all
}

pub(super) async fn list(
    inquiry: Inquiry,
    Params(window): Params<Window>,
) -> Reply<Json<Sourced<Slice<Value>>>> {
    let alone = || ApiError::not_found("This broker is alone, and not one node of a cluster.");
    let cluster = inquiry.broker().cluster().ok_or_else(alone)?;
    let conditions = inquiry.ask_all(Vitals).await;
    let controller = cluster.controller().map(|member| member.node);
    let rows = window.of(duties(&inquiry)).map(|(id, duties)| {
        let (node, condition) = (cluster.node(id), conditions.get(&id));
        let state = match (&node, condition) {
            (None, None) => "down",
            (Some(node), _) if node.is_leaving => "leaving",
            (_, None) => "silent",
            (_, Some(_)) => "up",
        };
        json!({
            "id": id,
            "state": state,
            "silence": inquiry.silence_of(id),
            "address": cluster.peer_address(id).map(|address| address.to_string()),
            "rack": node.as_ref().and_then(|node| node.rack.as_deref()),
            "is_controller": controller == Some(id),
            "duties": duties,
            "condition": condition,
        })
    });
    Ok(inquiry.reply(rows))
}
