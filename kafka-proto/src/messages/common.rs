//! Structs and special values that several APIs share.

use crate::{ErrorCode, Str};

/// The `isolation_level` that reads up to the high watermark.
pub const READ_UNCOMMITTED: i8 = 0;
/// The `isolation_level` that reads up to the last stable offset.
pub const READ_COMMITTED: i8 = 1;

/// The `replica_id` of a client that is not a broker.
pub const CONSUMER_REPLICA_ID: i32 = -1;

/// Fills a field of authorized operations that the request did not ask for.
pub const OPERATIONS_OMITTED: i32 = i32::MIN;

/// The pattern type of an access rule that names its resource in full.
pub const LITERAL_PATTERN: i8 = 3;

/// The kinds of thing that have settings.
pub mod resource_type {
    /// A topic, by name.
    pub const TOPIC: i8 = 2;
    /// A broker, by id. The empty name stands for the defaults of all brokers.
    pub const BROKER: i8 = 4;
    /// The log levels of a broker, by id.
    pub const BROKER_LOGGER: i8 = 8;
    /// A subscription to client metrics, by name.
    pub const CLIENT_METRICS: i8 = 16;
    /// A group, by id.
    pub const GROUP: i8 = 32;
}

/// Where the value of a setting comes from.
pub mod config_source {
    /// It was set on the topic.
    pub const TOPIC: i8 = 1;
    /// It was set on this broker while it ran.
    pub const DYNAMIC_BROKER: i8 = 2;
    /// It was set on all brokers while they ran.
    pub const DYNAMIC_DEFAULT_BROKER: i8 = 3;
    /// The broker was started with it.
    pub const STATIC_BROKER: i8 = 4;
    /// Nobody set it.
    pub const DEFAULT: i8 = 5;
    /// It was set on the group.
    pub const GROUP: i8 = 8;
}

messages! {
    /// Some partitions of one topic.
    pub struct TopicPartitions {
        topic: Str,
        partitions: Vec<i32>,
    }

    /// The outcomes for the partitions of one topic.
    pub struct TopicOutcome {
        name: Str,
        partitions: Vec<PartitionOutcome>,
    }

    /// The outcome for one partition.
    pub struct PartitionOutcome {
        partition_index: i32,
        error_code: ErrorCode,
    }

    /// The outcome of changing the settings of one resource.
    pub struct ResourceOutcome {
        error_code: ErrorCode,
        error_message: Option<Str>,
        resource_type: i8,
        resource_name: Str,
    }

    /// A partition's leader, sent to a client that asked the wrong broker (KIP-951).
    pub struct CurrentLeader {
        leader_id: i32 = -1,
        leader_epoch: i32 = -1,
    }

    /// The address of a broker that a [`CurrentLeader`] names.
    pub struct NodeEndpoint {
        node_id: i32,
        host: Str,
        port: i32,
        rack: Option<Str>,
    }
}
