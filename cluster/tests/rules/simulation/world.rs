//! Time, and the messages that are on their way.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cluster::{Member, NodeId, PartitionState};
use fastrand::Rng;

use super::faults::Scenario;
use super::node::Node;
use super::oracle::{Oracle, Tally};
use super::replication::{Answer, Fetch};
use super::store::{Swap, View, describe};

/// Milliseconds.
pub(super) type Time = u64;

pub(super) const TICK: Time = 100;
pub(super) const FETCH_TIMEOUT: Time = 300;
pub(super) const LEASE: Time = 400;
pub(super) const MAX_LAG: Time = 600;
pub(super) const ELECTION_WAIT: Time = 800;
/// How long the faults go on.
const STORM: Time = 8_000;
/// How long the partition then has to mend.
const CALM: Time = 10_000;

#[derive(Debug)]
pub(super) enum Message {
    Tick(Member),
    Swap(NodeId, Swap),
    News(Member, Rc<View>),
    Fetch(NodeId, Fetch),
    Answer(Fetch, Answer),
    Start(NodeId),
    Fault,
    /// The store looks at the leases, and after the storm the oracle looks at the outcome.
    Round,
}

pub(super) struct World {
    pub(super) random: Rng,
    pub(super) is_traced: bool,
    pub(super) now: Time,
    pub(super) scenario: Scenario,
    pub(super) store: Rc<View>,
    pub(super) nodes: Vec<Node>,
    pub(super) oracle: Oracle,
    origin: Instant,
    queue: BTreeMap<(Time, u64), Message>,
    serial: u64,
}

impl World {
    pub(super) fn new(seed: u64, is_traced: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let scenario = Scenario::choose(&mut random);
        let nodes = (0..scenario.nodes).map(|_| Node::default()).collect();
        let (now, store, oracle, queue, serial) = Default::default();
        let origin = Instant::now();
        Self { random, is_traced, now, scenario, store, nodes, oracle, origin, queue, serial }
    }

    pub(super) fn run(mut self) -> Tally {
        trace!(self, "{:?}", self.scenario);
        self.ids().for_each(|id| self.start(id));
        let replicas = self.some_nodes(self.scenario.replicas);
        let state = PartitionState::first(&replicas, &self.store.nodes).unwrap();
        self.change(|view| (view.state, view.state_revision) = (state, view.revision));
        self.schedule(TICK, Message::Fault);
        self.schedule(TICK, Message::Round);
        while !self.oracle.is_satisfied {
            let ((time, _), message) = self.queue.pop_first().unwrap();
            self.now = time;
            assert!(time < STORM + CALM, "it never mended: {}", describe(&self.store.state));
            self.deliver(message);
            self.judge_in_sync();
        }
        self.oracle.tally
    }

    fn deliver(&mut self, message: Message) {
        let addressee = match &message {
            Message::Tick(member) | Message::News(member, _) => Some(*member),
            Message::Answer(fetch, _) => Some(fetch.from),
            Message::Fetch(node, _) => {
                Some(Member { node: *node, incarnation: self.node(*node).incarnation })
            }
            _ => None,
        };
        if let Some(member) = addressee {
            let node = self.node(member.node);
            if node.run.as_ref().is_none_or(|run| run.member != member) {
                return;
            }
            if node.paused_until > self.now {
                let resumed = node.paused_until + self.random.u64(..10);
                return self.schedule(resumed, message);
            }
        }
        match message {
            Message::Tick(member) => self.tick(member),
            Message::Swap(from, swap) => self.swap(from, swap),
            Message::News(member, view) => self.hear(member.node, view),
            Message::Fetch(id, fetch) => self.answer(id, fetch),
            Message::Answer(fetch, answer) => self.take_answer(fetch, answer),
            Message::Start(id) => self.start(id),
            Message::Fault => self.strike(),
            Message::Round => self.round(),
        }
    }

    fn round(&mut self) {
        self.schedule(self.now + TICK, Message::Round);
        for id in self.ids() {
            if self.node(id).renewed_at + LEASE < self.now {
                self.end_lease(id);
            }
        }
        if !self.is_stormy() {
            self.ids().for_each(|id| self.start(id));
            self.judge_outcome();
        }
    }

    pub(super) fn is_stormy(&self) -> bool {
        self.now < STORM
    }

    /// During the storm some messages are lost, and some are so slow that others overtake them.
    pub(super) fn send(&mut self, message: Message) {
        let is_unlucky = self.is_stormy() && self.random.u8(..100) < self.scenario.mishap_percent;
        if is_unlucky && !matches!(message, Message::Tick(_)) && self.random.u8(..3) == 0 {
            return;
        }
        let delay = self.random.u64(1..if is_unlucky { 4 * LEASE } else { 15 });
        self.schedule(self.now + delay, message);
    }

    pub(super) fn schedule(&mut self, time: Time, message: Message) {
        let serial = self.serials(1);
        self.queue.insert((time, serial), message);
    }

    pub(super) fn are_connected(&self, one: NodeId, other: NodeId) -> bool {
        // Those that are cut off can reach each other.
        let is_cut = |id| self.node(id).cut_from_peers_until > self.now;
        is_cut(one) == is_cut(other)
    }

    /// The first of some numbers that have not been used.
    pub(super) fn serials(&mut self, count: u64) -> u64 {
        self.serial += count;
        self.serial - count
    }

    pub(super) fn instant(&self) -> Instant {
        self.origin + Duration::from_millis(self.now)
    }

    pub(super) fn ids(&self) -> Range<NodeId> {
        0..self.nodes.len() as NodeId
    }

    pub(super) fn some_nodes(&mut self, count: usize) -> Vec<NodeId> {
        let mut ids: Vec<_> = self.ids().collect();
        self.random.shuffle(&mut ids);
        ids[..count].to_vec()
    }

    pub(super) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    pub(super) fn node_mut(&mut self, id: NodeId) -> &mut Node {
        &mut self.nodes[id as usize]
    }
}
