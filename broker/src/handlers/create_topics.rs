//! CreateTopics (key 19). From v5 the answer lists the topic's settings (KIP-525).

use std::sync::Arc;

use kafka_proto::ErrorCode;
use kafka_proto::messages::create_topics::{RequestTopic, ResponseConfig, ResponseTopic};
use kafka_proto::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{Context, once_each};
use crate::error::refuse;
use crate::topics::{self, MAX_NEW_PARTITIONS};
use crate::{Broker, NewTopic, Refusal};

pub(super) async fn handle(cx: &Context<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let default = cx.broker.config.settings.num_partitions;
    let count = |topic: &RequestTopic| match (topic.assignments.len(), topic.num_partitions) {
        (0, -1) => i64::from(default),
        (0, asked) => asked.max(0).into(),
        (assigned, _) => assigned as i64,
    };
    let too_many = request.topics.iter().map(count).sum::<i64>() > MAX_NEW_PARTITIONS.into();

    let mut response = CreateTopicsResponse::default();
    for (topic, unique) in once_each(request.topics, |topic| topic.name.clone()) {
        let name = topic.name.clone();
        let outcome = match unique {
            Ok(()) if too_many => Err(Refusal::new(
                ErrorCode::POLICY_VIOLATION,
                format_args!("at most {MAX_NEW_PARTITIONS} partitions can be made at once"),
            )),
            Ok(()) => create(cx.broker, topic, request.validate_only).await,
            Err(refusal) => Err(refusal),
        };
        let entry = outcome.unwrap_or_else(|refusal| {
            let entry = ResponseTopic::default().error_code(refusal.code());
            entry.error_message(refusal.message()).configs(Some(Vec::new()))
        });
        response.topics.push(entry.name(name));
    }
    response
}

async fn create(
    broker: &Arc<Broker>,
    asked: RequestTopic,
    validate_only: bool,
) -> Result<ResponseTopic, Refusal> {
    let new = translate(broker, asked)?;
    let definition = match validate_only {
        true => broker.define_topic(&new)?,
        false => broker.create_topic(new).await?.definition.clone(),
    };
    let configs = broker.describe_topic(&definition)?.into_iter().map(|setting| {
        let entry = ResponseConfig::default().name(setting.name).value(setting.value);
        entry.config_source(setting.config_source)
    });
    Ok(ResponseTopic::default()
        .topic_id(definition.id)
        .num_partitions(definition.replicas.len() as i32)
        .replication_factor(definition.replicas.first().map_or(0, Vec::len) as i16)
        .configs(Some(configs.collect())))
}

fn translate(broker: &Broker, asked: RequestTopic) -> Result<NewTopic, Refusal> {
    if topics::is_own(&asked.name) {
        refuse!(INVALID_REQUEST, "the name {} is reserved", asked.name);
    }
    let mut new = NewTopic::new(asked.name);
    for setting in asked.configs {
        let Some(value) = setting.value else {
            refuse!(INVALID_CONFIG, "the setting {} has no value", setting.name);
        };
        new.settings.insert(setting.name.into(), value.into());
    }
    new.partitions = Some(asked.num_partitions).filter(|&count| count != -1);
    new.replication_factor = Some(asked.replication_factor).filter(|&factor| factor != -1);
    if asked.assignments.is_empty() {
        return Ok(new);
    }

    if new.partitions.is_some() || new.replication_factor.is_some() {
        refuse!(
            INVALID_REQUEST,
            "give either replica assignments or counts of partitions and replicas"
        );
    }
    let mut assignments = asked.assignments;
    assignments.sort_by_key(|assignment| assignment.partition_index);
    for (assignment, expected) in assignments.iter().zip(0..) {
        if assignment.partition_index != expected {
            refuse!(INVALID_REPLICA_ASSIGNMENT, "assign each partition once, counting from 0");
        }
        broker.check_replicas(&assignment.broker_ids)?;
    }
    (new.partitions, new.replication_factor) = (Some(assignments.len() as i32), Some(1));
    Ok(new)
}
