//! CreateTopics.

use crate::{ErrorCode, Str, TopicId};

messages! {
    /// Topics to create.
    pub struct CreateTopicsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32 = 60_000,
        /// Run every check, but create nothing.
        validate_only: bool,
    }

    /// A topic, given either by its counts or by `assignments`.
    pub struct RequestTopic {
        name: Str,
        /// -1 takes the broker's default, and is required with `assignments`.
        num_partitions: i32,
        /// -1 takes the broker's default, and is required with `assignments`.
        replication_factor: i16,
        assignments: Vec<RequestAssignment>,
        configs: Vec<RequestConfig>,
    }

    /// The replicas of one partition, the preferred leader first.
    pub struct RequestAssignment {
        partition_index: i32,
        broker_ids: Vec<i32>,
    }

    /// A setting in which the topic departs from the broker's defaults.
    pub struct RequestConfig {
        name: Str,
        value: Option<Str>,
    }

    /// An outcome for every topic of the request.
    pub struct CreateTopicsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    /// The topic as it was created (KIP-525), or why it was not.
    pub struct ResponseTopic {
        name: Str,
        topic_id: TopicId [7..],
        error_code: ErrorCode,
        error_message: Option<Str>,
        /// Why `configs` is withheld although the topic was created.
        topic_config_error_code: ErrorCode [5.., tag 0],
        num_partitions: i32 [5..] = -1,
        replication_factor: i16 [5..] = -1,
        configs: Option<Vec<ResponseConfig>> [5..],
    }

    /// The value of a setting that is in effect.
    pub struct ResponseConfig {
        name: Str,
        value: Option<Str>,
        read_only: bool,
        /// One of [`config_source`](super::common::config_source).
        config_source: i8 = -1,
        is_sensitive: bool,
    }
}
