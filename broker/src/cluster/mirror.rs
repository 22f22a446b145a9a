//! Following the store, and putting its changes into effect.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use cluster::store::{Change, Entry, Revision, Snapshot, StoreError};

use super::{Cluster, Node, founding, keys};
use crate::Broker;
use crate::dynamic::Resource;
use crate::topics::Definition;

const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub(super) async fn follow(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    loop {
        let Err(mut error) = watch(&broker, &cluster).await;
        cluster.is_watching.store(false, Ordering::Relaxed);
        if error == StoreError::Compacted {
            match reload(&broker, &cluster).await {
                Ok(()) => continue,
                Err(later) => error = later,
            }
        }
        tracing::debug!("cannot follow etcd: {error}");
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn watch(broker: &Broker, cluster: &Cluster) -> Result<std::convert::Infallible, StoreError> {
    check_store(broker, cluster).await?;
    let applied = *cluster.applied.borrow();
    let mut watch = cluster.store.watch(applied).await?;
    cluster.is_watching.store(true, Ordering::Relaxed);
    loop {
        let changes = watch.next().await?;
        if changes.iter().any(|change| change.key == keys::CLUSTER) {
            check_store(broker, cluster).await?;
        }
        let revision = changes.last().map_or(applied, |change| change.revision);
        apply(broker, cluster, changes, revision);
    }
}

async fn reload(broker: &Broker, cluster: &Cluster) -> Result<(), StoreError> {
    let snapshot = cluster.store.snapshot().await?;
    let revision = snapshot.revision;
    if revision < *cluster.applied.borrow() {
        let reason =
            "etcd has gone back to an earlier state; stop every broker, then start them again";
        cluster.expel(reason.to_owned());
        return Err(StoreError::Refused(reason.to_owned()));
    }
    apply(broker, cluster, cluster.differences(snapshot), revision);
    Ok(())
}

/// A store that has been emptied or replaced says nothing about this node's logs.
async fn check_store(broker: &Broker, cluster: &Cluster) -> Result<(), StoreError> {
    match cluster.store.get(keys::CLUSTER).await? {
        Some(charter) if founding::is_charter_of(&charter.value, broker.cluster_id()) => Ok(()),
        _ => {
            let reason = format!(
                "etcd no longer has cluster {}; restore it from a backup",
                broker.cluster_id()
            );
            cluster.expel(reason.clone());
            Err(StoreError::Refused(reason))
        }
    }
}

/// It does no I/O.
fn apply(broker: &Broker, cluster: &Cluster, changes: Vec<Change>, revision: Revision) {
    let partitions: BTreeSet<_> =
        changes.iter().filter_map(|it| keys::parse_partition(&it.key)).collect();
    let meta = cluster.absorb(changes);
    broker.metadata.absorb(&meta);
    for (id, index) in partitions {
        broker.topics.by_id(id).iter().for_each(|topic| cluster.tell(broker, topic, index));
    }

    let (changed, backlog) = (Vec::from_iter(meta.iter().map(|(key, _)| &**key)), &cluster.backlog);
    broker.reload_access(&changed);
    changed.iter().filter_map(|key| Definition::named_by(key)).for_each(|name| backlog.add(name));
    if changed.into_iter().any(Resource::holds_topic_defaults) {
        Definition::names(&broker.metadata).iter().for_each(|name| backlog.add(name));
    }
    cluster.applied.send_modify(|applied| *applied = revision.max(*applied));
    backlog.arrival.notify_one();
}

impl Cluster {
    /// The changes that would make the mirror the same as a snapshot.
    pub(super) fn differences(&self, Snapshot { revision, entries }: Snapshot) -> Vec<Change> {
        let known = self.entries.read();
        let kept: HashSet<&str> = entries.iter().map(|entry| entry.key.as_str()).collect();
        let gone = known.keys().filter(|key| !kept.contains(key.as_str()));
        let mut changes: Vec<_> =
            gone.map(|key| Change { key: key.clone(), value: None, revision }).collect();
        let is_new =
            |entry: &Entry| known.get(&entry.key).is_none_or(|old| old.revision != entry.revision);
        let change =
            |Entry { key, value, revision, .. }| Change { key, value: Some(value), revision };
        changes.extend(entries.into_iter().filter(is_new).map(change));
        changes
    }

    /// Updates the mirror and the nodes, and gives the changes that are the metadata's.
    pub(super) fn absorb(&self, changes: Vec<Change>) -> Vec<(String, Option<Bytes>)> {
        let (mut entries, mut nodes, mut meta) =
            (self.entries.write(), self.nodes.write(), Vec::new());
        for Change { key, value, revision } in changes {
            meta.extend(key.strip_prefix(keys::META).map(|key| (key.to_owned(), value.clone())));
            let entry = value.map(|value| Entry { key: key.clone(), value, revision, lease: None });
            if let Some(Ok(id)) = key.strip_prefix(keys::NODES).map(str::parse::<i32>) {
                let node = entry.as_ref().and_then(keys::decode::<Node>).map(Arc::new);
                let before = match node.clone() {
                    Some(node) => nodes.insert(id, node),
                    None => nodes.remove(&id),
                };
                match (before, node) {
                    _ if id == self.own.id => {}
                    (None, Some(_)) => tracing::info!("node {id} is there"),
                    (Some(before), None) if before.is_leaving => {
                        tracing::info!("node {id} has stopped")
                    }
                    (Some(_), None) => tracing::warn!("node {id} has lost its lease"),
                    _ => {}
                }
            }
            match entry {
                Some(entry) => entries.insert(key, entry),
                None => entries.remove(&key),
            };
        }
        meta
    }
}
