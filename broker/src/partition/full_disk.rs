//! A leader whose disk is full gives way to a replica that may have room.

use std::time::{Duration, Instant};

use cluster::{Member, Nodes, PartitionState};

use super::Partition;

/// Disks tend to fill together, and the lead must not then race round them, filling etcd too.
const REST: Duration = Duration::from_secs(60);

/// The epoch in which a leader last decided to give way, and when.
#[derive(Debug, Default)]
pub(super) struct GivingWay(Option<(i32, Instant)>);

impl GivingWay {
    /// The state to swap in, if the member is giving way and another can take over.
    pub(super) fn next(
        &mut self,
        member: Member,
        state: &PartitionState,
        nodes: &Nodes,
    ) -> Option<PartitionState> {
        self.0.filter(|&(epoch, _)| epoch == state.epoch)?;
        if !state.isr.iter().any(|&other| other != member && nodes.is_staying(other)) {
            self.0 = None;
            return None;
        }
        state.before_mending(member.node, -1)
    }
}

impl Partition {
    /// For the write loop, when the disk has refused a write.
    pub(super) fn note_full_disk(&self) {
        let Some(mut standing) = self.replica().map(|it| it.standing.lock()) else { return };
        let has_rested = standing.giving_way.0.is_none_or(|(_, at)| at.elapsed() >= REST);
        if standing.leading.is_some() && has_rested {
            standing.giving_way.0 = Some((standing.known.state.epoch, Instant::now()));
        }
    }
}
