//! OffsetDelete: removes a group's offsets in topics that it no longer subscribes to.

use super::common::TopicOutcome;
use crate::{ErrorCode, Str};

messages! {
    /// The offsets to remove.
    pub struct OffsetDeleteRequest {
        group_id: Str,
        topics: Vec<RequestTopic>,
    }

    /// The partitions in one topic.
    pub struct RequestTopic {
        name: Str,
        partitions: Vec<RequestPartition>,
    }

    /// One partition.
    pub struct RequestPartition {
        partition_index: i32,
    }

    /// An error of the whole group, or else an outcome for every partition.
    pub struct OffsetDeleteResponse {
        error_code: ErrorCode,
        throttle_time_ms: i32,
        topics: Vec<TopicOutcome>,
    }
}
