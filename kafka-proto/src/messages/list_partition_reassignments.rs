//! ListPartitionReassignments: the partitions that are moving between brokers. Kafka's topic tool
//! asks this whenever it describes a topic.

use crate::{ErrorCode, Str};

messages! {
    /// The partitions to look at.
    pub struct ListPartitionReassignmentsRequest {
        timeout_ms: i32 = 60_000,
        /// `None` asks for all.
        topics: Option<Vec<RequestTopic>>,
    }

    /// The partitions in one topic.
    pub struct RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    /// Those of them that are moving.
    pub struct ListPartitionReassignmentsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        topics: Vec<ResponseTopic>,
    }

    /// The moves in one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The move of one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        /// Old and new together.
        replicas: Vec<i32>,
        adding_replicas: Vec<i32>,
        removing_replicas: Vec<i32>,
    }
}
