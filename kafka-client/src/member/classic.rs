//! The classic group protocol: join, sync, and heartbeat until the next rebalance.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::time::Duration;

use kafka_proto::messages::HeartbeatRequest;
use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::messages::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription};
use kafka_proto::messages::join_group::{JoinGroupRequest, JoinGroupResponse, RequestProtocol};
use kafka_proto::messages::leave_group::{LeaveGroupRequest, LeaveGroupResponse, RequestMember};
use kafka_proto::messages::sync_group::{RequestAssignment, SyncGroupRequest};
use kafka_proto::{ErrorCode, Message, Str};
use tokio::time::Instant;

use super::assignors::{ASSIGNORS, PartitionCounts};
use super::session::{REBALANCE_TIMEOUT, Session};
use crate::client::millis;
use crate::retry::{Backoff, retry};
use crate::{Client, Config, Connection, Error, Result, Target, TopicPartition};

/// What one rebalance settled.
struct Generation {
    topics: BTreeSet<Str>,
    partitions: BTreeSet<TopicPartition>,
    /// What the assignment was made from, if this member made it. Only it will notice a change.
    counts: PartitionCounts,
}

pub(super) async fn take_part(session: &mut Session) -> Result<Infallible> {
    let mut backoff = Backoff::new(session.client.config());
    loop {
        let outcome = match join(session).await {
            Ok(generation) => {
                backoff.succeeded();
                stay(session, generation).await
            }
            Err(error) => Err(error),
        };
        session.revoke().await?;
        let Err(error) = outcome else { continue };
        match error.code() {
            Some(ErrorCode::REBALANCE_IN_PROGRESS | ErrorCode::ILLEGAL_GENERATION) => {}
            Some(ErrorCode::UNKNOWN_MEMBER_ID) => session.member_id = Str::default(),
            _ => {
                session.client.cluster.forget_coordinator(&session.group);
                backoff.wait_after(error).await?;
            }
        }
    }
}

async fn join(session: &mut Session) -> Result<Generation> {
    // The answers come only when every member has joined, so these requests need a connection
    // that nothing else waits on, and a longer timeout.
    let config = Config {
        request_timeout: REBALANCE_TIMEOUT + Duration::from_secs(5),
        ..session.client.config().clone()
    };
    let address = session.client.cluster.coordinator(&session.group).await?;
    let coordinator = Connection::open_with(address, &config).await?;

    let topics = session.topics();
    let wish = Subscription::default().topics(&topics).to_versioned_bytes(1)?;
    let offers =
        ASSIGNORS.map(|(name, _)| RequestProtocol::default().name(name).metadata(wish.clone()));
    let mut request = JoinGroupRequest::default()
        .group_id(&session.group)
        .member_id(&session.member_id)
        .session_timeout_ms(millis(session.config.session_timeout))
        .rebalance_timeout_ms(millis(REBALANCE_TIMEOUT))
        .protocol_type(PROTOCOL_TYPE)
        .protocols(offers);
    let mut joined = coordinator.call(&request).await?;
    if joined.error_code == ErrorCode::MEMBER_ID_REQUIRED {
        session.member_id = joined.member_id.clone();
        request.member_id = joined.member_id;
        joined = coordinator.call(&request).await?;
    }
    session.check(joined.error_code, None)?;
    (session.member_id, session.epoch) = (joined.member_id.clone(), joined.generation_id);

    let (assignments, counts) = match joined.leader == joined.member_id {
        true => lead(&session.client, &joined).await?,
        false => Default::default(),
    };
    let request = SyncGroupRequest::default()
        .group_id(&session.group)
        .member_id(&session.member_id)
        .generation_id(session.epoch)
        .protocol_type(PROTOCOL_TYPE)
        .protocol_name(joined.protocol_name)
        .assignments(assignments);
    let synced = coordinator.call(&request).await?;
    session.check(synced.error_code, None)?;
    let mut partitions = BTreeSet::new();
    if !synced.assignment.is_empty() {
        for topic in Assignment::decode_versioned(&synced.assignment)?.1.assigned_partitions {
            let named = |&index| TopicPartition::new(topic.topic.clone(), index);
            partitions.extend(topic.partitions.iter().map(named));
        }
    }
    Ok(Generation { topics, partitions, counts })
}

/// Shares out the partitions, as the group's leader.
async fn lead(
    client: &Client,
    joined: &JoinGroupResponse,
) -> Result<(Vec<RequestAssignment>, PartitionCounts)> {
    let chosen = ASSIGNORS.iter().find(|(name, _)| joined.protocol_name.as_deref() == Some(name));
    let (_, assign) = chosen.ok_or(Error::Unexpected("names an assignor that was not offered"))?;
    // Static members go first and by name, so that each gets the same share after a restart.
    let mut members: Vec<_> = joined.members.iter().collect();
    members.sort_by_key(|m| (m.group_instance_id.is_none(), &m.group_instance_id, &m.member_id));
    let wishes =
        members.iter().map(|member| Ok(Subscription::decode_versioned(&member.metadata)?.1));
    let wishes = wishes.collect::<Result<Vec<_>>>()?;

    let topics: BTreeSet<_> = wishes.iter().flat_map(|wish| wish.topics.clone()).collect();
    let counts = retry(client.config(), || count_partitions(client, &topics)).await?;
    let assignments = members.iter().zip(assign(&wishes, &counts)).map(|(member, share)| {
        let topics = TopicPartition::by_topic(&share).into_iter();
        let topics =
            topics.map(|(name, all)| TopicPartitions::default().topic(name).partitions(all));
        let bytes = Assignment::default().assigned_partitions(topics).to_versioned_bytes(0)?;
        Ok(RequestAssignment::default().member_id(&member.member_id).assignment(bytes))
    });
    Ok((assignments.collect::<Result<_>>()?, counts))
}

async fn count_partitions(client: &Client, topics: &BTreeSet<Str>) -> Result<PartitionCounts> {
    let names: Vec<_> = topics.iter().map(Str::as_str).collect();
    let mut counts: BTreeMap<_, _> = topics.iter().map(|topic| (topic.clone(), 0)).collect();
    let described = client.metadata(Some(&names)).await?.topics.into_iter();
    counts.extend(described.filter_map(|topic| Some((topic.name?, topic.partitions.len() as i32))));
    Ok(counts)
}

/// Heartbeats until the coordinator calls for a rebalance, or this member has a reason for one.
async fn stay(session: &mut Session, generation: Generation) -> Result<()> {
    let Generation { topics, partitions, counts } = generation;
    session.assign(partitions).await?;
    let request = HeartbeatRequest::default()
        .group_id(&session.group)
        .member_id(&session.member_id)
        .generation_id(session.epoch);
    let mut counted = Instant::now();
    while session.topics() == topics {
        session.rest(session.config.heartbeat_interval).await?;
        let (client, coordinator) = (&session.client, Target::Coordinator(&session.group));
        client.ask(coordinator, &request, |answer| session.check(answer.error_code, None)).await?;
        if !counts.is_empty() && counted.elapsed() >= client.config().metadata_max_age {
            counted = Instant::now();
            let now = count_partitions(client, &counts.keys().cloned().collect()).await;
            if now.is_ok_and(|now| now != counts) {
                break;
            }
        }
    }
    Ok(())
}

pub(super) async fn leave(session: &Session) -> Result<()> {
    let request = LeaveGroupRequest::default()
        .group_id(&session.group)
        .member_id(&session.member_id)
        .members([RequestMember::default().member_id(&session.member_id)]);
    let judge = |answer: LeaveGroupResponse| session.check(answer.error_code, None);
    session.client.ask(Target::Coordinator(&session.group), &request, judge).await
}
