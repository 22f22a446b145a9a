//! ElectLeaders: gives partitions their preferred leaders, or any leader where they have none.

use crate::{ErrorCode, Str};

/// The `election_type` that makes the first replica leader, if it is in sync.
pub const PREFERRED: i8 = 0;
/// The `election_type` that gives a partition with no leader one, even if records are lost.
pub const UNCLEAN: i8 = 1;

messages! {
    /// The elections to hold.
    pub struct ElectLeadersRequest {
        /// [`PREFERRED`] or [`UNCLEAN`].
        election_type: i8 [1..],
        /// `None` asks for all.
        topic_partitions: Option<Vec<RequestTopic>>,
        timeout_ms: i32 = 60_000,
    }

    /// The partitions in one topic.
    pub struct RequestTopic {
        topic: Str,
        partitions: Vec<i32>,
    }

    /// An outcome for every partition that was named, or else for each that needed an election.
    pub struct ElectLeadersResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode [1..],
        replica_election_results: Vec<ResponseTopic>,
    }

    /// The outcomes for one topic.
    pub struct ResponseTopic {
        topic: Str,
        partition_result: Vec<ResponsePartition>,
    }

    /// The outcome for one partition.
    pub struct ResponsePartition {
        partition_id: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
