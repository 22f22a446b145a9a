//! DescribeClientQuotas: the limits on the rates of users, client ids and addresses.

use crate::{ErrorCode, Str};

messages! {
    /// The filter.
    pub struct DescribeClientQuotasRequest {
        components: Vec<RequestComponent>,
        /// Leaves out the entities that have a type which no component names.
        strict: bool,
    }

    /// What one part of an entity must be.
    pub struct RequestComponent {
        entity_type: Str,
        /// 0 is this name, 1 the default and 2 any name.
        match_type: i8,
        match_name: Option<Str>,
    }

    /// The entities that match. They are null after an error.
    pub struct DescribeClientQuotasResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        entries: Option<Vec<ResponseEntry>>,
    }

    /// An entity and its quotas.
    pub struct ResponseEntry {
        entity: Vec<ResponseEntity>,
        values: Vec<ResponseValue>,
    }

    /// One part of an entity. With no name it is the default for its type.
    pub struct ResponseEntity {
        entity_type: Str,
        entity_name: Option<Str>,
    }

    /// One quota.
    pub struct ResponseValue {
        key: Str,
        value: f64,
    }
}
