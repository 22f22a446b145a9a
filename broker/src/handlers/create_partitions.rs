//! CreatePartitions (key 37).

use kafka_proto::messages::create_partitions::{RequestTopic, ResponseTopic};
use kafka_proto::messages::{CreatePartitionsRequest, CreatePartitionsResponse};

use super::{Context, once_each};
use crate::access::Operation;
use crate::error::refuse;
use crate::{Refusal, topics};

pub(super) async fn handle(
    cx: &Context<'_>,
    request: CreatePartitionsRequest,
) -> CreatePartitionsResponse {
    let mut response = CreatePartitionsResponse::default();
    for (topic, mut outcome) in once_each(request.topics, |topic| topic.name.clone()) {
        if outcome.is_ok() {
            outcome = grow(cx, &topic, request.validate_only).await;
        }
        let entry = ResponseTopic::default().name(topic.name);
        response.results.push(match outcome {
            Ok(()) => entry,
            Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
        });
    }
    response
}

async fn grow(cx: &Context<'_>, asked: &RequestTopic, validate_only: bool) -> Result<(), Refusal> {
    cx.access().topic(Operation::Alter, &asked.name)?;
    let broker = cx.broker;
    let topic = broker.existing_topic(&asked.name)?;
    // Their keys are placed by the partition count.
    if topics::is_internal(&asked.name) {
        refuse!(
            INVALID_TOPIC_EXCEPTION,
            "topic {} is internal, and keeps its partitions",
            asked.name
        );
    }
    let assigned = asked.assignments.as_ref();
    let replicas: Option<Vec<_>> =
        assigned.map(|each| each.iter().map(|it| it.broker_ids.clone()).collect());
    match validate_only {
        true => broker.define_growth(&topic, asked.count, replicas.as_deref()).map(drop),
        false => broker.grow_topic(asked.name.to_string(), asked.count, replicas).await.map(drop),
    }
}
