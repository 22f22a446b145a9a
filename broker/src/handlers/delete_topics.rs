//! DeleteTopics (key 20). From v6 a topic goes by its name or by its id (KIP-516).

use std::sync::Arc;

use kafka_proto::ErrorCode;
use kafka_proto::messages::delete_topics::{RequestTopic, ResponseTopic};
use kafka_proto::messages::{DeleteTopicsRequest, DeleteTopicsResponse};

use super::{Context, once_each};
use crate::access::Operation;
use crate::error::refuse;
use crate::{Refusal, Topic};

pub(super) async fn handle(cx: &Context<'_>, request: DeleteTopicsRequest) -> DeleteTopicsResponse {
    let named = request.topic_names.into_iter().map(|name| RequestTopic::default().name(name));
    let topics = named.chain(request.topics).collect();
    let mut response = DeleteTopicsResponse::default();
    for (asked, unique) in once_each(topics, |asked| (asked.name.clone(), asked.topic_id)) {
        let mut entry = ResponseTopic::default().name(asked.name.clone()).topic_id(asked.topic_id);
        let deleted = async {
            let topic = unique.and_then(|()| find(cx, &asked))?;
            entry.name = Some(topic.name().into());
            check(cx, Operation::Delete, topic.name())?;
            cx.broker.delete_topic(topic.id()).await.map(|()| topic)
        };
        response.responses.push(match deleted.await {
            Ok(topic) => entry.topic_id(topic.id()),
            Err(refusal) => entry.error_code(refusal.code()).error_message(refusal.message()),
        });
    }
    response
}

/// Whoever may delete in the cluster may delete any topic.
fn check(cx: &Context<'_>, operation: Operation, name: &str) -> Result<(), ErrorCode> {
    cx.access().quietly().cluster(Operation::Delete).or_else(|_| cx.access().topic(operation, name))
}

/// It tells nothing of a topic that the client may not describe.
fn find(cx: &Context<'_>, asked: &RequestTopic) -> Result<Arc<Topic>, Refusal> {
    if !cx.broker.config.settings.delete_topics {
        let code = if cx.version() < 3 {
            ErrorCode::INVALID_REQUEST
        } else {
            ErrorCode::TOPIC_DELETION_DISABLED
        };
        return Err(Refusal::new(code, "the broker runs with delete.topic.enable=false"));
    }
    match (&asked.name, asked.topic_id.is_zero()) {
        (Some(name), true) => {
            check(cx, Operation::Describe, name)?;
            cx.broker.existing_topic(name)
        }
        (None, false) => {
            let topic = cx.broker.topics.by_id(asked.topic_id)?;
            check(cx, Operation::Delete, topic.name())
                .or_else(|_| check(cx, Operation::Describe, topic.name()))?;
            Ok(topic)
        }
        _ => refuse!(INVALID_REQUEST, "give either the topic's name or its id"),
    }
}
