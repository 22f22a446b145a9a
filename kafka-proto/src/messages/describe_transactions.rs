//! DescribeTransactions: what the coordinator knows about some transactional ids.

use super::common::TopicPartitions;
use crate::{ErrorCode, Str};

messages! {
    /// The ids to describe.
    pub struct DescribeTransactionsRequest {
        transactional_ids: Vec<Str>,
    }

    /// An entry for every id of the request.
    pub struct DescribeTransactionsResponse {
        throttle_time_ms: i32,
        transaction_states: Vec<ResponseTransaction>,
    }

    /// One transactional id.
    pub struct ResponseTransaction {
        error_code: ErrorCode,
        transactional_id: Str,
        /// Such as `Ongoing` or `CompleteCommit`.
        transaction_state: Str,
        transaction_timeout_ms: i32,
        transaction_start_time_ms: i64,
        producer_id: i64,
        producer_epoch: i16,
        /// The partitions of the current transaction that have no marker yet.
        topics: Vec<TopicPartitions>,
    }
}
