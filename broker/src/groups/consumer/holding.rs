//! What a member holds, and each step of its way to its target.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::Str;

use super::{Consumer, Partition, by_topic};
use crate::groups::Turn;
use crate::groups::record::{ConsumerChange, HeldPartitions, HoldingValue};

/// Partitions, each with the member epoch in which the member got it.
type Held = BTreeMap<Partition, i32>;

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub(super) struct Holding {
    pub(super) epoch: i32,
    /// What the member still believes if it has lost our last reply.
    pub(super) previous_epoch: i32,
    pub(super) progress: Progress,
    pub(super) assigned: Held,
    /// Taken from the member, which has not said yet that it has let go.
    pub(super) revoking: Held,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    /// It has its target for its epoch.
    #[default]
    Stable = 0,
    /// It stays in its epoch until it has given partitions up.
    Revoking = 1,
    /// Others still hold part of its target.
    Waiting = 2,
}

impl Holding {
    pub(super) fn has_reached(&self, target_epoch: i32) -> bool {
        self.progress == Progress::Stable && self.epoch == target_epoch
    }

    /// The epoch since which the member has had the partition.
    pub(super) fn since(&self, partition: &Partition) -> Option<i32> {
        self.assigned.get(partition).or(self.revoking.get(partition)).copied()
    }

    pub(super) fn held(&self) -> impl Iterator<Item = &Partition> {
        self.assigned.keys().chain(self.revoking.keys())
    }

    pub(super) fn to_value(&self) -> HoldingValue {
        let stored = |held: &Held| {
            let mut epochs = held.values().copied();
            let topics = by_topic(held.keys()).into_iter().map(|topic| HeldPartitions {
                topic_id: topic.topic_id,
                epochs: Some(epochs.by_ref().take(topic.partitions.len()).collect()),
                partitions: topic.partitions,
            });
            topics.collect()
        };
        HoldingValue {
            epoch: self.epoch,
            previous_epoch: self.previous_epoch,
            progress: self.progress as i8,
            assigned: stored(&self.assigned),
            revoking: stored(&self.revoking),
        }
    }
}

impl From<HoldingValue> for Holding {
    fn from(value: HoldingValue) -> Self {
        let held = |topics: &[HeldPartitions]| {
            let mut held = Held::new();
            for topic in topics {
                let mut epochs = topic.epochs.iter().flatten().copied();
                for &index in &topic.partitions {
                    held.insert(
                        (topic.topic_id, index),
                        epochs.next().unwrap_or(value.epoch.max(0)),
                    );
                }
            }
            held
        };
        Self {
            epoch: value.epoch,
            previous_epoch: value.previous_epoch,
            progress: match value.progress {
                0 => Progress::Stable,
                2 => Progress::Waiting,
                // For a state that we do not know, this assumes the least.
                _ => Progress::Revoking,
            },
            assigned: held(&value.assigned),
            revoking: held(&value.revoking),
        }
    }
}

impl Consumer {
    /// Moves a member as far towards its target as is safe. `owned` is what it says that it has;
    /// if it does not say, it may have all that it was ever given.
    pub(super) fn reconcile(
        &mut self,
        turn: &mut Turn<'_>,
        id: &Str,
        owned: Option<&BTreeSet<Partition>>,
    ) {
        let now = &self.members[id].holding;
        let owns_any = |held: &Held| held.keys().any(|p| owned.is_none_or(|own| own.contains(p)));
        if now.has_reached(self.target_epoch) || owns_any(&now.revoking) {
            return;
        }
        let nothing = BTreeSet::new();
        let target = self.targets.get(id).unwrap_or(&nothing);
        let (mut assigned, revoking): (Held, Held) =
            now.assigned.iter().partition(|(partition, _)| target.contains(partition));

        let (epoch, progress, revoking) = if owns_any(&revoking) {
            (now.epoch, Progress::Revoking, revoking)
        } else {
            assigned.extend(self.free_for(id).into_iter().map(|free| (free, self.target_epoch)));
            let has_all = assigned.len() == target.len();
            let progress = if has_all { Progress::Stable } else { Progress::Waiting };
            (self.target_epoch, progress, Held::new())
        };
        // While only the partitions change, a member that lost a reply is still one epoch behind.
        let previous_epoch = if epoch == now.epoch { now.previous_epoch } else { now.epoch };
        let next = Holding { epoch, previous_epoch, progress, assigned, revoking };
        if next != *now {
            self.write(turn, ConsumerChange::Holding(id.clone(), Some(next.to_value())));
        }
    }

    /// The part of a member's target that it lacks, and that no other member holds.
    pub(super) fn free_for(&self, id: &Str) -> BTreeSet<Partition> {
        let assigned = &self.members[id].holding.assigned;
        let target = self.targets.get(id).into_iter().flatten();
        let mut free: BTreeSet<_> = target.filter(|p| !assigned.contains_key(p)).copied().collect();
        for (_, other) in self.members.iter().filter(|(other, _)| *other != id) {
            if free.is_empty() {
                break;
            }
            for partition in other.holding.held() {
                free.remove(partition);
            }
        }
        free
    }
}
