//! ApiVersions (key 18).

use kafka_proto::messages::api_versions::ApiVersion;
use kafka_proto::messages::{ApiVersionsRequest, ApiVersionsResponse};
use kafka_proto::{ApiKey, ErrorCode};

use super::{Context, SERVED};

pub(super) async fn handle(cx: &Context<'_>, request: ApiVersionsRequest) -> ApiVersionsResponse {
    let software = [&request.client_software_name, &request.client_software_version];
    if cx.version() >= 3 && !software.iter().all(|text| is_software_name(text)) {
        return ApiVersionsResponse::default().error_code(ErrorCode::INVALID_REQUEST);
    }
    let served = ApiKey::ALL.iter().copied().filter(|api| SERVED.contains(api));
    ApiVersionsResponse::default().api_keys(served.map(|api| match api {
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
