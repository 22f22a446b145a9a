//! AlterConfigs: replaces all of a resource's own settings, so one that is left out is reset.

use super::common::ResourceOutcome;
use crate::Str;

messages! {
    /// The resources to change.
    pub struct AlterConfigsRequest {
        resources: Vec<RequestResource>,
        /// Run every check, but change nothing.
        validate_only: bool,
    }

    /// The new settings of one resource.
    pub struct RequestResource {
        /// One of [`resource_type`](super::common::resource_type).
        resource_type: i8,
        resource_name: Str,
        configs: Vec<RequestConfig>,
    }

    /// One setting.
    pub struct RequestConfig {
        name: Str,
        value: Option<Str>,
    }

    /// An outcome for every resource of the request.
    pub struct AlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<ResourceOutcome>,
    }
}
