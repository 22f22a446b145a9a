//! SaslAuthenticate (key 36), when no login is under way. During one, the connection answers it.

use kafka_proto::ErrorCode;
use kafka_proto::messages::{SaslAuthenticateRequest, SaslAuthenticateResponse};

use super::Context;

pub(super) async fn handle(
    _: &Context<'_>,
    _: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .error_code(ErrorCode::ILLEGAL_SASL_STATE)
        .error_message("no login is under way on this connection")
}
