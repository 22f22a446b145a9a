//! EndTxn: commits or aborts a transaction.

use crate::{ErrorCode, Str};

messages! {
    /// The producer's decision.
    pub struct EndTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        /// `false` aborts.
        committed: bool,
    }

    /// The outcome. From version 5 each transaction has an epoch of its own (KIP-890), so this
    /// also has the id and epoch for the next.
    pub struct EndTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 [5..] = -1,
        producer_epoch: i16 [5..] = -1,
    }
}
