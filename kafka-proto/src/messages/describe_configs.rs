//! DescribeConfigs: the settings of topics, brokers and groups.

use crate::{ErrorCode, Str};

messages! {
    /// The resources to describe.
    pub struct DescribeConfigsRequest {
        resources: Vec<RequestResource>,
        include_synonyms: bool,
        include_documentation: bool [3..],
    }

    /// One resource.
    pub struct RequestResource {
        /// One of [`resource_type`](super::common::resource_type).
        resource_type: i8,
        resource_name: Str,
        /// `None` asks for all.
        configuration_keys: Option<Vec<Str>>,
    }

    /// An entry for every resource of the request.
    pub struct DescribeConfigsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseResource>,
    }

    /// The settings of one resource.
    pub struct ResponseResource {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
        configs: Vec<ResponseConfig>,
    }

    /// The value of a setting that is in effect.
    pub struct ResponseConfig {
        name: Str,
        /// `None` if it is unset or sensitive.
        value: Option<Str>,
        read_only: bool,
        /// One of [`config_source`](super::common::config_source).
        config_source: i8 = -1,
        is_sensitive: bool,
        /// Every place that gives this setting a value, the strongest first.
        synonyms: Vec<Synonym>,
        /// From 1 up: boolean, string, int, short, long, double, list, class and password.
        config_type: i8 [3..],
        documentation: Option<Str> [3..],
    }

    /// A value that a setting gets from one source, under the name that it has there.
    pub struct Synonym {
        name: Str,
        value: Option<Str>,
        source: i8,
    }
}
