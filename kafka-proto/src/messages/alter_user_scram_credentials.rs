//! AlterUserScramCredentials: sets and removes users' passwords.

use bytes::Bytes;

use crate::{Confidential, ErrorCode, Str};

messages! {
    /// The changes. Mechanism 1 is SCRAM-SHA-256, and 2 is SCRAM-SHA-512.
    pub struct AlterUserScramCredentialsRequest {
        deletions: Vec<RequestDeletion>,
        upsertions: Vec<RequestUpsertion>,
    }

    /// A credential to remove.
    pub struct RequestDeletion {
        name: Str,
        mechanism: i8,
    }

    /// A credential to add or replace.
    pub struct RequestUpsertion {
        name: Str,
        mechanism: i8,
        iterations: i32,
        salt: Bytes,
        salted_password: Confidential,
    }

    /// An outcome for every user.
    pub struct AlterUserScramCredentialsResponse {
        throttle_time_ms: i32,
        results: Vec<ResponseUser>,
    }

    /// The outcome for one user.
    pub struct ResponseUser {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
    }
}
