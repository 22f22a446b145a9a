//! ConsumerGroupHeartbeat: the one request by which a member of a KIP-848 group joins, stays,
//! learns its partitions and leaves.

use crate::{ErrorCode, Str, TopicId};

/// The `member_epoch` that joins the group.
pub const JOIN_EPOCH: i32 = 0;
/// The `member_epoch` that leaves the group.
pub const LEAVE_EPOCH: i32 = -1;
/// The `member_epoch` with which a static member leaves, meaning to come back.
pub const STATIC_LEAVE_EPOCH: i32 = -2;

messages! {
    /// The member's state. A field that is `None` or -1 has not changed since the last heartbeat.
    pub struct ConsumerGroupHeartbeatRequest {
        group_id: Str,
        /// From version 1 the member makes this up itself (KIP-1082).
        member_id: Str,
        member_epoch: i32,
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        /// How long the member may take to give up partitions.
        rebalance_timeout_ms: i32 = -1,
        subscribed_topic_names: Option<Vec<Str>>,
        /// In RE2 syntax.
        subscribed_topic_regex: Option<Str> [1..],
        server_assignor: Option<Str>,
        /// The partitions that the member holds now.
        topic_partitions: Option<Vec<TopicPartitions>>,
    }

    /// What the member should hold.
    pub struct ConsumerGroupHeartbeatResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        member_id: Option<Str>,
        member_epoch: i32,
        heartbeat_interval_ms: i32,
        /// `None` if it has not changed.
        assignment: Option<Assignment>,
    }

    /// The partitions that a member may use at once.
    pub struct Assignment {
        topic_partitions: Vec<TopicPartitions>,
    }

    /// Some partitions of one topic.
    pub struct TopicPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
    }
}
