//! Metadata: the brokers, the topics and the leader of each partition.

use super::common::OPERATIONS_OMITTED;
use crate::{ErrorCode, Str, TopicId};

messages! {
    /// Asks about some topics, or all.
    pub struct MetadataRequest {
        /// `None` asks for all topics. Version 0 has no null, and uses the empty list for that.
        topics: Option<Vec<RequestTopic>> [0.., null 1..],
        /// Missing topics are created only if the broker's settings allow it too.
        allow_auto_topic_creation: bool [4..] = true,
        include_cluster_authorized_operations: bool [8..=10],
        include_topic_authorized_operations: bool [8..],
    }

    /// A topic, by name or by id. Kafka honours the id only from version 12.
    pub struct RequestTopic {
        topic_id: TopicId [10..],
        name: Option<Str> [0.., null 10..],
    }

    /// The cluster as this broker sees it.
    pub struct MetadataResponse {
        throttle_time_ms: i32 [3..],
        brokers: Vec<ResponseBroker>,
        cluster_id: Option<Str> [2..],
        /// Where admin clients should send their requests.
        controller_id: i32 [1..] = -1,
        topics: Vec<ResponseTopic>,
        cluster_authorized_operations: i32 [8..=10] = OPERATIONS_OMITTED,
        /// Can tell the client to start again from its bootstrap servers (KIP-1102).
        error_code: ErrorCode [13..],
    }

    /// A live broker.
    pub struct ResponseBroker {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str> [1..],
    }

    /// A topic, or the reason why it cannot be described.
    pub struct ResponseTopic {
        error_code: ErrorCode,
        /// `None` if the request gave an id that no topic has.
        name: Option<Str> [0.., null 12..],
        topic_id: TopicId [10..],
        is_internal: bool [1..],
        partitions: Vec<ResponsePartition>,
        topic_authorized_operations: i32 [8..] = OPERATIONS_OMITTED,
    }

    /// Which brokers hold a partition.
    pub struct ResponsePartition {
        error_code: ErrorCode,
        partition_index: i32,
        /// -1 while there is no leader.
        leader_id: i32,
        leader_epoch: i32 [7..] = -1,
        replica_nodes: Vec<i32>,
        isr_nodes: Vec<i32>,
        offline_replicas: Vec<i32> [5..],
    }
}
