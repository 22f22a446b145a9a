//! The state machine on its own, with a log in memory and time that moves only when told to.

mod assignment;
mod classic;
mod consumer;
mod mixed;
mod offsets;
mod records;
mod static_members;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::messages::consumer_group_heartbeat::TopicPartitions;
use kafka_proto::messages::join_group::RequestProtocol;
use kafka_proto::messages::leave_group::RequestMember;
use kafka_proto::messages::offset_fetch::{RequestGroup, RequestTopic};
use kafka_proto::messages::sync_group::RequestAssignment;
use kafka_proto::messages::{
    ConsumerGroupHeartbeatRequest, ConsumerGroupHeartbeatResponse, HeartbeatRequest,
    JoinGroupRequest, JoinGroupResponse, SyncGroupRequest, SyncGroupResponse, common,
    consumer_protocol,
};
use kafka_proto::record::{Outcome, Producer};
use kafka_proto::{ErrorCode, Message, Str, TopicId};
use tokio::sync::oneshot::Receiver;

use super::*;
use crate::coordinator::Now;

const G: Str = Str::from_static("g");
const SESSION: Duration = Duration::from_secs(10);
const REBALANCE: Duration = Duration::from_secs(60);
const CONSUMER_SESSION: Duration = Duration::from_secs(45);
const TICK: Duration = Duration::from_millis(1);

#[derive(Default)]
struct Topics {
    all: BTreeMap<Str, (TopicId, i32)>,
    version: u64,
}

impl Topics {
    /// Creates or grows a topic.
    fn set(&mut self, name: &str, partitions: i32) {
        self.version += 1;
        let id = TopicId::from_bytes(u128::from(self.version).to_be_bytes());
        self.all.entry(name.into()).or_insert((id, 0)).1 = partitions;
    }

    fn remove(&mut self, name: &str) {
        self.version += 1;
        self.all.remove(name);
    }
}

impl Catalog for Topics {
    fn version(&self) -> u64 {
        self.version
    }

    fn find(&self, name: &str) -> Option<(TopicId, i32)> {
        self.all.get(name).copied()
    }

    fn name_of(&self, id: TopicId) -> Option<Str> {
        self.all.iter().find(|(_, topic)| topic.0 == id).map(|(name, _)| name.clone())
    }

    fn names(&self) -> Vec<Str> {
        self.all.keys().cloned().collect()
    }
}

enum Entry {
    Record(Bytes, Option<Bytes>, Option<i64>),
    Marker(i64, Outcome),
}

/// Stands in for the shell. It has the topic `t`, of four partitions.
struct Bench {
    groups: Groups,
    topics: Topics,
    log: Vec<Entry>,
    now: Now,
    calls: u128,
}

impl Bench {
    fn new() -> Self {
        Self::with(&[])
    }

    fn with(settings: &[(&str, &str)]) -> Self {
        let mut bench = Self {
            groups: Groups::new(&Settings::new(settings.iter().copied()).unwrap()),
            topics: Topics::default(),
            log: Vec::new(),
            now: Now { instant: Instant::now(), wall_ms: 1_700_000_000_000 },
            calls: 0,
        };
        bench.topics.set("t", 4);
        bench.restart();
        bench
    }

    fn run<T>(&mut self, work: impl FnOnce(&mut Groups, &mut Step<Groups>, &Topics) -> T) -> T {
        let mut step = Step::new(self.now);
        let result = work(&mut self.groups, &mut step, &self.topics);
        let transaction = step.transaction.map(|producer| producer.id);
        let records = step.records.into_iter().map(Result::unwrap);
        self.log.extend(records.map(|(key, value)| Entry::Record(key, value, transaction)));
        step.effects.into_iter().for_each(Reply::send);
        result
    }

    /// Lets time pass, and handles each timeout at its moment.
    fn wait(&mut self, time: Duration) {
        let end = self.now.instant + time;
        loop {
            let due = self.groups.poll_timeout().filter(|&due| due <= end);
            let next = due.unwrap_or(end).max(self.now.instant);
            self.now.wall_ms += (next - self.now.instant).as_millis() as i64;
            self.now.instant = next;
            if due.is_none() {
                return;
            }
            self.run(|groups, step, _| groups.handle_timeout(step));
        }
    }

    fn restart(&mut self) {
        self.restart_after(Duration::ZERO);
    }

    fn restart_after(&mut self, unattended: Duration) {
        self.groups = Groups::new(&self.groups.settings);
        for entry in &self.log {
            match entry {
                Entry::Marker(id, outcome) => self.groups.apply_marker(*id, *outcome),
                Entry::Record(key, value, transaction) => {
                    let record = Groups::decode(key, value.as_ref()).unwrap();
                    record.into_iter().for_each(|record| self.groups.apply(record, *transaction));
                }
            }
        }
        self.run(|groups, step, _| groups.resume(unattended, step));
        self.wait(Duration::ZERO);
    }

    /// Keeps only the last record of each key. The log must have no transactions.
    fn compact(&mut self, keep_tombstones: bool) {
        let mut seen = HashSet::new();
        self.log.reverse();
        self.log.retain(|entry| {
            let Entry::Record(key, value, None) = entry else { panic!("a transaction") };
            seen.insert(key.clone()) && (keep_tombstones || value.is_some())
        });
        self.log.reverse();
    }

    fn caller(&mut self, version: i16) -> Caller {
        self.calls += 1;
        let nonce = uuid::Uuid::from_u128(self.calls);
        Caller { client_id: "client".into(), host: "/127.0.0.1".into(), version, nonce }
    }

    /// The group's kind and state.
    fn state(&self) -> String {
        let listed = self.groups.list().into_iter().find(|group| group.group_id == G);
        listed.map_or("gone".into(), |group| format!("{} {}", group.group_type, group.group_state))
    }

    fn join_at(&mut self, version: i16, request: JoinGroupRequest) -> Receiver<JoinGroupResponse> {
        let caller = self.caller(version);
        self.run(|groups, step, topics| groups.join(step, topics, &caller, request))
    }

    /// Joins in a version that needs no invitation.
    fn join(&mut self, member_id: &str) -> Receiver<JoinGroupResponse> {
        self.join_at(3, join_request(member_id))
    }

    fn sync(
        &mut self,
        member: &JoinGroupResponse,
        shares: &[(&Str, Bytes)],
    ) -> Receiver<SyncGroupResponse> {
        let shares = shares.iter().map(|(id, share)| {
            RequestAssignment::default().member_id(*id).assignment(share.clone())
        });
        let request = SyncGroupRequest::default().group_id(G).member_id(&member.member_id);
        let request = request.generation_id(member.generation_id).assignments(shares);
        self.run(|groups, step, topics| groups.sync(step, topics, request))
    }

    fn heartbeat_as(
        &mut self,
        member: &JoinGroupResponse,
        instance_id: Option<&str>,
    ) -> Result<(), ErrorCode> {
        let request = HeartbeatRequest::default().group_id(G).member_id(&member.member_id);
        let request = request.generation_id(member.generation_id);
        let request = request.group_instance_id(instance_id.map(Str::from));
        self.run(|groups, step, topics| groups.heartbeat(step, topics, &request))
    }

    fn heartbeat(&mut self, member: &JoinGroupResponse) -> Result<(), ErrorCode> {
        self.heartbeat_as(member, None)
    }

    fn leave(&mut self, member_id: &str, instance_id: Option<&str>) -> Result<(), ErrorCode> {
        let member = RequestMember::default().member_id(member_id);
        let member = member.group_instance_id(instance_id.map(Str::from));
        self.run(|groups, step, topics| groups.leave(step, topics, &G, &[member]))[0]
    }

    /// A leader and a follower that have joined generation 2, and not synced.
    fn joined_pair(&mut self, requests: [JoinGroupRequest; 2]) -> [JoinGroupResponse; 2] {
        let [first, second] = requests;
        let alone = answer(self.join_at(3, first.clone()));
        let follower = self.join_at(3, second);
        let leader = self.join_at(3, first.member_id(alone.member_id));
        [answer(leader), answer(follower)]
    }

    /// The leader has partitions 0 and 1, and the follower 2 and 3.
    fn stable_pair_of(&mut self, requests: [JoinGroupRequest; 2]) -> [JoinGroupResponse; 2] {
        let [a, b] = self.joined_pair(requests);
        answer(self.sync(&a, &[(&a.member_id, share(&[0, 1])), (&b.member_id, share(&[2, 3]))]));
        answer(self.sync(&b, &[]));
        [a, b]
    }

    fn stable_pair(&mut self) -> [JoinGroupResponse; 2] {
        self.stable_pair_of([join_request(""), join_request("")])
    }

    fn beat(
        &mut self,
        request: ConsumerGroupHeartbeatRequest,
    ) -> Result<ConsumerGroupHeartbeatResponse, ErrorCode> {
        let caller = self.caller(1);
        let session_timeout_ms = CONSUMER_SESSION.as_millis() as i32;
        let pace = Pace { heartbeat_interval_ms: 5000, session_timeout_ms };
        let answer = check_heartbeat(&request, 1).and_then(|()| {
            self.run(|groups, step, all| {
                groups.consumer_heartbeat(step, all, &caller, pace, request)
            })
        });
        answer.map_err(|refusal| refusal.code())
    }

    /// The epoch and the partition numbers that a heartbeat brings.
    fn told(&mut self, request: ConsumerGroupHeartbeatRequest) -> (i32, Option<Vec<i32>>) {
        let response = self.beat(request).unwrap();
        let topics = response.assignment.map(|assignment| assignment.topic_partitions);
        let numbers =
            topics.map(|all| all.into_iter().flat_map(|topic| topic.partitions).collect());
        (response.member_epoch, numbers)
    }

    /// A heartbeat that says which partitions of `t` the member has.
    fn owning(&self, member_id: &str, epoch: i32, owned: &[i32]) -> ConsumerGroupHeartbeatRequest {
        let topic = TopicPartitions::default().topic_id(self.topics.all["t"].0);
        staying(member_id, epoch).topic_partitions([topic.partitions(owned.to_vec())])
    }

    /// Commits in a partition of `t`.
    fn commit_as(
        &mut self,
        by: Committer,
        transaction: Option<i64>,
        partition: i32,
        offset: i64,
    ) -> Result<(), ErrorCode> {
        let offsets = vec![self.new_offset("t", partition, offset)];
        self.run(|groups, step, _| {
            step.transaction = transaction.map(|id| Producer { id, epoch: 0 });
            groups.commit(step, Commit { group_id: G, by, retention_ms: -1, offsets })?[0]
        })
    }

    fn new_offset(&self, topic: &str, partition: i32, offset: i64) -> NewOffset {
        let (topic_id, metadata) = (self.topics.all[topic].0, Str::default());
        NewOffset { topic: topic.into(), topic_id, partition, offset, leader_epoch: -1, metadata }
    }

    /// Commits in partition 0 of `t`.
    fn commit(&mut self, member_id: &str, epoch: i32, offset: i64) -> Result<(), ErrorCode> {
        self.commit_as(committer(member_id, epoch), None, 0, offset)
    }

    fn fetch(&self, topic: &str, require_stable: bool) -> Result<i64, ErrorCode> {
        let topic = RequestTopic::default().name(topic).partition_indexes([0]);
        let request = RequestGroup::default().group_id(G).topics([topic]);
        let entry = &self.groups.fetch(&self.topics, &request, require_stable)?[0].partitions[0];
        entry.error_code.into_result().map(|()| entry.committed_offset)
    }

    /// The offset in partition 0 of `t`.
    fn offset(&self) -> i64 {
        self.fetch("t", false).unwrap()
    }
}

#[track_caller]
fn answer<T>(mut receiver: Receiver<T>) -> T {
    receiver.try_recv().expect("the request is still parked")
}

fn committer(member_id: &str, epoch: i32) -> Committer {
    Committer { member_id: member_id.into(), instance_id: None, epoch, knows_epochs: true }
}

fn in_t(partitions: &[i32]) -> [common::TopicPartitions; 1] {
    [common::TopicPartitions::default().topic("t").partitions(partitions.to_vec())]
}

/// A subscription to `t`.
fn protocol(name: &str, owned: &[i32]) -> RequestProtocol {
    let subscription = consumer_protocol::Subscription::default().topics(["t"]);
    let metadata = subscription.owned_partitions(in_t(owned)).to_versioned_bytes(1).unwrap();
    RequestProtocol::default().name(name).metadata(metadata)
}

fn share(partitions: &[i32]) -> Bytes {
    let assignment = consumer_protocol::Assignment::default();
    assignment.assigned_partitions(in_t(partitions)).to_versioned_bytes(1).unwrap()
}

fn join_request(member_id: &str) -> JoinGroupRequest {
    JoinGroupRequest::default()
        .group_id(G)
        .member_id(member_id)
        .session_timeout_ms(SESSION.as_millis() as i32)
        .rebalance_timeout_ms(REBALANCE.as_millis() as i32)
        .protocol_type("consumer")
        .protocols([protocol("range", &[])])
}

fn staying(member_id: &str, epoch: i32) -> ConsumerGroupHeartbeatRequest {
    ConsumerGroupHeartbeatRequest::default().group_id(G).member_id(member_id).member_epoch(epoch)
}

fn joining(member_id: &str) -> ConsumerGroupHeartbeatRequest {
    let request = staying(member_id, 0).rebalance_timeout_ms(REBALANCE.as_millis() as i32);
    request.subscribed_topic_names(["t"]).topic_partitions(Vec::new())
}
