//! ApiVersions: the first request on a connection, which asks what the broker speaks.

use std::ops::RangeInclusive;

use crate::{ApiKey, ErrorCode, Str};

messages! {
    /// Asks for the versions of each API.
    pub struct ApiVersionsRequest {
        /// The client library, such as `librdkafka` (KIP-511).
        client_software_name: Str [3..],
        client_software_version: Str [3..],
    }

    /// The broker's APIs and the cluster's features.
    pub struct ApiVersionsResponse {
        error_code: ErrorCode,
        api_keys: Vec<ApiVersion>,
        throttle_time_ms: i32 [1..],
        supported_features: Vec<SupportedFeature> [3.., tag 0],
        /// Rises whenever `finalized_features` changes; -1 if they are not known.
        finalized_features_epoch: i64 [3.., tag 1] = -1,
        finalized_features: Vec<FinalizedFeature> [3.., tag 2],
        zk_migration_ready: bool [3.., tag 3],
    }

    /// The versions of one API, both ends included.
    pub struct ApiVersion {
        /// A plain number, since a broker may have APIs that [`ApiKey`] lacks.
        api_key: i16,
        min_version: i16,
        max_version: i16,
    }

    /// The levels of a feature that this broker can run at (KIP-584).
    pub struct SupportedFeature {
        name: Str,
        min_version: i16,
        max_version: i16,
    }

    /// The level of a feature that the whole cluster runs at.
    pub struct FinalizedFeature {
        name: Str,
        max_version_level: i16,
        min_version_level: i16,
    }
}

impl ApiVersion {
    /// Offers these versions of `api`.
    pub fn new(api: ApiKey, versions: RangeInclusive<i16>) -> Self {
        Self { api_key: api.code(), min_version: *versions.start(), max_version: *versions.end() }
    }
}

impl ApiVersionsResponse {
    /// The answer to a request whose version is too new: it tells the client which to try next.
    /// Encode it as version 0.
    pub fn unsupported_version() -> Self {
        let own = ApiVersion::new(ApiKey::ApiVersions, ApiKey::ApiVersions.versions());
        Self::default().error_code(ErrorCode::UNSUPPORTED_VERSION).api_keys([own])
    }
}
