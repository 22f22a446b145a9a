//! How long things took.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// From a request that stays in memory to a rebalance. Most are where syncs are.
const BOUNDS_US: [u64; 18] = [
    10, 25, 50, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000,
    500_000, 1_000_000, 5_000_000, 30_000_000,
];

/// Durations, counted by their size.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Latencies {
    /// Rising bounds, each with the number that were within it and above the one before.
    pub buckets: Vec<(Duration, u64)>,
    /// How many there were, those above the last bound included.
    pub count: u64,
    /// All of them together.
    pub sum: Duration,
}

#[derive(Debug, Default)]
#[repr(align(64))]
pub(super) struct Histogram {
    sum_ns: AtomicU64,
    counts: [AtomicU64; BOUNDS_US.len() + 1],
}

impl Histogram {
    #[inline]
    pub(super) fn record(&self, took: Duration) {
        let ns = took.as_nanos() as u64;
        // From the front, because what is quick is also what is frequent.
        let bucket = BOUNDS_US.iter().take_while(|&&bound| bound * 1000 < ns).count();
        self.counts[bucket].fetch_add(1, Relaxed);
        self.sum_ns.fetch_add(ns, Relaxed);
    }
}

impl Latencies {
    pub(super) fn of<'a>(parts: impl Iterator<Item = &'a Histogram>) -> Self {
        let (mut counts, mut sum) = ([0; BOUNDS_US.len() + 1], Duration::ZERO);
        for part in parts {
            counts.iter_mut().zip(&part.counts).for_each(|(all, own)| *all += own.load(Relaxed));
            sum += Duration::from_nanos(part.sum_ns.load(Relaxed));
        }
        let buckets = BOUNDS_US.into_iter().map(Duration::from_micros).zip(counts).collect();
        Self { buckets, count: counts.iter().sum(), sum }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_belongs_to_its_bucket_and_parts_add_up() {
        let parts = [Histogram::default(), Histogram::default()];
        let times = [0, 10_000, 10_001, 3_600_000_000_000].map(Duration::from_nanos);
        times.iter().zip(parts.iter().cycle()).for_each(|(&took, part)| part.record(took));

        let all = Latencies::of(parts.iter());
        let used: Vec<_> = all.buckets.into_iter().filter(|&(_, count)| count > 0).collect();
        assert_eq!(used, [(Duration::from_micros(10), 2), (Duration::from_micros(25), 1)]);
        assert_eq!((all.count, all.sum), (4, times.iter().sum()));
    }
}
