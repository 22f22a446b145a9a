//! The periodic work of a store: checkpoints, timed syncs, retention and compaction.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Store;
use crate::error::{Doing, best_effort};
use crate::log::core::Core;
use crate::{Error, Log, Result};

/// The longest sleep between looks at the clock, which a test may have moved. It is also how late
/// a `flush.ms` sync can be. A look at an idle store reads two flags and no log.
const LONGEST_SLEEP: Duration = Duration::from_millis(200);
const SHORTEST_SLEEP: Duration = Duration::from_millis(5);

/// The threads that [`Store::start_maintenance`] started. Dropping this stops them.
#[derive(Debug)]
#[must_use = "maintenance stops when this is dropped"]
pub struct Maintenance {
    stop: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Drop for Maintenance {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.threads.iter().for_each(|thread| thread.thread().unpark());
        for thread in self.threads.drain(..) {
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

impl Store {
    /// Runs retention and, where it is due, compaction on every log, forgets expired producers,
    /// and removes files whose `file.delete.delay.ms` is over.
    ///
    /// A log that fails does not stop the others, and the first error is returned. Offline logs
    /// are passed over.
    pub fn clean(&self) -> Result<()> {
        self.expire_producers();
        let retained =
            self.each_log(|log| log.apply_retention_locked(&log.core.cleaner.lock()).map(drop));
        let compacted = self.each_log(|log| log.compact_if_due().map(drop));
        self.0.data.empty_due_trash();
        retained.and(compacted)
    }

    /// Starts two threads that do what [`Store::checkpoint`] and [`Store::clean`] do, and the
    /// syncs that `flush.ms` asks for, at the intervals in [`StoreOptions`](crate::StoreOptions).
    /// Errors go to `tracing`.
    pub fn start_maintenance(&self) -> Result<Maintenance> {
        let (options, now) = (&self.0.data.options, self.0.data.monotonic());
        let every = |interval_ms| Timer::new(now, interval_ms, interval_ms);
        let mut chores = Chores {
            checkpoint: every(options.checkpoint_interval_ms),
            retention: Timer::new(
                now,
                options.initial_task_delay_ms,
                options.retention_check_interval_ms,
            ),
            expiry: every(options.producer_id_expiration_check_interval_ms),
        };
        let mut maintenance = Maintenance { stop: Arc::default(), threads: Vec::new() };
        self.repeat(&mut maintenance, "log-chores", move |store, _| chores.run_due(store))?;

        // On its own thread, since one pass can take minutes.
        if options.cleaner_enable {
            let mut timer = every(options.cleaner_backoff_ms);
            self.repeat(&mut maintenance, "log-compaction", move |store, stop| {
                let now = || store.0.data.monotonic();
                if timer.left(now()).is_zero() && !store.compact_due_logs(stop) {
                    timer.restart(now());
                }
                timer.left(now())
            })?;
        }
        Ok(maintenance)
    }

    /// Runs `step`, which says how long it has nothing to do, until maintenance is stopped.
    fn repeat(
        &self,
        maintenance: &mut Maintenance,
        name: &str,
        mut step: impl FnMut(&Store, &AtomicBool) -> Duration + Send + 'static,
    ) -> Result<()> {
        let (store, stop) = (self.clone(), Arc::clone(&maintenance.stop));
        let thread = thread::Builder::new().name(name.into()).spawn(move || {
            while !stop.load(Ordering::Relaxed) && !store.0.data.closing.load(Ordering::Relaxed) {
                thread::park_timeout(step(&store, &stop).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
            }
        });
        maintenance.threads.push(thread.doing("start a thread for", self.path())?);
        Ok(())
    }

    /// Says whether any log was compacted.
    fn compact_due_logs(&self, stop: &AtomicBool) -> bool {
        let mut any = false;
        best_effort(self.each_log(|log| log.compact_until(stop).map(|done| any |= done.is_some())));
        any
    }

    fn apply_retention(&self) -> Result<()> {
        // A log that is being compacted waits for the next pass, so that checkpoints do not.
        self.each_log(|log| match log.core.cleaner.try_lock() {
            Some(cleaner) => log.apply_retention_locked(&cleaner).map(drop),
            None => Ok(()),
        })
    }

    /// Forgets the producers that have been silent for `producer.id.expiration.ms`.
    pub fn expire_producers(&self) {
        let data = &self.0.data;
        let cutoff_ms = data.wall_ms().saturating_sub(data.options.producer_id_expiration_ms);
        self.0.cores().iter().for_each(|core| core.writer.lock().producers.expire(cutoff_ms));
    }

    fn each_log(&self, mut work: impl FnMut(&Log) -> Result<()>) -> Result<()> {
        if self.0.data.closing.load(Ordering::Relaxed) {
            return Err(Error::Closed);
        }
        let online = |core: &Arc<Core>| core.usable().is_ok();
        let logs = self.0.cores().into_iter().filter(online).map(|core| Log::new(self, core));
        let outcomes =
            logs.map(|log| work(&log)).filter(|outcome| !matches!(outcome, Err(Error::Deleted(_))));
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }
}

struct Chores {
    checkpoint: Timer,
    retention: Timer,
    expiry: Timer,
}

impl Chores {
    fn run_due(&mut self, store: &Store) -> Duration {
        let data = &store.0.data;
        let now = data.monotonic();
        if data.flush_pending.swap(false, Ordering::Relaxed) {
            best_effort(store.each_log(|log| log.core.sync_if_due(&log.config())));
        }
        let appended = data.bytes_since_checkpoint.load(Ordering::Relaxed);
        if self.checkpoint.fire(now) || appended >= data.options.checkpoint_bytes {
            best_effort(store.checkpoint());
        }
        if self.retention.fire(now) {
            best_effort(store.apply_retention());
        }
        if self.expiry.fire(now) {
            store.expire_producers();
        }
        data.empty_due_trash();
        let now = data.monotonic();
        self.checkpoint.left(now).min(self.retention.left(now)).min(self.expiry.left(now))
    }
}

struct Timer {
    started: Instant,
    wait: Duration,
    interval: Duration,
}

impl Timer {
    fn new(now: Instant, first_ms: i64, interval_ms: i64) -> Self {
        let [wait, interval] =
            [first_ms, interval_ms].map(|ms| Duration::from_millis(ms.max(0) as u64));
        Self { started: now, wait, interval }
    }

    fn left(&self, now: Instant) -> Duration {
        self.wait.saturating_sub(now.saturating_duration_since(self.started))
    }

    fn restart(&mut self, now: Instant) {
        (self.started, self.wait) = (now, self.interval);
    }

    /// Whether the time has come. If so, the next wait begins.
    fn fire(&mut self, now: Instant) -> bool {
        let due = self.left(now).is_zero();
        if due {
            self.restart(now);
        }
        due
    }
}
