//! What goes wrong, and what operators do meanwhile.

use std::rc::Rc;

use cluster::NodeId;
use fastrand::Rng;

use super::oracle::{Damage, Event};
use super::world::{LEASE, Message, Time, World};

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    PowerCut,
    /// Every node loses its power at once.
    Blackout,
    Wipe,
    /// A disk loses records that it had synced, and shows no sign.
    Shorten,
    FailSync,
    ShutDown,
    ShutAllDown,
    Pause,
    CutFromPeers,
    CutFromStore,
    Isolate,
    StoreOutage,
    EndLease,
    Reassign,
    Cancel,
    ElectPreferred,
    ElectAny,
}

const FAULTS: [Fault; 18] = {
    use Fault::*;
    [
        Kill,
        PowerCut,
        Blackout,
        Wipe,
        Shorten,
        FailSync,
        ShutDown,
        ShutAllDown,
        Pause,
        CutFromPeers,
        CutFromStore,
        Isolate,
        StoreOutage,
        EndLease,
        Reassign,
        Cancel,
        ElectPreferred,
        ElectAny,
    ]
};

/// What a seed holds fixed. Each has only some of the faults, since the harsher would otherwise
/// end every schedule before the subtler had had their effect.
#[derive(Debug)]
pub(super) struct Scenario {
    pub(super) nodes: usize,
    pub(super) replicas: usize,
    pub(super) min_in_sync: usize,
    /// `--durability disk`.
    pub(super) syncs: bool,
    pub(super) allow_unclean: bool,
    /// Every node acts as the controller.
    pub(super) all_control: bool,
    pub(super) load_percent: u8,
    pub(super) mishap_percent: u8,
    longest_lull: Time,
    faults: Vec<Fault>,
}

impl Scenario {
    pub(super) fn choose(random: &mut Rng) -> Self {
        let nodes = random.choice([2, 3, 3, 3, 4, 5]).unwrap();
        Self {
            nodes,
            replicas: random.choice([1, 2, 3, 3, 3, 4]).unwrap().min(nodes),
            min_in_sync: random.usize(1..=2),
            syncs: random.bool(),
            allow_unclean: random.u8(..8) == 0,
            all_control: random.u8(..4) == 0,
            load_percent: random.choice([5, 30, 90]).unwrap(),
            mishap_percent: random.choice([0, 3, 10, 30]).unwrap(),
            longest_lull: random.choice([150, 500, 1500]).unwrap(),
            faults: (0..random.usize(1..8)).map(|_| random.choice(FAULTS).unwrap()).collect(),
        }
    }
}

impl World {
    pub(super) fn strike(&mut self) {
        if !self.is_stormy() {
            return;
        }
        let lull = self.random.u64(1..self.scenario.longest_lull);
        self.schedule(self.now + lull, Message::Fault);
        let fault = *self.random.choice(&self.scenario.faults).unwrap();
        let leader = self.store.state.leader.filter(|_| self.random.u8(..3) == 0);
        let victim = leader.unwrap_or(self.random.i32(self.ids()));
        let victims = match fault {
            Fault::Blackout | Fault::ShutAllDown | Fault::StoreOutage => self.ids(),
            _ => victim..victim + 1,
        };
        let until = self.now + self.random.u64(1..5 * LEASE);
        trace!(self, "{fault:?} of {victims:?}, until {until} if it lasts");
        victims.for_each(|id| self.inflict(fault, id, until));
    }

    fn inflict(&mut self, fault: Fault, id: NodeId, until: Time) {
        let node = &mut self.nodes[id as usize];
        match fault {
            Fault::Kill => self.kill(id),
            Fault::PowerCut | Fault::Blackout | Fault::Shorten => {
                if let Some(log) = &mut node.log {
                    let safe = if matches!(fault, Fault::Shorten) { 0 } else { log.synced };
                    let promised = if self.scenario.syncs { log.synced } else { log.end() };
                    let end = self.random.i64(safe..=log.end());
                    if log.cut(end) && end < promised {
                        node.damage = Some(Damage::Shortened);
                        trace!(self, "{id} is left with {end} records");
                    }
                }
                self.kill(id);
            }
            Fault::Wipe => {
                node.log = None;
                node.damage.get_or_insert(Damage::Wiped);
                self.kill(id);
            }
            Fault::FailSync => {
                if let Some((run, log)) = self.replica(id) {
                    (run.leader, run.fetch) = (None, None);
                    log.failed_in = Some(run.view.state.epoch);
                }
            }
            Fault::ShutDown | Fault::ShutAllDown => {
                if let Some(run) = node.run.as_mut().filter(|run| run.leaves_by.is_none()) {
                    (run.leader, run.fetch, run.leaves_by) = (None, None, Some(until));
                }
            }
            Fault::Pause => node.paused_until = until,
            Fault::CutFromPeers => node.cut_from_peers_until = until,
            Fault::CutFromStore | Fault::StoreOutage => node.cut_from_store_until = until,
            Fault::Isolate => {
                (node.cut_from_peers_until, node.cut_from_store_until) = (until, until);
            }
            Fault::EndLease => self.end_lease(id),
            Fault::Reassign | Fault::Cancel | Fault::ElectPreferred | Fault::ElectAny => {
                self.administer(fault, id);
            }
        }
    }

    /// Ends a process, and starts another some time later.
    pub(super) fn kill(&mut self, id: NodeId) {
        let node = &mut self.nodes[id as usize];
        if node.run.take().is_none() {
            return;
        }
        // To have had no time to make a new partition's log is as bad as to have lost it.
        if node.log.is_none() && self.store.state.in_sync(id).is_some() {
            node.damage.get_or_insert(Damage::Wiped);
        }
        // What a failed sync did not save goes with the process.
        if let Some(log) = node.log.as_mut().filter(|log| log.failed_in.is_some())
            && log.cut(log.synced)
            && !self.scenario.syncs
        {
            node.damage = Some(Damage::Shortened);
        }
        let longest = self.random.choice([LEASE / 4, LEASE * 2, LEASE * 6]).unwrap();
        let downtime = self.random.u64(1..longest);
        self.schedule(self.now + downtime, Message::Start(id));
    }

    /// Has a node carry out an operator's request, by what it knows.
    fn administer(&mut self, request: Fault, id: NodeId) {
        let Some(view) = self.node(id).run.as_ref().map(|run| Rc::clone(&run.view)) else { return };
        let (state, nodes) = (&view.state, &self.view_of_nodes(id).nodes);
        let count = self.random.usize(1..=self.nodes.len());
        let (next, event) = match request {
            Fault::Reassign => (state.reassigned(&self.some_nodes(count), nodes).ok(), Event::Move),
            Fault::Cancel => (state.with_move_cancelled(nodes).ok(), Event::Cancellation),
            Fault::ElectPreferred => (state.with_preferred_leader(nodes).ok(), Event::Preference),
            _ => return self.elect_any(id),
        };
        if let Some(next) = next {
            self.note(event);
            self.propose(id, next, false);
        }
    }

    pub(super) fn elect_any(&mut self, id: NodeId) {
        let view = &self.run_of(id).view;
        if let Ok(next) = view.state.with_any_leader(&view.nodes) {
            let is_unclean = !view.state.isr.iter().any(|&member| view.nodes.has(member));
            self.propose(id, next, is_unclean);
        }
    }
}
