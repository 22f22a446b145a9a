//! DeleteAcls: removes the access rules that match some filters.

use super::common::LITERAL_PATTERN;
use crate::{ErrorCode, Str};

messages! {
    /// The filters.
    pub struct DeleteAclsRequest {
        filters: Vec<RequestFilter>,
    }

    /// One filter. A null matches anything.
    pub struct RequestFilter {
        resource_type_filter: i8,
        resource_name_filter: Option<Str>,
        pattern_type_filter: i8 = LITERAL_PATTERN,
        principal_filter: Option<Str>,
        host_filter: Option<Str>,
        operation: i8,
        permission_type: i8,
    }

    /// An outcome for every filter, in the request's order.
    pub struct DeleteAclsResponse {
        throttle_time_ms: i32,
        filter_results: Vec<ResponseFilter>,
    }

    /// What one filter removed.
    pub struct ResponseFilter {
        error_code: ErrorCode,
        error_message: Option<Str>,
        matching_acls: Vec<ResponseAcl>,
    }

    /// One rule that matched.
    pub struct ResponseAcl {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = LITERAL_PATTERN,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
