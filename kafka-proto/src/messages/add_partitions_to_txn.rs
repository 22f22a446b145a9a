//! AddPartitionsToTxn: tells the coordinator which partitions will need a transaction's marker.
//!
//! Clients use versions up to 3, which carry one transaction. Later versions carry lists, and are
//! for brokers (KIP-890).

use crate::{ErrorCode, Str};

messages! {
    /// Partitions to add.
    pub struct AddPartitionsToTxnRequest {
        transactions: Vec<RequestTransaction> [4..],
        v3_and_below_transactional_id: Str [0..=3],
        v3_and_below_producer_id: i64 [0..=3],
        v3_and_below_producer_epoch: i16 [0..=3],
        v3_and_below_topics: Vec<RequestTopic> [0..=3],
    }

    /// The partitions for one transaction.
    pub struct RequestTransaction {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        /// Only check that the partitions have been added already.
        verify_only: bool,
        topics: Vec<RequestTopic>,
    }

    /// The partitions in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<i32>,
    }

    /// An outcome for every partition of the request.
    pub struct AddPartitionsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [4..],
        results_by_transaction: Vec<ResponseTransaction> [4..],
        results_by_topic_v3_and_below: Vec<ResponseTopic> [0..=3],
    }

    /// The outcomes for one transaction.
    pub struct ResponseTransaction {
        transactional_id: Str,
        topic_results: Vec<ResponseTopic>,
    }

    /// The outcomes for one topic.
    pub struct ResponseTopic {
        name: Str,
        results_by_partition: Vec<ResponsePartition>,
    }

    /// The outcome for one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        partition_error_code: ErrorCode,
    }
}
