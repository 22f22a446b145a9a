//! Reading and swapping the states of partitions.

use std::sync::Arc;
use std::time::Duration;

use cluster::store::{Revision, Swap};
use cluster::{Claim, Nodes, PartitionState};
use kafka_proto::{ErrorCode, TopicId};
use tokio::time::Instant;

use super::joining::patiently;
use super::{Cluster, keys, next_change};
use crate::partition::Known;
use crate::{Broker, OpenError, Partition, Refusal, Topic, metadata};

/// How long a change goes on losing to others before it gives up.
const CONTENTION_PATIENCE: Duration = Duration::from_secs(10);
const CONTENTION_PAUSE: Duration = Duration::from_millis(50);

/// A partition, and its place.
#[derive(Clone)]
pub(super) struct Placed {
    pub(super) topic: Arc<Topic>,
    pub(super) index: i32,
}

impl Placed {
    pub(super) fn all(broker: &Broker) -> impl Iterator<Item = Self> + use<> {
        broker.topics().into_iter().flat_map(|topic| {
            let count = topic.partitions().len() as i32;
            (0..count).map(move |index| Self { topic: Arc::clone(&topic), index })
        })
    }

    pub(super) fn partition(&self) -> &Partition {
        &self.topic.partitions()[self.index as usize]
    }

    pub(super) fn known(&self) -> Known {
        self.partition().known().expect("in a cluster every partition has a state")
    }

    pub(super) fn key(&self) -> (TopicId, i32) {
        (self.topic.id(), self.index)
    }

    /// The swap from one state to the next.
    pub(super) fn step(&self, from: Known, to: PartitionState) -> Step {
        Step { placed: self.clone(), from, to }
    }
}

impl std::fmt::Display for Placed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}-{}", self.topic.name(), self.index)
    }
}

pub(super) struct Step {
    pub(super) placed: Placed,
    from: Known,
    to: PartitionState,
}

impl Step {
    /// The nodes that it takes out of the in-sync set.
    pub(super) fn dropped(&self) -> impl Iterator<Item = i32> {
        let before = self.from.state.isr.iter().map(|member| member.node);
        before.filter(|&node| self.to.in_sync(node).is_none())
    }

    /// Whoever has changed a state says so, unless the change is routine.
    fn report(&self) {
        let (name, from, to) = (&self.placed, &*self.from.state, &self.to);
        let in_sync: Vec<_> = to.isr.iter().map(|member| member.node).collect();
        let is_witness = |claim: &Claim| {
            from.in_sync(claim.member.node).is_some() && claim.position.end >= from.floor
        };
        let is_vouched_for = |node| {
            from.in_sync(node).is_some()
                || from.sealed.is_some()
                || from.claims.iter().any(is_witness)
        };
        match to.leader {
            Some(node) if from.leader.is_none() && from.floor > 0 && !is_vouched_for(node) => {
                tracing::warn!(
                    "{name}: node {node} leads by an unclean election; records may be lost"
                );
            }
            None if to.isr.is_empty() && !from.isr.is_empty() => tracing::error!(
                "{name}: the last replica in sync has lost records, so it stays without a leader \
                 until an unclean election"
            ),
            leader => tracing::debug!(
                "{name}: leader {leader:?}, epoch {}, in sync {in_sync:?}",
                to.epoch
            ),
        }
    }
}

fn swap((topic, index): (TopicId, i32), from: Revision, to: &PartitionState) -> Swap {
    let key = keys::partition(topic, index);
    Swap::expecting(&key, from).write(key, metadata::encode(to))
}

impl Cluster {
    /// A partition's state in the mirror.
    pub(crate) fn state_of(&self, topic: TopicId, index: i32) -> Option<Known> {
        let entry = self.entries.read().get(&keys::partition(topic, index))?.clone();
        Some(Known { state: Arc::new(keys::decode(&entry)?), revision: entry.revision })
    }

    /// Attempts each step, and says which were made. They are in effect here by then.
    pub(super) async fn take(&self, steps: &[Step]) -> Result<Vec<bool>, Refusal> {
        if steps.is_empty() {
            return Ok(Vec::new());
        }
        let swaps = steps.iter().map(|step| swap(step.placed.key(), step.from.revision, &step.to));
        let revisions = self.store.swap_each(swaps.collect()).await?;
        steps
            .iter()
            .zip(&revisions)
            .filter(|(_, made)| made.is_some())
            .for_each(|(step, _)| step.report());
        self.caught_up(revisions.iter().flatten().copied().max().unwrap_or(0)).await?;
        Ok(revisions.iter().map(Option::is_some).collect())
    }
}

/// Takes a node that is starting out of the in-sync sets of partitions whose logs it has lost.
pub(super) async fn disown(cluster: &Cluster, lost: &[(TopicId, i32)]) -> Result<(), OpenError> {
    let without_us = |&(topic, index): &(TopicId, i32), known: Option<Known>| {
        let Known { state, revision } = known?;
        Some(((topic, index), swap((topic, index), revision, &state.without_lost(cluster.own.id)?)))
    };
    let mut left: Vec<_> =
        lost.iter().filter_map(|key| without_us(key, cluster.state_of(key.0, key.1))).collect();
    while !left.is_empty() {
        let swaps = || left.iter().map(|(_, swap)| swap.clone()).collect();
        let made = patiently(|| cluster.store.swap_each(swaps())).await?;
        let lost =
            std::mem::take(&mut left).into_iter().zip(made).filter(|(_, made)| made.is_none());
        for ((key, _), _) in lost {
            let name = keys::partition(key.0, key.1);
            let known = patiently(|| cluster.store.get(&name)).await?.and_then(|entry| {
                Some(Known { state: Arc::new(keys::decode(&entry)?), revision: entry.revision })
            });
            left.extend(without_us(&key, known));
        }
    }
    Ok(())
}

impl Broker {
    /// Passes the state of each partition through `change`, which is told the partition's place in
    /// the list, and stores what it gives. It is asked again if another change gets in first.
    ///
    /// A lone node shows `change` the state that its partitions always have, and stores nothing.
    pub(crate) async fn change_partitions(
        &self,
        partitions: &[(Arc<Topic>, i32)],
        change: impl Fn(usize, &PartitionState, &Nodes) -> Result<PartitionState, Refusal>,
    ) -> Vec<Result<(), Refusal>> {
        let Some(cluster) = self.cluster() else {
            let presence = cluster::Presence { incarnation: 0, is_leaving: false };
            let nodes = Nodes([(self.identity.node_id, presence)].into());
            let state = PartitionState::first(&[self.identity.node_id], &nodes).unwrap_or_default();
            let each = partitions.iter().enumerate().map(|(place, (topic, index))| {
                topic.any_partition(*index)?;
                change(place, &state, &nodes).map(drop)
            });
            return each.collect();
        };
        let mut outcomes = vec![Ok(()); partitions.len()];
        let mut left: Vec<usize> = (0..partitions.len()).collect();
        let (mut changes, deadline) = (cluster.changes(), Instant::now() + CONTENTION_PATIENCE);
        let failure = loop {
            let (nodes, mut steps, mut unborn) = (cluster.presence(), Vec::new(), Vec::new());
            left.retain(|&place| {
                let (topic, index) = &partitions[place];
                let step = (|| {
                    let placed = Placed { topic: self.topics.by_id(topic.id())?, index: *index };
                    placed.topic.any_partition(*index)?;
                    let known = placed.known();
                    if known.revision == 0 {
                        unborn.push(place);
                        return Ok(None);
                    }
                    let next = change(place, &known.state, &nodes)?;
                    Ok((next != *known.state).then(|| placed.step(known, next)))
                })();
                let step = step.unwrap_or_else(|refusal| {
                    outcomes[place] = Err(refusal);
                    None
                });
                step.map(|step| steps.push(step)).is_some()
            });
            let made = cluster.take(&steps).await;
            let mut each = made.iter().flatten();
            left.retain(|_| each.next() != Some(&true));
            left.extend(unborn);
            match made {
                Err(refusal) => break refusal,
                Ok(_) if left.is_empty() => return outcomes,
                Ok(_) if Instant::now() < deadline => {
                    next_change(&mut changes, CONTENTION_PAUSE).await
                }
                Ok(_) => {
                    break Refusal::new(
                        ErrorCode::REQUEST_TIMED_OUT,
                        "the partition keeps changing, or has never had a leader",
                    );
                }
            }
        };
        left.into_iter().for_each(|place| outcomes[place] = Err(failure.clone()));
        outcomes
    }

    /// Waits a little until each partition of a topic has been given its first leader.
    pub(crate) async fn first_leaders(&self, topic: &Topic) {
        let Some(cluster) = self.cluster() else { return };
        let is_born = |partition: &Partition| partition.known().is_some_and(|it| it.revision > 0);
        let mut changes = cluster.changes();
        let born = changes.wait_for(|_| topic.partitions().iter().all(is_born));
        let _ = tokio::time::timeout(self.config.settings.lease_time(), born).await;
    }
}
