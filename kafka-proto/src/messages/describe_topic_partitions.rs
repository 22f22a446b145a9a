//! DescribeTopicPartitions: like Metadata, but a page at a time (KIP-966).

use super::common::OPERATIONS_OMITTED;
use crate::{ErrorCode, Str, TopicId};

messages! {
    /// Asks for one page.
    pub struct DescribeTopicPartitionsRequest {
        /// An empty list asks for all.
        topics: Vec<RequestTopic>,
        response_partition_limit: i32 = 2000,
        /// The `next_cursor` of the page before.
        cursor: Option<Cursor>,
    }

    /// One topic.
    pub struct RequestTopic {
        name: Str,
    }

    /// The first partition of a page. Pages go by topic name, then by index.
    pub struct Cursor {
        topic_name: Str,
        partition_index: i32,
    }

    /// One page.
    pub struct DescribeTopicPartitionsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
        /// `None` on the last page.
        next_cursor: Option<Cursor>,
    }

    /// A topic, with those of its partitions that are on this page.
    pub struct ResponseTopic {
        error_code: ErrorCode,
        name: Option<Str>,
        topic_id: TopicId,
        is_internal: bool,
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 = OPERATIONS_OMITTED,
    }

    /// Which brokers hold a partition.
    pub struct ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        leader_id: i32,
        leader_epoch: i32 = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        /// Replicas that are out of sync, yet have every committed record.
        eligible_leader_replicas: Option<Vec<i32>>,
        last_known_elr: Option<Vec<i32>>,
        offline_replicas: Vec<i32>,
    }
}
