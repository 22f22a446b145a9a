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
    let (identity, address) = (&cx.broker.identity, &cx.session.advertised);
    let node = ResponseBroker::default().broker_id(identity.node_id).host(&address.host);
    let response = response.cluster_id(identity.cluster_id.clone()).controller_id(identity.node_id);
    response.brokers([node.port(i32::from(address.port))])
}
