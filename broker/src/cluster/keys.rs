//! What is kept where in the store. Each value is JSON that starts with its version.

use bytes::Bytes;
use cluster::store::Entry;
use kafka_proto::TopicId;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::metadata::{self, MetadataStore};

/// The cluster's id.
pub(super) const CLUSTER: &str = "cluster";
/// The member that holds elections, under its lease.
pub(super) const CONTROLLER: &str = "controller";
/// Before a node id: its [`Node`](super::Node), under its lease.
pub(super) const NODES: &str = "nodes/";
/// Before each key of the [`MetadataStore`].
pub(crate) const META: &str = "meta/";
/// Written with every change to those, which puts the changes in one order.
pub(crate) const META_SERIAL: &str = "meta-serial";
/// Before each of the embedder's keys.
pub(super) const SHARED: &str = "shared/";
const PARTITIONS: &str = "partitions/";

pub(super) fn node(id: i32) -> String {
    format!("{NODES}{id}")
}

/// Written at each start of the node. Its revision is the node's incarnation.
pub(super) fn incarnation(id: i32) -> String {
    format!("incarnations/{id}")
}

pub(super) fn partitions_of(topic: TopicId) -> String {
    format!("{PARTITIONS}{topic}/")
}

/// The partition's [`cluster::PartitionState`].
pub(super) fn partition(topic: TopicId, index: i32) -> String {
    format!("{}{index}", partitions_of(topic))
}

pub(super) fn parse_partition(key: &str) -> Option<(TopicId, i32)> {
    let (topic, index) = key.strip_prefix(PARTITIONS)?.rsplit_once('/')?;
    Some((topic.parse().ok()?, index.parse().ok()?))
}

/// A value that cannot be read is reported, and counts as absent.
pub(super) fn decode<T: DeserializeOwned>(entry: &Entry) -> Option<T> {
    metadata::decode(&entry.key, &entry.value)
        .inspect_err(|why| tracing::error!("in etcd, {why}"))
        .ok()
}

/// Says that a topic was deleted on purpose. Only then does a node delete the topic's files, so
/// that no mishap with the store can cost records.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Tombstone {
    pub(crate) deleted_ms: i64,
}

impl Tombstone {
    const PREFIX: &str = "broker/deleted/";

    /// The change to the metadata that sets or removes it.
    pub(crate) fn change(topic: TopicId, tombstone: Option<&Self>) -> (String, Option<Bytes>) {
        (format!("{}{topic}", Self::PREFIX), tombstone.map(metadata::encode))
    }

    pub(crate) fn exists(store: &MetadataStore, topic: TopicId) -> bool {
        store.get(&Self::change(topic, None).0).is_some()
    }

    pub(super) fn all(store: &MetadataStore) -> Vec<(TopicId, Self)> {
        let parse = |(id, value): (String, Bytes)| {
            Some((id.parse().ok()?, metadata::decode(&id, &value).ok()?))
        };
        store.list(Self::PREFIX).into_iter().filter_map(parse).collect()
    }
}
