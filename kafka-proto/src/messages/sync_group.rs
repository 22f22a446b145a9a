//! SyncGroup: the second half of a classic group's rebalance, which hands out the assignment.

use bytes::Bytes;

use crate::{ErrorCode, Str};

messages! {
    /// Asks for this member's assignment. The leader also brings everyone's.
    pub struct SyncGroupRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        assignments: Vec<RequestAssignment>,
    }

    /// What the leader gives one member.
    pub struct RequestAssignment {
        member_id: Str,
        assignment: Bytes,
    }

    /// This member's share.
    pub struct SyncGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        protocol_type: Option<Str> [5..],
        protocol_name: Option<Str> [5..],
        /// For consumers, an [`Assignment`](super::consumer_protocol::Assignment).
        assignment: Bytes,
    }
}
