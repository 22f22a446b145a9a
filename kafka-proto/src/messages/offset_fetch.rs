//! OffsetFetch: reads the offsets that groups have committed.
//!
//! Up to version 7 a request is about one group, whose fields are at the top of both messages.
//! Later versions have lists of groups (KIP-709).

use crate::{ErrorCode, Str};

messages! {
    /// The groups and partitions to look up.
    pub struct OffsetFetchRequest {
        group_id: Str [0..=7],
        /// `None` asks for every partition that has an offset.
        topics: Option<Vec<RequestTopic>> [0..=7, null 2..],
        groups: Vec<RequestGroup> [8..],
        /// Refuse to give an offset that an open transaction is about to replace (KIP-447).
        require_stable: bool [7..],
    }

    /// The partitions to look up for one group.
    pub struct RequestGroup {
        group_id: Str,
        /// Set by a member of a KIP-848 group, so that a stale one can be refused.
        member_id: Option<Str> [9..],
        member_epoch: i32 [9..] = -1,
        /// `None` asks for every partition that has an offset.
        topics: Option<Vec<RequestTopic>>,
    }

    /// The partitions to look up in one topic.
    pub struct RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    /// The committed offsets.
    pub struct OffsetFetchResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<ResponseTopic> [0..=7],
        /// Version 1 has to repeat an error of the whole group in each partition.
        error_code: ErrorCode [2..=7],
        groups: Vec<ResponseGroup> [8..],
    }

    /// The offsets of one group.
    pub struct ResponseGroup {
        group_id: Str,
        topics: Vec<ResponseTopic>,
        error_code: ErrorCode,
    }

    /// The offsets in one topic.
    pub struct ResponseTopic {
        name: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The offset in one partition.
    pub struct ResponsePartition {
        partition_index: i32,
        /// -1, without an error, if nothing has been committed.
        committed_offset: i64,
        committed_leader_epoch: i32 [5..] = -1,
        metadata: Option<Str>,
        error_code: ErrorCode,
    }
}
