//! When to send a beat, and when to give up on a silent server.

use std::time::{Duration, Instant};

/// Keeps every deadline within what an `Instant` can hold.
const LONGEST_INTERVAL: Duration = Duration::from_secs(86_400);

#[derive(Debug)]
pub(super) struct Heartbeat {
    interval: Duration,
    next_beat: Instant,
    last_heard: Instant,
}

impl Heartbeat {
    /// `None` if the interval is zero. The wire has only whole seconds, so others are rounded up.
    pub(super) fn start(interval: Duration, now: Instant) -> Option<Self> {
        let interval = interval.min(LONGEST_INTERVAL);
        let interval =
            Duration::from_secs(interval.as_secs() + u64::from(interval.subsec_nanos() > 0));
        (!interval.is_zero()).then(|| Self { interval, next_beat: now + interval, last_heard: now })
    }

    pub(super) fn interval(&self) -> Duration {
        self.interval
    }

    #[inline]
    pub(super) fn heard(&mut self, now: Instant) {
        self.last_heard = now;
    }

    pub(super) fn patience(&self) -> Duration {
        2 * self.interval
    }

    pub(super) fn silence_deadline(&self) -> Instant {
        self.last_heard + self.patience()
    }

    pub(super) fn next_beat(&self) -> Instant {
        self.next_beat
    }

    /// Whether a beat is due. If so, the next one is due an interval from now.
    pub(super) fn take_beat(&mut self, now: Instant) -> bool {
        let due = now >= self.next_beat;
        if due {
            self.next_beat = now + self.interval;
        }
        due
    }
}
