//! OffsetForLeaderEpoch: where an epoch ends on the leader. After a change of leader, this tells a
//! follower or a consumer whether it has read records that are now gone (KIP-101, KIP-320).

use crate::{ErrorCode, Str};

messages! {
    /// The epochs to look up.
    pub struct OffsetForLeaderEpochRequest {
        /// The follower that asks, -1 for a consumer, or -2 for a tool that may ask any replica.
        replica_id: i32 [3..] = -2,
        topics: Vec<RequestTopic>,
    }

    /// The look-ups in one topic.
    pub struct RequestTopic {
        topic: Str,
        partitions: Vec<RequestPartition>,
    }

    /// The look-up in one partition.
    pub struct RequestPartition {
        partition: i32,
        /// The epoch that the client believes is current, or -1 to skip that check.
        current_leader_epoch: i32 = -1,
        /// The epoch to look up.
        leader_epoch: i32,
    }

    /// An answer for every partition of the request.
    pub struct OffsetForLeaderEpochResponse {
        throttle_time_ms: i32,
        topics: Vec<ResponseTopic>,
    }

    /// The answers for one topic.
    pub struct ResponseTopic {
        topic: Str,
        partitions: Vec<ResponsePartition>,
    }

    /// The leader's highest epoch that is not above the one asked for, and the offset after it.
    pub struct ResponsePartition {
        error_code: ErrorCode,
        partition: i32,
        leader_epoch: i32 = -1,
        end_offset: i64 = -1,
    }
}
