//! A machine, and the process that runs on it.

use std::rc::Rc;

use cluster::{Leader, Member, NodeId};

use super::log::Log;
use super::oracle::Damage;
use super::store::View;
use super::world::{Message, Time, World};

#[derive(Debug, Default)]
pub(super) struct Node {
    pub(super) log: Option<Log>,
    pub(super) run: Option<Run>,
    /// That of its latest run.
    pub(super) incarnation: i64,
    pub(super) renewed_at: Time,
    pub(super) paused_until: Time,
    pub(super) cut_from_store_until: Time,
    pub(super) cut_from_peers_until: Time,
    /// What its disk has suffered since it was last in sync. Only the oracle knows.
    pub(super) damage: Option<Damage>,
}

#[derive(Debug)]
pub(super) struct Run {
    pub(super) member: Member,
    pub(super) view: Rc<View>,
    /// The view before, from which it may have read the nodes just before it reads the state.
    pub(super) earlier_view: Rc<View>,
    pub(super) leader: Option<Leader>,
    /// The last epoch that it must not lead in again.
    pub(super) spent_epoch: i32,
    /// The serial of the fetch whose answer it awaits, and when it gives up.
    pub(super) fetch: Option<(u64, Time)>,
    pub(super) leaderless_since: Option<Time>,
    /// It is shutting down, and will stop by then whether or not it has handed over.
    pub(super) leaves_by: Option<Time>,
}

impl World {
    pub(super) fn start(&mut self, id: NodeId) {
        if self.node(id).run.is_some() || !self.reaches_store(id) {
            return;
        }
        let node = self.node_mut(id);
        node.incarnation += 1;
        node.paused_until = 0;
        if let Some(log) = &mut node.log {
            // Its checkpoint of the high watermark may be of any age.
            (log.synced, log.high_watermark, log.failed_in) = (log.end(), 0, None);
        }
        let member = Member { node: id, incarnation: node.incarnation };
        self.renew(member, false);
        let (view, earlier_view) = (Rc::clone(&self.store), Rc::clone(&self.store));
        let (leader, fetch, leaderless_since, leaves_by) = Default::default();
        self.node_mut(id).run = Some(Run {
            member,
            view,
            earlier_view,
            leader,
            spent_epoch: -1,
            fetch,
            leaderless_since,
            leaves_by,
        });
        self.take_role(id);
        self.send(Message::Tick(member));
    }

    pub(super) fn hear(&mut self, id: NodeId, view: Rc<View>) {
        let run = self.run_mut(id);
        if view.revision <= run.view.revision {
            return;
        }
        let before = std::mem::replace(&mut run.view, Rc::clone(&view));
        run.earlier_view = Rc::clone(&before);
        if view.state.epoch != before.state.epoch {
            (run.leader, run.fetch) = (None, None);
        }
        if view.state_revision != before.state_revision {
            self.take_role(id);
        }
        self.control(id);
        self.speak_for_log(id);
        self.fetch(id);
    }

    /// Makes or deletes its log, and leads or not, as its view of the state says.
    pub(super) fn take_role(&mut self, id: NodeId) {
        let (now, instant) = (self.now, self.instant());
        let node = self.node_mut(id);
        let run = node.run.as_mut().unwrap();
        let state = &run.view.state;
        run.leaderless_since = state.leader.is_none().then(|| run.leaderless_since.unwrap_or(now));
        if !state.replicas.contains(&id) {
            node.log = None;
        } else if state.in_sync(id).is_none_or(|member| member == run.member) {
            node.log.get_or_insert_default();
        }
        let Some(log) = node.log.as_ref().filter(|log| log.failed_in.is_none()) else { return };
        if state.leading_member() != Some(run.member) || run.leaves_by.is_some() {
            assert!(run.leader.is_none(), "the leader changed within an epoch");
        } else if let Some(leader) = &mut run.leader {
            leader.update(state.clone(), log.end());
        } else if state.epoch > run.spent_epoch {
            run.leader = Some(Leader::new(state.clone(), log.end(), instant));
            self.judge_new_leader(id);
        }
        self.commit(id);
    }

    /// A view to take the nodes from.
    pub(super) fn view_of_nodes(&mut self, id: NodeId) -> Rc<View> {
        let is_torn = self.is_stormy() && self.random.u8(..4) == 0;
        let run = self.run_of(id);
        Rc::clone(if is_torn { &run.earlier_view } else { &run.view })
    }

    pub(super) fn run_of(&self, id: NodeId) -> &Run {
        self.node(id).run.as_ref().unwrap()
    }

    pub(super) fn run_mut(&mut self, id: NodeId) -> &mut Run {
        self.node_mut(id).run.as_mut().unwrap()
    }

    /// The process and its log, if that can be used.
    pub(super) fn replica(&mut self, id: NodeId) -> Option<(&mut Run, &mut Log)> {
        let node = self.node_mut(id);
        Some((node.run.as_mut()?, node.log.as_mut().filter(|log| log.failed_in.is_none())?))
    }
}
