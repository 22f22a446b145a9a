//! WriteTxnMarkers: has leaders write the markers that end transactions. Coordinators send it, and
//! so does an operator who aborts a hanging transaction.

use super::common::TopicOutcome;
use crate::Str;

messages! {
    /// Markers to write.
    pub struct WriteTxnMarkersRequest {
        markers: Vec<RequestMarker>,
    }

    /// The end of one transaction.
    pub struct RequestMarker {
        producer_id: i64,
        producer_epoch: i16,
        /// `true` commits and `false` aborts.
        transaction_result: bool,
        topics: Vec<RequestTopic>,
        /// Lets a leader refuse a coordinator that has been replaced.
        coordinator_epoch: i32,
    }

    /// The partitions of one topic that get the marker.
    pub struct RequestTopic {
        name: Str,
        partition_indexes: Vec<i32>,
    }

    /// An outcome for every partition of every marker.
    pub struct WriteTxnMarkersResponse {
        markers: Vec<ResponseMarker>,
    }

    /// The outcomes for one transaction.
    pub struct ResponseMarker {
        producer_id: i64,
        topics: Vec<TopicOutcome>,
    }
}
