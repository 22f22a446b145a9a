//! Where a partition's replicas are, and which of them leads.

use kafka_proto::ErrorCode;

use super::{Partition, Role};

/// A partition's replicas at one moment, by node id.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The nodes that hold it, its preferred leader first.
    pub replicas: Vec<i32>,
    /// The one that takes records, if any does.
    pub leader: Option<i32>,
    /// Rises whenever the leader changes.
    pub leader_epoch: i32,
    /// Those that have every committed record.
    pub in_sync: Vec<i32>,
    /// Those that a reassignment is adding.
    pub adding: Vec<i32>,
    /// Those that it will remove.
    pub removing: Vec<i32>,
}

impl Partition {
    /// Its replicas and its leader, as this node last heard. It does no I/O.
    pub fn placement(&self) -> Placement {
        let state = match &self.0.role {
            &Role::Alone { node, epoch } => {
                let (replicas, in_sync, leader) = (vec![node], vec![node], Some(node));
                return Placement {
                    replicas,
                    leader,
                    leader_epoch: epoch,
                    in_sync,
                    ..<_>::default()
                };
            }
            Role::Replica(replica) => replica.standing.lock().known.state.clone(),
        };
        let replicas = state.replicas.iter().copied();
        Placement {
            replicas: state.replicas.clone(),
            leader: state.leader,
            leader_epoch: state.epoch,
            in_sync: replicas.filter(|&node| state.in_sync(node).is_some()).collect(),
            adding: state.moving.iter().flat_map(|moving| moving.adding()).collect(),
            removing: state.moving.iter().flat_map(|moving| moving.removing()).collect(),
        }
    }

    /// Whether this node has a copy of its log.
    pub fn is_held_here(&self) -> bool {
        self.0.log.is_some()
    }

    /// Whether this node leads it. A lone node always does.
    pub fn is_led_here(&self) -> bool {
        self.epoch_led().is_some()
    }

    /// The epoch in which this node leads it, if it does.
    pub(crate) fn epoch_led(&self) -> Option<i32> {
        match &self.0.role {
            &Role::Alone { epoch, .. } => Some(epoch),
            Role::Replica(_) => self.as_leader(|leader| leader.state().epoch),
        }
    }

    /// The latest epoch that this node has heard of.
    pub(crate) fn leader_epoch(&self) -> i32 {
        match &self.0.role {
            &Role::Alone { epoch, .. } => epoch,
            Role::Replica(replica) => replica.standing.lock().known.state.epoch,
        }
    }

    /// Checks that this node leads, and in the epoch that a client believes in. -1 stands for any.
    pub(crate) fn check_leader_epoch(&self, believed: i32) -> Result<(), ErrorCode> {
        let led = self.epoch_led();
        let epoch = led.unwrap_or_else(|| self.leader_epoch());
        match believed {
            -1 => {}
            older if older < epoch => return Err(ErrorCode::FENCED_LEADER_EPOCH),
            newer if newer > epoch => return Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => {}
        }
        led.map(drop).ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)
    }

    /// Whether an earlier leader may have shown a high watermark above this one.
    pub(crate) fn may_seem_to_go_back(&self, high_watermark: i64) -> bool {
        self.as_leader(|leader| high_watermark < leader.epoch_start())
            .unwrap_or(!self.is_led_here())
    }
}
