//! CreateAcls: adds access rules.

use super::common::LITERAL_PATTERN;
use crate::{ErrorCode, Str};

messages! {
    /// The rules to add.
    pub struct CreateAclsRequest {
        creations: Vec<RequestAcl>,
    }

    /// One rule.
    pub struct RequestAcl {
        resource_type: i8,
        resource_name: Str,
        resource_pattern_type: i8 = LITERAL_PATTERN,
        principal: Str,
        host: Str,
        operation: i8,
        permission_type: i8,
    }

    /// An outcome for every rule, in the request's order.
    pub struct CreateAclsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseResult>,
    }

    /// The outcome for one rule.
    pub struct ResponseResult {
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
