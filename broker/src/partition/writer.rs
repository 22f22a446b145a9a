//! The way from a queued batch to its acknowledgement.
//!
//! Two loops run, each only while it has work. One is an [errand](crate::threads), and writes all
//! that has been queued with one system call. The other runs on the blocking pool: it syncs, and
//! answers everyone whose bytes that covered. Whatever arrives before a write or during a sync
//! shares the next one, so the busier a partition is, the less each batch costs.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Instant;

use kafka_proto::ErrorCode;
use kafka_proto::record::Producer;
use log_store::ValidBatch;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::Partition;
use super::appender::Chain;
use crate::{Durability, Refusal, threads};

/// Where a batch lies. After a fence or a sync, both offsets are the end of what it covered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stored {
    /// The offset of its first record.
    pub base_offset: i64,
    /// The offset after its last record.
    pub next_offset: i64,
    /// The time that its records were given, in a topic with `LogAppendTime`.
    pub log_append_time: Option<i64>,
}

impl Stored {
    fn nothing_at(end: i64) -> Self {
        Self { base_offset: end, next_offset: end, log_append_time: None }
    }
}

/// Work that is queued, and goes on whether or not this is awaited.
#[derive(Debug)]
pub struct Pending(oneshot::Receiver<Result<Stored, Refusal>>);

impl Pending {
    pub(super) fn ready(outcome: Result<Stored, Refusal>) -> Self {
        let (reply, pending) = Reply::new(None);
        reply.send(outcome);
        pending
    }
}

impl Future for Pending {
    type Output = Result<Stored, Refusal>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let stopped =
            |_| Err(Refusal::new(ErrorCode::NOT_LEADER_OR_FOLLOWER, "the broker has stopped"));
        Pin::new(&mut self.0).poll(cx).map(|answer| answer.unwrap_or_else(stopped))
    }
}

#[derive(Debug)]
pub(super) enum Work {
    Append(ValidBatch),
    Fence(Producer),
    /// Breaks the chain at this place in the queue.
    Break,
    /// Brings the log back if it is offline.
    Recover,
}

#[derive(Debug)]
struct Reply {
    to: oneshot::Sender<Result<Stored, Refusal>>,
    chain: Option<Chain>,
}

impl Reply {
    fn new(chain: Option<Chain>) -> (Self, Pending) {
        let (to, from) = oneshot::channel();
        (Self { to, chain }, Pending(from))
    }

    fn send(self, outcome: Result<Stored, Refusal>) {
        if let (Err(_), Some(chain)) = (&outcome, &self.chain) {
            chain.set_broken();
        }
        // The client may have gone, which changes nothing here.
        let _ = self.to.send(outcome);
    }
}

#[derive(Debug, Default)]
pub(super) struct Writer {
    to_write: Queue<(Work, Reply)>,
    to_sync: Queue<(Stored, Reply)>,
    /// Held from taking the waiters until they have their answers. A recovery hands offsets out
    /// again, so nobody who is waiting on the old ones may be left in between.
    syncing: Mutex<()>,
}

impl Partition {
    /// Queues a batch at once. The answer comes when it is committed.
    pub(crate) fn append(&self, batch: ValidBatch) -> Pending {
        self.enqueue(Work::Append(batch), None)
    }

    /// Waits until the committed records below `end` would survive a power cut.
    pub fn durable(&self, end: i64) -> Pending {
        if self.0.log.offsets().synced >= end {
            return Pending::ready(Ok(Stored::nothing_at(end)));
        }
        let (reply, pending) = Reply::new(None);
        if self.0.writer.to_sync.push([(Stored::nothing_at(end), reply)]) {
            self.start_syncing();
        }
        pending
    }

    pub(super) fn request_recovery(&self) {
        drop(self.enqueue(Work::Recover, None));
    }

    pub(super) fn enqueue(&self, work: Work, chain: Option<Chain>) -> Pending {
        let (reply, pending) = Reply::new(chain);
        if self.0.writer.to_write.push([(work, reply)]) {
            self.start_writing();
        }
        pending
    }

    fn start_writing(&self) {
        let partition = self.clone();
        match self.0.log.config().syncs_as_it_writes() {
            true => threads::start_blocking(move || partition.write_loop()),
            false => threads::start_errand(move || partition.write_loop()),
        }
    }

    fn start_syncing(&self) {
        let partition = self.clone();
        threads::start_blocking(move || partition.sync_loop());
    }

    fn write_loop(&self) {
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
        let log = &self.0.log;
        let mut owes_sync = false;
        let mut jobs = jobs.into_iter().filter_map(refuse_if_chain_is_broken).peekable();
        while let Some((work, reply)) = jobs.next() {
            match work {
                Work::Append(batch) => {
                    let (mut batches, mut replies) = (vec![batch], vec![reply]);
                    let is_append = |(work, _): &(Work, Reply)| matches!(work, Work::Append(_));
                    while let Some((Work::Append(batch), reply)) = jobs.next_if(is_append) {
                        batches.push(batch);
                        replies.push(reply);
                    }
                    self.0.freshness.note_write(log.offsets().end, Instant::now());
                    let outcomes = log.append_batches(&batches, self.0.leader_epoch);
                    self.0.meter.appended(batches.iter().zip(&outcomes));
                    let stored = outcomes.into_iter().map(|outcome| {
                        outcome.map(|appended| Stored {
                            base_offset: appended.base_offset,
                            next_offset: appended.last_offset + 1,
                            log_append_time: appended.log_append_time,
                        })
                    });
                    owes_sync |= self.commit(stored.zip(replies));
                }
                Work::Fence(producer) => {
                    let end = log.fence(producer).map(|()| Stored::nothing_at(log.offsets().end));
                    owes_sync |= self.commit([(end, reply)]);
                }
                Work::Break => reply.send(Err(broken_chain())),
                Work::Recover => self.recover(),
            }
        }
        owes_sync
    }

    /// Answers now, or leaves that to the sync loop and says whether it must be started.
    fn commit(
        &self,
        written: impl IntoIterator<Item = (log_store::Result<Stored>, Reply)>,
    ) -> bool {
        let mut waiters = Vec::new();
        for (outcome, reply) in written {
            match (outcome, self.0.durability) {
                (Err(error), _) => reply.send(Err(self.refusal(error))),
                (Ok(stored), Durability::Os) => reply.send(Ok(stored)),
                (Ok(stored), Durability::Disk) => waiters.push((stored, reply)),
            }
        }
        if waiters.is_empty() {
            self.0.watchers.wake();
            return false;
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
                .sync(|| self.0.log.sync_patiently())
                .map_err(|error| self.refusal(error));
            self.0.watchers.wake();
            for (stored, reply) in waiters {
                reply.send(synced.clone().and_then(|end| match stored.next_offset <= end {
                    true => Ok(stored),
                    false => Err(ErrorCode::OFFSET_OUT_OF_RANGE.into()),
                }));
            }
        }
    }

    /// Cuts an offline log back to its last good sync, unless that would take back records that
    /// were acknowledged. Then it is the operator's decision, and stays offline until a restart.
    fn recover(&self) {
        let log = &self.0.log;
        let Err(cause) = log.check() else { return };
        let offsets = log.offsets();
        if offsets.high_watermark > offsets.synced {
            return;
        }
        let _syncing = self.0.writer.syncing.lock();
        let refusal = Refusal::from(cause);
        for (_, reply) in self.0.writer.to_sync.take() {
            reply.send(Err(refusal.clone()));
        }
        match log.recover() {
            Ok(_) => {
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
