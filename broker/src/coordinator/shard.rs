//! One machine at work.
//!
//! An operation runs on its caller's task, under the shard's lock, and queues its records before
//! the lock is released. So the log has them in the order in which they were applied, and the next
//! operation need not wait for the disk: those that arrive during one sync share the next. A task
//! follows behind, and lets each answer go once all that it could have seen is committed.
//!
//! A node that has been replaced, and has not heard, still has its shard. It can commit nothing, so
//! an answer that comes with a record is never out of date, and any other may be.

use std::error::Error;
use std::fmt::Display;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use kafka_proto::ErrorCode;
use kafka_proto::record::Producer;
use log_store::ValidBatch;
use parking_lot::Mutex;
use platform::Clock;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Machine, Now, Post, Step, batches};
use crate::{Appender, Broker, Partition, Pending};

/// A loaded machine. Clones share it. Once an append has failed, or its leader epoch is over, it
/// answers NOT_COORDINATOR for ever.
pub(crate) struct Shard<M: Machine>(Arc<Shared<M>>);

struct Shared<M: Machine> {
    index: i32,
    partition: Partition,
    leader_epoch: i32,
    /// How long a record may wait for the replicas. A lone node has none.
    commit_time: Option<Duration>,
    broker: Weak<Broker>,
    clock: Arc<dyn Clock>,
    live: Mutex<Option<Box<Live<M>>>>,
    /// The machine's next timeout has come closer.
    alarm_moved: Notify,
    ended: CancellationToken,
}

struct Live<M: Machine> {
    machine: M,
    appender: Appender,
    split_bytes: usize,
    /// Each entry has a caller waiting on it or is a timeout's, so the callers bound it.
    unsettled: mpsc::UnboundedSender<Unsettled<M>>,
    unsettled_count: usize,
    alarm: Option<Instant>,
}

/// A step that waits for its own records, and for those before them.
struct Unsettled<M: Machine> {
    appends: Vec<Pending>,
    effects: Vec<M::Effect>,
    done: oneshot::Sender<()>,
}

/// When a step's result may be given out.
enum Settles<M: Machine> {
    Now(Vec<M::Effect>),
    Later(oneshot::Receiver<()>),
}

impl<M: Machine> Shard<M> {
    pub(super) fn start(
        broker: &Arc<Broker>,
        post: &Post<M>,
        machine: M,
        unattended: Duration,
    ) -> Self {
        let (unsettled, queue) = mpsc::unbounded_channel();
        let live = Live {
            machine,
            appender: post.partition.appender_in(post.leader_epoch),
            split_bytes: batches::split_bytes(&post.partition),
            unsettled,
            unsettled_count: 0,
            alarm: None,
        };
        let shard = Self(Arc::new(Shared {
            index: post.index,
            partition: post.partition.clone(),
            leader_epoch: post.leader_epoch,
            commit_time: broker.cluster().map(|_| broker.config.settings.commit_time()),
            broker: Arc::downgrade(broker),
            clock: Arc::clone(&broker.config.clock),
            live: Mutex::new(Some(Box::new(live))),
            alarm_moved: Notify::new(),
            ended: post.ended.child_token(),
        }));
        drop(shard.run(|machine, step| machine.resume(unattended, step)));

        let this = shard.clone();
        crate::threads::spawn(async move {
            let _however_it_ends = this.0.ended.drop_guard_ref();
            tokio::select! {
                () = this.0.ended.cancelled() => {}
                () = this.settle(queue) => {}
                () = this.keep_time() => {}
            }
            // The requests that the machine has parked go with it.
            this.0.live.lock().take();
        });
        shard
    }

    /// The partition of the machine's topic.
    pub(crate) fn index(&self) -> i32 {
        self.0.index
    }

    /// The epoch of this node's leadership of the partition, and so of this coordinator.
    pub(crate) fn leader_epoch(&self) -> i32 {
        self.0.leader_epoch
    }

    pub(crate) fn partition(&self) -> &Partition {
        &self.0.partition
    }

    /// Runs an operation at once, after whatever timeouts are due. Its result comes when its
    /// records, and all that were written before them, are committed.
    pub(crate) fn run<T>(&self, operation: impl FnOnce(&mut M, &mut Step<M>) -> T) -> Settling<T> {
        self.step(None, operation)
    }

    /// Like [`run`](Self::run), but no other node had taken over when the operation ran. In a
    /// cluster it takes a record to show that, so one is written if the operation has none.
    pub(crate) fn run_surely<T>(
        &self,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Settling<T> {
        self.step_surely(None, operation)
    }

    /// Like [`run_surely`](Self::run_surely), but the records are part of a transaction.
    pub(crate) fn run_in<T>(
        &self,
        transaction: Producer,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Settling<T> {
        self.step_surely(Some(transaction), operation)
    }

    fn step_surely<T>(
        &self,
        transaction: Option<Producer>,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Settling<T> {
        let has_rivals = self.0.commit_time.is_some();
        // The append would be refused, and cost the machine. As it is, members keep their sessions.
        if has_rivals && self.0.partition.takes_records() && !self.0.partition.can_commit() {
            return Settling::refused(ErrorCode::COORDINATOR_NOT_AVAILABLE);
        }
        self.step(transaction, |machine, step| {
            let result = operation(machine, step);
            if has_rivals && step.records.is_empty() {
                step.transaction = None;
                step.records.push(M::encode(&M::blank()));
            }
            result
        })
    }

    fn step<T>(
        &self,
        transaction: Option<Producer>,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Settling<T> {
        let mut guard = self.0.live.lock();
        // It goes back only if all is well: after a panic, too, it has state that the log lacks.
        let Some(mut live) = guard.take() else {
            return Settling::refused(ErrorCode::NOT_COORDINATOR);
        };
        let now = Now::of(&*self.0.clock);
        let stepped = live.catch_up(now).and_then(|()| {
            let mut step = Step { transaction, ..Step::new(now) };
            let result = operation(&mut live.machine, &mut step);
            let batches = batches::pack(&mut step, live.split_bytes)?;
            Ok((result, live.submit(batches, step.effects)))
        });
        let (result, settles) = match stepped {
            Ok(stepped) => stepped,
            Err(error) => {
                self.announce_reload(&error);
                return Settling::refused(ErrorCode::NOT_COORDINATOR);
            }
        };
        let alarm = live.machine.poll_timeout();
        if alarm.is_some_and(|alarm| live.alarm.is_none_or(|set| alarm < set)) {
            live.alarm = alarm;
            self.0.alarm_moved.notify_one();
        }
        *guard = Some(live);
        drop(guard);
        let done = match settles {
            Settles::Now(effects) => {
                self.perform(effects);
                None
            }
            Settles::Later(done) => Some(done),
        };
        Settling { result: Some(Ok(result)), done }
    }

    /// Looks at the machine at once, though some of what it holds may not be committed yet.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&M) -> T) -> Option<T> {
        self.0.live.lock().as_ref().map(|live| look(&live.machine))
    }

    pub(super) fn is_alive(&self) -> bool {
        self.0.live.lock().is_some()
    }

    /// Waits until it answers no more. On a lone node it then has nothing on its way to the log.
    pub(crate) async fn ended(&self) {
        self.0.ended.cancelled().await;
    }

    fn perform(&self, effects: Vec<M::Effect>) {
        if !effects.is_empty()
            && let Some(broker) = self.0.broker.upgrade()
        {
            effects.into_iter().for_each(|effect| M::perform(&broker, self, effect));
        }
    }

    fn announce_reload(&self, cause: &dyn Display) {
        // Losing the lead is no failure.
        if self.0.partition.takes_records() {
            tracing::warn!("{}-{} will be loaded again: {cause}", M::TOPIC, self.0.index);
        }
    }

    /// Ends when the shard has failed and every append has had its answer, or one is overdue.
    async fn settle(&self, mut queue: mpsc::UnboundedReceiver<Unsettled<M>>) {
        let mut has_hole = false;
        while let Some(step) = queue.recv().await {
            for append in step.appends {
                let outcome = match self.0.commit_time {
                    Some(limit) => tokio::time::timeout(limit, append).await,
                    None => Ok(append.await),
                };
                let Ok(outcome) = outcome else {
                    let cause =
                        "a replica in sync has not fetched within offsets.commit.timeout.ms";
                    return self.announce_reload(&cause);
                };
                if let Err(refusal) = outcome {
                    has_hole = true;
                    // The machine has state that the log lacks. Dropping it closes the queue.
                    if self.0.live.lock().take().is_some() {
                        self.announce_reload(&refusal);
                    }
                }
            }
            if !has_hole {
                self.perform(step.effects);
                self.0.live.lock().iter_mut().for_each(|live| live.unsettled_count -= 1);
                let _ = step.done.send(());
            }
        }
    }

    async fn keep_time(&self) {
        loop {
            drop(self.run(|_, _| ()));
            let alarm = self.0.live.lock().as_mut().and_then(|live| {
                live.alarm = live.machine.poll_timeout();
                live.alarm
            });
            let moved = self.0.alarm_moved.notified();
            match alarm {
                Some(alarm) => tokio::select! {
                    () = sleep_until(&*self.0.clock, alarm) => {}
                    () = moved => {}
                },
                None => moved.await,
            }
        }
    }
}

/// Sleeps by a clock that may jump, or stand still. It may wake early.
pub(crate) async fn sleep_until(clock: &dyn Clock, alarm: Instant) {
    let mut sleep = pin!(tokio::time::sleep(Duration::ZERO));
    std::future::poll_fn(|cx| {
        clock.wake_on_jump(cx.waker());
        let left = alarm.saturating_duration_since(clock.monotonic());
        if left.is_zero() {
            return Poll::Ready(());
        }
        sleep.as_mut().reset(tokio::time::Instant::now() + left);
        sleep.as_mut().poll(cx)
    })
    .await;
}

impl<M: Machine> Clone for Shard<M> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<M: Machine> Live<M> {
    /// A request never sees a state that time has overtaken, however late the timer's task is.
    fn catch_up(&mut self, now: Now) -> Result<(), Box<dyn Error>> {
        if self.machine.poll_timeout().is_some_and(|due| due <= now.instant) {
            let mut step = Step::new(now);
            self.machine.handle_timeout(&mut step);
            let batches = batches::pack(&mut step, self.split_bytes)?;
            self.enqueue(batches, step.effects);
        }
        Ok(())
    }

    fn submit(&mut self, batches: Vec<ValidBatch>, effects: Vec<M::Effect>) -> Settles<M> {
        match batches.is_empty() && self.unsettled_count == 0 {
            true => Settles::Now(effects),
            false => Settles::Later(self.enqueue(batches, effects)),
        }
    }

    fn enqueue(
        &mut self,
        batches: Vec<ValidBatch>,
        effects: Vec<M::Effect>,
    ) -> oneshot::Receiver<()> {
        let appends = batches.into_iter().map(|batch| self.appender.append_valid(batch)).collect();
        let (done, settled) = oneshot::channel();
        self.unsettled_count += 1;
        // If the task has ended, `done` is dropped and the caller hears of it that way.
        let _ = self.unsettled.send(Unsettled { appends, effects, done });
        settled
    }
}

/// A step's result, held back until the step is committed. The step goes on if this is dropped.
pub(crate) struct Settling<T> {
    result: Option<Result<T, ErrorCode>>,
    done: Option<oneshot::Receiver<()>>,
}

impl<T> Settling<T> {
    fn refused(code: ErrorCode) -> Self {
        Self { result: Some(Err(code)), done: None }
    }
}

// The result is only ever moved out, never pinned.
impl<T> Unpin for Settling<T> {}

impl<T> Future for Settling<T> {
    type Output = Result<T, ErrorCode>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if let Some(done) = &mut self.done
            && ready!(Pin::new(done).poll(cx)).is_err()
        {
            self.result = None;
        }
        Poll::Ready(self.result.take().unwrap_or(Err(ErrorCode::NOT_COORDINATOR)))
    }
}
