//! Who counts as a member of a consumer group, and for how long.

use std::time::{Duration, Instant};

use kafka_proto::{ErrorCode, Str};

use super::holding::Progress;
use super::{Consumer, Member};
use crate::Refusal;
use crate::error::refuse;
use crate::groups::record::{ConsumerChange, EpochValue, TargetEpochValue};
use crate::groups::{Commit, NewOffset, Turn, millis};

impl Consumer {
    pub(super) fn holder_of(&self, instance_id: &Str) -> Option<(&Str, &Member)> {
        self.members.iter().find(|(_, m)| m.profile.instance_id.as_ref() == Some(instance_id))
    }

    /// The member, unless another has taken its instance id over.
    pub(super) fn identify(&self, id: &Str, instance_id: Option<&Str>) -> Result<&Member, Refusal> {
        let found = match instance_id {
            Some(instance_id) => self.holder_of(instance_id),
            None => self.members.get_key_value(id),
        };
        match found {
            Some((holder, member)) if holder == id => Ok(member),
            Some((holder, _)) => {
                refuse!(FENCED_INSTANCE_ID, "member {holder} has this instance id")
            }
            None => refuse!(UNKNOWN_MEMBER_ID, "{id} is not a member of the group"),
        }
    }

    /// A commit may have been on its way while a heartbeat raised the member's epoch. It is good if
    /// the member has had its partitions all along (KIP-1251).
    pub(in crate::groups) fn admit_commit(
        &self,
        Commit { by, offsets, .. }: &Commit,
        in_transaction: bool,
    ) -> Result<(), ErrorCode> {
        let member = self.members.get(&by.member_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if !in_transaction && !by.knows_epochs && member.profile.classic.is_none() {
            return Err(ErrorCode::UNSUPPORTED_VERSION);
        }
        let holding = &member.holding;
        let was_held = |new: &NewOffset| {
            holding.since(&(new.topic_id, new.partition)).is_some_and(|since| since <= by.epoch)
        };
        if by.epoch == holding.epoch || (by.epoch < holding.epoch && offsets.iter().all(was_held)) {
            Ok(())
        } else if in_transaction {
            Err(ErrorCode::ILLEGAL_GENERATION)
        } else {
            Err(member.wrong_epoch())
        }
    }

    /// Anyone may read the offsets, but one who claims to be a member must be up to date.
    pub(in crate::groups) fn admit_fetch(
        &self,
        id: Option<&Str>,
        epoch: i32,
    ) -> Result<(), ErrorCode> {
        if id.is_none() && epoch < 0 {
            return Ok(());
        }
        let member = id.and_then(|id| self.members.get(id)).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)?;
        if epoch == member.holding.epoch { Ok(()) } else { Err(member.wrong_epoch()) }
    }

    /// Starts the sessions of members that have come from the log.
    pub(in crate::groups) fn resume(&mut self, turn: &Turn<'_>, unattended: Duration) {
        let usual_ms = self.session_timeout_ms.unwrap_or(turn.settings.consumer_session_ms);
        let after = |ms| turn.now() + millis(ms).saturating_sub(unattended);
        for Member { profile, holding, expires_at, must_act_by } in self.members.values_mut() {
            let own = profile.classic.as_ref().map(|classic| classic.session_timeout_ms);
            *expires_at = Some(after(own.unwrap_or(usual_ms)));
            let is_revoking = holding.progress == Progress::Revoking && holding.epoch >= 0;
            *must_act_by = is_revoking.then(|| after(profile.rebalance_timeout_ms));
        }
    }

    pub(in crate::groups) fn next_deadline(&self) -> Option<Instant> {
        self.members
            .values()
            .flat_map(|member| [member.expires_at, member.must_act_by])
            .flatten()
            .min()
    }

    pub(in crate::groups) fn handle_timeout(&mut self, turn: &mut Turn<'_>) {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|at| at <= turn.now());
        let mut late = Vec::new();
        for (id, member) in &self.members {
            let why = match (is_due(member.expires_at), is_due(member.must_act_by)) {
                (true, _) => "its session timed out",
                (_, true) => "it did not do its part within its rebalance timeout",
                _ => continue,
            };
            tracing::info!("group {:?} drops member {id:?}: {why}", turn.group);
            late.push(id.clone());
        }
        self.remove(turn, &late);
    }

    /// Frees the members' partitions. The next heartbeat finds new owners for them.
    pub(super) fn remove(&mut self, turn: &mut Turn<'_>, ids: &[Str]) {
        if ids.is_empty() {
            return;
        }
        ids.iter().for_each(|id| self.erase(turn, id));
        self.drop_unused_patterns(turn);
        let value =
            EpochValue { epoch: self.epoch.saturating_add(1), topics_hash: self.topics_hash };
        self.write(turn, ConsumerChange::Epoch(Some(value)));
        if self.members.is_empty() {
            // There is nothing to assign. The time says when the offsets begin to age.
            let (epoch, written_ms) = (self.epoch, turn.step.now.wall_ms);
            self.write(
                turn,
                ConsumerChange::TargetEpoch(Some(TargetEpochValue { epoch, written_ms })),
            );
        }
    }

    /// Removes a member's records, in the order that Kafka insists on when it loads them.
    pub(super) fn erase(&mut self, turn: &mut Turn<'_>, id: &Str) {
        self.write(turn, ConsumerChange::Holding(id.clone(), None));
        self.write(turn, ConsumerChange::Target(id.clone(), None));
        self.write(turn, ConsumerChange::Profile(id.clone(), None));
    }
}

impl Member {
    fn wrong_epoch(&self) -> ErrorCode {
        match self.profile.classic {
            Some(_) => ErrorCode::ILLEGAL_GENERATION,
            None => ErrorCode::STALE_MEMBER_EPOCH,
        }
    }
}
