//! The requests of members: which kind of group each goes to, and when a group changes its kind.

use kafka_proto::messages::consumer_group_heartbeat::JOIN_EPOCH;
use kafka_proto::messages::leave_group::RequestMember;
use kafka_proto::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse,
};
use kafka_proto::{ErrorCode, Str};
use tokio::sync::oneshot;

use super::classic::{refuse_join, refuse_sync};
use super::consumer::Consumer;
use super::group::{Group, Kind};
use super::record::Change;
use super::{Caller, Catalog, Groups, Pace, Reply, Turn};
use crate::Refusal;
use crate::coordinator::Step;
use crate::error::refuse;

impl Groups {
    /// JoinGroup. The answer comes when the other members have joined too.
    pub(crate) fn join(
        &mut self,
        step: &mut Step<Self>,
        catalog: &dyn Catalog,
        caller: &Caller,
        request: JoinGroupRequest,
    ) -> oneshot::Receiver<JoinGroupResponse> {
        let (to, answer) = oneshot::channel();
        let (id, is_new) = (request.group_id.clone(), request.member_id.is_empty());
        let sessions = self.settings.min_session_timeout_ms..=self.settings.max_session_timeout_ms;
        let refusal = if !sessions.contains(&request.session_timeout_ms) {
            Some(ErrorCode::INVALID_SESSION_TIMEOUT)
        } else if !is_new && !self.groups.contains_key(&id) {
            Some(ErrorCode::UNKNOWN_MEMBER_ID)
        } else {
            None
        };
        if let Some(code) = refusal {
            step.effects.push(refuse_join(to, &request.member_id, code));
            return answer;
        }
        self.create(&id);
        self.visit(step, &id, |group, turn| {
            if matches!(group.kind, Kind::Consumer(_)) && !group.has_members() {
                if !is_new {
                    let code = ErrorCode::UNKNOWN_MEMBER_ID;
                    return turn.reply(refuse_join(to, &request.member_id, code));
                }
                group.disband(turn);
            }
            group.downgrade_if_ready(turn, catalog);
            match &mut group.kind {
                Kind::Classic(classic) => classic.join(turn, caller, request, to),
                Kind::Consumer(consumer) => {
                    let joined = consumer.classic_join(turn, catalog, caller, request);
                    let refused = |code| JoinGroupResponse::default().error_code(code);
                    turn.reply(Reply::Join(to, joined.unwrap_or_else(refused)));
                }
            }
        });
        answer
    }

    /// SyncGroup. The answer comes when the leader has brought the assignment.
    pub(crate) fn sync(
        &mut self,
        step: &mut Step<Self>,
        catalog: &dyn Catalog,
        request: SyncGroupRequest,
    ) -> oneshot::Receiver<SyncGroupResponse> {
        let (to, answer) = oneshot::channel();
        let id = request.group_id.clone();
        if !self.groups.contains_key(&id) {
            step.effects.push(refuse_sync(to, ErrorCode::UNKNOWN_MEMBER_ID));
            return answer;
        }
        self.visit(step, &id, |group, turn| match &mut group.kind {
            Kind::Classic(classic) => classic.sync(turn, request, to),
            Kind::Consumer(consumer) => match consumer.classic_sync(turn, catalog, request) {
                Ok(response) => turn.reply(Reply::Sync(to, response)),
                Err(code) => turn.reply(refuse_sync(to, code)),
            },
        });
        answer
    }

    /// Heartbeat.
    pub(crate) fn heartbeat(
        &mut self,
        step: &mut Step<Self>,
        catalog: &dyn Catalog,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let outcome = self.visit(step, &request.group_id, |group, turn| {
            group.downgrade_if_ready(turn, catalog);
            match &mut group.kind {
                Kind::Classic(classic) => classic.heartbeat(turn, request),
                Kind::Consumer(consumer) => consumer.classic_heartbeat(turn, catalog, request),
            }
        });
        outcome.unwrap_or(Err(ErrorCode::UNKNOWN_MEMBER_ID))
    }

    /// LeaveGroup. It gives an outcome for each member.
    pub(crate) fn leave(
        &mut self,
        step: &mut Step<Self>,
        catalog: &dyn Catalog,
        id: &Str,
        members: &[RequestMember],
    ) -> Vec<Result<(), ErrorCode>> {
        let outcomes = self.visit(step, id, |group, turn| {
            let outcomes = match &mut group.kind {
                Kind::Classic(classic) => classic.leave(turn, members),
                Kind::Consumer(consumer) => consumer.classic_leave(turn, members),
            };
            group.downgrade_if_ready(turn, catalog);
            outcomes
        });
        outcomes.unwrap_or_else(|| vec![Err(ErrorCode::UNKNOWN_MEMBER_ID); members.len()])
    }

    /// ConsumerGroupHeartbeat, once it has passed [`check_heartbeat`](super::check_heartbeat).
    pub(crate) fn consumer_heartbeat(
        &mut self,
        step: &mut Step<Self>,
        catalog: &dyn Catalog,
        caller: &Caller,
        pace: Pace,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let (id, is_joining) = (request.group_id.clone(), request.member_epoch == JOIN_EPOCH);
        if is_joining {
            self.create(&id);
        }
        let outcome = self.visit(step, &id, |group, turn| {
            if is_joining {
                group.upgrade(turn, catalog)?;
            }
            let Kind::Consumer(consumer) = &mut group.kind else {
                refuse!(GROUP_ID_NOT_FOUND, "Group {id} is not a consumer group.");
            };
            let response = consumer.heartbeat(turn, catalog, caller, pace, request);
            group.downgrade_if_ready(turn, catalog);
            response
        });
        outcome.unwrap_or_else(|| refuse!(GROUP_ID_NOT_FOUND, "Consumer group {id} not found."))
    }
}

impl Group {
    /// Makes a classic group a consumer group. Its members keep their partitions, and go on
    /// speaking their protocol.
    fn upgrade(&mut self, turn: &mut Turn<'_>, catalog: &dyn Catalog) -> Result<(), Refusal> {
        let Kind::Classic(classic) = &mut self.kind else { return Ok(()) };
        let changes = Consumer::succeeding(classic, catalog, turn)?;
        classic.dismiss_waiters(turn);
        self.disband(turn);
        changes.into_iter().for_each(|change| self.write(turn, Change::Consumer(change)));
        self.resume(std::time::Duration::ZERO, turn);
        Ok(())
    }

    /// Makes a consumer group classic again, if only classic members are left in it.
    fn downgrade_if_ready(&mut self, turn: &mut Turn<'_>, catalog: &dyn Catalog) {
        let Kind::Consumer(consumer) = &self.kind else { return };
        let Some((value, protocols)) = consumer.as_classic(catalog, turn) else { return };
        tracing::debug!("group {:?} goes back to the classic protocol", turn.group);
        self.disband(turn);
        self.write(turn, Change::Classic(Some(value)));
        if let Kind::Classic(classic) = &mut self.kind {
            classic.restore_protocols(protocols);
        }
        self.resume(std::time::Duration::ZERO, turn);
    }
}
