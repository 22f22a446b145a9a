//! The instances that one simulator thread serves, and the clock that they share.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use amps_proto::{Bookmark, Timestamp};

use crate::Config;
use crate::engine::{Instance, Now, Refusal, later};

/// A replica gets changes at each tick, or sooner once this many wait. Publishers are interleaved
/// differently within each such run.
const REPLICATION_RUN: usize = 512;

/// One instance, or a replicated pair.
#[derive(Debug)]
pub(crate) struct World {
    pub(crate) instances: Vec<Instance>,
    started: Instant,
    /// The time at `started`, plus however far the clock has been moved.
    origin: Timestamp,
    /// Each reading is later than the last, so that a time picks out one place in a log.
    last_reading: Timestamp,
}

impl World {
    pub(crate) fn new(config: Config, count: usize) -> Self {
        let config = Arc::new(config);
        let names = ["first", "second"].into_iter().take(count);
        let since_epoch =
            SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let origin = later(Timestamp::from_unix_micros(0), since_epoch);
        let instances = names.map(|name| Instance::new(name, config.clone(), count > 1)).collect();
        Self { instances, started: Instant::now(), origin, last_reading: origin }
    }

    pub(crate) fn now(&mut self) -> Now {
        let uptime = self.started.elapsed();
        self.last_reading =
            later(self.origin, uptime).max(later(self.last_reading, Duration::from_micros(1)));
        Now { time: self.last_reading, uptime }
    }

    pub(crate) fn advance(&mut self, by: Duration) {
        self.origin = later(self.origin, by);
        self.last_reading = later(self.last_reading, by);
        self.tick();
    }

    pub(crate) fn tick(&mut self) {
        self.replicate();
        let now = self.now();
        self.instances.iter_mut().for_each(|instance| instance.tick(now));
    }

    pub(crate) fn replicate(&mut self) {
        let now = self.now().time;
        if let [first, second] = &mut self.instances[..] {
            first.send_changes(second, now);
            second.send_changes(first, now);
        }
    }

    /// Replicates before instance `at` takes a command, if its own run is full or the other has
    /// changes: a publisher that has just failed over must find its earlier messages here.
    pub(crate) fn prepare(&mut self, at: usize) {
        let mut instances = self.instances.iter().enumerate();
        if instances.any(|(index, instance)| {
            instance.unsent_changes() >= if index == at { REPLICATION_RUN } else { 1 }
        }) {
            self.replicate();
        }
    }

    pub(crate) fn publish(
        &mut self,
        at: usize,
        name: &str,
        topic: &str,
        body: &[u8],
    ) -> Result<Bookmark, Refusal> {
        self.prepare(at);
        // While replication is paused, only the other instance may know the publisher's last number.
        let floor = self.instances.get(at ^ 1).map_or(0, |other| other.last_sequence(name));
        let now = self.now().time;
        self.instances[at].publish_as((name, floor), topic, body, now)
    }
}
