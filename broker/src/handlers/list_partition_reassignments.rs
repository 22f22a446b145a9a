//! ListPartitionReassignments (key 46). Kafka's topic tool asks this whenever it describes a
//! topic. With one node no partition is ever on the move.

use kafka_proto::messages::{
    ListPartitionReassignmentsRequest, ListPartitionReassignmentsResponse,
};

use super::Context;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    _: ListPartitionReassignmentsRequest,
) -> ListPartitionReassignmentsResponse {
    let code = cx.access().cluster(Operation::Describe).err().unwrap_or_default();
    ListPartitionReassignmentsResponse::default().error_code(code)
}
