//! AlterPartitionReassignments: starts or cancels the moves of partitions between brokers.

use crate::{ErrorCode, Str};

messages! {
    /// The moves.
    pub struct AlterPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        allow_replication_factor_change: bool [1..] = true,
        topics: Vec<RequestTopic>,
    }

    /// The moves in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    /// The move of one partition.
    pub struct RequestPartition {
        partition_index: i32,
        /// The brokers that it is to have, or `None` to cancel its move.
        replicas: Option<Vec<i32>>,
    }

    /// Whether each move has begun.
    pub struct AlterPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        allow_replication_factor_change: bool [1..] = true,
        error_code: ErrorCode,
        error_message: Option<Str>,
        responses: Vec<ResponseTopic>,
    }

    /// The outcomes for one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The outcome for one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
