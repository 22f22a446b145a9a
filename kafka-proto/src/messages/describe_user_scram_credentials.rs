//! DescribeUserScramCredentials: lists users and their mechanisms, and none of their keys.

use crate::{ErrorCode, Str};

messages! {
    /// The users to describe. Null or none means all.
    pub struct DescribeUserScramCredentialsRequest {
        users: Option<Vec<RequestUser>>,
    }

    /// One user.
    pub struct RequestUser {
        name: Str,
    }

    /// An outcome for every user.
    pub struct DescribeUserScramCredentialsResponse {
        throttle_time_ms: i32,
        error_code: ErrorCode,
        error_message: Option<Str>,
        results: Vec<ResponseUser>,
    }

    /// One user's credentials.
    pub struct ResponseUser {
        user: Str,
        error_code: ErrorCode,
        error_message: Option<Str>,
        credential_infos: Vec<ResponseCredential>,
    }

    /// One credential. Mechanism 1 is SCRAM-SHA-256, and 2 is SCRAM-SHA-512.
    pub struct ResponseCredential {
        mechanism: i8,
        iterations: i32,
    }
}
