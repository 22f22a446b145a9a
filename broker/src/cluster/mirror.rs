//! Following the store, and putting its changes into effect.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use cluster::store::{Change, Entry, Snapshot, StoreError};

use super::{Cluster, Node, founding, keys};
use crate::Broker;
use crate::dynamic::Resource;
use crate::topics::Definition;

const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How often logs that could not be made, or have been found damaged, are seen to.
const MEND_INTERVAL: Duration = Duration::from_secs(5);

pub(super) async fn follow(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    let mend = async {
        loop {
            tokio::time::sleep(MEND_INTERVAL).await;
            broker.blocking(Broker::mend_topics).await;
        }
    };
    let watch = async {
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
    };
    tokio::join!(mend, watch);
}

async fn watch(
    broker: &Arc<Broker>,
    cluster: &Arc<Cluster>,
) -> Result<std::convert::Infallible, StoreError> {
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
        apply(broker, cluster, changes, revision).await;
    }
}

async fn reload(broker: &Arc<Broker>, cluster: &Arc<Cluster>) -> Result<(), StoreError> {
    let snapshot = cluster.store.snapshot().await?;
    let revision = snapshot.revision;
    if revision < *cluster.applied.borrow() {
        let reason =
            "etcd has gone back to an earlier state; stop every broker, then start them again";
        cluster.expel(reason.to_owned());
        return Err(StoreError::Refused(reason.to_owned()));
    }
    apply(broker, cluster, cluster.differences(snapshot), revision).await;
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

async fn apply(broker: &Arc<Broker>, cluster: &Arc<Cluster>, changes: Vec<Change>, revision: i64) {
    let shared = Arc::clone(cluster);
    let deleted = broker.blocking(move |broker| put_into_effect(broker, &shared, changes)).await;
    cluster.applied.send_modify(|applied| *applied = revision.max(*applied));
    for topic in deleted {
        let broker = Arc::clone(broker);
        cluster.spawn(async move { broker.drop_offsets_of(topic.name(), topic.id()).await });
    }
}

/// It waits for the disk, and gives the topics that have gone.
fn put_into_effect(
    broker: &Broker,
    cluster: &Cluster,
    changes: Vec<Change>,
) -> Vec<Arc<crate::Topic>> {
    let _one_at_a_time = broker.topics.settling.lock();
    let partitions: BTreeSet<_> =
        changes.iter().filter_map(|it| keys::parse_partition(&it.key)).collect();
    let meta = cluster.absorb(changes);
    broker.metadata.absorb(&meta);

    // Leaders come first, since making logs takes time.
    let mut unsettled: BTreeSet<String> =
        meta.iter().filter_map(|(key, _)| Definition::named_by(key)).map(str::to_owned).collect();
    for (id, index) in partitions {
        let Ok(topic) = broker.topics.by_id(id) else { continue };
        if let (Ok(partition), Some(known)) =
            (topic.any_partition(index), cluster.state_of(id, index))
        {
            partition.learn(known);
            if !broker.is_settled(partition) {
                unsettled.insert(topic.name().to_owned());
            }
        }
    }
    let changed: Vec<_> = meta.iter().map(|(key, _)| key.as_str()).collect();
    broker.reload_access(&changed);
    if changed.into_iter().any(Resource::holds_topic_defaults) {
        unsettled.extend(broker.topics().iter().map(|topic| topic.name().to_owned()));
    }
    unsettled.iter().filter_map(|name| broker.settle_topic(name)).collect()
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
