//! Sending at a fixed rate, and timing each record from when it was due.
//!
//! Timing from the send would hide a stall: a generator that has to wait sends little meanwhile.

use std::time::{Duration, Instant};

/// Event 0 is due at the start, and the others at equal steps.
#[derive(Debug, Clone, Copy)]
pub(super) struct Schedule {
    start: Instant,
    step: Duration,
}

impl Schedule {
    pub(super) fn new(start: Instant, per_second: u32) -> Self {
        Self { start, step: Duration::from_secs(1) / per_second }
    }

    /// How many events are due by `now`.
    pub(super) fn due(&self, now: Instant) -> u64 {
        ((now - self.start).as_nanos() / self.step.as_nanos()) as u64 + 1
    }
}

/// How late each event of a schedule arrived.
#[derive(Debug, Default)]
pub(crate) struct Latencies(Vec<Duration>);

impl Latencies {
    /// Notes that the first `count` events had all arrived at `now`.
    pub(super) fn arrived(&mut self, schedule: &Schedule, count: u64, now: Instant) {
        let events = self.0.len() as u32..count as u32;
        self.0.extend(events.map(|event| now - (schedule.start + schedule.step * event)));
    }

    pub(super) fn len(&self) -> u64 {
        self.0.len() as u64
    }

    /// The least time, in microseconds, that `percent` of the events did not exceed.
    pub(crate) fn percentile_us(&mut self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100);
        self.0.select_nth_unstable(rank - 1).1.as_nanos() as f64 / 1e3
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn events_fall_due_at_equal_steps() {
        let start = Instant::now();
        let due = |after| Schedule::new(start, 1000).due(start + after);
        assert_eq!([Duration::ZERO, MS / 2, MS, MS * 1000].map(due), [1, 1, 2, 1001]);
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        let mut latencies = Latencies((1..=200).rev().map(Duration::from_micros).collect());
        assert_eq!([50, 99, 100].map(|p| latencies.percentile_us(p)), [100.0, 198.0, 200.0]);
        assert_eq!(Latencies(vec![MS]).percentile_us(50), 1000.0);
    }

    #[test]
    fn a_stall_counts_against_every_event_that_was_due_in_it() {
        let start = Instant::now();
        let (schedule, mut latencies) = (Schedule::new(start, 1000), Latencies::default());
        latencies.arrived(&schedule, 1, start + MS);
        latencies.arrived(&schedule, 1, start + MS * 5);
        latencies.arrived(&schedule, 4, start + MS * 10);
        assert_eq!(latencies.0, [MS, MS * 9, MS * 8, MS * 7]);
    }
}
