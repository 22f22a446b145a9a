//! The guarantees, checked by one who sees every node.
//!
//! A committed record may be lost only by an election without a running member of the in-sync
//! set, and only if that is one of these:
//!
//! - It is unclean, by the topic's setting or an operator's request.
//! - The last replica in sync has lost records unawares, none of them below the floor.
//! - Two of the set are damaged at once, one of them unawares, and the floor is still reached.
//! - Every replica is empty, and the floor had yet to be raised.

use std::collections::BTreeMap;

use cluster::{Claim, Member, NodeId, PartitionState};

use super::log::{Log, Record};
use super::world::World;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Damage {
    Wiped,
    /// It lost records that it had vouched for, and does not know.
    Shortened,
}

macro_rules! events {
    ($($name:ident,)*) => {
        /// Something that the schedules must lead to, or they show little.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
        pub(super) enum Event { $($name,)* }

        impl Event {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

events! {
    Commit, CommitByDeposedLeader, EndWithheld, Truncation, FetchOvertaken, LogMended,
    StaleSwap, UnansweredSwap, Shrink, LaggardDropped, Growth, GrowthByDeadMember,
    Failover, ElectionByClaims, ElectionBySeal, ElectionWithoutAbsentees, UncleanElection,
    DamageSurvived, ShortLogRefused, TailRescued, ExcusedLoss, OperatorNeeded,
    Move, MoveFinished, Cancellation, Preference,
}

pub(super) type Tally = BTreeMap<Event, u64>;

#[derive(Debug, Default)]
pub(super) struct Oracle {
    pub(super) tally: Tally,
    pub(super) is_satisfied: bool,
    committed: Vec<Record>,
    /// What leaders of earlier epochs acknowledge has been given up.
    first_binding_epoch: i32,
    /// Who led in each epoch, and the highest end that it showed to clients.
    reigns: BTreeMap<i32, (Member, i64)>,
}

impl World {
    pub(super) fn note(&mut self, event: Event) {
        *self.oracle.tally.entry(event).or_default() += 1;
    }

    fn note_if(&mut self, happened: bool, event: Event) {
        if happened {
            self.note(event);
        }
    }

    /// Every running member of the in-sync set has every committed record. As the leader is one,
    /// nothing that a deposed leader has acknowledged is missing from its successor.
    pub(super) fn judge_in_sync(&self) {
        let committed = &self.oracle.committed;
        for member in &self.store.state.isr {
            let node = self.node(member.node);
            if node.incarnation != member.incarnation || node.damage.is_some() {
                continue;
            }
            let has_all = |log: &Log| {
                log.starts_with(committed)
                    && (!self.scenario.syncs || log.synced >= committed.len() as i64)
            };
            assert!(
                node.log.as_ref().map_or(committed.is_empty(), has_all),
                "{member:?} is in sync at {:?}, without all of the {} committed records",
                node.log.as_ref().map(Log::position),
                committed.len(),
            );
        }
    }

    pub(super) fn judge_new_leader(&mut self, id: NodeId) {
        let run = self.run_of(id);
        let (member, epoch) = (run.member, run.view.state.epoch);
        trace!(self, "{id} leads in epoch {epoch}");
        let earlier = self.oracle.reigns.insert(epoch, (member, 0));
        assert_eq!(earlier, None, "epoch {epoch} was taken up twice");
    }

    pub(super) fn judge_high_watermark(&mut self, id: NodeId) {
        let node = &self.nodes[id as usize];
        let leader = node.run.as_ref().unwrap().leader.as_ref().unwrap();
        let (epoch, log) = (leader.state().epoch, node.log.as_ref().unwrap());
        let Oracle { committed, reigns, first_binding_epoch, .. } = &mut self.oracle;
        if epoch < *first_binding_epoch {
            return;
        }
        let (end, known) = (log.high_watermark, committed.len());
        let agreed = &committed[..known.min(end as usize)];
        assert!(log.starts_with(agreed), "{id} shows other records than were acknowledged");
        committed.extend(log.records()[..end as usize].iter().skip(known));

        let is_shown = end >= leader.epoch_start();
        if is_shown {
            reigns.get_mut(&epoch).unwrap().1 = end;
            let mut highest = 0;
            for (epoch, &(_, end)) in reigns.range(*first_binding_epoch..).filter(|it| it.1.1 > 0) {
                assert!(end >= highest, "the end went back to {end} in epoch {epoch}");
                highest = end;
            }
        }
        self.note_if(!is_shown, Event::EndWithheld);
        if end as usize > known {
            trace!(self, "{id} commits up to {end} in epoch {epoch}");
            self.note(Event::Commit);
            self.note_if(self.store.state.leader != Some(id), Event::CommitByDeposedLeader);
        }
    }

    pub(super) fn judge_swap(&mut self, before: &PartitionState, is_unclean: bool) {
        let state = self.store.state.clone();
        let nodes: Vec<_> = state.isr.iter().map(|member| member.node).collect();
        let is_proper = |(at, id)| state.replicas.contains(id) && !nodes[..at].contains(id);
        assert!(nodes.iter().enumerate().all(is_proper), "the in-sync set is malformed");
        assert_eq!(state.leader.is_some(), state.leading_member().is_some());
        let has_new_leader = state.leading_member() != before.leading_member();
        assert!(state.epoch >= before.epoch + i32::from(has_new_leader), "the epoch did not rise");

        let joined: Vec<_> = state.isr.iter().filter(|it| !before.isr.contains(it)).collect();
        match state.leading_member().filter(|_| has_new_leader) {
            Some(leader) if is_unclean || !joined.is_empty() || !before.isr.contains(&leader) => {
                self.judge_election(before, leader.node, is_unclean);
            }
            Some(_) => self.note(Event::Failover),
            None => self.note_if(!joined.is_empty(), Event::Growth),
        }
        for member in joined {
            let node = self.node_mut(member.node);
            match node.run.as_ref().is_some_and(|run| run.member == *member) {
                true => node.damage = None,
                false => self.note(Event::GrowthByDeadMember),
            }
        }
        self.note_if(state.isr.len() < before.isr.len(), Event::Shrink);
        let gone = || before.isr.iter().filter(|member| !nodes.contains(&member.node));
        let has_lagged = gone().any(|&member| self.store.nodes.is_staying(member));
        self.note_if(
            has_lagged && state.epoch == before.epoch && state.floor > before.floor,
            Event::LaggardDropped,
        );
        let is_short = |it: &Claim| {
            it.position.end < before.floor && gone().any(|old| old.node == it.member.node)
        };
        self.note_if(
            state.leader.is_none() && before.claims.iter().any(is_short),
            Event::ShortLogRefused,
        );
        let ended = before.moving.as_ref().filter(|_| state.moving.is_none());
        if let Some(ended) = ended.filter(|ended| ended.to == state.replicas) {
            assert!(ended.adding().all(|id| nodes.contains(&id)), "a move ended too soon");
            self.note(Event::MoveFinished);
        }
    }

    fn judge_election(&mut self, before: &PartitionState, leader: NodeId, is_unclean: bool) {
        let damage: Vec<_> = before.isr.iter().filter_map(|it| self.node(it.node).damage).collect();
        let is_shortened = |id| self.node(id).damage == Some(Damage::Shortened);
        let claim = before.claims.iter().find(|claim| claim.member.node == leader).unwrap();
        let is_empty = |&id: &NodeId| self.node(id).log.as_ref().is_none_or(|log| log.end() == 0);
        let is_last_shortened = matches!(before.isr[..], [last] if is_shortened(last.node));
        let is_beyond_help = is_last_shortened
            || (damage.len() > 1 && damage.contains(&Damage::Shortened))
            || before.replicas.iter().all(is_empty);
        let is_excused = is_unclean || (is_beyond_help && claim.position.end >= before.floor);

        self.note(if is_unclean { Event::UncleanElection } else { Event::ElectionByClaims });
        self.note_if(before.sealed == Some(claim.position), Event::ElectionBySeal);
        let is_silent = |it: &Member| before.claims.iter().all(|by| by.member.node != it.node);
        let is_partial = before.isr.iter().any(is_silent) && before.sealed.is_none();
        self.note_if(is_partial && !is_unclean, Event::ElectionWithoutAbsentees);
        self.note_if(!damage.is_empty() && !is_excused, Event::DamageSurvived);
        let is_outsider = before.in_sync(leader).is_none() && !is_unclean;
        self.note_if(is_outsider && is_last_shortened, Event::TailRescued);
        if is_excused {
            // The leader may have crashed since its claim, and the swap been slow.
            let log = self.nodes[leader as usize].log.as_ref();
            let pairs = self.oracle.committed.iter().zip(log.map_or(&[][..], Log::records));
            let kept = pairs.take_while(|(ours, theirs)| ours == theirs).count();
            let kept = kept.min(claim.position.end as usize);
            trace!(self, "{kept} of {} committed records are kept", self.oracle.committed.len());
            self.note_if(kept < self.oracle.committed.len() && !is_unclean, Event::ExcusedLoss);
            self.oracle.committed.truncate(kept);
            self.oracle.first_binding_epoch = self.store.state.epoch;
        }
    }

    /// After the storm every replica comes into sync, with the same records. An operator is needed
    /// only if damage has left none in sync.
    pub(super) fn judge_outcome(&mut self) {
        let view = self.store.clone();
        let state = &view.state;
        let logs = || state.replicas.iter().map(|&id| self.node(id).log.as_ref());
        if state.isr.is_empty() && state.claims.len() == state.replicas.len() {
            assert!(self.nodes.iter().any(|node| node.damage.is_some()), "none is in sync");
            if self.node(0).run.is_some() {
                self.note(Event::OperatorNeeded);
                self.elect_any(0);
            }
        } else if let [last] = state.isr[..]
            && self.is_beyond_mending(last.node)
        {
            self.note(Event::OperatorNeeded);
            self.kill(last.node);
        } else {
            let committed = &self.oracle.committed;
            let is_whole = |log: &Log| {
                log.high_watermark == committed.len() as i64 && log.records() == committed
            };
            self.oracle.is_satisfied = state.leader.is_some()
                && state.moving.is_none()
                && state.isr.len() == state.replicas.len()
                && state.isr.iter().all(|&member| view.nodes.is_staying(member))
                && logs().all(|log| log.is_some_and(is_whole));
        }
    }
}
