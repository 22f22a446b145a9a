//! Holding the lease that tells the others that this node is there.
//!
//! A node whose lease has ended goes on serving: it may be the store that is cut off, and nothing
//! that it commits can be lost. It registers again when it can.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use cluster::store::{Lease, Revision, StoreError, Swap};

use super::{Cluster, Node, keys};
use crate::metadata;

/// So that several renewals in a row can fail.
const RENEWALS_PER_LEASE: u32 = 6;

#[derive(Debug, Clone, Copy)]
pub(super) struct Tenure {
    pub(super) lease: Lease,
    good_until: Instant,
    /// After a break, the others may have been cut off too, and get this long to return.
    steady_from: Instant,
}

impl Tenure {
    pub(super) fn is_fresh(&self) -> bool {
        Instant::now() < self.good_until
    }

    pub(super) fn is_steady(&self) -> bool {
        Instant::now() >= self.steady_from
    }
}

/// Takes a lease and registers under it. The inner error says why this node never will.
pub(super) async fn register(
    cluster: &Cluster,
    time: Duration,
) -> Result<Result<Revision, String>, StoreError> {
    let began = Instant::now();
    let lease = cluster.store.grant(time).await?;
    let Some(revision) = cluster.store.swap(registration(cluster, lease)).await? else {
        let id = cluster.own.id;
        return Ok(Err(match cluster.store.get(&keys::incarnation(id)).await? {
            Some(later) if later.revision > cluster.own.incarnation => {
                format!("another process has started as node {id}")
            }
            _ => "etcd has lost what it knew of this node; start it again".to_owned(),
        }));
    };
    *cluster.lease.lock() = Some(Tenure { lease, good_until: began + time, steady_from: began });
    Ok(Ok(revision))
}

/// It succeeds unless the node has started again.
pub(super) fn registration(cluster: &Cluster, lease: Lease) -> Swap {
    let is_leaving = cluster.is_leaving.load(Ordering::SeqCst);
    let node = Node { is_leaving, ..Node::clone(&cluster.own) };
    Swap::expecting(keys::incarnation(node.id), node.incarnation).write_leased(
        keys::node(node.id),
        metadata::encode(&node),
        lease,
    )
}

pub(super) async fn keep(cluster: Arc<Cluster>, time: Duration) {
    let mut has_complained = false;
    loop {
        tokio::time::sleep(time / RENEWALS_PER_LEASE).await;
        match renew(&cluster, time).await {
            Ok(Ok(())) if std::mem::take(&mut has_complained) => {
                tracing::info!("etcd answers again")
            }
            Ok(Ok(())) => {}
            Ok(Err(reason)) => return cluster.expel(reason),
            Err(error) if !std::mem::replace(&mut has_complained, true) => {
                tracing::warn!(
                    "cannot renew this node's lease; partitions keep their leaders: {error}"
                );
            }
            Err(_) => {}
        }
    }
}

async fn renew(cluster: &Cluster, time: Duration) -> Result<Result<(), String>, StoreError> {
    let began = Instant::now();
    if let Some(lease) = cluster.lease() {
        if cluster.store.renew(lease).await? {
            cluster.lease.lock().iter_mut().for_each(|tenure| tenure.good_until = began + time);
            return Ok(Ok(()));
        }
        *cluster.lease.lock() = None;
        tracing::warn!("this node's lease had ended, so others may have taken over its partitions");
    }
    let registered = register(cluster, time).await?;
    cluster.lease.lock().iter_mut().for_each(|tenure| tenure.steady_from = began + time);
    Ok(registered.map(drop))
}
