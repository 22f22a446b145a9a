//! DescribeProducers: the producer state that partitions hold (KIP-664).

use crate::{ErrorCode, Str};

messages! {
    /// The partitions to describe.
    pub struct DescribeProducersRequest {
        topics: Vec<RequestTopic>,
    }

    /// The partitions in one topic.
    pub struct RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    /// An entry for every partition of the request.
    pub struct DescribeProducersResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    /// The entries for one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The producers of one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        active_producers: Vec<ProducerState>,
    }

    /// What a partition remembers of one producer.
    pub struct ProducerState {
        producer_id: i64,
        /// 32 bits wide here, unlike everywhere else.
        producer_epoch: i32,
        last_sequence: i32 = -1,
        last_timestamp: i64 = -1,
        coordinator_epoch: i32,
        /// -1 if it has no open transaction here.
        current_txn_start_offset: i64 = -1,
    }
}
