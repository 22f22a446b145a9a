//! ConsumerGroupHeartbeat: joining, staying and leaving.

use std::collections::BTreeSet;

use kafka_proto::messages::consumer_group_heartbeat::{Assignment, JOIN_EPOCH, STATIC_LEAVE_EPOCH};
use kafka_proto::messages::{ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse};
use kafka_proto::{Str, Uuid};

use super::holding::{Holding, Progress};
use super::{Consumer, Member, Partition, by_topic, flatten};
use crate::Refusal;
use crate::error::refuse;
use crate::groups::record::{ConsumerChange, Profile, TargetValue};
use crate::groups::{Caller, Catalog, Turn, millis};

const MAX_MEMBER_BYTES: usize = 4 << 20;
const MAX_GROUP_BYTES: usize = 256 << 20;

/// How often a group's members call, and how long they may fail to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Pace {
    pub(crate) heartbeat_interval_ms: i32,
    pub(crate) session_timeout_ms: i32,
}

impl Consumer {
    pub(in crate::groups) fn heartbeat(
        &mut self,
        turn: &mut Turn<'_>,
        catalog: &dyn Catalog,
        caller: &Caller,
        pace: Pace,
        mut request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, Refusal> {
        let (mut id, epoch) = (request.member_id.clone(), request.member_epoch);
        if epoch < JOIN_EPOCH {
            self.identify(&id, request.instance_id.as_ref())?;
            self.leave(turn, &id, epoch);
            return Ok(ConsumerGroupHeartbeatResponse::default().member_id(id).member_epoch(epoch));
        }
        if id.is_empty() {
            id = new_member_id(caller);
        }
        // A member that sends everything has just joined, or has lost track after an error.
        let sends_everything = request.rebalance_timeout_ms != -1
            && request.topic_partitions.is_some()
            && (request.subscribed_topic_names.is_some()
                || request.subscribed_topic_regex.is_some());
        let owned = request.topic_partitions.take().map(|owned| flatten(&owned).collect());

        let predecessor = match epoch {
            JOIN_EPOCH => self.predecessor(&id, request.instance_id.as_ref())?,
            _ => {
                self.identify(&id, request.instance_id.as_ref())?
                    .check_epoch(epoch, owned.as_ref())?;
                id.clone()
            }
        };
        let before = self.members.get(&predecessor).map(|member| member.profile.clone());
        let profile = updated(before.unwrap_or_default(), caller, request);
        let changed = self.enrol(turn, &predecessor, &id, profile)?;
        self.retarget(turn, catalog, changed);

        let before = self.members[&id].holding.clone();
        self.reconcile(turn, &id, owned.as_ref());
        let member = self.members.get_mut(&id).expect("it has been enrolled");
        member.expires_at = Some(turn.now() + millis(pace.session_timeout_ms));
        if member.holding != before {
            let deadline = turn.now() + millis(member.profile.rebalance_timeout_ms);
            member.must_act_by =
                (member.holding.progress == Progress::Revoking).then_some(deadline);
        }

        let Holding { assigned, epoch: member_epoch, .. } = &member.holding;
        let is_news = sends_everything
            || epoch != before.epoch
            || !assigned.keys().eq(before.assigned.keys());
        let assignment = || Assignment::default().topic_partitions(by_topic(assigned.keys()));
        Ok(ConsumerGroupHeartbeatResponse::default()
            .member_epoch(*member_epoch)
            .member_id(id)
            .heartbeat_interval_ms(pace.heartbeat_interval_ms)
            .assignment(is_news.then(assignment)))
    }

    /// The member whose place a joining one takes: its own, unless it is a static member's heir.
    fn predecessor(&self, id: &Str, instance_id: Option<&Str>) -> Result<Str, Refusal> {
        let Some((holder, member)) = instance_id.and_then(|name| self.holder_of(name)) else {
            return Ok(id.clone());
        };
        // A classic member cannot say that it has left for a while.
        let has_left =
            member.holding.epoch == STATIC_LEAVE_EPOCH || member.profile.classic.is_some();
        if holder != id && !has_left {
            refuse!(
                UNRELEASED_INSTANCE_ID,
                "member {holder} has this instance id and has not left"
            );
        }
        Ok(holder.clone())
    }

    /// Makes `id` a member with this profile, and heir to `predecessor` if that is a member. Says
    /// whether the assignor has anything new to go by. A refusal changes nothing.
    pub(super) fn enrol(
        &mut self,
        turn: &mut Turn<'_>,
        predecessor: &Str,
        id: &Str,
        mut profile: Profile,
    ) -> Result<bool, Refusal> {
        profile.topics.sort_unstable();
        profile.topics.dedup();
        let before = self.members.get(predecessor).map(|member| &member.profile);
        if predecessor == id && before == Some(&profile) {
            return Ok(false);
        }
        self.check_room(turn, predecessor, id, &profile)?;
        let blank = Profile::default();
        let before = before.unwrap_or(&blank);
        let changed = (&before.topics, &before.pattern, &before.assignor)
            != (&profile.topics, &profile.pattern, &profile.assignor);

        if predecessor == id {
            self.write(turn, ConsumerChange::Profile(id.clone(), Some(profile)));
            return Ok(changed);
        }
        if self.members.contains_key(id) {
            self.remove(turn, std::slice::from_ref(id));
        }
        let partitions = by_topic(self.targets.get(predecessor).into_iter().flatten());
        let holding = self.members[predecessor].holding.clone();
        let holding = Holding { epoch: JOIN_EPOCH, previous_epoch: JOIN_EPOCH, ..holding };
        self.erase(turn, predecessor);
        self.write(turn, ConsumerChange::Profile(id.clone(), Some(profile)));
        self.write(turn, ConsumerChange::Target(id.clone(), Some(TargetValue { partitions })));
        self.write(turn, ConsumerChange::Holding(id.clone(), Some(holding.to_value())));
        Ok(changed)
    }

    fn check_room(
        &self,
        turn: &Turn<'_>,
        predecessor: &Str,
        id: &Str,
        profile: &Profile,
    ) -> Result<(), Refusal> {
        let most = turn.settings.consumer_group_max_size;
        if self.members.len() >= most && !self.members.contains_key(predecessor) {
            refuse!(
                GROUP_MAX_SIZE_REACHED,
                "the group has {most} members (group.consumer.max.size)"
            );
        }
        let own = weight(id, profile);
        if own > MAX_MEMBER_BYTES {
            refuse!(INVALID_REQUEST, "a subscription may take {MAX_MEMBER_BYTES} bytes, not {own}");
        }
        let others = self.members.iter().filter(|(other, _)| *other != predecessor);
        if own + others.map(|(id, m)| weight(id, &m.profile)).sum::<usize>() > MAX_GROUP_BYTES {
            refuse!(GROUP_MAX_SIZE_REACHED, "a group's members may take {MAX_GROUP_BYTES} bytes");
        }
        Ok(())
    }

    fn leave(&mut self, turn: &mut Turn<'_>, id: &Str, epoch: i32) {
        if epoch != STATIC_LEAVE_EPOCH {
            return self.remove(turn, std::slice::from_ref(id));
        }
        // Its partitions wait for its heir, who owes nothing to the epochs in which it got them.
        let member = self.members.get_mut(id).expect("it has been identified");
        member.must_act_by = None;
        let mut holding = Holding { epoch, ..member.holding.clone() };
        holding.revoking.clear();
        holding.assigned.values_mut().for_each(|since| *since = JOIN_EPOCH);
        self.write(turn, ConsumerChange::Holding(id.clone(), Some(holding.to_value())));
    }
}

impl Member {
    /// A member that is one epoch behind has lost a reply, which is harmless unless it still owns
    /// something that it should not.
    fn check_epoch(&self, epoch: i32, owned: Option<&BTreeSet<Partition>>) -> Result<(), Refusal> {
        let Holding { epoch: current, previous_epoch, assigned, .. } = &self.holding;
        let has_lost_reply = epoch < *current
            && epoch == *previous_epoch
            && owned.is_some_and(|owned| owned.iter().all(|own| assigned.contains_key(own)));
        if epoch != *current && !has_lost_reply {
            refuse!(
                FENCED_MEMBER_EPOCH,
                "the member's epoch is {current}, not {epoch}; it must give up its partitions and \
                 join again"
            );
        }
        Ok(())
    }
}

pub(super) fn new_member_id(caller: &Caller) -> Str {
    Uuid::from_bytes(caller.nonce.into_bytes()).to_string().into()
}

/// A field that the request leaves out has not changed.
fn updated(old: Profile, caller: &Caller, new: ConsumerGroupHeartbeatRequest) -> Profile {
    Profile {
        instance_id: new.instance_id.or(old.instance_id),
        rack_id: new.rack_id.or(old.rack_id),
        client_id: caller.client_id.clone(),
        client_host: caller.host.clone(),
        topics: new.subscribed_topic_names.unwrap_or(old.topics),
        pattern: new.subscribed_topic_regex.or(old.pattern),
        rebalance_timeout_ms: match new.rebalance_timeout_ms {
            -1 => old.rebalance_timeout_ms,
            given => given,
        },
        assignor: new.server_assignor.or(old.assignor),
        classic: None,
    }
}

/// About what a member takes in memory, less its partitions.
pub(super) fn weight(id: &Str, profile: &Profile) -> usize {
    let optional = [&profile.instance_id, &profile.rack_id, &profile.pattern];
    let names =
        optional.into_iter().flatten().chain([id, &profile.client_id]).chain(&profile.topics);
    let protocols = profile.classic.iter().flat_map(|classic| &classic.protocols);
    size_of::<Member>()
        + names.map(|name| size_of::<Str>() + name.len()).sum::<usize>()
        + protocols.map(|own| own.name.len() + own.metadata.len()).sum::<usize>()
}
