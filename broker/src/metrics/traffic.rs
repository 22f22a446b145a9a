//! What goes into a partition, and what comes out.

use std::iter::Sum;
use std::ops::Add;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use log_store::{Appended, ValidBatch};
use serde::{Deserialize, Serialize};

use super::Metrics;

/// Totals since the broker was opened. Bytes are those of whole batches, as they are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Traffic {
    /// Records that were appended. Transaction markers and a producer's repeats are left out.
    pub records_in: u64,
    /// Bytes that were appended.
    pub bytes_in: u64,
    /// Bytes that Kafka clients have fetched.
    pub bytes_out: u64,
}

impl Add for Traffic {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            records_in: self.records_in + more.records_in,
            bytes_in: self.bytes_in + more.bytes_in,
            bytes_out: self.bytes_out + more.bytes_out,
        }
    }
}

impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}

/// One partition's counts.
#[derive(Debug)]
pub(crate) struct Meter {
    broker: Arc<Metrics>,
    records_in: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
    /// When the sync in progress began, counted from the broker's start. 0 if there is none.
    sync_began_ns: AtomicU64,
}

impl Meter {
    pub(crate) fn new(broker: &Arc<Metrics>) -> Self {
        let [records_in, bytes_in, bytes_out, sync_began_ns] = Default::default();
        Self { broker: Arc::clone(broker), records_in, bytes_in, bytes_out, sync_began_ns }
    }

    /// Counts those of the batches that the log has taken.
    #[inline]
    pub(crate) fn appended<'a>(
        &self,
        outcomes: impl IntoIterator<Item = (&'a ValidBatch, &'a log_store::Result<Appended>)>,
    ) {
        let (mut records, mut bytes) = (0, 0);
        for (batch, outcome) in outcomes {
            let header = batch.header();
            if outcome.as_ref().is_ok_and(|appended| !appended.duplicate) {
                records +=
                    if header.attributes.is_control() { 0 } else { header.record_count as u64 };
                bytes += header.size as u64;
            }
        }
        self.records_in.fetch_add(records, Relaxed);
        self.bytes_in.fetch_add(bytes, Relaxed);
    }

    #[inline]
    pub(crate) fn fetched(&self, bytes: usize) {
        self.bytes_out.fetch_add(bytes as u64, Relaxed);
    }

    /// Times a sync. A partition has one at a time.
    pub(crate) fn sync<T>(&self, sync: impl FnOnce() -> T) -> T {
        let began = self.broker.started.elapsed();
        self.sync_began_ns.store(began.as_nanos() as u64, Relaxed);
        let outcome = sync();
        self.sync_began_ns.store(0, Relaxed);
        self.broker.stripe().syncs.record(self.broker.started.elapsed().saturating_sub(began));
        outcome
    }

    /// A sync that never ends never reaches the histogram, and shows only here.
    pub(crate) fn syncing_for(&self) -> Duration {
        match self.sync_began_ns.load(Relaxed) {
            0 => Duration::ZERO,
            began => self.broker.started.elapsed().saturating_sub(Duration::from_nanos(began)),
        }
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            records_in: self.records_in.load(Relaxed),
            bytes_in: self.bytes_in.load(Relaxed),
            bytes_out: self.bytes_out.load(Relaxed),
        }
    }
}
