//! ApiVersions (key 18).

use kafka_proto::messages::api_versions::{ApiVersion, FinalizedFeature, SupportedFeature};
use kafka_proto::messages::{ApiVersionsRequest, ApiVersionsResponse};
use kafka_proto::{ApiKey, ErrorCode};

use super::{Context, SERVED};

/// The features that clients look for, each at the one level that we run it at (KIP-584).
const FEATURES: [(&str, i16); 1] = [("transaction.version", 2)];

pub(super) async fn handle(cx: &Context<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let software = [&request.client_software_name, &request.client_software_version];
    if cx.version() >= 3 && !software.iter().all(|text| is_software_name(text)) {
        return ApiVersionsResponse::default().error_code(ErrorCode::INVALID_REQUEST);
    }
    let served = ApiKey::ALL.iter().copied().filter(|api| SERVED.contains(api));
    let supported = FEATURES.map(|(name, level)| {
        SupportedFeature::default().name(name).min_version(level).max_version(level)
    });
    let finalized = FEATURES.map(|(name, level)| {
        FinalizedFeature::default().name(name).min_version_level(level).max_version_level(level)
    });
    let response = ApiVersionsResponse::default().supported_features(supported);
    let response = response.finalized_features_epoch(0).finalized_features(finalized);
    response.api_keys(served.map(|api| match api {
        // Before 2.11.1, librdkafka compresses only if it sees Produce v0 on offer. It never sends
        // that version, and Kafka 4 makes the same empty offer.
        ApiKey::Produce => ApiVersion::new(api, 0..=*api.versions().end()),
        _ => ApiVersion::new(api, api.versions()),
    }))
}

fn is_software_name(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_plain(c) || c == '.' || c == '-')
}
