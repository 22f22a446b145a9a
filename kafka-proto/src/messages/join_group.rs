//! JoinGroup: the first half of a classic group's rebalance, which gathers the members.

use bytes::Bytes;

use crate::{ErrorCode, Str};

messages! {
    /// Asks to be in the group's next generation.
    pub struct JoinGroupRequest {
        group_id: Str,
        /// The member is removed after this long without a heartbeat.
        session_timeout_ms: i32,
        /// How long a rebalance waits for this member. Version 0 uses the session timeout.
        rebalance_timeout_ms: i32 [1..] = -1,
        /// Empty at first. From version 4 the broker then hands one out and asks again (KIP-394).
        member_id: Str,
        /// Names a static member, which keeps its partitions across a restart (KIP-345).
        group_instance_id: Option<Str> [5..],
        /// The kind of group, such as `consumer` or `connect`.
        protocol_type: Str,
        /// In order of preference.
        protocols: Vec<RequestProtocol>,
        /// Why the member joins, for the broker's log.
        reason: Option<Str> [8..],
    }

    /// A way of assigning work that the member supports.
    pub struct RequestProtocol {
        name: Str,
        /// For consumers, a [`Subscription`](super::consumer_protocol::Subscription).
        metadata: Bytes,
    }

    /// The new generation.
    pub struct JoinGroupResponse {
        throttle_time_ms: i32 [2..],
        error_code: ErrorCode,
        generation_id: i32 = -1,
        protocol_type: Option<Str> [7..],
        protocol_name: Option<Str> [0.., null 7..],
        /// The id of the member that computes the assignment.
        leader: Str,
        /// Tells a static leader that has come back to keep the assignment (KIP-814).
        skip_assignment: bool [9..],
        member_id: Str,
        /// Empty for all but the leader.
        members: Vec<ResponseMember>,
    }

    /// A member, with its metadata for the chosen protocol.
    pub struct ResponseMember {
        member_id: Str,
        group_instance_id: Option<Str> [5..],
        metadata: Bytes,
    }
}
