//! How members stay in a classic group, and how they go.

use std::time::{Duration, Instant};

use kafka_proto::messages::HeartbeatRequest;
use kafka_proto::messages::leave_group::RequestMember;
use kafka_proto::{ErrorCode, Str};

use super::{Classic, Member, Phase};
use crate::groups::{Committer, Turn, millis};

impl Classic {
    pub(in crate::groups) fn heartbeat(
        &mut self,
        turn: &Turn<'_>,
        request: &HeartbeatRequest,
    ) -> Result<(), ErrorCode> {
        let instance_id = request.group_instance_id.as_ref();
        self.identify_in(request.generation_id, &request.member_id, instance_id)?
            .renew_session(turn.now());
        match self.phase {
            Phase::Joining { .. } => Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => Ok(()),
        }
    }

    /// Members commit before they join again, so that is allowed. Once they have joined, they do
    /// not know their partitions until they have synced. A commit also counts as a heartbeat.
    pub(in crate::groups) fn admit_commit(
        &mut self,
        turn: &Turn<'_>,
        by: &Committer,
        in_transaction: bool,
    ) -> Result<(), ErrorCode> {
        let phase = self.phase;
        let member = self.identify_in(by.epoch, &by.member_id, by.instance_id.as_ref())?;
        match phase {
            _ if in_transaction => {}
            Phase::Syncing => return Err(ErrorCode::REBALANCE_IN_PROGRESS),
            _ => member.renew_session(turn.now()),
        }
        Ok(())
    }

    pub(in crate::groups) fn leave(
        &mut self,
        turn: &mut Turn<'_>,
        leavers: &[RequestMember],
    ) -> Vec<Result<(), ErrorCode>> {
        let count_before = self.members.len();
        let leave = |leaver: &RequestMember| {
            let id = match (&leaver.member_id, &leaver.group_instance_id) {
                // An operator removes a static member by the only name that they know.
                (id, Some(instance_id)) if id.is_empty() => {
                    self.holder_of(instance_id).cloned().ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?
                }
                (id, _) if self.invited.remove(id).is_some() => return Ok(()),
                (id, instance_id) => self.identify(id, instance_id.as_ref()).map(|_| id.clone())?,
            };
            self.remove(turn, &id);
            Ok(())
        };
        let outcomes = leavers.iter().map(leave).collect();
        self.after_departures(turn, count_before);
        outcomes
    }

    /// Starts the sessions of members that have come from the log.
    pub(in crate::groups) fn resume(&mut self, turn: &mut Turn<'_>, unattended: Duration) {
        for member in self.members.values_mut() {
            let left = millis(member.session_timeout_ms).saturating_sub(unattended);
            member.expires_at = Some(turn.now() + left);
        }
        // A group that was a consumer group has no leader, and partitions that nobody has.
        if self.leader.is_none() || self.members.len() > turn.settings.group_max_size {
            self.rebalance(turn);
        }
    }

    pub(in crate::groups) fn next_deadline(&self) -> Option<Instant> {
        let round = match self.phase {
            Phase::Joining { deadline, .. } => Some(deadline),
            _ => self.sync_deadline,
        };
        let sessions = self.members.values().filter_map(Member::deadline);
        sessions.chain(self.invited.values().copied()).chain(round).min()
    }

    pub(in crate::groups) fn handle_timeout(&mut self, turn: &mut Turn<'_>) {
        let (now, count_before) = (turn.now(), self.members.len());
        self.invited.retain(|_, lapses| *lapses > now);
        self.expel(turn, "its session timed out", |member| {
            member.deadline().is_some_and(|deadline| deadline <= now)
        });
        if self.sync_deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.expel(turn, "it did not sync within the rebalance timeout", |m| m.owes_sync);
        }
        self.after_departures(turn, count_before);
    }

    /// Removes the members that pass the test.
    pub(super) fn expel(&mut self, turn: &mut Turn<'_>, why: &str, test: impl Fn(&Member) -> bool) {
        for (id, mut member) in self.members.extract_if(.., |_, member| test(member)) {
            tracing::info!("group {:?} drops member {id:?}: {why}", turn.group);
            member.dismiss(turn, &Str::default(), ErrorCode::UNKNOWN_MEMBER_ID);
        }
    }

    pub(super) fn remove(&mut self, turn: &mut Turn<'_>, id: &Str) {
        if let Some(mut member) = self.members.remove(id) {
            member.dismiss(turn, &Str::default(), ErrorCode::UNKNOWN_MEMBER_ID);
        }
    }

    pub(super) fn after_departures(&mut self, turn: &mut Turn<'_>, count_before: usize) {
        match self.members.len() < count_before {
            true => self.rebalance(turn),
            false => self.end_round_if_ready(turn),
        }
    }
}
