//! What consumers put in the opaque bytes of JoinGroup and SyncGroup.
//!
//! The bytes start with their version, so use [`Message::decode_versioned`] and
//! [`Message::to_versioned_bytes`].

use std::ops::RangeInclusive;

use bytes::Bytes;

use super::common::TopicPartitions;
use crate::{Message, Str};

/// The `protocol_type` of groups that use these structures.
pub const PROTOCOL_TYPE: &str = "consumer";

messages! {
    /// What a member wants.
    pub struct Subscription {
        topics: Vec<Str>,
        /// Belongs to the assignor.
        user_data: Option<Bytes>,
        /// What the member still holds during a cooperative rebalance (KIP-429).
        owned_partitions: Vec<TopicPartitions> [1..],
        /// The generation in which it got them.
        generation_id: i32 [2..] = -1,
        rack_id: Option<Str> [3..],
    }

    /// What a member gets.
    pub struct Assignment {
        assigned_partitions: Vec<TopicPartitions>,
        /// Belongs to the assignor.
        user_data: Option<Bytes>,
    }
}

impl Message for Subscription {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const FLEXIBLE_FROM: Option<i16> = None;
    const ONLY_GROWS_AT_THE_END: bool = true;
}

impl Message for Assignment {
    const VERSIONS: RangeInclusive<i16> = 0..=3;
    const FLEXIBLE_FROM: Option<i16> = None;
    const ONLY_GROWS_AT_THE_END: bool = true;
}
