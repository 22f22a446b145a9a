//! The round of joins that leads from one generation to the next.

use std::time::Duration;

use bytes::Bytes;
use kafka_proto::{ErrorCode, Str};

use super::{Classic, Phase, vote};
use crate::groups::{Reply, Turn, millis};

/// How long at least a round is put off when nobody has come to lead it.
const MIN_EXTENSION: Duration = Duration::from_secs(1);

impl Classic {
    /// Starts a round unless one is under way, and ends it if nobody is missing.
    pub(super) fn rebalance(&mut self, turn: &mut Turn<'_>) {
        let (now, timeout) = (turn.now(), self.rebalance_timeout());
        match self.phase {
            Phase::Empty if self.members.is_empty() => return,
            Phase::Empty => {
                let delay = millis(turn.settings.initial_rebalance_delay_ms);
                let latest = Some(now + delay.max(timeout));
                self.phase = Phase::Joining { deadline: now + delay, latest };
            }
            Phase::Joining { .. } => {}
            Phase::Syncing | Phase::Stable => {
                for (id, member) in &mut self.members {
                    member.owes_sync = false;
                    if member.parked_sync.is_some() {
                        member.dismiss(turn, id, ErrorCode::REBALANCE_IN_PROGRESS);
                    }
                }
                self.sync_deadline = None;
                self.phase = Phase::Joining { deadline: now + timeout, latest: None };
            }
        }
        self.end_round_if_ready(turn);
    }

    /// A newcomer to the first round suggests that more are on their way.
    pub(super) fn wait_for_more(&mut self, turn: &Turn<'_>) {
        if let Phase::Joining { deadline, latest: Some(latest) } = &mut self.phase {
            *deadline =
                (turn.now() + millis(turn.settings.initial_rebalance_delay_ms)).min(*latest);
        }
    }

    pub(super) fn end_round_if_ready(&mut self, turn: &mut Turn<'_>) {
        let Phase::Joining { deadline, latest } = self.phase else { return };
        let all_are_here = latest.is_none()
            && self.invited.is_empty()
            && self.members.values().all(|member| member.parked_join.is_some());
        if all_are_here || self.members.is_empty() || deadline <= turn.now() {
            self.end_round(turn);
        }
    }

    fn end_round(&mut self, turn: &mut Turn<'_>) {
        // Static members keep their place until their sessions end.
        self.expel(turn, "it did not join again within the rebalance timeout", |member| {
            member.parked_join.is_none() && member.instance_id.is_none()
        });
        let has_joined = |id: &&Str| self.members.get(*id).is_some_and(|m| m.parked_join.is_some());
        let leader = self.leader.iter().chain(self.members.keys()).find(has_joined).cloned();
        if leader.is_none() && self.has_members() {
            let deadline = turn.now() + self.rebalance_timeout().max(MIN_EXTENSION);
            self.phase = Phase::Joining { deadline, latest: None };
            return;
        }
        self.leader = leader;
        self.generation = self.generation.checked_add(1).unwrap_or(1);
        self.protocol = vote(self.members.values().map(|member| &member.protocols[..]));
        let (generation, count) = (self.generation, self.members.len());
        tracing::debug!(
            "group {:?} begins generation {generation} with {count} members",
            turn.group
        );
        if self.members.is_empty() {
            return self.write(turn, |_, _| Bytes::new());
        }

        self.phase = Phase::Syncing;
        self.sync_deadline = Some(turn.now() + self.rebalance_timeout());
        let mut joined = Vec::new();
        for (id, member) in &mut self.members {
            member.owes_sync = true;
            if let Some(to) = member.parked_join.take() {
                member.renew_session(turn.now());
                joined.push((id.clone(), to));
            }
        }
        joined.into_iter().for_each(|(id, to)| turn.reply(Reply::Join(to, self.admission(&id))));
    }

    /// Has every member that waits for an answer join again.
    pub(in crate::groups) fn dismiss_waiters(&mut self, turn: &mut Turn<'_>) {
        for (id, member) in &mut self.members {
            member.dismiss(turn, id, ErrorCode::REBALANCE_IN_PROGRESS);
        }
    }

    fn rebalance_timeout(&self) -> Duration {
        millis(self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0))
    }
}
