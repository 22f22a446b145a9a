//! Members that speak the classic protocol in a consumer group, as some do in a rolling upgrade.
//!
//! To such a member, each step towards its target is a rebalance in which it is a follower. Its
//! heartbeat tells it to join, its JoinGroup says what it owns, and its SyncGroup brings its
//! partitions. Its member epoch stands in for the generation.

use std::collections::BTreeSet;

use bytes::Bytes;
use kafka_proto::messages::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription};
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::messages::leave_group::RequestMember;
use kafka_proto::messages::{
    HeartbeatRequest, JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
    common,
};
use kafka_proto::{ErrorCode, Message, Str};

use super::heartbeat::new_member_id;
use super::holding::Progress;
use super::{Consumer, Member, Partition, by_topic};
use crate::groups::classic::{MAX_PROTOCOLS, shares_protocol};
use crate::groups::record::{ClassicProfile, Profile};
use crate::groups::{Caller, Catalog, Turn, millis};

impl Consumer {
    pub(in crate::groups) fn classic_join(
        &mut self,
        turn: &mut Turn<'_>,
        catalog: &dyn Catalog,
        caller: &Caller,
        request: JoinGroupRequest,
    ) -> Result<JoinGroupResponse, ErrorCode> {
        let agrees = request.protocol_type == PROTOCOL_TYPE
            && request.protocols.len() <= MAX_PROTOCOLS
            && shares_protocol(&request.protocols, self.classic_protocols());
        let inconsistent = ErrorCode::INCONSISTENT_GROUP_PROTOCOL;
        let first = request.protocols.first().filter(|_| agrees).ok_or(inconsistent)?.clone();
        let (_, subscription) =
            Subscription::decode_versioned(&first.metadata).map_err(|_| inconsistent)?;

        let is_new = request.member_id.is_empty();
        let id = if is_new { new_member_id(caller) } else { request.member_id };
        let predecessor = match &request.group_instance_id {
            None if is_new && caller.version >= 4 => {
                let response = JoinGroupResponse::default().member_id(id);
                return Ok(response.error_code(ErrorCode::MEMBER_ID_REQUIRED));
            }
            None => id.clone(),
            Some(name) if is_new => self.holder_of(name).map_or(&id, |(holder, _)| holder).clone(),
            Some(name) => {
                self.identify(&id, Some(name)).map(|_| id.clone()).map_err(|r| r.code())?
            }
        };
        let owned = resolve(catalog, &subscription.owned_partitions);
        let (session_timeout_ms, protocols) = (request.session_timeout_ms, request.protocols);
        let profile = Profile {
            instance_id: request.group_instance_id,
            rack_id: subscription.rack_id,
            client_id: caller.client_id.clone(),
            client_host: caller.host.clone(),
            topics: subscription.topics,
            rebalance_timeout_ms: request.rebalance_timeout_ms,
            classic: Some(ClassicProfile { session_timeout_ms, protocols }),
            ..Profile::default()
        };
        let changed = self.enrol(turn, &predecessor, &id, profile).map_err(|r| r.code())?;
        self.retarget(turn, catalog, changed);
        self.reconcile(turn, &id, Some(&owned));

        let member = self.members.get_mut(&id).expect("it has been enrolled");
        member.expires_at = Some(turn.now() + millis(session_timeout_ms));
        member.must_act_by = Some(turn.now() + millis(request.rebalance_timeout_ms));
        Ok(JoinGroupResponse::default()
            .generation_id(member.holding.epoch)
            .member_id(id)
            .protocol_type(PROTOCOL_TYPE)
            .protocol_name(first.name))
    }

    pub(in crate::groups) fn classic_sync(
        &mut self,
        turn: &Turn<'_>,
        catalog: &dyn Catalog,
        request: SyncGroupRequest,
    ) -> Result<SyncGroupResponse, ErrorCode> {
        let (target_epoch, instance_id) = (self.target_epoch, request.group_instance_id.as_ref());
        let member =
            self.hear_from(turn, &request.member_id, instance_id, request.generation_id)?;
        let protocol = member.protocols().first().map(|own| &own.name);
        if request.protocol_type.as_ref().is_some_and(|given| *given != PROTOCOL_TYPE)
            || request.protocol_name.as_ref().is_some_and(|given| Some(given) != protocol)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        // One that must give partitions up has to hear which, however far behind it is.
        if member.holding.epoch < target_epoch && member.holding.progress != Progress::Revoking {
            return Err(ErrorCode::REBALANCE_IN_PROGRESS);
        }
        member.must_act_by = None;
        Ok(SyncGroupResponse::default()
            .protocol_type(request.protocol_type)
            .protocol_name(request.protocol_name)
            .assignment(member.encode(catalog, member.holding.assigned.keys())))
    }

    pub(in crate::groups) fn classic_heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        catalog: &dyn Catalog,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let id = &request.member_id;
        self.hear_from(turn, id, request.group_instance_id.as_ref(), request.generation_id)?;
        self.retarget(turn, catalog, false);
        let holding = &self.members[id].holding;
        let can_move = match holding.progress {
            _ if holding.epoch < self.target_epoch => true,
            Progress::Stable => false,
            Progress::Revoking => true,
            // Each rebalance stops it, so it waits until it can have everything.
            Progress::Waiting => {
                let target = self.targets.get(id).map_or(0, BTreeSet::len);
                holding.assigned.len() + self.free_for(id).len() >= target
            }
        };
        if !can_move {
            return Ok(());
        }
        let member = self.members.get_mut(id).expect("it has been heard from");
        member.must_act_by.get_or_insert(turn.now() + millis(member.profile.rebalance_timeout_ms));
        Err(ErrorCode::REBALANCE_IN_PROGRESS)
    }

    /// It also serves an operator who removes members of either protocol.
    pub(in crate::groups) fn classic_leave(
        &mut self,
        turn: &mut Turn<'_>,
        leavers: &[RequestMember],
    ) -> Vec<Result<(), ErrorCode>> {
        let mut ids = BTreeSet::new();
        let outcomes = leavers.iter().map(|leaver| {
            let (mut id, instance_id) = (&leaver.member_id, leaver.group_instance_id.as_ref());
            if id.is_empty() {
                id = instance_id.and_then(|name| self.holder_of(name)).map_or(id, |(id, _)| id);
            }
            self.identify(id, instance_id).map_err(|refusal| refusal.code())?;
            ids.insert(id.clone());
            Ok(())
        });
        let outcomes = outcomes.collect();
        self.remove(turn, &Vec::from_iter(ids));
        outcomes
    }

    /// What each classic member supports.
    pub(super) fn classic_protocols(&self) -> impl Iterator<Item = &[RequestProtocol]> + Clone {
        let classic = self.members.values().filter(|member| member.profile.classic.is_some());
        classic.map(Member::protocols)
    }

    /// Finds a classic member that knows its epoch, and renews its session.
    fn hear_from(
        &mut self,
        turn: &Turn<'_>,
        id: &Str,
        instance_id: Option<&Str>,
        generation: i32,
    ) -> Result<&mut Member, ErrorCode> {
        self.identify(id, instance_id).map_err(|refusal| refusal.code())?;
        let member = self.members.get_mut(id).expect("it has been identified");
        let classic = member.profile.classic.as_ref().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if generation != member.holding.epoch {
            return Err(ErrorCode::ILLEGAL_GENERATION);
        }
        member.expires_at = Some(turn.now() + millis(classic.session_timeout_ms));
        Ok(member)
    }
}

impl Member {
    pub(super) fn protocols(&self) -> &[RequestProtocol] {
        self.profile.classic.as_ref().map_or(&[], |classic| &classic.protocols)
    }

    /// Partitions, in order, as a leader would send them: in the version of the subscription.
    pub(super) fn encode<'a>(
        &self,
        catalog: &dyn Catalog,
        partitions: impl IntoIterator<Item = &'a Partition>,
    ) -> Bytes {
        let topics = by_topic(partitions).into_iter().filter_map(|topic| {
            let entry = common::TopicPartitions::default().topic(catalog.name_of(topic.topic_id)?);
            Some(entry.partitions(topic.partitions))
        });
        let version = self.protocols().first().and_then(|own| own.metadata.first_chunk());
        let version = version.map_or(0, |&bytes| i16::from_be_bytes(bytes));
        let assignment = Assignment::default().assigned_partitions(topics);
        (assignment.to_versioned_bytes(version.clamp(0, *Assignment::VERSIONS.end())))
            .expect("the version is known, and the names of topics are short")
    }
}

/// Those of the partitions that exist.
pub(super) fn resolve(
    catalog: &dyn Catalog,
    topics: &[common::TopicPartitions],
) -> BTreeSet<Partition> {
    let named = topics.iter().flat_map(|own| own.partitions.iter().map(|&i| (&own.topic, i)));
    named.filter_map(|(name, index)| Some((catalog.id_of(name, index)?, index))).collect()
}
