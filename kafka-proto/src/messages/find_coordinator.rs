//! FindCoordinator: which broker runs a group or a transactional id.
//!
//! Up to version 3 a request has one key and the answer is at the top of the response. Later
//! versions have lists (KIP-699).

use crate::{ErrorCode, Str};

/// The `key_type` of a group id.
pub const GROUP: i8 = 0;
/// The `key_type` of a transactional id.
pub const TRANSACTION: i8 = 1;
/// The `key_type` of a share group's partition; from version 6.
pub const SHARE: i8 = 2;

messages! {
    /// Keys to look up.
    pub struct FindCoordinatorRequest {
        key: Str [0..=3],
        /// [`GROUP`], [`TRANSACTION`] or [`SHARE`].
        key_type: i8 [1..],
        coordinator_keys: Vec<Str> [4..],
    }

    /// The coordinator of each key.
    pub struct FindCoordinatorResponse {
        throttle_time_ms: i32 [1..],
        error_code: ErrorCode [0..=3],
        error_message: Option<Str> [1..=3],
        node_id: i32 [0..=3],
        host: Str [0..=3],
        port: i32 [0..=3],
        coordinators: Vec<Coordinator> [4..],
    }

    /// The coordinator of one key.
    pub struct Coordinator {
        key: Str,
        node_id: i32,
        host: Str,
        port: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
