//! Metadata (key 3). It also creates the topics that it is asked about, where that is allowed.
//!
//! Kafka answers such a request with an error and creates the topic behind it. We create it first,
//! which saves the client a round of retries.

use std::collections::HashSet;
use std::sync::Arc;

use kafka_proto::messages::metadata::{
    RequestTopic, ResponseBroker, ResponsePartition, ResponseTopic,
};
use kafka_proto::messages::{MetadataRequest, MetadataResponse};
use kafka_proto::{ErrorCode, Str};

use super::Context;
use super::brokers::Reachable;
use crate::access::{Operation, ResourceType};
use crate::topics::{self, MAX_NEW_PARTITIONS};
use crate::{NewTopic, Placement, Topic};

const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;

pub(super) async fn handle(cx: &Context<'_>, request: MetadataRequest) -> MetadataResponse {
    let broker = cx.broker;
    let settings = &broker.config.settings;
    let named = request.topics.iter().flatten();
    // The id is on the wire from v10, but before v12 an answer could not leave out the name.
    if cx.version() < 12 && named.clone().any(|t| t.name.is_none() || !t.topic_id.is_zero()) {
        return MetadataResponse::default().topics(named.map(|wanted| {
            let entry = ResponseTopic::default().error_code(ErrorCode::INVALID_REQUEST);
            entry.name(wanted.name.clone()).topic_id(wanted.topic_id)
        }));
    }
    let (brokers, mut topics) = (cx.brokers(), Vec::new());
    match request.topics.filter(|named| cx.version() > 0 || !named.is_empty()) {
        None => topics.extend(visible(cx).map(|topic| describe(&topic, &brokers))),
        Some(named) => {
            let may_create = request.allow_auto_topic_creation && settings.auto_create_topics;
            let mut creations = may_create.then(|| MAX_NEW_PARTITIONS / settings.num_partitions);
            let mut seen = HashSet::new();
            for wanted in named {
                if seen.insert((wanted.topic_id, wanted.name.clone())) {
                    topics.push(look_up(cx, wanted, creations.as_mut(), &brokers).await);
                }
            }
        }
    }
    if request.include_topic_authorized_operations {
        for topic in topics.iter_mut().filter(|topic| topic.error_code != DENIED) {
            if let Some(name) = &topic.name {
                topic.topic_authorized_operations =
                    cx.access().operations(ResourceType::Topic, name);
            }
        }
    }

    let controller = cx.controller_among(&brokers);
    let brokers = brokers.into_iter().map(|Reachable { id, address, rack }| {
        ResponseBroker::default()
            .node_id(id)
            .host(address.host)
            .port(i32::from(address.port))
            .rack(rack)
    });
    let mut response = MetadataResponse::default()
        .brokers(brokers)
        .cluster_id(Some(broker.identity.cluster_id.clone()))
        .controller_id(controller)
        .topics(topics);
    if request.include_cluster_authorized_operations {
        response.cluster_authorized_operations = cx.access().cluster_operations();
    }
    response
}

/// The topics that the client may describe.
pub(super) fn visible(cx: &Context<'_>) -> impl Iterator<Item = Arc<Topic>> {
    let (topics, access) = (cx.broker.topics().into_iter(), cx.access().quietly());
    topics.filter(move |topic| access.topic(Operation::Describe, topic.name()).is_ok())
}

/// `creations` counts how many more topics the request may create, if it asks for that.
async fn look_up(
    cx: &Context<'_>,
    wanted: RequestTopic,
    creations: Option<&mut i32>,
    brokers: &[Reachable],
) -> ResponseTopic {
    let check = |name: &str| cx.access().topic(Operation::Describe, name);
    let (name, found) = match wanted.name {
        Some(name) if wanted.topic_id.is_zero() => {
            if let Err(code) = check(&name) {
                return ResponseTopic::default().error_code(code).name(Some(name));
            }
            let found = find_or_create(cx, &name, creations).await;
            (Some(name), found)
        }
        _ => {
            let found = cx.broker.topics.by_id(wanted.topic_id);
            (None, found.and_then(|topic| check(topic.name()).map(|()| topic)))
        }
    };
    match found {
        Ok(topic) => describe(&topic, brokers),
        Err(code) => ResponseTopic::default()
            .error_code(code)
            .topic_id(wanted.topic_id)
            .is_internal(name.as_deref().is_some_and(topics::is_internal))
            .name(name),
    }
}

async fn find_or_create(
    cx: &Context<'_>,
    name: &str,
    creations: Option<&mut i32>,
) -> Result<Arc<Topic>, ErrorCode> {
    let broker = cx.broker;
    let found = broker.topics.by_name(name);
    if found.is_ok() {
        return found;
    }
    if creations.is_some() {
        cx.access().topic_creation(name)?;
    }
    topics::check_name(name).map_err(|_| ErrorCode::INVALID_TOPIC_EXCEPTION)?;
    match creations {
        Some(left @ 1..) if !topics::is_internal(name) => *left -= 1,
        _ => return found,
    }
    if broker.cluster().is_some_and(|cluster| !cluster.is_in_touch()) {
        return Err(ErrorCode::LEADER_NOT_AVAILABLE);
    }
    match broker.create_topic(NewTopic::new(name)).await {
        Ok(topic) => Ok(topic),
        Err(refusal) if refusal.code() == ErrorCode::TOPIC_ALREADY_EXISTS => {
            broker.topics.by_name(name)
        }
        // The reply has no room for the reason.
        Err(refusal) => {
            tracing::warn!("cannot create topic {name} for a client: {refusal}");
            match refusal.code() {
                // etcd is out of reach, and this is the code after which clients ask again.
                ErrorCode::REQUEST_TIMED_OUT => Err(ErrorCode::LEADER_NOT_AVAILABLE),
                code => Err(code),
            }
        }
    }
}

pub(super) fn describe(topic: &Topic, brokers: &[Reachable]) -> ResponseTopic {
    let is_running = |node: &i32| brokers.binary_search_by_key(node, |broker| broker.id).is_ok();
    let partitions = topic.partitions().iter().zip(0..).map(|(partition, index)| {
        let Placement { replicas, leader, leader_epoch, in_sync, .. } = partition.placement();
        // An offline partition keeps its leader, so that clients go on to hear what is wrong.
        let failed = leader.filter(|_| partition.is_led_here() && partition.online().is_err());
        let offline =
            replicas.iter().copied().filter(|node| !is_running(node) || Some(*node) == failed);
        let leader = leader.filter(is_running);
        ResponsePartition::default()
            .error_code(if leader.is_some() {
                ErrorCode::NONE
            } else {
                ErrorCode::LEADER_NOT_AVAILABLE
            })
            .partition_index(index)
            .leader_id(leader.unwrap_or(-1))
            .leader_epoch(leader_epoch)
            .offline_replicas(offline)
            .replica_nodes(replicas)
            .isr_nodes(in_sync)
    });
    ResponseTopic::default()
        .name(Some(Str::from(topic.name())))
        .topic_id(topic.id())
        .is_internal(topics::is_internal(topic.name()))
        .partitions(partitions)
}
