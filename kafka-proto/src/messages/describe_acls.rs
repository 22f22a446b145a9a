//! DescribeAcls: lists the access rules that match a filter.

use super::common::LITERAL_PATTERN;
use crate::{ErrorCode, Str};

messages! {
    /// The filter. A null matches anything.
    pub struct DescribeAclsRequest {
        resource_type_filter: i8,
        resource_name_filter: Option<Str>,
        pattern_type_filter: i8 = LITERAL_PATTERN,
        principal_filter: Option<Str>,
        host_filter: Option<Str>,
        operation: i8,
        permission_type: i8,
    }

    /// The rules, by resource.
    pub struct DescribeAclsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        resources: Vec<ResponseResource>,
    }

    /// A pattern of resources, and its rules.
    pub struct ResponseResource {
        resource_type: i8,
        resource_name: Str,
        pattern_type: i8 = LITERAL_PATTERN,
        acls: Vec<ResponseAcl>,
    }

    /// One rule.
    pub struct ResponseAcl {
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }
}
