//! `cluster --list`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use kafka_client::is_online;
use kafka_proto::messages::metadata::{MetadataResponse, ResponsePartition};

use crate::cli::Failure;
use crate::cli::output::print_json;
use crate::cli::table::Table;

/// The nodes that are running or have a replica.
pub(super) fn ids(cluster: &MetadataResponse) -> BTreeSet<i32> {
    let holders = partitions(cluster).flat_map(|partition| partition.replica_nodes.iter().copied());
    cluster.brokers.iter().map(|broker| broker.node_id).chain(holders).collect()
}

fn partitions(cluster: &MetadataResponse) -> impl Iterator<Item = &ResponsePartition> {
    cluster.topics.iter().flat_map(|topic| &topic.partitions)
}

pub(super) fn print(cluster: &MetadataResponse, json: bool) -> Result<(), Failure> {
    let ids = ids(cluster);
    let broker = |id: &i32| cluster.brokers.iter().find(|broker| broker.node_id == *id);
    let count = |id: &i32, holds: fn(&ResponsePartition, i32) -> bool| {
        partitions(cluster).filter(|it| it.replica_nodes.contains(id) && holds(it, *id)).count()
    };
    let table = Table::default()
        .column("NODE", 0, &ids, |id| id)
        .column("STATE", 0, &ids, |id| if broker(id).is_some() { "up" } else { "down" })
        .column("ADDRESS", 0, &ids, |id| {
            broker(id).map(|found| match found.host.contains(':') {
                true => format!("[{}]:{}", found.host, found.port),
                false => format!("{}:{}", found.host, found.port),
            })
        })
        .column("RACK", 0, &ids, |id| broker(id).and_then(|found| found.rack.as_deref()))
        .column("CONTROLLER", 0, &ids, |&id| id == cluster.controller_id)
        .column("LEADERS", 0, &ids, |id| count(id, |it, id| it.leader_id == id && is_online(it)))
        .column("REPLICAS", 0, &ids, |id| count(id, |_, _| true))
        .column("OUT-OF-SYNC", 0, &ids, |id| count(id, |it, id| !it.isr_nodes.contains(&id)));
    Ok(if json { print_json(&table.to_json()) } else { write!(io::stdout(), "{table}") }?)
}
