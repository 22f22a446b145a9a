//! ListTransactions: the transactional ids that this broker coordinates.

use crate::{ErrorCode, Str};

messages! {
    /// Which ids to list. A filter that is left at its default lets all through.
    pub struct ListTransactionsRequest {
        state_filters: Vec<Str>,
        producer_id_filters: Vec<i64>,
        /// Only transactions that have run for longer than this many milliseconds.
        duration_filter: i64 [1..] = -1,
        /// A regular expression.
        transactional_id_pattern: Option<Str> [2..],
    }

    /// The ids that passed the filters.
    pub struct ListTransactionsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        /// The entries of `state_filters` that name no state.
        unknown_state_filters: Vec<Str>,
        transaction_states: Vec<ResponseTransaction>,
    }

    /// One transactional id.
    pub struct ResponseTransaction {
        transactional_id: Str,
        producer_id: i64,
        transaction_state: Str,
    }
}
