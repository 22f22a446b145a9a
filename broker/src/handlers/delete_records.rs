//! DeleteRecords (key 21). It moves the log's start; retention frees the space later.

use std::time::{Duration, Instant};

use cluster::Leader;
use kafka_proto::ErrorCode;
use kafka_proto::messages::delete_records::{
    HIGH_WATERMARK, RequestPartition, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{DeleteRecordsRequest, DeleteRecordsResponse};

use super::Context;
use crate::access::Operation;
use crate::{Broker, topics};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) async fn handle(
    cx: &Context<'_>,
    request: DeleteRecordsRequest,
) -> DeleteRecordsResponse {
    let permitted: Vec<_> =
        request.topics.iter().map(|t| cx.access().topic(Operation::Delete, &t.name)).collect();
    let deadline =
        Instant::now() + Duration::from_millis(request.timeout_ms.try_into().unwrap_or(0));
    let needs_room = permitted.iter().any(Result::is_ok);
    let answer = move |broker: &Broker| {
        let topics = request.topics.iter().zip(&permitted);
        DeleteRecordsResponse::default().topics(topics.map(|(topic, permitted)| {
            let partitions = topic.partitions.iter().map(|asked| {
                let entry = ResponsePartition::default().partition_index(asked.partition_index);
                match permitted.and_then(|()| delete(broker, &topic.name, asked)) {
                    Ok(start) => entry.low_watermark(start),
                    Err(code) => entry.low_watermark(-1).error_code(code),
                }
            });
            ResponseTopic::default().name(topic.name.clone()).partitions(partitions)
        }))
    };
    let mut response = cx
        .broker
        .blocking(
            move |broker| {
                if needs_room { broker.with_room(|| answer(broker)) } else { answer(broker) }
            },
        )
        .await;
    for topic in &mut response.topics {
        for entry in topic.partitions.iter_mut().filter(|entry| !entry.error_code.is_error()) {
            if let Err(code) = followed(cx, &topic.name, entry, deadline).await {
                (entry.error_code, entry.low_watermark) = (code, -1);
            }
        }
    }
    response
}

/// Waits until the followers have moved their starts too, so that no election brings records back.
async fn followed(
    cx: &Context<'_>,
    name: &str,
    entry: &ResponsePartition,
    deadline: Instant,
) -> Result<(), ErrorCode> {
    while cx.broker.cluster().is_some() {
        let topic = cx.broker.topics.by_name(name)?;
        let lowest = topic.partition(entry.partition_index)?.as_leader(Leader::lowest_start);
        match lowest.ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)? {
            Some(start) if start < entry.low_watermark => {}
            _ => break,
        }
        if Instant::now() >= deadline || cx.session.closing.is_cancelled() {
            return Err(ErrorCode::REQUEST_TIMED_OUT);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn delete(broker: &Broker, name: &str, asked: &RequestPartition) -> Result<i64, ErrorCode> {
    let topic = broker.topics.by_name(name)?;
    let partition = topic.partition(asked.partition_index)?;
    if topics::is_internal(name) {
        return Err(ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
    if !topic.config().cleanup_policy.delete {
        return Err(ErrorCode::POLICY_VIOLATION);
    }
    let offset = match asked.offset {
        HIGH_WATERMARK => partition.log().offsets().high_watermark,
        ..0 => return Err(ErrorCode::OFFSET_OUT_OF_RANGE),
        offset => offset,
    };
    let start = partition.log().delete_before(offset);
    partition.wake_watchers();
    start.map_err(|error| partition.refusal(error).code())
}
