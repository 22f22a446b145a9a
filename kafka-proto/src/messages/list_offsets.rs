//! ListOffsets: finds the offset for a time, or either end of a partition.

use crate::{ErrorCode, Str};

/// The `timestamp` that asks for the offset after the last readable record.
pub const LATEST: i64 = -1;
/// The `timestamp` that asks for the log start offset.
pub const EARLIEST: i64 = -2;
/// The `timestamp` that asks for the record with the highest time; from version 7.
pub const MAX_TIMESTAMP: i64 = -3;
/// The `timestamp` that asks for the first offset on the broker's own disk; from version 8.
pub const EARLIEST_LOCAL: i64 = -4;
/// The `timestamp` that asks for the last offset in tiered storage; from version 9.
pub const LATEST_TIERED: i64 = -5;

messages! {
    /// Times to look up.
    pub struct ListOffsetsRequest {
        /// Clients must set [`CONSUMER_REPLICA_ID`](super::common::CONSUMER_REPLICA_ID).
        replica_id: i32,
        /// See [`READ_COMMITTED`](super::common::READ_COMMITTED).
        isolation_level: i8 [2..],
        topics: Vec<RequestTopic>,
        /// How long a look-up in tiered storage may take.
        timeout_ms: i32 [10..],
    }

    /// The look-ups in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    /// The look-up in one partition.
    pub struct RequestPartition {
        partition_index: i32,
        /// The epoch that the client believes is current, or -1 to skip that check.
        current_leader_epoch: i32 [4..] = -1,
        /// Milliseconds since 1970, or one of this module's constants.
        timestamp: i64,
    }

    /// An answer for every partition of the request.
    pub struct ListOffsetsResponse {
        throttle_time_ms: i32 [2..],
        topics: Vec<ResponseTopic>,
    }

    /// The answers for one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The first record at or after the time. If there is none, time and offset are -1.
    pub struct ResponsePartition {
        partition_index: i32,
        error_code: ErrorCode,
        timestamp: i64 = -1,
        offset: i64 = -1,
        leader_epoch: i32 [4..] = -1,
    }
}
