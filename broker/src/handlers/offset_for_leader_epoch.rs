//! OffsetForLeaderEpoch (key 23). It tells a consumer whether records that it has read are gone.

use kafka_proto::ErrorCode;
use kafka_proto::messages::offset_for_leader_epoch::{
    RequestPartition, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{OffsetForLeaderEpochRequest, OffsetForLeaderEpochResponse};

use super::Context;
use crate::Broker;
use crate::access::Operation;

pub(super) async fn handle(
    cx: &Context<'_>,
    request: OffsetForLeaderEpochRequest,
) -> OffsetForLeaderEpochResponse {
    let as_broker = cx.access().quietly().cluster(Operation::ClusterAction);
    OffsetForLeaderEpochResponse::default().topics(request.topics.iter().map(|topic| {
        let permitted = as_broker.or_else(|_| cx.access().topic(Operation::Describe, &topic.topic));
        let partitions = topic.partitions.iter().map(|asked| {
            let found = permitted.and_then(|()| look_up(cx.broker, &topic.topic, asked));
            found
                .unwrap_or_else(|code| ResponsePartition::default().error_code(code))
                .partition(asked.partition)
        });
        ResponseTopic::default().topic(topic.topic.clone()).partitions(partitions)
    }))
}

fn look_up(
    broker: &Broker,
    name: &str,
    asked: &RequestPartition,
) -> Result<ResponsePartition, ErrorCode> {
    let topic = broker.topics.by_name(name)?;
    let partition = topic.any_partition(asked.partition)?;
    partition.check_leader_epoch(asked.current_leader_epoch)?;
    partition.online().map_err(|refusal| refusal.code())?;
    let entry = ResponsePartition::default();
    Ok(match partition.end_of_epoch(asked.leader_epoch) {
        Some(found) => entry.leader_epoch(found.epoch).end_offset(found.end),
        None => entry,
    })
}
