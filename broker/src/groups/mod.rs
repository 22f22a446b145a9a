//! Consumer groups and their offsets.
//!
//! [`Groups`] is the state machine of one partition of `__consumer_offsets`. A group has offsets,
//! and members that run by one of two protocols: the [`classic`] one, in which a member computes
//! the assignment, or the [`consumer`] one (KIP-848), in which the broker does.

mod admin;
mod catalog;
mod classic;
mod consumer;
mod group;
mod membership;
mod offsets;
mod record;
mod service;
mod standalone;
#[cfg(test)]
mod tests;
mod view;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::messages::{JoinGroupResponse, SyncGroupResponse};
use kafka_proto::record::Outcome;
use kafka_proto::{DecodeError, EncodeError, Str, TopicId};
use tokio::sync::oneshot;

pub(crate) use self::catalog::Catalog;
pub(crate) use self::consumer::{Pace, check_heartbeat};
use self::group::{Group, Kind};
pub(crate) use self::offsets::{Commit, Committer, NewOffset};
use self::record::{Change, Record};
pub(crate) use self::service::check_settings;
pub use self::view::{GroupView, MemberView, OffsetView};
use crate::cluster::Tombstone;
use crate::coordinator::{Machine, Shard, Step};
use crate::{Broker, Settings};

/// The groups of one shard.
pub(crate) struct Groups {
    settings: Settings,
    groups: HashMap<Str, Group>,
    /// Each group's next deadline.
    alarms: BTreeSet<(Instant, Str)>,
    /// When to look for offsets that have expired. It is unset until the replay is over.
    next_sweep: Option<Instant>,
    /// The groups in which each producer's open transaction has offsets.
    in_transaction: HashMap<i64, BTreeSet<Str>>,
    /// Topics that the replay has brought offsets in, and that were deleted while no node had it.
    deleted: HashSet<(Str, TopicId)>,
}

/// Who a request is from.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    pub(crate) client_id: Str,
    pub(crate) host: Str,
    pub(crate) version: i16,
    /// Never seen before, in case the caller needs a member id.
    pub(crate) nonce: uuid::Uuid,
}

/// The answer to a request that may have had to wait for other members.
#[derive(Debug)]
pub(crate) enum Reply {
    Join(oneshot::Sender<JoinGroupResponse>, JoinGroupResponse),
    Sync(oneshot::Sender<SyncGroupResponse>, SyncGroupResponse),
}

impl Reply {
    fn send(self) {
        // The client may have gone. Its session will run out.
        match self {
            Self::Join(to, response) => drop(to.send(response)),
            Self::Sync(to, response) => drop(to.send(response)),
        }
    }
}

/// One group's part in a step.
struct Turn<'a> {
    group: &'a Str,
    settings: &'a Settings,
    step: &'a mut Step<Groups>,
}

impl Turn<'_> {
    fn now(&self) -> Instant {
        self.step.now.instant
    }

    /// Has a change appended. The caller applies it.
    fn store(&mut self, change: Change) {
        self.step.records.push(Record { group: self.group.clone(), change }.encode());
    }

    fn reply(&mut self, reply: Reply) {
        self.step.effects.push(reply);
    }
}

impl Groups {
    /// Works on a group if it exists, and then sets its alarm.
    fn visit<T>(
        &mut self,
        step: &mut Step<Self>,
        id: &Str,
        work: impl FnOnce(&mut Group, &mut Turn<'_>) -> T,
    ) -> Option<T> {
        let group = self.groups.get_mut(id)?;
        let result = work(group, &mut Turn { group: id, settings: &self.settings, step });
        let alarm = group.next_deadline();
        if alarm != group.alarm {
            if let Some(old) = std::mem::replace(&mut group.alarm, alarm) {
                self.alarms.remove(&(old, id.clone()));
            }
            self.alarms.extend(alarm.map(|alarm| (alarm, id.clone())));
        }
        Some(result)
    }

    fn create(&mut self, id: &Str) -> &mut Group {
        self.groups.entry(id.clone()).or_default()
    }

    fn ids(&self) -> Vec<Str> {
        self.groups.keys().cloned().collect()
    }

    fn schedule_sweep(&mut self, now: Instant) {
        // Ten years stand in for more, which an `Instant` may not hold.
        let interval_ms = self.settings.offsets_retention_check_interval_ms.min(315_360_000_000);
        self.next_sweep = Some(now + Duration::from_millis(interval_ms));
    }
}

impl Machine for Groups {
    const TOPIC: &'static str = "__consumer_offsets";
    type Record = Record;
    type Effect = Reply;

    fn layout(settings: &Settings) -> (i32, BTreeMap<String, String>) {
        let segment_bytes = settings.offsets_segment_bytes.to_string();
        let own = [("compression.type", "producer".to_owned()), ("segment.bytes", segment_bytes)];
        (settings.offsets_partitions, own.map(|(name, value)| (name.to_owned(), value)).into())
    }

    fn new(settings: &Settings) -> Self {
        Self {
            settings: settings.clone(),
            groups: HashMap::new(),
            alarms: BTreeSet::new(),
            next_sweep: None,
            in_transaction: HashMap::new(),
            deleted: HashSet::new(),
        }
    }

    fn blank() -> Record {
        Record { group: Str::default(), change: Change::Offset((Str::default(), -1), None) }
    }

    fn encode(record: &Record) -> Result<(Bytes, Option<Bytes>), EncodeError> {
        record.encode()
    }

    fn decode(key: &Bytes, value: Option<&Bytes>) -> Result<Option<Record>, DecodeError> {
        Record::decode(key, value)
    }

    fn apply(&mut self, Record { group, change }: Record, transaction: Option<i64>) {
        self.create(&group).apply(change, transaction);
        if let Some(producer_id) = transaction {
            self.in_transaction.entry(producer_id).or_default().insert(group);
        }
    }

    fn apply_marker(&mut self, producer_id: i64, outcome: Outcome) {
        for id in self.in_transaction.remove(&producer_id).unwrap_or_default() {
            if let Some(group) = self.groups.get_mut(&id) {
                group.offsets.end_transaction(producer_id, outcome);
            }
        }
    }

    fn configure(&mut self, broker: &Broker) {
        for (id, group) in &mut self.groups {
            if let Kind::Consumer(consumer) = &mut group.kind {
                consumer.session_timeout_ms = Some(broker.pace_of(id).session_timeout_ms);
            }
        }
        if broker.cluster().is_some() {
            self.deleted = self.groups.values().flat_map(|group| group.offsets.topics()).collect();
            self.deleted.retain(|&(_, id)| Tombstone::exists(&broker.metadata, id));
        }
    }

    fn resume(&mut self, unattended: Duration, step: &mut Step<Self>) {
        self.groups.retain(|_, group| !group.is_vacant());
        for (name, id) in std::mem::take(&mut self.deleted) {
            self.forget_topic(step, &name, id);
        }
        for id in self.ids() {
            self.visit(step, &id, |group, turn| group.resume(unattended, turn));
        }
        // Not at once: after a long outage, groups get a chance to come back to their offsets.
        self.schedule_sweep(step.now.instant);
    }

    fn poll_timeout(&self) -> Option<Instant> {
        let sweep = self.next_sweep.filter(|_| !self.groups.is_empty());
        self.alarms.first().map(|&(alarm, _)| alarm).into_iter().chain(sweep).min()
    }

    fn handle_timeout(&mut self, step: &mut Step<Self>) {
        let now = step.now.instant;
        while let Some((_, id)) = self.alarms.first().filter(|(alarm, _)| *alarm <= now).cloned() {
            self.visit(step, &id, Group::handle_timeout);
        }
        if self.next_sweep.is_some_and(|sweep| sweep <= now) {
            self.sweep(step);
            self.schedule_sweep(now);
        }
    }

    fn perform(_: &Arc<Broker>, _: &Shard<Self>, reply: Reply) {
        reply.send();
    }
}

/// A client's timeout. A negative one has run out already.
fn millis(ms: i32) -> Duration {
    Duration::from_millis(ms.try_into().unwrap_or(0))
}
