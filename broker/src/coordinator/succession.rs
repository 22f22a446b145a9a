//! In a cluster: taking up each shard when this node comes to lead its partition, and dropping it
//! when it no longer does.

use std::sync::Arc;

use super::{Coordinator, Machine, PATIENCE};
use crate::cluster::Cluster;
use crate::partition::{KeySet, Watch};
use crate::{Broker, Partition};

impl<M: Machine> Coordinator<M> {
    /// Runs for as long as the node is a member.
    pub(crate) async fn follow_leaders(&self, broker: &Arc<Broker>, cluster: &Cluster) {
        let _with_the_node = self.stopping.drop_guard_ref();
        let (mut changes, mut topic, mut version) = (cluster.changes(), None, None);
        let (mut watch, mut changed) = (Watch::default(), KeySet::default());
        loop {
            // A partition is replaced when its log comes or goes.
            if version.replace(broker.topics.version()) != version {
                topic = broker.topic(M::TOPIC);
                for (key, partition) in topic.iter().flat_map(|it| it.partitions()).enumerate() {
                    watch.set(key, Some(partition));
                    changed.insert(key);
                }
            }
            watch.take_changed(&mut changed);
            for key in changed.drain() {
                let partition = topic.as_ref().and_then(|topic| topic.partitions().get(key));
                drop(partition.map(|partition| self.post(broker, key as i32, partition)));
            }
            tokio::select! {
                () = watch.changed() => {}
                _ = changes.changed() => {}
                // A log that is made at a later try comes with no news from the store.
                () = tokio::time::sleep(PATIENCE) => {}
            }
        }
    }

    /// A node that is cut off may have been replaced, and would go on telling its clients that all
    /// is well. So its shards must show now and then that they can still commit, or be dropped.
    pub(crate) async fn doubt_while_cut_off(&self, broker: &Arc<Broker>, cluster: &Cluster) {
        loop {
            tokio::time::sleep(broker.config.settings.lease_time()).await;
            if !cluster.is_in_touch() {
                let shards = self.loaded(broker).await;
                shards.iter().for_each(|shard| drop(shard.run_surely(|_, _| ())));
            }
        }
    }
}

/// Whether this node leads the partition, or has been told to and is about to.
pub(super) fn is_ours(broker: &Broker, partition: &Partition) -> bool {
    let elected = || partition.known().and_then(|known| known.state.leading_member());
    broker.cluster().is_none_or(|cluster| elected() == Some(cluster.member()))
}

/// Gives a node that has been named as the coordinator a moment to take up leading.
pub(super) async fn await_leading(broker: &Broker, partition: &Partition) {
    let is_unborn = || partition.known().is_some_and(|known| known.revision == 0);
    let is_due = || !partition.is_led_here() && (is_ours(broker, partition) || is_unborn());
    if !is_due() {
        return;
    }
    let (mut watch, mut changed) = (Watch::default(), KeySet::default());
    watch.set(0, Some(partition));
    let led = async {
        while is_due() {
            watch.changed().await;
            watch.take_changed(&mut changed);
        }
    };
    let _ = tokio::time::timeout(PATIENCE, led).await;
}
