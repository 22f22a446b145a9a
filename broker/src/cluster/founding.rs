//! Settling which cluster a data directory belongs to.
//!
//! The first node to find the store empty founds the cluster, and brings along whatever it had as
//! a lone broker. Others may join only with no topics of their own.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use cluster::store::{Revision, Store, Swap};
use cluster::{Member, PartitionState};
use kafka_proto::Str;
use serde::{Deserialize, Serialize};

use super::joining::patiently;
use super::keys;
use crate::broker::Directory;
use crate::metadata::{self, MetadataStore};
use crate::{Config, OpenError, blocking};

/// In a member's own metadata log, which is otherwise of no more use.
const MEMBER_OF: &str = "broker/cluster";
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Serialize, Deserialize)]
struct Charter {
    id: String,
    /// The node that is still bringing its topics in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    founder: Option<i32>,
}

/// A member's logs may hold records that were never committed, and lack some that were.
pub(crate) fn refuse_if_member(config: &Config, own: &MetadataStore) -> Result<(), OpenError> {
    match own.get(MEMBER_OF) {
        None => Ok(()),
        Some(_) => Err(OpenError::file(
            &config.data_dir,
            "this directory belongs to a node of a cluster, whose topics and users are in etcd; \
             start it with --node-id and --etcd",
        )),
    }
}

/// Founds the cluster or finds it, and makes the directory a member's.
pub(super) async fn settle(
    config: &Config,
    directory: Directory,
    store: &dyn Store,
) -> Result<Directory, OpenError> {
    let refuse = |reason: String| Err(OpenError::file(&config.data_dir, reason));
    let (own_id, node) = (directory.identity.cluster_id.to_string(), directory.identity.node_id);
    let is_member = directory.metadata.get(MEMBER_OF).is_some();
    let mut has_said_so = false;
    loop {
        let Some(entry) = patiently(|| store.get(keys::CLUSTER)).await? else {
            if is_member {
                return refuse(format!(
                    "this directory belongs to cluster {own_id}, of which etcd has no record; \
                     check --etcd and its prefix, or restore etcd from a backup"
                ));
            }
            let charter = Charter { id: own_id.clone(), founder: Some(node) };
            let swap =
                Swap::expecting(keys::CLUSTER, 0).write(keys::CLUSTER, metadata::encode(&charter));
            patiently(|| store.swap(swap.clone())).await?;
            continue;
        };
        let Charter { id, founder } =
            metadata::decode(&entry.key, &entry.value).map_err(OpenError::Cluster)?;
        match founder {
            _ if id != own_id && is_member => {
                return refuse(format!(
                    "this directory belongs to cluster {own_id}, but etcd has cluster {id}; \
                     check --etcd and its prefix"
                ));
            }
            _ if id != own_id && !directory.store.logs().iter().all(is_private) => {
                return refuse(format!(
                    "this directory has topics of its own, and etcd has cluster {id} already; only \
                     the first node can bring topics along, so start it before the others, with \
                     an etcd prefix that is unused, or give this node an empty directory"
                ));
            }
            Some(founder) if (founder, &id) == (node, &own_id) => {
                let directory = enrol(config, directory, &id).await?;
                bring_in(&directory, store, entry.revision, id).await?;
                return Ok(directory);
            }
            Some(founder) => {
                if !std::mem::replace(&mut has_said_so, true) {
                    tracing::info!("waiting for node {founder} to found the cluster");
                }
                tokio::time::sleep(POLL_INTERVAL).await;
            }
            None if is_member => return Ok(directory),
            None => return enrol(config, directory, &id).await,
        }
    }
}

fn is_private(log: &log_store::Log) -> bool {
    log.name().topic() == metadata::TOPIC
}

async fn enrol(
    config: &Config,
    mut directory: Directory,
    id: &str,
) -> Result<Directory, OpenError> {
    let (config, id) = (config.clone(), Str::from(id));
    blocking(move || {
        directory.identity.take_cluster_id(&config, id.clone())?;
        let mark = metadata::encode(&Charter { id: id.into(), founder: None });
        let marked = directory.metadata.write(&[(MEMBER_OF.into(), Some(mark))]);
        marked.map_err(|refusal| OpenError::file(&config.data_dir, refusal))?;
        Ok(directory)
    })
    .await
}

/// Copies the founder's metadata to the store, and then opens the cluster to others. After a crash
/// it is simply done again.
async fn bring_in(
    directory: &Directory,
    store: &dyn Store,
    charter: Revision,
    id: String,
) -> Result<(), OpenError> {
    let node = directory.identity.node_id;
    let own = directory.metadata.list("").into_iter().filter(|(key, _)| key != MEMBER_OF);
    let mut entries: Vec<(String, Bytes)> =
        own.map(|(key, value)| (format!("{}{key}", keys::META), value)).collect();
    for log in directory.store.logs().iter().filter(|log| !is_private(log)) {
        let Some(topic) = log.topic_id() else {
            let reason = "the log is damaged; repair it before it is brought into a cluster";
            return Err(OpenError::file(log.path(), reason));
        };
        // As if the node had been its last member in sync, and had just restarted.
        let state = PartitionState {
            replicas: vec![node],
            epoch: log.latest_epoch().unwrap_or(0),
            isr: vec![Member { node, incarnation: 0 }],
            floor: log.offsets().synced,
            ..PartitionState::default()
        };
        entries.push((keys::partition(topic, log.name().partition()), metadata::encode(&state)));
    }
    let founding = || Swap::expecting(keys::CLUSTER, charter);
    let swaps: Arc<[Swap]> =
        entries.into_iter().map(|(key, value)| founding().write(key, value)).collect();
    patiently(|| store.swap_each(swaps.to_vec())).await?;
    let opening = founding()
        .write(keys::CLUSTER, metadata::encode(&Charter { id: id.clone(), founder: None }));
    patiently(|| store.swap(opening.clone())).await?;
    tracing::info!("founded cluster {id}");
    Ok(())
}

/// Whether a charter is that of this cluster.
pub(super) fn is_charter_of(value: &[u8], cluster_id: &str) -> bool {
    metadata::decode::<Charter>(keys::CLUSTER, value).is_ok_and(|charter| charter.id == cluster_id)
}
