//! When a log that has failed may lose records, by being cut back or replaced.
//!
//! In a cluster the leader may be counting on them, even if this replica is not in sync yet. So it
//! first has the cluster agree that what it has said of its log is void.

use cluster::PartitionState;

use super::replica::Standing;
use super::{Partition, needs_repair};
use crate::Durability;

impl Partition {
    /// Whether no acknowledged record would go if the log were cut back to its last good sync.
    pub(super) fn may_cut_back(&self) -> bool {
        let offsets = self.log().offsets();
        match (self.replica(), self.0.durability) {
            (None, _) => offsets.high_watermark <= offsets.synced,
            // It has vouched only for what it had synced.
            (Some(_), Durability::Disk) => true,
            // A follower's high watermark lags, so any of its records may be committed.
            (Some(_), Durability::Os) if offsets.end > offsets.synced => self.is_dispensable(),
            (Some(replica), Durability::Os) => {
                self.withdrawal(&mut replica.standing.lock()).is_none()
            }
        }
    }

    /// Whether another node leads, and so has every record, and counts on none in this failed log.
    pub(crate) fn is_dispensable(&self) -> bool {
        let Some(replica) = self.replica() else { return false };
        let mut standing = replica.standing.lock();
        let state = &standing.known.state;
        state.leader.is_some()
            && state.in_sync(replica.member.node).is_none()
            && self.withdrawal(&mut standing).is_none()
    }

    /// The state to swap in for a log that is missing, hangs or has failed.
    pub(super) fn withdrawal(&self, standing: &mut Standing) -> Option<PartitionState> {
        self.note_health(standing);
        let (node, epoch) = (self.replica()?.member.node, standing.failed_in.unwrap_or(-1));
        standing.known.state.before_mending(node, epoch)
    }

    /// It must be called once a log is mended, before the log is used.
    pub(super) fn note_health(&self, standing: &mut Standing) {
        let failure = self.held().ok().and_then(|log| log.check().err());
        let breaks_word = |error| self.0.durability == Durability::Os || needs_repair(&error);
        let epoch = standing.failed_in.unwrap_or(standing.known.state.epoch);
        standing.failed_in = failure.is_some_and(breaks_word).then_some(epoch);
    }
}
