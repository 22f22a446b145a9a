//! SaslHandshake: chooses the mechanism to log in by.
//!
//! After version 0 the login's messages travel as bare frames, and after version 1 in
//! [SaslAuthenticate](super::sasl_authenticate).

use crate::{ErrorCode, Str};

messages! {
    /// The mechanism that the client wants.
    pub struct SaslHandshakeRequest {
        mechanism: Str,
    }

    /// The mechanisms that the listener has.
    pub struct SaslHandshakeResponse {
        error_code: ErrorCode,
        mechanisms: Vec<Str>,
    }
}
