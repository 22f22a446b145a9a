//! OffsetCommit: stores how far a group has read.

use super::common::TopicOutcome;
use crate::Str;

messages! {
    /// Offsets to store.
    pub struct OffsetCommitRequest {
        group_id: Str,
        /// -1, with an empty `member_id`, from a client that is not a member of the group.
        generation_id_or_member_epoch: i32 = -1,
        member_id: Str,
        group_instance_id: Option<Str> [7..],
        /// How long to keep the offsets, or -1 for the broker's setting.
        retention_time_ms: i64 [2..=4] = -1,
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
        committed_leader_epoch: i32 [6..] = -1,
        /// The client's own note, which is stored with the offset.
        committed_metadata: Option<Str>,
    }

    /// An outcome for every partition of the request.
    pub struct OffsetCommitResponse {
        throttle_time_ms: i32 [3..],
        topics: Vec<TopicOutcome>,
    }
}
