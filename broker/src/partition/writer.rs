//! The way from a queued batch to its acknowledgement.
//!
//! Two loops run, each only while it has work. One is an [errand](crate::threads), and writes all
//! that has been queued with one system call. The other runs on the blocking pool: it syncs, and
//! answers everyone whose bytes that covered. Whatever arrives before a write or during a sync
//! shares the next one, so the busier a partition is, the less each batch costs.
//!
//! In a cluster the followers fetch while the sync runs, and an answer then goes on to
//! [wait for them](super::replica).

use std::time::Instant;

use kafka_proto::ErrorCode;
use kafka_proto::record::Producer;
use log_store::ValidBatch;
use parking_lot::Mutex;

use super::appender::Chain;
use super::replica::{Term, not_leader, too_few_in_sync};
use super::unwritten::Unwritten;
use super::{Acks, Copy, Partition, Pending, Reply, Stored};
use crate::{Durability, Refusal, threads};

#[derive(Debug)]
pub(super) enum Work {
    Append(ValidBatch),
    Fence(Producer),
    /// Breaks the chain at this place in the queue.
    Break,
    /// Brings the log back if it is offline.
    Recover,
    /// Starts to lead, if the partition's state still says so.
    Lead,
    /// Does as the leader of this epoch says.
    Copy(i32, Copy),
    /// Does nothing, in its turn.
    Drain,
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    to_write: Queue<(Work, Reply)>,
    to_sync: Queue<(Stored, Reply)>,
    /// Held from taking the waiters until they have their answers. A recovery hands offsets out
    /// again, so nobody who is waiting on the old ones may be left in between.
    syncing: Mutex<()>,
    unwritten: Unwritten,
}

impl Writer {
    /// Says whether the caller must start the write loop.
    pub(super) fn push(&self, work: Work, reply: Reply) -> bool {
        self.to_write.push([(work, reply)])
    }
}

impl Partition {
    /// Queues a batch at once, for a client that says what to wait for.
    pub(crate) fn produce(&self, batch: ValidBatch, acks: Acks) -> Pending {
        self.enqueue(Work::Append(batch), Reply::new(acks))
    }

    /// Waits until the committed records below `end` would survive a power cut: until they are
    /// synced, or two nodes have them.
    pub fn durable(&self, end: i64) -> Pending {
        let offsets = match self.held() {
            Ok(log) => log.offsets(),
            Err(refusal) => return Pending::ready(Err(refusal)),
        };
        let has_copies = || self.as_leader(|leader| leader.state().isr.len() > 1) == Some(true);
        if offsets.synced >= end || offsets.high_watermark >= end && has_copies() {
            return Pending::ready(Ok(Stored::nothing_at(end)));
        }
        let (reply, pending) = Reply::local();
        if self.0.writer.to_sync.push([(Stored::nothing_at(end), reply)]) {
            self.start_syncing();
        }
        pending
    }

    pub(super) fn request_recovery(&self) {
        drop(self.enqueue(Work::Recover, Reply::local()));
    }

    pub(super) fn enqueue(&self, work: Work, (reply, pending): (Reply, Pending)) -> Pending {
        if !self.is_held_here() {
            reply.send(Err(not_leader()));
        } else if self.0.writer.push(work, reply) {
            self.start_writing();
        }
        pending
    }

    pub(super) fn start_writing(&self) {
        let partition = self.clone();
        match self.log().config().syncs_as_it_writes() {
            true => threads::start_blocking(move || partition.write_loop()),
            false => threads::start_errand(move || partition.write_loop()),
        }
    }

    fn start_syncing(&self) {
        let partition = self.clone();
        threads::start_blocking(move || partition.sync_loop());
    }

    pub(super) fn write_loop(&self) {
        let (queue, is_on_lane) = (&self.0.writer.to_write, threads::is_on_lane());
        loop {
            let owes_sync = self.write(queue.take());
            let has_more = queue.goes_on();
            match owes_sync {
                // A thread of the pool with nothing left to write does the sync, and saves a wakeup.
                true if !has_more && !is_on_lane => self.sync_loop(),
                true => self.start_syncing(),
                false => {}
            }
            match has_more {
                // The lane's sockets come first.
                true if is_on_lane => return self.start_writing(),
                true => {}
                false => return,
            }
        }
    }

    /// Says whether the caller must start the sync loop.
    fn write(&self, jobs: Vec<(Work, Reply)>) -> bool {
        let log = self.log();
        let mut owes_sync = false;
        let mut jobs = jobs.into_iter().filter_map(refuse_if_chain_is_broken).peekable();
        while let Some((work, reply)) = jobs.next() {
            match work {
                Work::Append(batch) => {
                    let (term, mut batches, mut replies) = (self.term(), Vec::new(), Vec::new());
                    let is_append = |(work, _): &(Work, Reply)| matches!(work, Work::Append(_));
                    let mut next = Some((Work::Append(batch), reply));
                    while let Some((Work::Append(batch), reply)) = next {
                        if let Some(reply) = self.admit(term, reply) {
                            batches.push(batch);
                            replies.push(reply);
                        }
                        next = jobs.next_if(is_append);
                    }
                    let Some(term) = term.filter(|_| !batches.is_empty()) else { continue };
                    self.0.freshness.note_write(log.offsets().end, Instant::now());
                    let outcomes = log.append_batches(&batches, term.epoch);
                    self.0.meter.appended(batches.iter().zip(&outcomes));
                    let stored = outcomes.into_iter().map(|outcome| {
                        outcome.map(|appended| Stored {
                            base_offset: appended.base_offset,
                            next_offset: appended.last_offset + 1,
                            log_append_time: appended.log_append_time,
                        })
                    });
                    let written = batches.iter().zip(stored).zip(replies);
                    owes_sync |= self.commit(written.filter_map(|((batch, outcome), reply)| {
                        self.refuse_if_behind_unwritten(batch, outcome, reply)
                    }));
                }
                Work::Fence(producer) => {
                    let Some(reply) = self.admit(self.term(), reply) else { continue };
                    let end = log.fence(producer).map(|()| Stored::nothing_at(log.offsets().end));
                    owes_sync |= self.commit([(end, reply)]);
                }
                Work::Break => reply.send(Err(broken_chain())),
                Work::Recover => self.recover(),
                Work::Lead if !self.begin_to_lead() => {}
                Work::Lead | Work::Drain => {
                    let end = log.check().map(|()| Stored::nothing_at(log.offsets().end));
                    owes_sync |= self.commit([(end, reply)]);
                }
                Work::Copy(epoch, copy) => match self.copy(epoch, copy) {
                    Some(end) => owes_sync |= self.commit([(end, reply)]),
                    None => reply.send(Err(ErrorCode::FENCED_LEADER_EPOCH.into())),
                },
            }
        }
        owes_sync
    }

    /// Gives the reply back, bound to the epoch, unless its work is refused.
    fn admit(&self, term: Option<Term>, mut reply: Reply) -> Option<Reply> {
        let refusal = match term {
            Some(term) if *reply.epoch.get_or_insert(term.epoch) != term.epoch => not_leader(),
            Some(term) if term.has_too_few_in_sync && reply.acks != Acks::Leader => {
                too_few_in_sync(ErrorCode::NOT_ENOUGH_REPLICAS, self.log())
            }
            Some(_) => return Some(reply),
            None => not_leader(),
        };
        reply.send(Err(refusal));
        None
    }

    fn refuse_if_behind_unwritten(
        &self,
        batch: &ValidBatch,
        outcome: log_store::Result<Stored>,
        reply: Reply,
    ) -> Option<(log_store::Result<Stored>, Reply)> {
        if let (Err(error), Some(_)) = (&outcome, self.replica())
            && let Some(refusal) = self.0.writer.unwritten.note(batch.header(), error)
        {
            reply.send(Err(refusal));
            return None;
        }
        Some((outcome, reply))
    }

    /// Passes what has been written on, or leaves that to the sync loop and says whether it must be
    /// started.
    fn commit(
        &self,
        written: impl IntoIterator<Item = (log_store::Result<Stored>, Reply)>,
    ) -> bool {
        let mut waiters = Vec::new();
        for (outcome, reply) in written {
            match outcome {
                Ok(stored) => waiters.push((stored, reply)),
                Err(error) => {
                    if matches!(error, log_store::Error::DiskFull(_)) {
                        self.note_full_disk();
                    }
                    reply.send(Err(self.refusal(error)));
                }
            }
        }
        if waiters.is_empty() || self.0.durability == Durability::Os {
            self.acknowledge(waiters);
            self.0.watchers.wake();
            return false;
        }
        if self.replica().is_some() {
            self.0.watchers.wake();
        }
        self.0.writer.to_sync.push(waiters)
    }

    fn sync_loop(&self) {
        loop {
            let _syncing = self.0.writer.syncing.lock();
            if !self.0.writer.to_sync.goes_on() {
                return;
            }
            let waiters = self.0.writer.to_sync.take();
            let synced = self
                .0
                .meter
                .sync(|| self.log().sync_patiently())
                .map_err(|error| self.refusal(error));
            let mut held = Vec::with_capacity(waiters.len());
            for (stored, reply) in waiters {
                match &synced {
                    Ok(end) if stored.next_offset <= *end => held.push((stored, reply)),
                    Ok(_) if self.replica().is_some() => reply.send(Err(not_leader())),
                    Ok(_) => reply.send(Err(ErrorCode::OFFSET_OUT_OF_RANGE.into())),
                    Err(refusal) => reply.send(Err(refusal.clone())),
                }
            }
            self.acknowledge(held);
            self.0.watchers.wake();
        }
    }

    /// Cuts an offline log back to its last good sync, unless that would take back records that
    /// were acknowledged. Then it is the operator's decision, and stays offline until a restart.
    fn recover(&self) {
        let log = self.log();
        let Err(cause) = log.check() else { return };
        if !self.may_cut_back() {
            return;
        }
        // A follower may have the records that are about to go, so this epoch must write no others.
        self.step_down();
        let _syncing = self.0.writer.syncing.lock();
        let refusal = Refusal::from(cause);
        for (_, reply) in self.0.writer.to_sync.take() {
            reply.send(Err(refusal.clone()));
        }
        match log.recover() {
            Ok(_) => {
                self.replica().iter().for_each(|it| self.note_health(&mut it.standing.lock()));
                tracing::info!("{} is online again at offset {}", log.name(), log.offsets().end)
            }
            Err(error) => tracing::error!("{} stays offline: {error}", log.name()),
        }
    }
}

fn refuse_if_chain_is_broken((work, reply): (Work, Reply)) -> Option<(Work, Reply)> {
    if reply.chain.as_ref().is_some_and(Chain::is_broken) {
        reply.send(Err(broken_chain()));
        return None;
    }
    Some((work, reply))
}

fn broken_chain() -> Refusal {
    Refusal::new(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER, "an earlier batch was not stored")
}

/// Items for a loop that runs only while there are some.
#[derive(Debug)]
struct Queue<T>(Mutex<(Vec<T>, bool)>);

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(Mutex::new((Vec::new(), false)))
    }
}

impl<T> Queue<T> {
    /// Says whether the caller must start the loop.
    fn push(&self, new: impl IntoIterator<Item = T>) -> bool {
        let (items, running) = &mut *self.0.lock();
        items.extend(new);
        !std::mem::replace(running, true)
    }

    /// For the loop, which must end unless there are items.
    fn goes_on(&self) -> bool {
        let (items, running) = &mut *self.0.lock();
        *running = !items.is_empty();
        *running
    }

    /// Takes the items, and has no say in whether the loop ends.
    fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock().0)
    }
}
