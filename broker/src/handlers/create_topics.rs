//! CreateTopics (key 19). From v5 the answer lists the topic's settings (KIP-525).

use kafka_proto::ErrorCode;
use kafka_proto::messages::create_topics::{RequestTopic, ResponseConfig, ResponseTopic};
use kafka_proto::messages::{CreateTopicsRequest, CreateTopicsResponse};

use super::{Context, once_each};
use crate::access::Operation;
use crate::error::refuse;
use crate::topics::{self, MAX_NEW_PARTITIONS};
use crate::{NewTopic, Refusal};

pub(super) async fn handle(cx: &Context<'_>, request: CreateTopicsRequest) -> CreateTopicsResponse {
    let default = cx.broker.config.settings.num_partitions;
    let count = |topic: &RequestTopic| match (topic.assignments.len(), topic.num_partitions) {
        (0, -1) => i64::from(default),
        (0, asked) => asked.max(0).into(),
        (assigned, _) => assigned as i64,
    };
    let mut topics = once_each(request.topics, |topic| topic.name.clone());
    for (topic, admitted) in topics.iter_mut().filter(|(_, unique)| unique.is_ok()) {
        *admitted = admit(cx, &topic.name);
    }
    let admitted = topics.iter().filter(|(_, admitted)| admitted.is_ok());
    let too_many = admitted.map(|(topic, _)| count(topic)).sum::<i64>() > MAX_NEW_PARTITIONS.into();

    let mut response = CreateTopicsResponse::default();
    for (topic, admitted) in topics {
        let name = topic.name.clone();
        let outcome = match admitted {
            Ok(()) if too_many => Err(Refusal::new(
                ErrorCode::POLICY_VIOLATION,
                format_args!("at most {MAX_NEW_PARTITIONS} partitions can be made at once"),
            )),
            Ok(()) => create(cx, topic, request.validate_only).await,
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

fn admit(cx: &Context<'_>, name: &str) -> Result<(), Refusal> {
    if topics::is_own(name) {
        refuse!(INVALID_REQUEST, "the name {name} is reserved");
    }
    Ok(cx.access().topic_creation(name)?)
}

async fn create(
    cx: &Context<'_>,
    asked: RequestTopic,
    validate_only: bool,
) -> Result<ResponseTopic, Refusal> {
    let broker = cx.broker;
    let shown = cx.access().quietly().topic(Operation::DescribeConfigs, &asked.name);
    let new = translate(asked)?;
    let definition = match validate_only {
        true => broker.define_topic(&new)?,
        false => broker.create_topic(new).await?.definition.clone(),
    };
    let entry = ResponseTopic::default().topic_id(definition.id);
    if let Err(code) = shown {
        return Ok(entry.topic_config_error_code(code).configs(Some(Vec::new())));
    }
    let configs = broker.describe_topic(&definition)?.into_iter().map(|setting| {
        let entry = ResponseConfig::default().name(setting.name).value(setting.value);
        entry.config_source(setting.config_source)
    });
    Ok(entry
        .num_partitions(definition.replicas.len() as i32)
        .replication_factor(definition.replicas.first().map_or(0, Vec::len) as i16)
        .configs(Some(configs.collect())))
}

fn translate(asked: RequestTopic) -> Result<NewTopic, Refusal> {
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
    }
    new.replicas = assignments.into_iter().map(|assignment| assignment.broker_ids).collect();
    Ok(new)
}
