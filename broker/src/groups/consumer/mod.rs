//! The consumer protocol (KIP-848), in which the broker assigns the partitions.
//!
//! There is no moment at which the whole group stops. Three things follow one another:
//!
//! 1. The group's *epoch* rises when its members, their subscriptions or their topics change.
//! 2. An assignor computes each member's *target* for that epoch.
//! 3. Each member moves its *holding* towards its target at its own pace, heartbeat by heartbeat.
//!    It first gives up what it must, and gets a partition only once nobody else holds it.

mod assignors;
mod classic_members;
mod conversion;
mod heartbeat;
mod holding;
mod request;
mod session;
mod target;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use kafka_proto::messages::consumer_group_describe::{self as describe, ResponseGroup};
use kafka_proto::messages::consumer_group_heartbeat::TopicPartitions;
use kafka_proto::{Str, TopicId};

pub(crate) use self::heartbeat::Pace;
use self::holding::Holding;
pub(crate) use self::request::check_heartbeat;
use super::record::{Change, ConsumerChange, Profile};
use super::{Catalog, Turn};

/// A topic's id and a partition's index.
type Partition = (TopicId, i32);

/// As in Kafka, which keeps 0 for a member that is joining.
const FIRST_EPOCH: i32 = 1;

#[derive(Debug)]
pub(super) struct Consumer {
    epoch: i32,
    topics_hash: i64,
    /// The epoch that `targets` are for.
    target_epoch: i32,
    /// When the targets were computed, or the last member left.
    target_ms: i64,
    members: BTreeMap<Str, Member>,
    targets: BTreeMap<Str, BTreeSet<Partition>>,
    /// The topics that each regular expression matches.
    patterns: BTreeMap<Str, Vec<Str>>,
    /// The version of the catalog that the hash and the patterns were last checked against.
    catalog_seen: Option<u64>,
    /// The group's own, for members that have come from the log. A heartbeat brings its own.
    pub(super) session_timeout_ms: Option<i32>,
}

#[derive(Debug, Default)]
struct Member {
    profile: Profile,
    holding: Holding,
    expires_at: Option<Instant>,
    /// When it is removed unless it has done its part in a rebalance.
    must_act_by: Option<Instant>,
}

impl Default for Consumer {
    fn default() -> Self {
        Self {
            epoch: FIRST_EPOCH,
            topics_hash: 0,
            target_epoch: FIRST_EPOCH,
            target_ms: 0,
            members: BTreeMap::new(),
            targets: BTreeMap::new(),
            patterns: BTreeMap::new(),
            catalog_seen: None,
            session_timeout_ms: None,
        }
    }
}

impl Consumer {
    pub(super) fn apply(&mut self, change: ConsumerChange) {
        match change {
            ConsumerChange::Epoch(Some(value)) => {
                (self.epoch, self.topics_hash) = (value.epoch, value.topics_hash);
            }
            ConsumerChange::Epoch(None) | ConsumerChange::NoTopicList => {}
            ConsumerChange::Profile(id, Some(profile)) => {
                self.members.entry(id).or_default().profile = profile;
            }
            ConsumerChange::Profile(id, None) => drop(self.members.remove(&id)),
            ConsumerChange::TargetEpoch(value) => {
                (self.target_epoch, self.target_ms) =
                    value.map_or((-1, 0), |value| (value.epoch, value.written_ms));
            }
            ConsumerChange::Target(id, Some(value)) => {
                self.targets.insert(id, flatten(&value.partitions).collect());
            }
            ConsumerChange::Target(id, None) => drop(self.targets.remove(&id)),
            ConsumerChange::Holding(id, Some(value)) => {
                self.members.entry(id).or_default().holding = Holding::from(value);
            }
            ConsumerChange::Holding(id, None) => {
                self.members.entry(id).and_modify(|member| member.holding = Holding::default());
            }
            ConsumerChange::Pattern(text, Some(value)) => {
                self.patterns.insert(text, value.topics);
            }
            ConsumerChange::Pattern(text, None) => drop(self.patterns.remove(&text)),
        }
    }

    fn write(&mut self, turn: &mut Turn<'_>, change: ConsumerChange) {
        turn.store(Change::Consumer(change.clone()));
        self.apply(change);
    }

    /// What removes the group, in the order that Kafka insists on when it loads them.
    pub(super) fn tombstones(&self) -> impl Iterator<Item = ConsumerChange> {
        let members = self.members.keys().cloned();
        (members.clone().map(|id| ConsumerChange::Holding(id, None)))
            .chain(self.targets.keys().map(|id| ConsumerChange::Target(id.clone(), None)))
            .chain([ConsumerChange::TargetEpoch(None)])
            .chain(members.map(|id| ConsumerChange::Profile(id, None)))
            .chain(self.patterns.keys().map(|text| ConsumerChange::Pattern(text.clone(), None)))
            .chain([ConsumerChange::NoTopicList, ConsumerChange::Epoch(None)])
    }

    pub(super) fn has_members(&self) -> bool {
        !self.members.is_empty()
    }

    /// For a group without members, when the last one left.
    pub(super) fn since_ms(&self) -> i64 {
        self.target_ms
    }

    /// With repeats.
    pub(super) fn subscribed_topics(&self) -> impl Iterator<Item = &Str> {
        self.members.values().flat_map(|member| self.topics_of(member))
    }

    fn topics_of<'a>(&'a self, member: &'a Member) -> impl Iterator<Item = &'a Str> {
        let matched = member.profile.pattern.as_ref().and_then(|text| self.patterns.get(text));
        member.profile.topics.iter().chain(matched.into_iter().flatten())
    }

    pub(super) fn state(&self) -> &'static str {
        let has_arrived = |member: &Member| member.holding.has_reached(self.target_epoch);
        if self.members.is_empty() {
            "Empty"
        } else if self.target_epoch < self.epoch {
            "Assigning"
        } else if self.members.values().all(has_arrived) {
            "Stable"
        } else {
            "Reconciling"
        }
    }

    pub(super) fn describe(&self, catalog: &dyn Catalog) -> ResponseGroup {
        let named = |topics: Vec<TopicPartitions>| {
            describe::Assignment::default().topic_partitions(topics.into_iter().filter_map(
                |topic| {
                    let entry = describe::TopicPartitions::default().topic_id(topic.topic_id);
                    Some(
                        entry
                            .topic_name(catalog.name_of(topic.topic_id)?)
                            .partitions(topic.partitions),
                    )
                },
            ))
        };
        let members = self.members.iter().map(|(id, Member { profile, holding, .. })| {
            describe::ResponseMember::default()
                .member_id(id)
                .instance_id(profile.instance_id.clone())
                .rack_id(profile.rack_id.clone())
                .member_epoch(holding.epoch)
                .client_id(&profile.client_id)
                .client_host(&profile.client_host)
                .subscribed_topic_names(&profile.topics)
                .subscribed_topic_regex(profile.pattern.clone())
                .assignment(named(by_topic(holding.held().collect::<BTreeSet<_>>())))
                .target_assignment(named(by_topic(self.targets.get(id).into_iter().flatten())))
                .member_type(i8::from(profile.classic.is_none()))
        });
        ResponseGroup::default()
            .group_state(self.state())
            .group_epoch(self.epoch)
            .assignment_epoch(self.target_epoch)
            .assignor_name(self.assignor().name())
            .members(members)
    }
}

fn flatten(topics: &[TopicPartitions]) -> impl Iterator<Item = Partition> {
    topics.iter().flat_map(|topic| topic.partitions.iter().map(|&index| (topic.topic_id, index)))
}

/// The partitions must be in order.
fn by_topic<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<TopicPartitions> {
    let mut topics: Vec<TopicPartitions> = Vec::new();
    for &(id, index) in partitions {
        match topics.last_mut() {
            Some(topic) if topic.topic_id == id => topic.partitions.push(index),
            _ => topics.push(TopicPartitions::default().topic_id(id).partitions([index])),
        }
    }
    topics
}
