//! DeleteGroups: removes empty groups together with their offsets.

use crate::{ErrorCode, Str};

messages! {
    /// The ids of the groups to delete.
    pub struct DeleteGroupsRequest {
        groups_names: Vec<Str>,
    }

    /// An outcome for every group of the request.
    pub struct DeleteGroupsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseGroup>,
    }

    /// The outcome for one group.
    pub struct ResponseGroup {
        group_id: Str,
        error_code: ErrorCode,
    }
}
