//! ListPartitionReassignments (key 46). Kafka's topic tool asks this whenever it describes a
//! topic. With one node no partition is ever on the move.

use kafka_proto::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::Context;

pub(super) async fn handle(
    _: &Context<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    ListPartitionReassignmentsResponse::default()
}
