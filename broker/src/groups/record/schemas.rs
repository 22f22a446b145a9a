//! The layouts of the records in `__consumer_offsets`, which are Kafka's.

use std::ops::RangeInclusive;

use bytes::Bytes;
use kafka_proto::messages::consumer_group_heartbeat::TopicPartitions;
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::{Message, Str, TopicId, wire_structs};

wire_structs! {
    /// The key of any record. What stands in the place of a version is the record's kind.
    pub(crate) struct Key {
        group: Str,
        topic: Str [0..=1],
        partition: i32 [0..=1],
        /// A member id, or a regular expression.
        name: Str [5 | 7 | 8 | 16],
    }

    /// How far a group has read in one partition.
    pub(crate) struct OffsetValue {
        offset: i64,
        leader_epoch: i32 [3..] = -1,
        metadata: Str,
        commit_ms: i64,
        /// Set by a client that chose its own retention.
        expire_ms: i64 [1] = -1,
        topic_id: TopicId [4.., tag 0],
    }

    /// A classic group as it was when it last became stable or empty.
    pub(crate) struct ClassicValue {
        protocol_type: Str,
        generation: i32,
        protocol: Option<Str>,
        leader: Option<Str>,
        since_ms: i64 [2..] = -1,
        members: Vec<ClassicMemberValue>,
    }

    pub(crate) struct ClassicMemberValue {
        member_id: Str,
        instance_id: Option<Str> [3..],
        client_id: Str,
        client_host: Str,
        rebalance_timeout_ms: i32 [1..] = -1,
        session_timeout_ms: i32,
        subscription: Bytes,
        assignment: Bytes,
    }

    /// A consumer group's epoch.
    pub(crate) struct EpochValue {
        epoch: i32,
        /// Sums up the subscribed topics as they were in that epoch.
        topics_hash: i64 [0.., tag 0],
    }

    /// Who a member of a consumer group is, and what it wants.
    pub(crate) struct Profile {
        instance_id: Option<Str>,
        rack_id: Option<Str>,
        client_id: Str,
        client_host: Str,
        topics: Vec<Str>,
        pattern: Option<Str> = Some(Str::default()),
        rebalance_timeout_ms: i32 = -1,
        assignor: Option<Str>,
        /// Set if the member speaks the classic protocol.
        classic: Option<ClassicProfile> [0.., tag 0],
    }

    pub(crate) struct ClassicProfile {
        session_timeout_ms: i32,
        protocols: Vec<RequestProtocol>,
    }

    /// The group epoch that the members' targets were computed for.
    pub(crate) struct TargetEpochValue {
        epoch: i32,
        written_ms: i64 [0.., tag 0],
    }

    /// What a member is to end up with.
    pub(crate) struct TargetValue {
        partitions: Vec<TopicPartitions>,
    }

    /// What a member has.
    pub(crate) struct HoldingValue {
        epoch: i32,
        previous_epoch: i32,
        progress: i8,
        assigned: Vec<HeldPartitions>,
        revoking: Vec<HeldPartitions>,
    }

    pub(crate) struct HeldPartitions {
        topic_id: TopicId,
        partitions: Vec<i32>,
        /// The member epoch in which it got each.
        epochs: Option<Vec<i32>> [0.., tag 0],
    }

    /// The topics that a regular expression matches.
    pub(crate) struct PatternValue {
        topics: Vec<Str>,
        /// The offset in Kafka's metadata log at which they were looked up. 0 has it look again.
        metadata_offset: i64,
        written_ms: i64,
    }
}

macro_rules! versions {
    ($($message:ident: $versions:expr, flexible from $flexible:expr;)*) => {$(
        impl Message for $message {
            const VERSIONS: RangeInclusive<i16> = $versions;
            const FLEXIBLE_FROM: Option<i16> = $flexible;
        }
    )*};
}

versions! {
    Key: 0..=16, flexible from None;
    OffsetValue: 0..=4, flexible from Some(4);
    ClassicValue: 0..=4, flexible from Some(4);
    EpochValue: 0..=0, flexible from Some(0);
    Profile: 0..=0, flexible from Some(0);
    TargetEpochValue: 0..=0, flexible from Some(0);
    TargetValue: 0..=0, flexible from Some(0);
    HoldingValue: 0..=0, flexible from Some(0);
    PatternValue: 0..=0, flexible from Some(0);
}
