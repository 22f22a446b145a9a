//! DeleteRecords: raises the log start offset of partitions.

use crate::{ErrorCode, Str};

/// The `offset` that deletes everything that is committed.
pub const HIGH_WATERMARK: i64 = -1;

messages! {
    /// Where to cut.
    pub struct DeleteRecordsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
    }

    /// The cuts in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    /// The cut in one partition.
    pub struct RequestPartition {
        partition_index: i32,
        /// The first offset to keep, or [`HIGH_WATERMARK`].
        offset: i64,
    }

    /// An outcome for every partition of the request.
    pub struct DeleteRecordsResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    /// The outcomes for one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The outcome for one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        /// The lowest log start offset among the live replicas.
        low_watermark: i64,
        error_code: ErrorCode,
    }
}
