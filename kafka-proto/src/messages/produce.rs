//! Produce: appends a record batch to each of some partitions.

use super::common::{CurrentLeader, NodeEndpoint};
use crate::{ErrorCode, Records, Str, TopicId};

/// The `acks` that asks for no response at all.
pub const ACKS_NONE: i16 = 0;
/// The `acks` that asks for a response once the leader has the batch.
pub const ACKS_LEADER: i16 = 1;
/// The `acks` that asks for a response once the batch is committed.
pub const ACKS_ALL: i16 = -1;

messages! {
    /// Batches to append.
    pub struct ProduceRequest {
        transactional_id: Option<Str>,
        /// [`ACKS_NONE`], [`ACKS_LEADER`] or [`ACKS_ALL`].
        acks: i16,
        /// How long the broker may wait for replicas.
        timeout_ms: i32,
        topic_data: Vec<RequestTopic>,
    }

    /// The batches for one topic.
    pub struct RequestTopic {
        name: Str [0..=12],
        topic_id: TopicId [13..],
        partition_data: Vec<RequestPartition>,
    }

    /// The batch for one partition.
    pub struct RequestPartition {
        index: i32,
        records: Records,
    }

    /// An outcome for every partition of the request.
    pub struct ProduceResponse {
        responses: Vec<ResponseTopic>,
        throttle_time_ms: i32,
        node_endpoints: Vec<NodeEndpoint> [10.., tag 0],
    }

    /// The outcomes for one topic.
    pub struct ResponseTopic {
        name: Str [0..=12],
        topic_id: TopicId [13..],
        partition_responses: Vec<ResponsePartition>,
    }

    /// Where a batch went, or why it was refused.
    pub struct ResponsePartition {
        index: i32,
        error_code: ErrorCode,
        /// The offset of the batch's first record.
        base_offset: i64,
        /// The time that the broker gave the records, or -1 if they keep their own.
        log_append_time_ms: i64 = -1,
        log_start_offset: i64 [5..] = -1,
        record_errors: Vec<RecordError> [8..],
        error_message: Option<Str> [8..],
        current_leader: CurrentLeader [10.., tag 0],
    }

    /// A record that made the broker refuse its batch (KIP-467).
    pub struct RecordError {
        /// The record's place in the batch.
        batch_index: i32,
        batch_index_error_message: Option<Str>,
    }
}
