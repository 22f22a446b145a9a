//! The swaps that a node asks for: as controller, as leader, and for its own log.

use std::time::Duration;

use cluster::{Claim, LogMarks, Member, NodeId, Policy};

use super::log::Log;
use super::oracle::Event;
use super::world::{ELECTION_WAIT, MAX_LAG, Message, TICK, World};

impl World {
    pub(super) fn tick(&mut self, member: Member) {
        let id = member.node;
        let pause = self.random.u64(TICK / 2..TICK * 3 / 2);
        self.schedule(self.now + pause, Message::Tick(member));
        let is_leaving = self.run_of(id).leaves_by.is_some();
        if self.reaches_store(id) {
            self.renew(member, is_leaving);
            self.tell(id);
        }
        self.control(id);
        self.speak_for_log(id);
        self.produce(id);
        self.sync(id);
        self.fetch(id);
        self.judge_followers(id);
        if is_leaving {
            self.hand_over(id);
        }
    }

    /// The lowest node is the controller, and stale views make several think that they are it.
    pub(super) fn control(&mut self, id: NodeId) {
        let run = self.run_of(id);
        let (state, nodes) = (&run.view.state, &run.view.nodes);
        if !self.scenario.all_control && nodes.0.keys().next() != Some(&id) {
            return;
        }
        let has_waited = run.leaderless_since.is_some_and(|it| self.now - it >= ELECTION_WAIT);
        let review = |allow_unclean| state.review(nodes, Policy { allow_unclean, has_waited });
        if let Some(next) = review(self.scenario.allow_unclean) {
            let is_unclean = self.scenario.allow_unclean && review(false).as_ref() != Some(&next);
            self.propose(id, next, is_unclean);
        }
    }

    fn judge_followers(&mut self, id: NodeId) {
        let now = self.instant();
        let Some((run, log)) = self.replica(id) else { return };
        let Some(leader) = &mut run.leader else { return };
        let marks = LogMarks { high_watermark: log.high_watermark, end: log.end() };
        let max_lag = Duration::from_millis(MAX_LAG);
        if let Some(next) = leader.tick(marks, &run.view.nodes, max_lag, now).cloned() {
            self.propose(id, next, false);
        }
        self.commit(id);
    }

    pub(super) fn speak_for_log(&mut self, id: NodeId) {
        let run = self.run_of(id);
        let (member, state) = (run.member, &run.view.state);
        let next = match &self.node(id).log {
            None => state.without_lost(id),
            Some(Log { failed_in: Some(epoch), .. }) => return self.mend(id, *epoch),
            Some(_) if run.leaves_by.is_some() => None,
            Some(_) if state.leading_member() == Some(member) && run.leader.is_none() => {
                Some(state.with_new_epoch())
            }
            Some(log) if log.synced < log.end() && self.scenario.syncs => None,
            Some(log) => state.with_claim(Claim { member, position: log.position() }),
        };
        if let Some(next) = next {
            self.propose(id, next, false);
        }
    }

    /// Under `disk` it has vouched for nothing that it will lose, and may mend at any time.
    fn mend(&mut self, id: NodeId, failed_in: i32) {
        let syncs = self.scenario.syncs;
        let state = &self.run_of(id).view.state;
        let next = state.before_mending(id, if syncs { -1 } else { failed_in });
        let may_mend = if syncs { self.random.bool() } else { next.is_none() };
        if let Some(next) = next {
            self.propose(id, next, false);
        }
        if may_mend && !self.is_beyond_mending(id) {
            let log = self.node_mut(id).log.as_mut().unwrap();
            log.cut(log.synced);
            log.failed_in = None;
            let run = self.run_mut(id);
            run.spent_epoch = run.view.state.epoch;
            self.note(Event::LogMended);
        }
    }

    /// Whether the node is in sync with a failed log, whose unsynced records may be committed.
    pub(super) fn is_beyond_mending(&self, id: NodeId) -> bool {
        let node = self.node(id);
        let is_at_risk = |log: &Log| log.failed_in.is_some() && log.end() > log.synced;
        !self.scenario.syncs
            && node.log.as_ref().is_some_and(is_at_risk)
            && node.run.as_ref().is_some_and(|run| run.view.state.in_sync(id).is_some())
    }

    fn hand_over(&mut self, id: NodeId) {
        let (now, nodes) = (self.now, &self.view_of_nodes(id).nodes);
        let is_late = self.run_of(id).leaves_by.is_some_and(|deadline| deadline <= now);
        let next = self.replica(id).and_then(|(run, log)| {
            log.synced = log.end();
            run.view.state.handed_over(run.member, log.position(), log.high_watermark, nodes)
        });
        match next {
            Some(next) if !is_late => self.propose(id, next, false),
            _ => {
                trace!(self, "{id} stops");
                self.kill(id);
                if self.reaches_store(id) {
                    self.end_lease(id);
                }
            }
        }
    }
}
