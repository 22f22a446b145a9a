//! ListOffsets (key 2). v7 adds the record with the latest time (KIP-734); v8 and v9 add two
//! questions about tiered storage, which have simple answers where everything is local.

use std::collections::HashMap;
use std::sync::Arc;

use kafka_proto::ErrorCode;
use kafka_proto::messages::common::READ_COMMITTED;
use kafka_proto::messages::list_offsets::{
    EARLIEST, EARLIEST_LOCAL, LATEST, LATEST_TIERED, MAX_TIMESTAMP, RequestPartition,
    ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{ListOffsetsRequest, ListOffsetsResponse};
use log_store::Upto;

use super::Context;
use crate::Broker;
use crate::access::Operation;
use crate::partition::Crowded;

/// Why a partition has no offset to give.
enum Miss {
    Refused(ErrorCode),
    Crowded(Crowded),
}

impl From<ErrorCode> for Miss {
    fn from(code: ErrorCode) -> Self {
        Self::Refused(code)
    }
}

pub(super) async fn handle(
    cx: &Context<'_>,
    mut request: ListOffsetsRequest,
) -> ListOffsetsResponse {
    let mut denied = Vec::new();
    request.topics.retain(|topic| {
        let Err(code) = cx.access().topic(Operation::Describe, &topic.name) else { return true };
        let entry = ResponsePartition::default().error_code(code);
        let each =
            topic.partitions.iter().map(|p| entry.clone().partition_index(p.partition_index));
        denied.push(ResponseTopic::default().name(&topic.name).partitions(each));
        false
    });
    let (request, version) = (Arc::new(request), cx.version());
    loop {
        let request = Arc::clone(&request);
        match cx.broker.blocking(move |broker| answer(broker, &request, version)).await {
            Ok(topics) => {
                return ListOffsetsResponse::default().topics(topics.into_iter().chain(denied));
            }
            Err(crowded) => crowded.eased().await,
        }
    }
}

fn answer(
    broker: &Broker,
    request: &ListOffsetsRequest,
    version: i16,
) -> Result<Vec<ResponseTopic>, Crowded> {
    let mut mentions = HashMap::<_, usize>::new();
    for topic in &request.topics {
        for asked in &topic.partitions {
            *mentions.entry((&topic.name, asked.partition_index)).or_default() += 1;
        }
    }
    let read_committed = request.isolation_level == READ_COMMITTED;
    let mut topics = Vec::new();
    for topic in &request.topics {
        let mut partitions = Vec::new();
        for asked in &topic.partitions {
            let found = match mentions.remove(&(&topic.name, asked.partition_index)) {
                None => continue,
                Some(1) => look_up(broker, &topic.name, asked, read_committed, version),
                Some(_) => Err(ErrorCode::INVALID_REQUEST.into()),
            };
            let entry = match found {
                Ok(entry) => entry,
                Err(Miss::Refused(code)) => ResponsePartition::default().error_code(code),
                Err(Miss::Crowded(crowded)) => return Err(crowded),
            };
            partitions.push(entry.partition_index(asked.partition_index));
        }
        topics.push(ResponseTopic::default().name(topic.name.clone()).partitions(partitions));
    }
    Ok(topics)
}

fn look_up(
    broker: &Broker,
    topic: &str,
    asked: &RequestPartition,
    read_committed: bool,
    version: i16,
) -> Result<ResponsePartition, Miss> {
    let first_version = match asked.timestamp {
        EARLIEST.. => 0,
        MAX_TIMESTAMP => 7,
        EARLIEST_LOCAL => 8,
        LATEST_TIERED => 9,
        _ => i16::MAX,
    };
    if version < first_version {
        return Err(ErrorCode::UNSUPPORTED_VERSION.into());
    }
    let topic = broker.topics.by_name(topic)?;
    let partition = topic.any_partition(asked.partition_index)?;
    partition.check_leader_epoch(asked.current_leader_epoch)?;
    let log = partition.online().map_err(|refusal| refusal.code())?;
    let offsets = log.offsets();
    let end = if read_committed { offsets.last_stable } else { offsets.high_watermark };

    // A new leader waits rather than let the end seem to move back (KIP-207).
    let unsure = match version {
        ..5 => ErrorCode::LEADER_NOT_AVAILABLE,
        5.. => ErrorCode::OFFSET_NOT_AVAILABLE,
    };
    let is_unsure = partition.may_seem_to_go_back(offsets.high_watermark);

    let entry = ResponsePartition::default();
    let found = match asked.timestamp {
        LATEST if is_unsure => return Err(unsure.into()),
        LATEST => return Ok(entry.offset(end).leader_epoch(partition.leader_epoch())),
        EARLIEST | EARLIEST_LOCAL => {
            let epoch = log.epoch_at(offsets.start).unwrap_or(partition.leader_epoch());
            return Ok(entry.offset(offsets.start).leader_epoch(epoch));
        }
        LATEST_TIERED => return Ok(entry),
        MAX_TIMESTAMP => partition.reading(|| log.newest_record()),
        time => partition.reading(|| log.offset_for_time(time, Upto::Offset(end))),
    };
    let found = found.map_err(Miss::Crowded)?;
    Ok(match found.map_err(|error| partition.refusal(error).code())? {
        Some(record) if record.offset < end => entry
            .offset(record.offset)
            .timestamp(record.timestamp)
            .leader_epoch(record.leader_epoch),
        _ if is_unsure => return Err(unsure.into()),
        _ => entry,
    })
}
