//! Heartbeat: keeps a member in its classic group.

use crate::{ErrorCode, Str};

messages! {
    /// Says that the member is alive.
    pub struct HeartbeatRequest {
        group_id: Str,
        generation_id: i32,
        member_id: Str,
        group_instance_id: Option<Str> [3..],
    }

    /// [`ErrorCode::REBALANCE_IN_PROGRESS`] tells the member to join again.
    pub struct HeartbeatResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
    }
}
