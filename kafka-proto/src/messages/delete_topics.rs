//! DeleteTopics.

use crate::{ErrorCode, Str, TopicId};

messages! {
    /// Topics to delete.
    pub struct DeleteTopicsRequest {
        topics: Vec<RequestTopic> [6..],
        topic_names: Vec<Str> [0..=5],
        timeout_ms: i32,
    }

    /// A topic, by name or by id but not both.
    pub struct RequestTopic {
        name: Option<Str>,
        topic_id: TopicId,
    }

    /// An outcome for every topic of the request.
    pub struct DeleteTopicsResponse {
        throttle_time_ms: i32,
        responses: Vec<ResponseTopic>,
    }

    /// The outcome for one topic.
    pub struct ResponseTopic {
        /// `None` if the request gave an id that no topic has.
        name: Option<Str> [0.., null 6..],
        topic_id: TopicId [6..],
        error_code: ErrorCode,
        error_message: Option<Str> [5..],
    }
}
