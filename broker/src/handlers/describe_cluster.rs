//! DescribeCluster (key 60).

use kafka_proto::ErrorCode;
use kafka_proto::messages::describe_cluster::{BROKERS, CONTROLLERS, ResponseBroker};
use kafka_proto::messages::{DescribeClusterRequest, DescribeClusterResponse};

use super::Context;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    let mut response = DescribeClusterResponse::default();
    if request.endpoint_type != BROKERS {
        return response.error_message("this endpoint describes brokers").error_code(match request
            .endpoint_type
        {
            CONTROLLERS => ErrorCode::MISMATCHED_ENDPOINT_TYPE,
            _ => ErrorCode::UNSUPPORTED_ENDPOINT_TYPE,
        });
    }
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cx.access().cluster_operations();
    }
    let brokers = cx.brokers();
    let response = response.cluster_id(cx.broker.identity.cluster_id.clone());
    response.controller_id(cx.controller_among(&brokers)).brokers(brokers.into_iter().map(
        |broker| {
            let entry = ResponseBroker::default().broker_id(broker.id).rack(broker.rack);
            entry.host(broker.address.host).port(i32::from(broker.address.port))
        },
    ))
}
