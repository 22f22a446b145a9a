//! The APIs in which each topic has an error of its own.

use kafka_proto::messages::common::{ResourceOutcome, resource_type};
use kafka_proto::messages::*;
use kafka_proto::{ErrorCode, Str, TopicId};

use super::{Errors, Failing, Reach, Subject};
use crate::Broker;
use crate::interception::subject::{TopicKey, named};

/// For a request that is one list, of topics or of things that may be topics.
macro_rules! by_topic {
    ($($request:ty: $asked:ident => $answers:ident, |$item:ident| $topic:expr, $answer:expr;)*) => {$(
        impl Failing for $request {
            const REACH: Reach = Reach::Topics;

            fn describe(&self, broker: &Broker, subject: &mut Subject) {
                let topics = self.$asked.iter().map(|$item| $topic);
                topics.flatten().for_each(|topic| subject.add(broker, topic, []));
            }

            fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
                let mut rest = self.clone();
                rest.$asked.retain(|$item| error_of(errors, $topic).is_none());
                (!rest.$asked.is_empty()).then_some(rest)
            }

            fn fail(&self, errors: &Errors<'_>, response: &mut Self::Response) {
                for $item in &self.$asked {
                    let failed = error_of(errors, $topic).map(|code| $answer.error_code(code));
                    response.$answers.extend(failed);
                }
            }
        }
    )*};
}

by_topic! {
    CreatePartitionsRequest: topics => results, |asked| Some(named(&asked.name)),
        create_partitions::ResponseTopic::default().name(&asked.name);
    CreateTopicsRequest: topics => topics, |asked| Some(named(&asked.name)),
        create_topics::ResponseTopic::default().name(&asked.name);
    AlterConfigsRequest: resources => responses,
        |asked| as_topic(asked.resource_type, &asked.resource_name),
        resource_outcome(asked.resource_type, &asked.resource_name);
    IncrementalAlterConfigsRequest: resources => responses,
        |asked| as_topic(asked.resource_type, &asked.resource_name),
        resource_outcome(asked.resource_type, &asked.resource_name);
    DescribeConfigsRequest: resources => results,
        |asked| as_topic(asked.resource_type, &asked.resource_name),
        describe_configs::ResponseResource::default()
            .resource_type(asked.resource_type)
            .resource_name(&asked.resource_name);
}

/// What is not a topic fails only with the whole request.
fn error_of(errors: &Errors<'_>, topic: Option<TopicKey>) -> Option<ErrorCode> {
    topic.map_or(errors.whole(), |topic| errors.of(topic, None))
}

fn as_topic(kind: i8, name: &Str) -> Option<TopicKey> {
    (kind == resource_type::TOPIC).then(|| named(name))
}

fn resource_outcome(kind: i8, name: &Str) -> ResourceOutcome {
    ResourceOutcome::default().resource_type(kind).resource_name(name)
}

fn key(name: &Option<Str>, id: TopicId) -> TopicKey {
    (name.clone().unwrap_or_default(), id)
}

impl Failing for DeleteTopicsRequest {
    const REACH: Reach = Reach::Topics;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        doomed(self).for_each(|(name, id)| subject.add(broker, key(&name, id), []));
    }

    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        rest.topic_names.retain(|name| errors.of(named(name), None).is_none());
        rest.topics.retain(|asked| errors.of(key(&asked.name, asked.topic_id), None).is_none());
        Some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut DeleteTopicsResponse) {
        response.responses.extend(doomed(self).filter_map(|(name, id)| {
            let code = errors.of(key(&name, id), None)?;
            Some(delete_topics::ResponseTopic::default().name(name).topic_id(id).error_code(code))
        }));
    }
}

fn doomed(request: &DeleteTopicsRequest) -> impl Iterator<Item = (Option<Str>, TopicId)> {
    let before_v6 = request.topic_names.iter().map(|name| (Some(name.clone()), TopicId::ZERO));
    before_v6.chain(request.topics.iter().map(|asked| (asked.name.clone(), asked.topic_id)))
}

/// Puts errors on the topics of a response that describes them, or on their partitions.
macro_rules! spoil {
    ($topics:expr, $errors:expr) => {
        for answer in $topics {
            let topic = key(&answer.name, answer.topic_id);
            if let Some(code) = $errors.of(topic.clone(), None) {
                answer.error_code = code;
                answer.partitions.clear();
            }
            for cell in &mut answer.partitions {
                if let Some(code) = $errors.of(topic.clone(), Some(cell.partition_index)) {
                    cell.error_code = code;
                    // Clients go by the leader, and Kafka gives these two only when there is none.
                    if matches!(
                        code,
                        ErrorCode::LEADER_NOT_AVAILABLE | ErrorCode::LISTENER_NOT_FOUND
                    ) {
                        cell.leader_id = -1;
                    }
                }
            }
        }
    };
}

impl Failing for MetadataRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        subject.is_every_topic = self.topics.is_none();
        for asked in self.topics.iter().flatten() {
            subject.add(broker, key(&asked.name, asked.topic_id), []);
        }
    }

    /// A topic that fails must not be created by the asking. The brokers are still listed.
    fn spared(&self, errors: &Errors<'_>) -> Option<Self> {
        let mut rest = self.clone();
        if let Some(topics) = &mut rest.topics {
            topics.retain(|asked| errors.of(key(&asked.name, asked.topic_id), None).is_none());
        }
        (errors.whole() != Some(ErrorCode::REBOOTSTRAP_REQUIRED)).then_some(rest)
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut MetadataResponse) {
        if let Some(code @ ErrorCode::REBOOTSTRAP_REQUIRED) = errors.whole() {
            response.error_code = code;
            return;
        }
        let is_failed = |asked: &&metadata::RequestTopic| {
            errors.of(key(&asked.name, asked.topic_id), None).is_some()
        };
        let asked = self.topics.as_deref().unwrap_or_default();
        // In version 0 the list that was left, being empty, asked for every topic.
        if !asked.is_empty() && asked.iter().all(|asked| is_failed(&asked)) {
            response.topics.clear();
        }
        response.topics.extend(asked.iter().filter(is_failed).map(|asked| {
            metadata::ResponseTopic::default().name(asked.name.clone()).topic_id(asked.topic_id)
        }));
        spoil!(&mut response.topics, errors);
    }
}

impl Failing for DescribeTopicPartitionsRequest {
    const REACH: Reach = Reach::Partitions;

    fn describe(&self, broker: &Broker, subject: &mut Subject) {
        subject.is_every_topic = self.topics.is_empty();
        self.topics.iter().for_each(|asked| subject.add(broker, named(&asked.name), []));
    }

    fn spared(&self, _: &Errors<'_>) -> Option<Self> {
        Some(self.clone())
    }

    fn fail(&self, errors: &Errors<'_>, response: &mut DescribeTopicPartitionsResponse) {
        spoil!(&mut response.topics, errors);
    }
}
