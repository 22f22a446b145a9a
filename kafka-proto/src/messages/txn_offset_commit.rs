//! TxnOffsetCommit: stores a group's offsets, to take effect when a transaction commits.

use super::common::TopicOutcome;
use crate::Str;

messages! {
    /// Offsets to store. From version 3 a member that has lost its partitions is refused (KIP-447).
    pub struct TxnOffsetCommitRequest {
        transactional_id: Str,
        group_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        /// The member epoch, in a KIP-848 group.
        generation_id: i32 [3..] = -1,
        member_id: Str [3..],
        group_instance_id: Option<Str> [3..],
        topics: Vec<RequestTopic>,
    }

    /// The offsets in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    /// The offset in one partition.
    pub struct RequestPartition {
        partition_index: i32,
        /// The next offset to read, not the last one read.
        committed_offset: i64,
        committed_leader_epoch: i32 [2..] = -1,
        committed_metadata: Option<Str>,
    }

    /// An outcome for every partition of the request.
    pub struct TxnOffsetCommitResponse {
        throttle_time_ms: i32,
        topics: Vec<TopicOutcome>,
    }
}
