//! AlterPartitionReassignments (key 45). From v1 a client can rule out a change of the replication
//! factor (KIP-860). Any node takes it, and answers once the moves have begun.

use cluster::NoCancel;
use kafka_proto::ErrorCode;
use kafka_proto::messages::alter_partition_reassignments::{ResponsePartition, ResponseTopic};
use kafka_proto::messages::{
    AlterPartitionReassignmentsRequest, AlterPartitionReassignmentsResponse,
};

use super::Context;
use super::partition_changes::{Asked, change_each};
use crate::Refusal;
use crate::access::Operation;
use crate::error::refuse;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: AlterPartitionReassignmentsRequest,
) -> AlterPartitionReassignmentsResponse {
    let refused = cx.access().cluster(Operation::Alter).err();
    let asked = request.topics.into_iter().flat_map(|topic| {
        topic.partitions.into_iter().map(move |partition| Asked {
            topic: topic.name.clone(),
            index: partition.partition_index,
            wish: partition.replicas,
        })
    });
    let (may_resize, sites) = (request.allow_replication_factor_change, cx.broker.sites());
    let outcomes = change_each(cx, asked.collect(), refused, |replicas, state, nodes| {
        let Some(replicas) = replicas else {
            return state.with_move_cancelled(nodes).map_err(refusal);
        };
        cx.broker.check_replicas(std::slice::from_ref(replicas), &sites)?;
        let (from, to) = (state.replication_factor(), replicas.len());
        if from != to && !may_resize {
            refuse!(
                INVALID_REPLICATION_FACTOR,
                "the replication factor would go from {from} to {to}, which the request rules out"
            );
        }
        state.reassigned(replicas, nodes).map_err(refusal)
    });

    let topics = outcomes.await.into_iter().map(|(name, partitions)| {
        let partitions = partitions.into_iter().map(|(index, outcome)| {
            let entry = ResponsePartition::default().partition_index(index);
            match outcome {
                Ok(()) => entry,
                Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
            }
        });
        ResponseTopic::default().name(name).partitions(partitions)
    });
    AlterPartitionReassignmentsResponse::default()
        .allow_replication_factor_change(may_resize)
        .error_code(refused.unwrap_or_default())
        .responses(topics)
}

fn refusal(why: NoCancel) -> Refusal {
    let code = match why {
        NoCancel::NotMoving => ErrorCode::NO_REASSIGNMENT_IN_PROGRESS,
        NoCancel::WouldLoseRecords => ErrorCode::INVALID_REPLICA_ASSIGNMENT,
    };
    Refusal::new(code, why)
}
