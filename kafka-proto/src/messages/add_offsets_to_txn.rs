//! AddOffsetsToTxn: adds the partition that holds a group's offsets to a transaction.

use crate::{ErrorCode, Str};

messages! {
    /// Announces a TxnOffsetCommit for this group.
    pub struct AddOffsetsToTxnRequest {
        transactional_id: Str,
        producer_id: i64,
        producer_epoch: i16,
        group_id: Str,
    }

    /// The outcome.
    pub struct AddOffsetsToTxnResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
    }
}
