//! Making and removing logs as the metadata asks. That waits for the disk, so it trails the mirror:
//! no election waits for a large topic to be created.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use cluster::store::Revision;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::Cluster;
use crate::{Broker, Topic};

/// How often logs that could not be made, or have been found damaged, are seen to.
const MEND_INTERVAL: Duration = Duration::from_secs(5);

/// The topics whose logs here may not be what the mirror says.
#[derive(Debug, Default)]
pub(super) struct Backlog {
    topics: Mutex<BTreeSet<String>>,
    pub(super) arrival: Notify,
    /// The topics are as the mirror had them at this revision, or later.
    pub(super) settled: watch::Sender<Revision>,
}

impl Backlog {
    pub(super) fn add(&self, topic: &str) {
        self.topics.lock().insert(topic.to_owned());
        self.arrival.notify_one();
    }
}

pub(super) async fn run(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    let backlog = &cluster.backlog;
    let mut mend = tokio::time::interval(MEND_INTERVAL);
    mend.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = backlog.arrival.notified() => {}
            _ = mend.tick() => {
                let is_unsettled = |topic: &Arc<Topic>| !topic.partitions().iter().all(|it| broker.is_settled(it));
                broker.topics().into_iter().filter(is_unsettled).for_each(|it| backlog.add(it.name()));
            }
        }
        // In this order, since the mirror adds topics before it moves on.
        let revision = *cluster.applied.borrow();
        let names = std::mem::take(&mut *backlog.topics.lock());
        if !names.is_empty() {
            let settle = |broker: &Broker| {
                Vec::from_iter(names.into_iter().filter_map(|name| settle(broker, &name)))
            };
            for deleted in broker.blocking(settle).await {
                let broker = Arc::clone(&broker);
                cluster.spawn(
                    async move { broker.drop_offsets_of(deleted.name(), deleted.id()).await },
                );
            }
            cluster.applied.send_modify(|_| ());
        }
        backlog.settled.send_replace(revision);
    }
}

/// Gives the topic that had the name, if that has been deleted.
fn settle(broker: &Broker, name: &str) -> Option<Arc<Topic>> {
    let earlier = broker.topic(name);
    let deleted = broker.settle_topic(name);
    // Partitions that are new have missed what the mirror heard while their logs were made.
    if let Some((cluster, topic)) = broker.cluster().zip(broker.topic(name)) {
        for (partition, index) in topic.partitions().iter().zip(0..) {
            let before = earlier.as_ref().and_then(|earlier| earlier.any_partition(index).ok());
            if before.is_none_or(|before| !before.is_same(partition)) {
                cluster.tell(broker, &topic, index);
            }
        }
    }
    deleted
}

impl Cluster {
    /// Gives a partition its state from the mirror, and has its log follow.
    pub(super) fn tell(&self, broker: &Broker, topic: &Topic, index: i32) {
        let Ok(partition) = topic.any_partition(index) else { return };
        let Some(known) = self.state_of(topic.id(), index) else { return };
        let (was_settled, is_dropped) =
            (broker.is_settled(partition), !known.state.replicas.contains(&self.own.id));
        // At once, or a later state could put it in sync with a log that is about to be deleted.
        if is_dropped && partition.is_held_here() {
            partition.retire();
        }
        partition.learn(known);
        if was_settled && !broker.is_settled(partition) {
            self.backlog.add(topic.name());
        }
    }
}
