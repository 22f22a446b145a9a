//! The group protocol of KIP-848: one heartbeat joins, learns the assignment and acknowledges it.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use kafka_proto::messages::consumer_group_heartbeat::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, JOIN_EPOCH, LEAVE_EPOCH,
    TopicPartitions,
};
use kafka_proto::{Str, Uuid};

use super::session::{REBALANCE_TIMEOUT, Session, is_overtaken};
use crate::client::millis;
use crate::retry::retry;
use crate::{Result, Target, TopicPartition};

pub(super) async fn take_part(session: &mut Session) -> Result<Infallible> {
    session.member_id = Uuid::generate(|| fastrand::u128(..).to_be_bytes()).to_string().into();
    session.epoch = JOIN_EPOCH;
    let (mut held, mut target) = (Vec::new(), Vec::new());
    loop {
        // Every field goes every time, so a heartbeat that was lost needs no special care.
        let request = request(session)
            .member_epoch(session.epoch)
            .rebalance_timeout_ms(millis(REBALANCE_TIMEOUT))
            .subscribed_topic_names(Vec::from_iter(session.topics()))
            .topic_partitions(held.clone());
        let answer = match send(session, &request).await {
            Err(error) if is_overtaken(&error) && session.epoch != JOIN_EPOCH => {
                session.revoke().await?;
                (session.epoch, held, target) = (JOIN_EPOCH, Vec::new(), Vec::new());
                continue;
            }
            answer => answer?,
        };
        session.epoch = answer.member_epoch;
        if let Some(assignment) = answer.assignment {
            target = assignment.topic_partitions;
            target.sort_by_key(|topic| topic.topic_id);
            target.iter_mut().for_each(|topic| topic.partitions.sort_unstable());
        }
        if target != held
            && let Some(partitions) = name(session, &target).await?
        {
            session.revoke().await?;
            session.assign(partitions).await?;
            held = target.clone();
            // Another member may be waiting to hear that its partitions are free.
            continue;
        }
        session.rest(Duration::from_millis(answer.heartbeat_interval_ms.max(10) as u64)).await?;
    }
}

/// The partitions by name, unless the metadata has yet to show one of their topics.
async fn name(
    session: &Session,
    target: &[TopicPartitions],
) -> Result<Option<BTreeSet<TopicPartition>>> {
    let topics = session.topics();
    let topics: Vec<_> = topics.iter().map(Str::as_str).collect();
    let client = &session.client;
    let described = retry(client.config(), || client.metadata(Some(&topics))).await?.topics;
    let names: BTreeMap<_, _> = described.into_iter().map(|t| (t.topic_id, t.name)).collect();
    let all = target.iter().flat_map(|t| t.partitions.iter().map(|&index| (t.topic_id, index)));
    Ok(all.map(|(id, index)| Some(TopicPartition::new(names.get(&id)?.clone()?, index))).collect())
}

pub(super) async fn leave(session: &Session) -> Result<()> {
    send(session, &request(session).member_epoch(LEAVE_EPOCH)).await.map(drop)
}

fn request(session: &Session) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default().group_id(&session.group).member_id(&session.member_id)
}

async fn send(
    session: &Session,
    request: &ConsumerGroupHeartbeatRequest,
) -> Result<ConsumerGroupHeartbeatResponse> {
    let answered = session.client.ask(Target::Coordinator(&session.group), request, |answer| {
        session.check(answer.error_code, answer.error_message.clone()).map(|()| answer)
    });
    answered.await
}
