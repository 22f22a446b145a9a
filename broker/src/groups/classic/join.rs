//! JoinGroup: who may join, and whether that calls for a rebalance.

use kafka_proto::messages::join_group::ResponseMember;
use kafka_proto::messages::{JoinGroupRequest, JoinGroupResponse};
use kafka_proto::{ErrorCode, Str};
use tokio::sync::oneshot::Sender;

use super::{Classic, MAX_GROUP_BYTES, MAX_PROTOCOLS, Member, Phase, shares_protocol, vote};
use crate::groups::{Caller, Reply, Turn, millis};

/// Beyond this many unused member ids, the one that is nearest to lapsing makes room.
const MAX_INVITED: usize = 4096;
/// A member id starts with at most this much of the name that the client has for itself.
const MAX_ID_PREFIX_BYTES: usize = 255;

/// What an acceptable request comes to.
enum Arrival {
    /// It must come back with a member id, so that its retries do not each add a member.
    Uninvited,
    New,
    Known,
    /// A static member has restarted, and takes the place of this member id.
    Replacing(Str),
}

impl Classic {
    pub(in crate::groups) fn join(
        &mut self,
        turn: &mut Turn<'_>,
        caller: &Caller,
        request: JoinGroupRequest,
        to: Sender<JoinGroupResponse>,
    ) {
        let mut id = request.member_id.clone();
        let arrival = self.classify(caller, &request);
        let protocol_type = request.protocol_type.clone();
        let member = member_from(caller, request);
        let previous = match &arrival {
            Ok(Arrival::Replacing(old)) => old,
            _ => &id,
        };
        if !self.has_room(turn, previous, &member) {
            turn.reply(refuse_join(to, &Str::default(), ErrorCode::GROUP_MAX_SIZE_REACHED));
            let count_before = self.members.len();
            self.invited.remove(&id);
            self.remove(turn, &id);
            return self.after_departures(turn, count_before);
        }
        let arrival = match arrival {
            Ok(arrival) => arrival,
            Err(code) => return turn.reply(refuse_join(to, &id, code)),
        };
        if id.is_empty() {
            let name = member.instance_id.as_ref().unwrap_or(&caller.client_id);
            let prefix = &name[..name.floor_char_boundary(MAX_ID_PREFIX_BYTES)];
            id = format!("{prefix}-{}", caller.nonce).into();
        }
        match arrival {
            Arrival::Uninvited => {
                turn.reply(refuse_join(to, &id, ErrorCode::MEMBER_ID_REQUIRED));
                self.invite(turn, id, member.session_timeout_ms);
            }
            Arrival::New => {
                self.protocol_type = protocol_type;
                self.invited.remove(&id);
                self.leader.get_or_insert_with(|| id.clone());
                self.members.insert(id, Member { parked_join: Some(to), ..member });
                self.wait_for_more(turn);
                self.rebalance(turn);
            }
            Arrival::Known => self.rejoin(turn, id, member, to),
            Arrival::Replacing(old) => self.replace(turn, caller.version, &old, id, member, to),
        }
    }

    fn classify(
        &mut self,
        caller: &Caller,
        request: &JoinGroupRequest,
    ) -> Result<Arrival, ErrorCode> {
        let others = self.members.values().map(|member| &member.protocols[..]);
        if request.protocol_type.is_empty()
            || (self.has_members() && request.protocol_type != self.protocol_type)
            || request.protocols.len() > MAX_PROTOCOLS
            || !shares_protocol(&request.protocols, others)
        {
            return Err(ErrorCode::INCONSISTENT_GROUP_PROTOCOL);
        }
        match (&request.member_id, &request.group_instance_id) {
            (id, Some(instance_id)) if id.is_empty() => {
                Ok(self.holder_of(instance_id).cloned().map_or(Arrival::New, Arrival::Replacing))
            }
            (id, None) if id.is_empty() && caller.version >= 4 => Ok(Arrival::Uninvited),
            (id, None) if id.is_empty() || self.invited.contains_key(id) => Ok(Arrival::New),
            (id, instance_id) => self.identify(id, instance_id.as_ref()).map(|_| Arrival::Known),
        }
    }

    /// Whether `member` fits, in the place of the member `id` if there is one.
    fn has_room(&self, turn: &Turn<'_>, id: &Str, member: &Member) -> bool {
        let others = self.members.iter().filter(|(other, _)| *other != id).map(|(_, other)| other);
        let count = match self.phase {
            // Those who do not come back will be dropped. That also shrinks a group to a new limit.
            Phase::Joining { .. } => others.clone().filter(|m| m.parked_join.is_some()).count(),
            _ if self.members.contains_key(id) => 0,
            _ => self.members.len(),
        };
        count < turn.settings.group_max_size
            && others.chain([member]).map(Member::weight).sum::<usize>() <= MAX_GROUP_BYTES
    }

    fn invite(&mut self, turn: &Turn<'_>, id: Str, session_timeout_ms: i32) {
        if self.invited.len() >= MAX_INVITED
            && let Some((oldest, _)) = self.invited.iter().min_by_key(|(_, lapses)| **lapses)
        {
            self.invited.remove(&oldest.clone());
        }
        self.invited.insert(id, turn.now() + millis(session_timeout_ms));
    }

    fn rejoin(&mut self, turn: &mut Turn<'_>, id: Str, new: Member, to: Sender<JoinGroupResponse>) {
        let is_leader = self.leader.as_ref() == Some(&id);
        let member = self.members.get_mut(&id).expect("it has been identified");
        // A member that has nothing new to say has probably lost our reply. A leader, though, has
        // no other way to ask for a rebalance when a topic has changed.
        let is_retry = member.protocols == new.protocols
            && (self.phase == Phase::Syncing || (self.phase == Phase::Stable && !is_leader));
        if is_retry {
            member.renew_session(turn.now());
            return turn.reply(Reply::Join(to, self.admission(&id)));
        }
        member.dismiss(turn, &id, ErrorCode::REBALANCE_IN_PROGRESS);
        member.protocols = new.protocols;
        member.session_timeout_ms = new.session_timeout_ms;
        member.rebalance_timeout_ms = new.rebalance_timeout_ms;
        member.parked_join = Some(to);
        self.rebalance(turn);
    }

    /// A stable group takes the newcomer in without a rebalance (KIP-345).
    fn replace(
        &mut self,
        turn: &mut Turn<'_>,
        version: i16,
        old_id: &Str,
        id: Str,
        mut member: Member,
        to: Sender<JoinGroupResponse>,
    ) {
        let mut old = self.members.remove(old_id).expect("it holds the instance id");
        old.dismiss(turn, old_id, ErrorCode::FENCED_INSTANCE_ID);
        member.assignment = old.assignment;
        member.renew_session(turn.now());
        let was_leader = self.leader.as_ref() == Some(old_id);
        if was_leader {
            self.leader = Some(id.clone());
        }
        self.members.insert(id.clone(), member);

        let next_protocol = vote(self.members.values().map(|member| &member.protocols[..]));
        if self.phase != Phase::Stable || next_protocol != self.protocol {
            self.members.entry(id).and_modify(|member| member.parked_join = Some(to));
            return self.rebalance(turn);
        }
        self.write(turn, |_, member| member.assignment.clone());
        let mut response = self.admission(&id).skip_assignment(was_leader);
        if was_leader && version < 9 {
            // It cannot be told to skip the assignment, so it must not learn that it leads.
            response = response.leader(old_id);
            response.members.clear();
        }
        turn.reply(Reply::Join(to, response));
    }

    /// Tells a member of the present generation.
    pub(super) fn admission(&self, id: &Str) -> JoinGroupResponse {
        let response = JoinGroupResponse::default()
            .generation_id(self.generation)
            .protocol_type(&self.protocol_type)
            .protocol_name(self.protocol.clone())
            .leader(self.leader.clone().unwrap_or_default())
            .member_id(id);
        if self.leader.as_ref() != Some(id) {
            return response;
        }
        response.members(self.members.iter().map(|(id, member)| {
            ResponseMember::default()
                .member_id(id)
                .group_instance_id(member.instance_id.clone())
                .metadata(self.metadata_of(member))
        }))
    }
}

fn member_from(caller: &Caller, request: JoinGroupRequest) -> Member {
    Member {
        instance_id: request.group_instance_id,
        client_id: caller.client_id.clone(),
        client_host: caller.host.clone(),
        rebalance_timeout_ms: request.rebalance_timeout_ms,
        session_timeout_ms: request.session_timeout_ms,
        protocols: request.protocols,
        ..Member::default()
    }
}

pub(in crate::groups) fn refuse_join(
    to: Sender<JoinGroupResponse>,
    member_id: &Str,
    code: ErrorCode,
) -> Reply {
    Reply::Join(to, JoinGroupResponse::default().member_id(member_id).error_code(code))
}
