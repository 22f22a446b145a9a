//! SaslHandshake (key 17), on a listener without SASL. On the others, the connection answers it.

use kafka_proto::ErrorCode;
use kafka_proto::messages::{SaslHandshakeRequest, SaslHandshakeResponse};

use super::Context;

pub(super) async fn handle(_: &Context<'_>, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().error_code(ErrorCode::ILLEGAL_SASL_STATE)
}
