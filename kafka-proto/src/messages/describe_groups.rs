//! DescribeGroups: the state and members of classic groups.

use bytes::Bytes;

use super::common::OPERATIONS_OMITTED;
use crate::{ErrorCode, Str};

messages! {
    /// The ids of the groups to describe.
    pub struct DescribeGroupsRequest {
        groups: Vec<Str>,
        include_authorized_operations: bool [3..],
    }

    /// An entry for every group of the request.
    pub struct DescribeGroupsResponse {
        throttle_time_ms: i32 [1..],
        groups: Vec<ResponseGroup>,
    }

    /// One group. Before version 6 an unknown group is no error: its state is `Dead` (KIP-1043).
    pub struct ResponseGroup {
        error_code: ErrorCode,
        error_message: Option<Str> [6..],
        group_id: Str,
        group_state: Str,
        protocol_type: Str,
        /// The name of the chosen protocol, such as `range`.
        protocol_data: Str,
        members: Vec<ResponseMember>,
        authorized_operations: i32 [3..] = OPERATIONS_OMITTED,
    }

    /// One member. Its metadata and assignment are given only while the group is stable.
    pub struct ResponseMember {
        member_id: Str,
        group_instance_id: Option<Str> [4..],
        client_id: Str,
        client_host: Str,
        member_metadata: Bytes,
        member_assignment: Bytes,
    }
}
