//! DescribeClientQuotas (key 48). Kafka's configuration tool asks this whenever it describes a
//! user. Nobody has a quota here.

use kafka_proto::messages::{DescribeClientQuotasRequest, DescribeClientQuotasResponse};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    _: DescribeClientQuotasRequest,
) -> DescribeClientQuotasResponse {
    let response = DescribeClientQuotasResponse::default();
    match cx.access().cluster(Operation::DescribeConfigs) {
        Ok(()) => response.entries(Some(Vec::new())),
        Err(code) => response.error_code(code),
    }
}
