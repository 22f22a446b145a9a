//! One machine at work.
//!
//! An operation runs on its caller's task, under the shard's lock, and queues its records before
//! the lock is released. So the log has them in the order in which they were applied, and the next
//! operation need not wait for the disk: those that arrive during one sync share the next. A task
//! follows behind, and lets each answer go once all that it could have seen is committed.

use std::error::Error;
use std::pin::{Pin, pin};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use kafka_proto::ErrorCode;
use kafka_proto::record::{Marker, Producer};
use log_store::ValidBatch;
use parking_lot::Mutex;
use platform::Clock;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use super::{Coordinator, Machine, Now, RELOAD_BACKOFF, Step, batches};
use crate::{Appender, Broker, Partition, Pending};

/// A loaded machine. Clones share it. Once an append has failed it answers NOT_COORDINATOR for
/// ever, and the [`Coordinator`] has or will have its successor.
pub(crate) struct Shard<M: Machine>(Arc<Shared<M>>);

struct Shared<M: Machine> {
    index: i32,
    partition: Partition,
    broker: Weak<Broker>,
    clock: Arc<dyn Clock>,
    live: Mutex<Option<Box<Live<M>>>>,
    /// The machine's next timeout has come closer.
    alarm_moved: Notify,
    drained: CancellationToken,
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
        owner: &Coordinator<M>,
        partition: Partition,
        index: i32,
        machine: M,
        unattended: Duration,
    ) -> Self {
        let (unsettled, queue) = mpsc::unbounded_channel();
        let live = Live {
            machine,
            appender: partition.appender(),
            split_bytes: batches::split_bytes(&partition),
            unsettled,
            unsettled_count: 0,
            alarm: None,
        };
        let shard = Self(Arc::new(Shared {
            index,
            partition,
            broker: Arc::downgrade(broker),
            clock: Arc::clone(&broker.config.clock),
            live: Mutex::new(Some(Box::new(live))),
            alarm_moved: Notify::new(),
            drained: CancellationToken::new(),
        }));
        drop(shard.run(|machine, step| machine.resume(unattended, step)));

        let (this, stopping) = (shard.clone(), owner.0.stopping.clone());
        let owner = Arc::downgrade(&owner.0);
        crate::threads::spawn(async move {
            let _however_it_ends = this.0.drained.drop_guard_ref();
            let work = async {
                tokio::select! {
                    () = this.settle(queue) => {}
                    () = this.keep_time() => {}
                }
                this.0.drained.cancel();
                this.reload(&owner).await;
            };
            stopping.run_until_cancelled(work).await;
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
        self.0.partition.leader_epoch()
    }

    /// Runs an operation at once, after whatever timeouts are due. Its result comes when its
    /// records, and all that were written before them, are committed.
    pub(crate) fn run<T>(&self, operation: impl FnOnce(&mut M, &mut Step<M>) -> T) -> Settling<T> {
        self.run_in(None, operation)
    }

    /// Like [`run`](Self::run), but the records are part of a transaction if there is one.
    pub(crate) fn run_in<T>(
        &self,
        transaction: Option<Producer>,
        operation: impl FnOnce(&mut M, &mut Step<M>) -> T,
    ) -> Settling<T> {
        let mut guard = self.0.live.lock();
        // It goes back only if all is well: after a panic, too, it has state that the log lacks.
        let Some(mut live) = guard.take() else { return Settling::failed() };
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
                self.announce_reload(&*error);
                return Settling::failed();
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
        Settling { result: Some(result), done }
    }

    /// Ends `producer`'s transaction in this partition, and then in the machine. In that order a
    /// stale marker, which only the log can tell, does not cost a reload.
    pub(crate) async fn write_marker(
        &self,
        producer: Producer,
        marker: Marker,
    ) -> Result<(), ErrorCode> {
        let batch = ValidBatch::marker(marker, producer, self.0.clock.wall_ms());
        self.0.partition.append(batch).await.map_err(|refusal| refusal.code())?;
        self.run(|machine, _| machine.apply_marker(producer.id, marker.outcome)).await
    }

    /// Looks at the machine at once, though some of what it holds may not be committed yet.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&M) -> T) -> Option<T> {
        self.0.live.lock().as_ref().map(|live| look(&live.machine))
    }

    pub(super) fn is_alive(&self) -> bool {
        self.0.live.lock().is_some()
    }

    /// Waits until a shard that has failed has nothing left on its way to the log.
    pub(super) async fn drained(&self) {
        self.0.drained.cancelled().await;
    }

    fn perform(&self, effects: Vec<M::Effect>) {
        if !effects.is_empty()
            && let Some(broker) = self.0.broker.upgrade()
        {
            effects.into_iter().for_each(|effect| M::perform(&broker, self, effect));
        }
    }

    fn announce_reload(&self, cause: &dyn Error) {
        tracing::warn!("{}-{} will be loaded again: {cause}", M::TOPIC, self.0.index);
    }

    /// Ends when the shard has failed and every append has had its answer.
    async fn settle(&self, mut queue: mpsc::UnboundedReceiver<Unsettled<M>>) {
        let mut has_hole = false;
        while let Some(step) = queue.recv().await {
            for append in step.appends {
                if let Err(refusal) = append.await {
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

    /// A machine may have work that no request will come to prompt, such as a transaction to end.
    async fn reload(&self, owner: &Weak<super::Shared<M>>) {
        loop {
            tokio::time::sleep(RELOAD_BACKOFF).await;
            let Some((owner, broker)) = owner.upgrade().zip(self.0.broker.upgrade()) else {
                return;
            };
            // Boxed, because loading starts the task that this runs on.
            let (owner, index) = (Coordinator(owner), self.0.index);
            let load: Loading<'_, M> = Box::pin(owner.shard(&broker, index));
            if !matches!(load.await, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)) {
                return;
            }
        }
    }
}

/// Sleeps by a clock that may jump, or stand still. It may wake early.
async fn sleep_until(clock: &dyn Clock, alarm: Instant) {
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

type Loading<'a, M> = Pin<Box<dyn Future<Output = Result<Shard<M>, ErrorCode>> + Send + 'a>>;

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
    result: Option<T>,
    done: Option<oneshot::Receiver<()>>,
}

impl<T> Settling<T> {
    fn failed() -> Self {
        Self { result: None, done: None }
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
        Poll::Ready(self.result.take().ok_or(ErrorCode::NOT_COORDINATOR))
    }
}
