//! IncrementalAlterConfigs: changes some settings and leaves the others alone (KIP-339).

use super::common::ResourceOutcome;
use crate::Str;

/// The `config_operation` that gives a setting a value.
pub const SET: i8 = 0;
/// The `config_operation` that returns a setting to its default.
pub const DELETE: i8 = 1;
/// The `config_operation` that adds to a setting that is a list.
pub const APPEND: i8 = 2;
/// The `config_operation` that removes from a setting that is a list.
pub const SUBTRACT: i8 = 3;

messages! {
    /// The resources to change.
    pub struct IncrementalAlterConfigsRequest {
        resources: Vec<RequestResource>,
        /// Run every check, but change nothing.
        validate_only: bool,
    }

    /// The changes to one resource, which take effect together or not at all.
    pub struct RequestResource {
        /// One of [`resource_type`](super::common::resource_type).
        resource_type: i8,
        resource_name: Str,
        configs: Vec<RequestConfig>,
    }

    /// One change.
    pub struct RequestConfig {
        name: Str,
        /// [`SET`], [`DELETE`], [`APPEND`] or [`SUBTRACT`].
        config_operation: i8,
        value: Option<Str>,
    }

    /// An outcome for every resource of the request.
    pub struct IncrementalAlterConfigsResponse {
        throttle_time_ms: i32,
        responses: Vec<ResourceOutcome>,
    }
}
