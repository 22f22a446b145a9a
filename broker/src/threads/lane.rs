//! A lane: a single-threaded runtime, and two threads that take turns to drive it.
//!
//! Handing a write to another thread costs two wakeups, which is more than the write. So the driver
//! steps out of the runtime, does the errands itself, and steps back in. The other thread stands by.
//! If it finds the driver still on the same errand after a [`TICK`], it drives the runtime from
//! then on, and the thread that was held up stands by when it returns.
//!
//! While nobody stands by, and for a while after a slow errand, errands go to the blocking pool. A
//! disk that stalls thus delays a lane's other connections once, by two ticks at most.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::runtime::{Handle, Runtime};

const TICK: Duration = Duration::from_millis(5);
/// After this many ticks with no errand the standby sleeps, so an idle lane costs nothing.
const QUIET_TICKS: u32 = 10;

/// An errand is slow from here on if it had to wait. One that was only large, or that lost its core
/// for a while, would be no quicker on the pool, and is slow once it could have been taken over.
const SLOW_ERRAND: Duration = Duration::from_millis(1);
/// How many times as long as a slow errand took the lane then avoids them, up to a limit. That
/// keeps a disk that is merely sluggish to a twentieth of the lane's time.
const WARINESS: u32 = 20;
const LONGEST_WARY: Duration = Duration::from_secs(1);

type Errand = Box<dyn FnOnce() + Send>;

thread_local! {
    static CURRENT: OnceCell<Arc<Lane>> = const { OnceCell::new() };
}

/// Shows `visit` the lane that this thread belongs to, if any.
pub(super) fn with_current<T>(visit: impl FnOnce(Option<&Lane>) -> T) -> T {
    CURRENT.with(|current| visit(current.get().map(Arc::as_ref)))
}

pub(super) struct Lane {
    pub(super) runtime: Handle,
    /// The runtime that started the lane, and outlives it.
    pub(super) home: Handle,
    state: Mutex<State>,
    alarm: Condvar,
}

#[derive(Default)]
struct State {
    errands: VecDeque<Errand>,
    /// Calls the driver out of the runtime.
    driver: Option<Waker>,
    /// How many errands drivers have begun.
    begun: u64,
    /// The number of the errand that the driver is on.
    out_on: Option<u64>,
    standby: Standby,
    wary_until: Option<Instant>,
    stopping: bool,
}

#[derive(Default, PartialEq, Eq)]
enum Standby {
    #[default]
    Absent,
    Watching,
    Asleep,
}

impl State {
    fn call_driver(&mut self) {
        if let Some(driver) = self.driver.take() {
            driver.wake();
        }
    }
}

impl Lane {
    /// Its threads run until [`stop`](Self::stop).
    pub(super) fn start(name: &str, home: Handle) -> io::Result<Arc<Self>> {
        let runtime = Arc::new(tokio::runtime::Builder::new_current_thread().enable_all().build()?);
        let (state, alarm) = (Mutex::default(), Condvar::new());
        let lane = Arc::new(Self { runtime: runtime.handle().clone(), home, state, alarm });
        let started = [true, false].into_iter().try_for_each(|drives_first| {
            let (lane, runtime) = (Arc::clone(&lane), Arc::clone(&runtime));
            let thread = std::thread::Builder::new().name(name.into());
            thread.spawn(move || lane.work(&runtime, drives_first)).map(drop)
        });
        // The threads are its owners. If none started, a plain drop would panic in an async caller.
        if let Some(runtime) = Arc::into_inner(runtime) {
            runtime.shutdown_background();
        }
        started.inspect_err(|_| lane.stop()).map(|()| lane)
    }

    /// Drops the lane's tasks. Errands that are queued still run, on the pool.
    pub(super) fn stop(&self) {
        let mut state = self.state.lock();
        state.stopping = true;
        state.errands.drain(..).for_each(|errand| drop(self.home.spawn_blocking(errand)));
        state.call_driver();
        self.alarm.notify_all();
    }

    pub(super) fn queue(&self, errand: Errand) {
        let mut state = self.state.lock();
        if state.stopping {
            self.home.spawn_blocking(errand);
            return;
        }
        state.errands.push_back(errand);
        state.call_driver();
    }

    fn work(self: Arc<Self>, runtime: &Runtime, drives_first: bool) {
        CURRENT.with(|current| drop(current.set(Arc::clone(&self))));
        if drives_first {
            self.drive(runtime);
        }
        while self.stand_by() {
            self.drive(runtime);
        }
    }

    /// Returns when the standby has taken over, or the lane stops.
    fn drive(&self, runtime: &Runtime) {
        loop {
            runtime.block_on(self.called_out());
            let waits = platform::thread_waits();
            let mut state = self.state.lock();
            let mut now = Instant::now();
            // Those that these errands queue wait for the next round, or sockets could starve.
            for _ in 0..state.errands.len() {
                let Some(errand) = state.errands.pop_front() else { break };
                if state.standby == Standby::Absent || Some(now) < state.wary_until {
                    MutexGuard::unlocked(&mut state, || self.home.spawn_blocking(errand));
                } else if !self.step_out(&mut state, errand, &mut now, waits) {
                    return;
                }
            }
            if state.stopping {
                return;
            }
        }
    }

    /// Resolves when there are errands, but not before the runtime's tasks have had a turn.
    fn called_out(&self) -> impl Future<Output = ()> {
        let mut is_first_poll = true;
        poll_fn(move |cx| {
            let had_turn = !std::mem::take(&mut is_first_poll);
            let mut state = self.state.lock();
            if state.errands.is_empty() && !state.stopping {
                state.driver = Some(cx.waker().clone());
            } else if had_turn {
                return Poll::Ready(());
            } else {
                cx.waker().wake_by_ref();
            }
            Poll::Pending
        })
    }

    /// Runs one errand, moves `now` to its end, and says whether this thread is still the driver.
    /// `waits` is how often the thread had waited when it left the runtime.
    fn step_out(
        &self,
        state: &mut MutexGuard<'_, State>,
        errand: Errand,
        now: &mut Instant,
        waits: Option<u64>,
    ) -> bool {
        state.begun += 1;
        let number = state.begun;
        state.out_on = Some(number);
        if state.standby == Standby::Asleep {
            state.standby = Standby::Watching;
            self.alarm.notify_one();
        }
        // The panic has been reported, and is no reason to end the lane's other connections.
        MutexGuard::unlocked(state, || drop(catch_unwind(AssertUnwindSafe(errand))));

        let began = std::mem::replace(now, Instant::now());
        let took = *now - began;
        let has_waited = || waits.is_none() || platform::thread_waits() != waits;
        if took >= 2 * TICK || (took >= SLOW_ERRAND && has_waited()) {
            state.wary_until = Some(*now + (took * WARINESS).min(LONGEST_WARY));
        }
        state.out_on.take_if(|out_on| *out_on == number).is_some()
    }

    /// Says whether to take over from the driver. If not, the lane is stopping.
    fn stand_by(&self) -> bool {
        let mut state = self.state.lock();
        let mut quiet_ticks = 0;
        while !state.stopping {
            let begun = state.begun;
            if quiet_ticks < QUIET_TICKS {
                state.standby = Standby::Watching;
                self.alarm.wait_for(&mut state, TICK);
            } else {
                state.standby = Standby::Asleep;
                self.alarm.wait(&mut state);
            }
            if state.out_on.take_if(|out_on| *out_on == begun).is_some() {
                state.standby = Standby::Absent;
                return true;
            }
            quiet_ticks = if state.begun == begun { quiet_ticks + 1 } else { 0 };
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::thread::{self, ThreadId};

    use super::super::{errand, start_errand};
    use super::*;

    const PATIENCE: Duration = Duration::from_secs(30);

    async fn on<T: Send + 'static>(
        lane: &Lane,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        tokio::time::timeout(PATIENCE, lane.runtime.spawn(task)).await.unwrap().unwrap()
    }

    fn name() -> Option<String> {
        thread::current().name().map(String::from)
    }

    /// Starts `work` once an errand is run by the lane's driver, as on a busy machine not every one
    /// is. It gives that thread.
    async fn start_on_driver(lane: &Lane, work: impl Fn() + Clone + Send + 'static) -> ThreadId {
        let find = async move {
            loop {
                let (work, (tell, told)) = (work.clone(), tokio::sync::oneshot::channel());
                start_errand(move || {
                    if name().as_deref() == Some("lane") {
                        tell.send(thread::current().id()).unwrap();
                        work();
                    }
                });
                match told.await {
                    Ok(thread) => return thread,
                    Err(_) => tokio::time::sleep(TICK).await,
                }
            }
        };
        on(lane, find).await
    }

    #[tokio::test]
    async fn a_stalled_errand_holds_up_neither_tasks_nor_other_errands() {
        let lane = Lane::start("lane", Handle::current()).unwrap();
        let mut stalled_threads = Vec::new();
        // The second stall finds the standby asleep, and the threads in each other's roles.
        for _ in 0..2 {
            let (release, released) = mpsc::channel::<()>();
            let released = Arc::new(Mutex::new(released));
            let stall = move || assert!(released.lock().recv().is_err());
            let stalled = start_on_driver(&lane, stall).await;
            assert_ne!(on(&lane, async { thread::current().id() }).await, stalled);
            assert_ne!(on(&lane, errand(name)).await.as_deref(), Some("lane"));
            stalled_threads.push(stalled);

            drop(release);
            while lane.state.lock().standby != Standby::Asleep {
                tokio::time::sleep(TICK).await;
            }
        }
        assert_ne!(stalled_threads[0], stalled_threads[1]);
        lane.stop();
    }

    #[tokio::test]
    async fn an_errand_that_waits_makes_the_lane_wary() {
        let lane = Lane::start("lane", Handle::current()).unwrap();
        let (tell, told) = mpsc::channel();
        let wait = move || {
            tell.send(Instant::now()).unwrap();
            thread::sleep(SLOW_ERRAND);
        };
        start_on_driver(&lane, wait).await;
        let least = told.recv_timeout(PATIENCE).unwrap() + WARINESS * SLOW_ERRAND;
        let noticed = async {
            while lane.state.lock().wary_until < Some(least) {
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::time::timeout(PATIENCE, noticed).await.unwrap();
        lane.stop();
    }

    #[tokio::test]
    async fn an_errand_that_keeps_queueing_itself_leaves_room_for_tasks() {
        fn again(until: mpsc::Receiver<()>) {
            if until.try_recv() == Err(mpsc::TryRecvError::Empty) {
                start_errand(|| again(until));
            }
        }
        let lane = Lane::start("lane", Handle::current()).unwrap();
        let (_stop, until) = mpsc::channel();
        on(&lane, async { again(until) }).await;
        assert_eq!(on(&lane, async { errand(|| 7).await }).await, 7);
        lane.stop();
    }

    #[tokio::test]
    async fn a_panic_in_an_errand_ends_only_the_task_that_waits_for_it() {
        let lane = Lane::start("lane", Handle::current()).unwrap();
        start_on_driver(&lane, || panic!("on purpose")).await;
        let waiting = lane.runtime.spawn(errand(|| -> () { panic!("on purpose") }));
        assert!(waiting.await.unwrap_err().is_panic());
        start_on_driver(&lane, || ()).await;
        lane.stop();
    }

    #[tokio::test]
    async fn stopping_runs_the_queued_errands_and_ends_both_threads() {
        let lane = Lane::start("lane", Handle::current()).unwrap();
        let (tell, told) = mpsc::channel();
        let this = Arc::clone(&lane);
        on(&lane, async move {
            start_errand(move || tell.send(()).unwrap());
            this.stop();
        })
        .await;
        told.recv_timeout(PATIENCE).unwrap();
        let ended = async {
            while Arc::strong_count(&lane) > 1 {
                tokio::time::sleep(TICK).await;
            }
        };
        tokio::time::timeout(PATIENCE, ended).await.unwrap();
    }
}
