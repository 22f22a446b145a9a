//! InitProducerId: gives an idempotent or transactional producer its id and epoch.

use crate::{ErrorCode, Str};

messages! {
    /// Asks for a new id, or for the next epoch of one.
    pub struct InitProducerIdRequest {
        /// `None` for a producer that is only idempotent.
        transactional_id: Option<Str>,
        transaction_timeout_ms: i32,
        /// The id that the producer has now, if it is recovering from an error (KIP-360).
        producer_id: i64 [3..] = -1,
        producer_epoch: i16 [3..] = -1,
    }

    /// The id and epoch to put in batches.
    pub struct InitProducerIdResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        producer_id: i64 = -1,
        producer_epoch: i16,
    }
}
