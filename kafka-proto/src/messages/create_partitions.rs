//! CreatePartitions: gives existing topics more partitions.

use crate::{ErrorCode, Str};

messages! {
    /// Topics to grow.
    pub struct CreatePartitionsRequest {
        topics: Vec<RequestTopic>,
        timeout_ms: i32,
        /// Run every check, but change nothing.
        validate_only: bool,
    }

    /// One topic to grow.
    pub struct RequestTopic {
        name: Str,
        /// The new total, not the number to add.
        count: i32,
        /// One for each new partition, or `None` to let the broker choose.
        assignments: Option<Vec<RequestAssignment>>,
    }

    /// The replicas of a new partition, the preferred leader first.
    pub struct RequestAssignment {
        broker_ids: Vec<i32>,
    }

    /// An outcome for every topic of the request.
    pub struct CreatePartitionsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseTopic>,
    }

    /// The outcome for one topic.
    pub struct ResponseTopic {
        name: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
