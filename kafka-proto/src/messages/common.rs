//! Structs and special values that several APIs share.

use crate::Str;

/// The `isolation_level` that reads up to the high watermark.
pub const READ_UNCOMMITTED: i8 = 0;
/// The `isolation_level` that reads up to the last stable offset.
pub const READ_COMMITTED: i8 = 1;

/// The `replica_id` of a client that is not a broker.
pub const CONSUMER_REPLICA_ID: i32 = -1;

/// Fills a field of authorized operations that the request did not ask for.
pub const OPERATIONS_OMITTED: i32 = i32::MIN;

messages! {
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
