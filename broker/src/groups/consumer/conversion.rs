//! Turning a classic group into a consumer group while its members work, and back.

use std::collections::{BTreeSet, HashMap};

use kafka_proto::messages::consumer_protocol::{Assignment, PROTOCOL_TYPE, Subscription};
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::{Message, Str};

use super::classic_members::resolve;
use super::heartbeat::weight;
use super::holding::Holding;
use super::{Consumer, FIRST_EPOCH, Member, Partition, by_topic};
use crate::Refusal;
use crate::error::refuse;
use crate::groups::classic::{self, Classic, vote};
use crate::groups::record::{
    ClassicMemberValue, ClassicProfile, ClassicValue, ConsumerChange, EpochValue, Profile,
    TargetEpochValue, TargetValue,
};
use crate::groups::{Catalog, Turn};

impl Consumer {
    /// The records of a consumer group in which the classic group's members have what they have.
    pub(in crate::groups) fn succeeding(
        classic: &Classic,
        catalog: &dyn Catalog,
        turn: &Turn<'_>,
    ) -> Result<Vec<ConsumerChange>, Refusal> {
        let (group, most) = (turn.group, turn.settings.consumer_group_max_size);
        if classic.has_other_than_consumers() {
            refuse!(
                GROUP_ID_NOT_FOUND,
                "the members of the classic group {group} are not consumers"
            );
        }
        if classic.members().len() > most {
            refuse!(GROUP_ID_NOT_FOUND, "the classic group {group} has more than {most} members");
        }
        let epoch = match classic.has_members() {
            true => classic.generation().max(FIRST_EPOCH),
            false => FIRST_EPOCH,
        };
        let written_ms = turn.step.now.wall_ms;
        let mut changes = vec![
            ConsumerChange::Epoch(Some(EpochValue { epoch, topics_hash: 0 })),
            ConsumerChange::TargetEpoch(Some(TargetEpochValue { epoch, written_ms })),
        ];
        for (id, member) in classic.members() {
            let Some((profile, partitions)) = read_member(classic, member, catalog) else {
                refuse!(
                    GROUP_ID_NOT_FOUND,
                    "the classic group {group} cannot change its protocol while it has members, \
                     because they use an assignor with data of its own; stop them all first"
                );
            };
            let target = TargetValue { partitions: by_topic(&partitions) };
            let assigned = partitions.into_iter().map(|partition| (partition, epoch)).collect();
            let holding = Holding { epoch, previous_epoch: epoch, assigned, ..Holding::default() };
            changes.extend([
                ConsumerChange::Profile(id.clone(), Some(profile)),
                ConsumerChange::Target(id.clone(), Some(target)),
                ConsumerChange::Holding(id.clone(), Some(holding.to_value())),
            ]);
        }
        Ok(changes)
    }

    /// The classic group that this one can become, and all of each member's protocols. Every member
    /// must be classic, and in one epoch, or those behind would be told that they have lost their
    /// partitions. The group has no leader, so it begins with a rebalance.
    pub(in crate::groups) fn as_classic(
        &self,
        catalog: &dyn Catalog,
        turn: &Turn<'_>,
    ) -> Option<(ClassicValue, HashMap<Str, Vec<RequestProtocol>>)> {
        let generation = self.members.values().next()?.holding.epoch;
        let is_ready = |m: &Member| m.profile.classic.is_some() && m.holding.epoch == generation;
        if !self.members.values().all(is_ready) || self.members.len() > turn.settings.group_max_size
        {
            return None;
        }
        let weights = self.members.iter().map(|(id, member)| weight(id, &member.profile));
        if weights.sum::<usize>() > classic::MAX_GROUP_BYTES {
            return None;
        }
        let protocol = vote(self.classic_protocols())?;
        let members = self.members.iter().map(|(id, member)| {
            let profile = &member.profile;
            let chosen = member.protocols().iter().find(|own| own.name == protocol)?;
            Some(ClassicMemberValue {
                member_id: id.clone(),
                instance_id: profile.instance_id.clone(),
                client_id: profile.client_id.clone(),
                client_host: profile.client_host.clone(),
                rebalance_timeout_ms: profile.rebalance_timeout_ms,
                session_timeout_ms: profile.classic.as_ref()?.session_timeout_ms,
                subscription: chosen.metadata.clone(),
                assignment: member.encode(catalog, BTreeSet::from_iter(member.holding.held())),
            })
        });
        let value = ClassicValue {
            members: members.collect::<Option<_>>()?,
            protocol_type: PROTOCOL_TYPE.into(),
            generation,
            protocol: Some(protocol),
            leader: None,
            since_ms: turn.step.now.wall_ms,
        };
        let protocols = self.members.iter().map(|(id, m)| (id.clone(), m.protocols().to_vec()));
        Some((value, protocols.collect()))
    }
}

/// `None` if there is more to the member's subscription or assignment than topics and partitions.
fn read_member(
    classic: &Classic,
    member: &classic::Member,
    catalog: &dyn Catalog,
) -> Option<(Profile, BTreeSet<Partition>)> {
    let (_, mut subscription) =
        Subscription::decode_versioned(&classic.metadata_of(member)).ok()?;
    let assignment = match member.assignment.is_empty() {
        true => Assignment::default(),
        false => Assignment::decode_versioned(&member.assignment).ok()?.1,
    };
    // librdkafka copies a sticky member's own data into its assignment, and never reads it there.
    let needs_data = classic.protocol() != Some("cooperative-sticky");
    if needs_data && assignment.user_data.is_some_and(|data| !data.is_empty()) {
        return None;
    }
    subscription.topics.sort_unstable();
    let (session_timeout_ms, protocols) = (member.session_timeout_ms, member.protocols.clone());
    let profile = Profile {
        instance_id: member.instance_id.clone(),
        rack_id: subscription.rack_id,
        client_id: member.client_id.clone(),
        client_host: member.client_host.clone(),
        topics: subscription.topics,
        rebalance_timeout_ms: member.rebalance_timeout_ms,
        classic: Some(ClassicProfile { session_timeout_ms, protocols }),
        ..Profile::default()
    };
    Some((profile, resolve(catalog, &assignment.assigned_partitions)))
}
