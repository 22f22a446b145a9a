//! SaslAuthenticate: one round of a login.

use crate::{Confidential, ErrorCode, Str};

messages! {
    /// The client's message.
    pub struct SaslAuthenticateRequest {
        auth_bytes: Confidential,
    }

    /// The broker's answer. A lifetime other than zero is when to log in again (KIP-368).
    pub struct SaslAuthenticateResponse {
        error_code: ErrorCode,
        error_message: Option<Str>,
        auth_bytes: Confidential,
        session_lifetime_ms: i64 [1..],
    }
}
