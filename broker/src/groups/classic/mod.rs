//! The classic protocol, in which the broker gathers the members and one of them assigns the work.
//!
//! ```text
//!         first join            all have joined          the leader's sync
//! Empty ─────────────▶ Joining ─────────────────▶ Syncing ─────────────────▶ Stable
//!   ▲                   │  ▲                         │                          │
//!   └── nobody is left ─┘  └─ a member comes, goes or changes ──────────────────┘
//! ```
//!
//! The group is stored whole when it becomes stable or empty. A restart in between goes back to
//! the last of those, and members that have moved on are told to join again.

mod join;
mod member;
mod rebalance;
mod session;
mod sync;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Instant;

use bytes::Bytes;
use kafka_proto::messages::consumer_protocol::{PROTOCOL_TYPE, Subscription};
use kafka_proto::messages::describe_groups::{ResponseGroup, ResponseMember};
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::{ErrorCode, Message, Str};

pub(super) use self::join::refuse_join;
pub(super) use self::member::{MAX_PROTOCOLS, Member, shares_protocol, vote};
pub(super) use self::sync::refuse_sync;
use super::Turn;
use super::record::{Change, ClassicMemberValue, ClassicValue};

/// The most that a group's members may weigh, and their assignments too. All go in one record.
pub(super) const MAX_GROUP_BYTES: usize = 32 << 20;

#[derive(Debug, Default)]
pub(super) struct Classic {
    phase: Phase,
    generation: i32,
    /// Empty if the group has never had a member.
    protocol_type: Str,
    protocol: Option<Str>,
    leader: Option<Str>,
    members: BTreeMap<Str, Member>,
    /// Member ids that have been handed out but not used yet, and when each lapses (KIP-394).
    invited: HashMap<Str, Instant>,
    /// When members that have joined this generation but not asked for their share are removed.
    sync_deadline: Option<Instant>,
    /// When the group was last stored.
    stored_ms: Option<i64>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Phase {
    #[default]
    Empty,
    Joining {
        deadline: Instant,
        /// Set in an empty group's first round. That cannot know who is to come, so it lasts to
        /// its deadline, which each newcomer puts off up to this.
        latest: Option<Instant>,
    },
    Syncing,
    Stable,
}

impl Classic {
    /// Makes the group stable or empty. Members that it has already keep what is not stored.
    pub(super) fn apply(&mut self, value: ClassicValue) {
        let (mut before, protocol) = (std::mem::take(&mut self.members), value.protocol.clone());
        for stored in value.members {
            let id = stored.member_id.clone();
            let mut member = before.remove(&id).unwrap_or_default();
            member.apply(stored, protocol.clone().unwrap_or_default());
            self.members.insert(id, member);
        }
        self.phase = if self.members.is_empty() { Phase::Empty } else { Phase::Stable };
        self.generation = value.generation;
        self.protocol_type = value.protocol_type;
        self.protocol = value.protocol;
        self.leader = value.leader;
        self.stored_ms = Some(value.since_ms);
    }

    /// Stores the group with these assignments, which makes it stable or empty.
    fn write(&mut self, turn: &mut Turn<'_>, assignment_of: impl Fn(&Str, &Member) -> Bytes) {
        let members = self.members.iter().map(|(id, member)| ClassicMemberValue {
            member_id: id.clone(),
            instance_id: member.instance_id.clone(),
            client_id: member.client_id.clone(),
            client_host: member.client_host.clone(),
            rebalance_timeout_ms: member.rebalance_timeout_ms,
            session_timeout_ms: member.session_timeout_ms,
            subscription: self.metadata_of(member),
            assignment: assignment_of(id, member),
        });
        let value = ClassicValue {
            protocol_type: self.protocol_type.clone(),
            generation: self.generation,
            protocol: self.protocol.clone(),
            leader: self.leader.clone(),
            since_ms: turn.step.now.wall_ms,
            members: members.collect(),
        };
        turn.store(Change::Classic(Some(value.clone())));
        self.apply(value);
    }

    /// Gives members back the protocols that a record has no room for.
    pub(super) fn restore_protocols(&mut self, mut all: HashMap<Str, Vec<RequestProtocol>>) {
        for (id, member) in &mut self.members {
            if let Some(protocols) = all.remove(id) {
                member.protocols = protocols;
            }
        }
    }

    pub(super) fn is_stored(&self) -> bool {
        self.stored_ms.is_some()
    }

    /// When the group last became stable or empty, or -1.
    pub(super) fn since_ms(&self) -> i64 {
        self.stored_ms.unwrap_or(-1)
    }

    pub(super) fn generation(&self) -> i32 {
        self.generation
    }

    pub(super) fn members(&self) -> &BTreeMap<Str, Member> {
        &self.members
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// Whether the members are, for instance, workers of Kafka Connect.
    pub(super) fn has_other_than_consumers(&self) -> bool {
        self.has_members() && self.protocol_type != PROTOCOL_TYPE
    }

    pub(super) fn is_rebalancing(&self) -> bool {
        matches!(self.phase, Phase::Joining { .. } | Phase::Syncing)
    }

    pub(super) fn protocol_type(&self) -> &Str {
        &self.protocol_type
    }

    pub(super) fn protocol(&self) -> Option<&str> {
        self.protocol.as_deref()
    }

    pub(super) fn state(&self) -> &'static str {
        match self.phase {
            Phase::Empty => "Empty",
            Phase::Joining { .. } => "PreparingRebalance",
            Phase::Syncing => "CompletingRebalance",
            Phase::Stable => "Stable",
        }
    }

    /// `None` if the members' metadata is not that of consumers.
    pub(super) fn subscribed_topics(&self) -> Option<HashSet<Str>> {
        if self.has_other_than_consumers() {
            return None;
        }
        let mut topics = HashSet::new();
        for member in self.members.values() {
            // Every version starts as the first does, and some clients get the rest wrong.
            let mut metadata = self.metadata_of(member);
            let unversioned = (metadata.len() >= 2).then(|| metadata.split_off(2))?;
            topics.extend(Subscription::decode(&unversioned, 0).ok()?.topics);
        }
        Some(topics)
    }

    pub(super) fn describe(&self) -> ResponseGroup {
        let is_stable = self.phase == Phase::Stable;
        let members = self.members.iter().map(|(id, member)| {
            let entry = ResponseMember::default()
                .member_id(id)
                .group_instance_id(member.instance_id.clone())
                .client_id(&member.client_id)
                .client_host(&member.client_host);
            match is_stable {
                true => entry
                    .member_metadata(self.metadata_of(member))
                    .member_assignment(member.assignment.clone()),
                false => entry,
            }
        });
        ResponseGroup::default()
            .group_state(self.state())
            .protocol_type(&self.protocol_type)
            .protocol_data(self.protocol.clone().filter(|_| is_stable).unwrap_or_default())
            .members(members)
    }

    /// What the member sent for the group's protocol, or if it lacks that, for its first.
    pub(super) fn metadata_of(&self, member: &Member) -> Bytes {
        let chosen = member.protocols.iter().find(|own| Some(&own.name) == self.protocol.as_ref());
        chosen.or(member.protocols.first()).map(|own| own.metadata.clone()).unwrap_or_default()
    }

    fn holder_of(&self, instance_id: &Str) -> Option<&Str> {
        let holds = |member: &Member| member.instance_id.as_ref() == Some(instance_id);
        self.members.iter().find_map(|(id, member)| holds(member).then_some(id))
    }

    /// The member, unless another has taken its instance id over.
    fn identify(&mut self, id: &Str, instance_id: Option<&Str>) -> Result<&mut Member, ErrorCode> {
        if let Some(instance_id) = instance_id
            && self.holder_of(instance_id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)? != id
        {
            return Err(ErrorCode::FENCED_INSTANCE_ID);
        }
        self.members.get_mut(id).ok_or(ErrorCode::UNKNOWN_MEMBER_ID)
    }

    /// Like [`identify`](Self::identify), for a member that must know the present generation.
    fn identify_in(
        &mut self,
        generation: i32,
        id: &Str,
        instance_id: Option<&Str>,
    ) -> Result<&mut Member, ErrorCode> {
        let is_current = generation == self.generation;
        let member = self.identify(id, instance_id)?;
        if is_current { Ok(member) } else { Err(ErrorCode::ILLEGAL_GENERATION) }
    }
}
