//! The groups as an operator sees them: who is in each, and how far behind it is.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kafka_proto::messages::consumer_protocol::{Assignment, PROTOCOL_TYPE};
use kafka_proto::{Message, Str};

use super::group::{Group, Kind};
use super::{Catalog, Groups};
use crate::coordinator::Shard;
use crate::{Broker, Topic};

/// A group at one moment.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct GroupView {
    /// Its id.
    pub name: String,
    /// By Kafka's names: `Stable`, `Empty`, `PreparingRebalance` and so on.
    pub state: &'static str,
    /// `classic`, or `consumer` for that of KIP-848.
    pub protocol: &'static str,
    /// What its members are, such as `consumer` or `connect`. Empty if it only stores offsets.
    pub protocol_type: String,
    /// In order of id.
    pub members: Vec<MemberView>,
    /// Each partition that it has an offset in or that a member holds, in order.
    pub offsets: Vec<OffsetView>,
}

/// One member of a group.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct MemberView {
    /// Its member id.
    pub id: String,
    /// Its `group.instance.id`, if it is a static member.
    pub instance_id: Option<String>,
    /// Its `client.id`.
    pub client_id: String,
    /// Where it connects from.
    pub host: String,
    /// The topics and partitions that it holds, in order.
    pub assigned: Vec<(Str, i32)>,
}

/// Where a group stands in one partition.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct OffsetView {
    /// The topic.
    pub topic: Str,
    /// The partition's index.
    pub partition: i32,
    /// The offset that the group has committed, if it has.
    pub committed: Option<i64>,
    /// When that was, in milliseconds since the Unix epoch.
    pub committed_ms: Option<i64>,
    /// The partition's high watermark, or 0 if another node leads it.
    pub end: i64,
    /// From `committed` to `end`, and never negative. It is unknown if another node leads.
    pub lag: Option<i64>,
}

impl GroupView {
    /// Its lag in all partitions together.
    pub fn lag(&self) -> i64 {
        self.offsets.iter().filter_map(|offset| offset.lag).fold(0, i64::saturating_add)
    }
}

impl Broker {
    /// Every group, in order of name. It waits for no commit. Groups that have not been read from
    /// the disk since the start are left out if that takes more than a moment.
    pub async fn groups(self: &Arc<Self>) -> Vec<GroupView> {
        let mut views = Vec::new();
        for shard in self.groups.loaded(self).await {
            // One group at a time, so that heartbeats and commits get the lock in between.
            for id in shard.peek(Groups::ids).unwrap_or_default() {
                views.extend(self.view_in(&shard, &id));
                tokio::task::coop::consume_budget().await;
            }
        }
        views.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        views
    }

    /// Like [`groups`](Self::groups), for one.
    pub async fn group(self: &Arc<Self>, name: &str) -> Option<GroupView> {
        let id = Str::from(name);
        self.groups.loaded(self).await.iter().find_map(|shard| self.view_in(shard, &id))
    }

    fn view_in(&self, shard: &Shard<Groups>, id: &Str) -> Option<GroupView> {
        let copy = |group: &Group| (group.roster(self, id), group.offsets.in_force());
        let (mut view, stored) = shard.peek(|groups| groups.groups.get(id).map(copy))??;

        let held = view.members.iter().flat_map(|member| &member.assigned);
        let mut places: BTreeMap<_, _> = held.map(|place| (place.clone(), None)).collect();
        places.extend(stored.into_iter().map(|(place, value)| (place, Some(value))));
        let mut found: Option<Arc<Topic>> = None;
        let offsets = places.into_iter().filter_map(|((name, partition), value)| {
            found = found.take().filter(|last| last.name() == &*name).or_else(|| self.topic(&name));
            let topic = found.as_ref()?;
            let led = Some(topic.any_partition(partition).ok()?).filter(|it| it.is_led_here());
            let end = led.map(|led| led.log().offsets().high_watermark);
            let value = value.filter(|value| value.is_for(topic.id()) && value.offset >= 0);
            let (committed, committed_ms) = value.map(|v| (v.offset, v.commit_ms)).unzip();
            let lag = committed.zip(end).map(|(committed, end)| (end - committed).max(0));
            let end = end.unwrap_or(0);
            Some(OffsetView { topic: name, partition, committed, committed_ms, end, lag })
        });
        view.offsets = offsets.collect();
        Some(view)
    }
}

impl Group {
    /// Its view, but for the offsets.
    fn roster(&self, catalog: &dyn Catalog, id: &Str) -> GroupView {
        let (state, protocol, protocol_type, members) = match &self.kind {
            Kind::Classic(classic) => {
                let are_consumers = &**classic.protocol_type() == PROTOCOL_TYPE;
                let members = classic.describe().members.into_iter().map(|member| {
                    let assignment = Assignment::decode_versioned(&member.member_assignment);
                    let topics = assignment.ok().filter(|_| are_consumers).into_iter();
                    let topics = topics.flat_map(|(_, assignment)| assignment.assigned_partitions);
                    MemberView::new(
                        catalog,
                        [&member.member_id, &member.client_id, &member.client_host],
                        member.group_instance_id.as_ref(),
                        topics.map(|topic| (topic.topic, topic.partitions)),
                    )
                });
                (classic.state(), "classic", &**classic.protocol_type(), members.collect())
            }
            Kind::Consumer(consumer) => {
                let members = consumer.describe(catalog).members.into_iter().map(|member| {
                    let topics = member.assignment.topic_partitions.into_iter();
                    MemberView::new(
                        catalog,
                        [&member.member_id, &member.client_id, &member.client_host],
                        member.instance_id.as_ref(),
                        topics.map(|topic| (topic.topic_name, topic.partitions)),
                    )
                });
                (consumer.state(), "consumer", PROTOCOL_TYPE, members.collect())
            }
        };
        let (name, protocol_type) = (id.to_string(), protocol_type.to_owned());
        GroupView { name, state, protocol, protocol_type, members, offsets: Vec::new() }
    }
}

impl MemberView {
    fn new(
        catalog: &dyn Catalog,
        names: [&Str; 3],
        instance_id: Option<&Str>,
        topics: impl Iterator<Item = (Str, Vec<i32>)>,
    ) -> Self {
        let [id, client_id, host] = names.map(Str::to_string);
        // A classic group's leader may assign anything, any number of times.
        let mut assigned = BTreeSet::new();
        for (topic, partitions) in topics {
            let existing = 0..catalog.find(&topic).map_or(0, |(_, count)| count);
            let real = partitions.into_iter().filter(|index| existing.contains(index));
            assigned.extend(real.map(|index| (topic.clone(), index)));
        }
        let instance_id = instance_id.map(Str::to_string);
        Self { id, instance_id, client_id, host, assigned: assigned.into_iter().collect() }
    }
}
