//! ListGroups: the groups that this broker coordinates.

use crate::{ErrorCode, Str};

messages! {
    /// Which groups to list. An empty filter lets all through.
    pub struct ListGroupsRequest {
        states_filter: Vec<Str> [4..],
        types_filter: Vec<Str> [5..],
    }

    /// The groups that passed the filters.
    pub struct ListGroupsResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode,
        groups: Vec<ResponseGroup>,
    }

    /// One group.
    pub struct ResponseGroup {
        group_id: Str,
        protocol_type: Str,
        group_state: Str [4..],
        /// Such as `classic` or `consumer`.
        group_type: Str [5..],
    }
}
