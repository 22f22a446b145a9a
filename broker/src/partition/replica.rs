//! A partition's part in a cluster: its state as last heard, and leading it.
//!
//! A replica steps down the moment that it hears of another epoch, but takes up leading only
//! through its write queue. So whatever it was copying has reached the log before its epoch begins.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use cluster::store::Revision;
use cluster::{Leader, LogMarks, Member, Nodes, PartitionState};
use kafka_proto::ErrorCode;
use log_store::{Log, Offsets};
use parking_lot::Mutex;

use super::full_disk::GivingWay;
use super::writer::Work;
use super::{Acks, Partition, Reply, Role, Stored};
use crate::{Durability, Refusal};

#[derive(Debug)]
pub(super) struct Replica {
    pub(super) member: Member,
    /// Held while the high watermark moves, and never across I/O.
    pub(super) standing: Mutex<Standing>,
}

#[derive(Debug)]
pub(super) struct Standing {
    pub(super) known: Known,
    pub(super) leading: Option<Box<Leading>>,
    /// The last epoch that this member must not lead in again.
    spent_epoch: i32,
    /// The epoch in which its log failed, if mending may take records that it has vouched for.
    pub(super) failed_in: Option<i32>,
    pub(super) giving_way: GivingWay,
    /// The node is shutting down, and takes no more records.
    pub(super) is_closed: bool,
    /// Its log is to be given up.
    is_retired: bool,
}

/// A state, and the revision that a swap must expect. That is 0 until the controller has made one.
#[derive(Debug, Clone)]
pub(crate) struct Known {
    pub(crate) state: Arc<PartitionState>,
    pub(crate) revision: Revision,
}

#[derive(Debug)]
pub(super) struct Leading {
    pub(super) rules: Leader,
    /// Those whose records are in our log, and not yet in every other.
    waiters: VecDeque<(Stored, Reply)>,
}

/// On what terms the leader takes records.
#[derive(Debug, Clone, Copy)]
pub(super) struct Term {
    pub(super) epoch: i32,
    pub(super) has_too_few_in_sync: bool,
}

impl Replica {
    pub(super) fn new(member: Member, known: Known) -> Self {
        let standing = Standing {
            known,
            leading: None,
            spent_epoch: -1,
            failed_in: None,
            giving_way: GivingWay::default(),
            is_closed: false,
            is_retired: false,
        };
        Self { member, standing: Mutex::new(standing) }
    }
}

impl Standing {
    fn is_elected(&self, member: Member) -> bool {
        self.known.state.leading_member() == Some(member)
    }

    fn should_begin(&self, member: Member) -> bool {
        self.is_elected(member) && self.known.state.epoch > self.spent_epoch
    }

    fn step_down(&mut self) {
        if let Some(mut leading) = self.leading.take() {
            leading.dismiss(|_| true, &not_leader());
        }
    }
}

impl Leading {
    /// Their records stay in the log, and may yet be committed.
    fn dismiss(&mut self, is_due: impl Fn(&Reply) -> bool, refusal: &Refusal) {
        if self.waiters.iter().any(|(_, reply)| is_due(reply)) {
            let waiters = std::mem::take(&mut self.waiters).into_iter();
            let (due, rest): (VecDeque<_>, _) = waiters.partition(|(_, reply)| is_due(reply));
            self.waiters = rest;
            due.into_iter().for_each(|(_, reply)| reply.send(Err(refusal.clone())));
        }
    }
}

impl Partition {
    pub(super) fn replica(&self) -> Option<&Replica> {
        match &self.0.role {
            Role::Alone { .. } => None,
            Role::Replica(replica) => Some(replica),
        }
    }

    /// Its state in the cluster, if it is in one.
    pub(crate) fn known(&self) -> Option<Known> {
        Some(self.replica()?.standing.lock().known.clone())
    }

    /// Takes in a later state.
    pub(crate) fn learn(&self, known: Known) {
        let Some(Replica { member, standing }) = self.replica() else { return };
        let mut standing = standing.lock();
        // Peers may tell us of an epoch before the store does, or just after.
        let age = |known: &Known| (known.state.epoch, known.revision);
        if age(&known) < age(&standing.known) {
            return;
        }
        let is_same_epoch = known.state.epoch == standing.known.state.epoch;
        let is_news = known.revision != standing.known.revision;
        standing.known = known;
        let (state, is_elected) = (Arc::clone(&standing.known.state), standing.is_elected(*member));
        match &mut standing.leading {
            Some(leading) if is_same_epoch && is_elected => {
                if is_news {
                    leading.rules.update((*state).clone(), self.log().offsets().end);
                    self.commit_replicated(leading);
                }
            }
            _ => standing.step_down(),
        }
        if standing.should_begin(*member) {
            drop(self.enqueue(Work::Lead, Reply::local()));
        }
        drop(standing);
        self.0.watchers.wake();
    }

    /// Stops leading for the rest of this epoch.
    pub(crate) fn step_down(&self) {
        if let Some(replica) = self.replica() {
            let mut standing = replica.standing.lock();
            standing.spent_epoch = standing.known.state.epoch;
            standing.step_down();
        }
        self.0.watchers.wake();
    }

    /// For the write loop. It says whether the log's tail must be synced before it counts.
    pub(super) fn begin_to_lead(&self) -> bool {
        let Some(Replica { member, standing }) = self.replica() else { return false };
        let epoch = match &*standing.lock() {
            standing if standing.should_begin(*member) => standing.known.state.epoch,
            _ => return false,
        };
        let begun = self.log().begin_epoch(epoch);
        let mut standing = standing.lock();
        if standing.known.state.epoch != epoch || !standing.should_begin(*member) {
            return false;
        }
        standing.spent_epoch = epoch;
        if let Err(error) = begun {
            tracing::warn!("cannot lead {} in epoch {epoch}: {error}", self.log().name());
            return false;
        }
        let (state, offsets) = ((*standing.known.state).clone(), self.log().offsets());
        let rules = Leader::new(state, offsets.end, Instant::now());
        let leading = Box::new(Leading { rules, waiters: VecDeque::new() });
        self.commit_replicated(standing.leading.insert(leading));
        drop(standing);
        tracing::debug!("leading {} in epoch {epoch} from {}", self.log().name(), offsets.end);
        self.0.watchers.wake();
        self.own_end(&offsets) < offsets.end
    }

    /// `None` if this node takes no records for the partition.
    pub(super) fn term(&self) -> Option<Term> {
        match &self.0.role {
            &Role::Alone { epoch, .. } => Some(Term { epoch, has_too_few_in_sync: false }),
            Role::Replica(replica) => {
                let standing = replica.standing.lock();
                let state =
                    standing.leading.as_ref().filter(|_| !standing.is_closed)?.rules.state();
                let has_too_few_in_sync = state.is_below(min_in_sync(self.log()));
                Some(Term { epoch: state.epoch, has_too_few_in_sync })
            }
        }
    }

    /// Answers those whose records our own log has now committed, or has them wait for the
    /// followers.
    pub(super) fn acknowledge(&self, held: impl IntoIterator<Item = (Stored, Reply)>) {
        let Some(replica) = self.replica() else {
            return held.into_iter().for_each(|(stored, reply)| reply.send(Ok(stored)));
        };
        let mut standing = replica.standing.lock();
        let (mut answered, epoch) = (Vec::new(), standing.known.state.epoch);
        for (stored, reply) in held {
            match (reply.acks, &mut standing.leading) {
                (Acks::Leader, _) => answered.push((stored, reply)),
                (_, Some(leading)) if reply.epoch == Some(epoch) => {
                    leading.waiters.push_back((stored, reply));
                }
                _ => reply.send(Err(not_leader())),
            }
        }
        if let Some(leading) = &mut standing.leading {
            self.commit_replicated(leading);
        }
        answered.into_iter().for_each(|(stored, reply)| reply.send(Ok(stored)));
    }

    /// Notes that a follower's log is a prefix of ours in this epoch, and holds `start..end`.
    pub(crate) fn note_fetch(
        &self,
        follower: Member,
        epoch: i32,
        (start, end): (i64, i64),
    ) -> Result<(), ErrorCode> {
        let Some(replica) = self.replica() else { return Ok(()) };
        let mut standing = replica.standing.lock();
        let leading = standing.leading.as_mut().filter(|it| it.rules.state().epoch == epoch);
        let leading = leading.ok_or(ErrorCode::FENCED_LEADER_EPOCH)?;
        if !leading.rules.fetched(follower, start, end, Instant::now()) {
            return Err(ErrorCode::UNKNOWN_LEADER_EPOCH);
        }
        let has_moved = self.commit_replicated(leading);
        drop(standing);
        if has_moved {
            self.0.watchers.wake();
        }
        Ok(())
    }

    /// Times waiters out, and gives the swap that this replica's health or its followers call for.
    pub(crate) fn tick(
        &self,
        nodes: &Nodes,
        max_lag: Duration,
        now: Instant,
    ) -> Option<(Known, PartitionState)> {
        let Replica { member, standing } = self.replica()?;
        // Asking also starts the recovery of a log that is offline.
        let is_sound = self.is_held_here() && self.online().is_ok();
        // A disk that hangs fails nothing, and the node keeps its lease.
        let is_sound = is_sound && self.0.meter.syncing_for() <= max_lag;
        let mut standing = standing.lock();
        let (known, is_closed) = (standing.known.clone(), standing.is_closed);
        let mut has_moved = false;
        let next = match &mut standing.leading {
            Some(leading) => {
                let timed_out = Refusal::new(ErrorCode::REQUEST_TIMED_OUT, "a replica lags");
                leading.dismiss(|reply| reply.has_expired(now), &timed_out);
                let Offsets { high_watermark, end, .. } = self.log().offsets();
                let marks = LogMarks { high_watermark, end };
                let proposed = leading.rules.tick(marks, nodes, max_lag, now).cloned();
                has_moved = self.commit_replicated(leading);
                proposed
            }
            None => (standing.is_elected(*member) && !standing.should_begin(*member))
                .then(|| known.state.with_new_epoch()),
        };
        let next = match is_sound {
            true => standing.giving_way.next(*member, &known.state, nodes).or(next),
            false => self.withdrawal(&mut standing),
        };
        drop(standing);
        if has_moved {
            self.0.watchers.wake();
        }
        next.filter(|_| !is_closed && known.revision > 0).map(|next| (known, next))
    }

    /// Takes no more records, as leader or as follower.
    pub(crate) fn close_to_records(&self) {
        self.replica().iter().for_each(|replica| replica.standing.lock().is_closed = true);
    }

    /// Ends its part here: the topic has been deleted, or its log has come or gone.
    pub(crate) fn retire(&self) {
        self.replica().iter().for_each(|replica| replica.standing.lock().is_retired = true);
        self.close_to_records();
        self.step_down();
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.replica().is_some_and(|replica| replica.standing.lock().is_retired)
    }

    /// Whether it has a log here that could take a leader's records.
    pub(crate) fn can_follow(&self) -> bool {
        self.held().is_ok_and(|log| log.check().is_ok())
            && self.replica().is_some_and(|replica| !replica.standing.lock().is_closed)
    }

    /// Looks at the leader's side of things, if this node is it in a cluster.
    pub(crate) fn as_leader<T>(&self, look: impl FnOnce(&Leader) -> T) -> Option<T> {
        self.replica()?.standing.lock().leading.as_ref().map(|leading| look(&leading.rules))
    }

    /// Raises the high watermark as far as the replicas allow, and says whether it has moved.
    fn commit_replicated(&self, leading: &mut Leading) -> bool {
        let log = self.log();
        let (offsets, min_in_sync) = (log.offsets(), min_in_sync(log));
        let committed = leading.rules.committed(self.own_end(&offsets), min_in_sync);
        let committed = committed.filter(|&end| end > offsets.high_watermark);
        let high_watermark =
            committed.map_or(offsets.high_watermark, |end| log.advance_high_watermark(end));
        let is_committed = |(stored, _): &mut (Stored, Reply)| stored.next_offset <= high_watermark;
        while let Some((stored, reply)) = leading.waiters.pop_front_if(is_committed) {
            reply.send(Ok(stored));
        }
        if !leading.waiters.is_empty() && leading.rules.state().is_below(min_in_sync) {
            let code = ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND;
            leading.dismiss(|_| true, &too_few_in_sync(code, log));
        }
        committed.is_some()
    }

    /// How far this node's own log counts towards a commit.
    pub(super) fn own_end(&self, offsets: &Offsets) -> i64 {
        match self.0.durability {
            Durability::Disk => offsets.synced,
            Durability::Os => offsets.end,
        }
    }
}

fn min_in_sync(log: &Log) -> usize {
    log.config().min_insync_replicas as usize
}

pub(super) fn not_leader() -> Refusal {
    Refusal::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "this broker does not lead the partition")
}

pub(super) fn too_few_in_sync(code: ErrorCode, log: &Log) -> Refusal {
    let (name, least) = (log.name(), min_in_sync(log));
    Refusal::new(
        code,
        format_args!("{name} has fewer replicas in sync than min.insync.replicas ({least})"),
    )
}
