//! LeaveGroup: removes members from a classic group without waiting for their sessions to end.

use crate::{ErrorCode, Str};

messages! {
    /// One member up to version 2, then any number.
    pub struct LeaveGroupRequest {
        group_id: Str,
        member_id: Str [0..=2],
        members: Vec<RequestMember> [3..],
    }

    /// A member to remove. An admin client may know only a static member's instance id.
    pub struct RequestMember {
        member_id: Str,
        group_instance_id: Option<Str>,
        /// Why it leaves, for the broker's log.
        reason: Option<Str> [5..],
    }

    /// The outcome for the group, and for each member.
    pub struct LeaveGroupResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        members: Vec<ResponseMember> [3..],
    }

    /// The outcome for one member.
    pub struct ResponseMember {
        member_id: Str,
        group_instance_id: Option<Str>,
        error_code: ErrorCode,
    }
}
