//! The memory that requests and replies in flight may hold, all connections together.
//!
//! Each connection has [`FREE_BYTES`] in each direction without asking, so a small request is
//! always served. A larger one leases all that it needs at once, which rules out a deadlock among
//! half-read requests. While memory is short, those that hold some and make no progress lose
//! their connection.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::Hangup;
use crate::Settings;

pub(super) const FREE_BYTES: usize = 8 << 10;
const STRANGERS_BYTES: usize = 8 << 20;
/// How long a lease may lie idle while memory is short.
pub(super) const MAX_STALL: Duration = Duration::from_secs(2);
/// A lease must leave this many times its own size, up to a quarter of the whole. Requests of one
/// size can therefore never crowd out smaller ones.
const HEADROOM: usize = 16;
/// About how much larger a partition is in a handler than on the wire.
const GROWTH: usize = 32;

#[derive(Debug)]
pub(crate) struct Memory {
    limit: usize,
    leased: AtomicUsize,
    /// The length of the queue, for reading without its lock.
    waiting: AtomicUsize,
    queue: Mutex<Queue>,
}

#[derive(Debug, Default)]
struct Queue {
    /// By size, and then in order of arrival.
    claims: BTreeMap<(usize, u64), Arc<Notify>>,
    arrivals: u64,
}

/// It gives its bytes back when it is dropped.
#[derive(Debug)]
pub(crate) struct Lease {
    memory: Arc<Memory>,
    bytes: usize,
}

/// A place in the queue.
struct Claim<'a> {
    memory: &'a Memory,
    key: (usize, u64),
}

impl Memory {
    pub(crate) fn new(settings: &Settings) -> Arc<Self> {
        let given = usize::try_from(settings.request_memory_bytes).ok().filter(|&bytes| bytes > 0);
        Self::with_limit(given.unwrap_or(usize::MAX))
    }

    /// For clients that have yet to log in, so that they can take none from those that have.
    pub(crate) fn for_strangers() -> Arc<Self> {
        Self::with_limit(STRANGERS_BYTES)
    }

    pub(super) fn with_limit(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, leased: 0.into(), waiting: 0.into(), queue: Mutex::default() })
    }

    pub(crate) fn leased(&self) -> usize {
        self.leased.load(SeqCst)
    }

    /// Whether there is enough left to spend some on speed.
    pub(super) fn is_plentiful(&self) -> bool {
        self.leased() <= self.limit / 4
    }

    /// Leases `bytes` for copies that only save time. What is free needs no lease.
    pub(crate) fn lease_to_spare(self: &Arc<Self>, bytes: usize) -> Option<Option<Lease>> {
        match bytes {
            ..=FREE_BYTES => Some(None),
            _ if self.is_plentiful() => self.try_lease(bytes).map(Some),
            _ => None,
        }
    }

    /// Leases room for what a request of `bytes` turns into as it is decoded and answered. Its
    /// frame holds a lease meanwhile, so the wait has an end.
    pub(super) async fn lease_to_answer(self: &Arc<Self>, bytes: usize) -> Result<Lease, Hangup> {
        let bytes = bytes.saturating_mul(GROWTH).min(self.limit / 2);
        timeout(2 * MAX_STALL, self.lease(bytes)).await.map_err(|_| Hangup::NoMemory { bytes })
    }

    pub(super) fn is_short(&self) -> bool {
        self.waiting.load(SeqCst) > 0 || self.leased() > self.limit - self.limit / 4
    }

    /// Resolves once the caller has waited for [`MAX_STALL`] and memory is short.
    pub(super) async fn wanted_back(&self) {
        loop {
            tokio::time::sleep(MAX_STALL).await;
            if self.is_short() {
                return;
            }
        }
    }

    pub(crate) fn try_lease(self: &Arc<Self>, bytes: usize) -> Option<Lease> {
        let more = |leased: usize| self.fits(leased, bytes).then(|| leased + bytes);
        self.leased.try_update(SeqCst, SeqCst, more).ok()?;
        Some(Lease { memory: Arc::clone(self), bytes })
    }

    /// Waits for room. The smallest claim is the first to get it.
    pub(super) async fn lease(self: &Arc<Self>, bytes: usize) -> Lease {
        let turn = Arc::new(Notify::new());
        let _claim = self.claim(bytes, Arc::clone(&turn));
        loop {
            if let Some(lease) = self.try_lease(bytes) {
                return lease;
            }
            turn.notified().await;
        }
    }

    /// What would never fit beside others may have the memory to itself.
    fn fits(&self, leased: usize, bytes: usize) -> bool {
        let headroom = bytes.saturating_mul(HEADROOM).min(self.limit / 4);
        leased == 0 || leased.saturating_add(bytes).saturating_add(headroom) <= self.limit
    }

    fn claim(&self, bytes: usize, turn: Arc<Notify>) -> Claim<'_> {
        let mut queue = self.queue.lock();
        queue.arrivals += 1;
        let key = (bytes, queue.arrivals);
        queue.claims.insert(key, turn);
        self.waiting.fetch_add(1, SeqCst);
        Claim { memory: self, key }
    }

    /// Only one is woken. As it leaves the queue, it wakes the next.
    fn wake_first(&self) {
        if self.waiting.load(SeqCst) > 0
            && let Some((&(bytes, _), turn)) = self.queue.lock().claims.first_key_value()
            && self.fits(self.leased(), bytes)
        {
            turn.notify_one();
        }
    }
}

impl Lease {
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.memory.leased.fetch_sub(self.bytes, SeqCst);
        self.memory.wake_first();
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.memory.queue.lock().claims.remove(&self.key);
        self.memory.waiting.fetch_sub(1, SeqCst);
        self.memory.wake_first();
    }
}

#[cfg(test)]
mod tests {
    use std::pin::{Pin, pin};
    use std::task::{Context, Poll, Waker};

    use super::*;

    fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
        match future.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(value) => Some(value),
            Poll::Pending => None,
        }
    }

    #[test]
    fn leases_of_one_size_leave_room_for_smaller_ones() {
        let memory = Memory::with_limit(192 << 20);
        let mut held = Vec::new();
        for bytes in [100 << 20, 10 << 20, 1 << 20, 100 << 10, 16 << 10] {
            let before = held.len();
            held.extend(std::iter::from_fn(|| memory.try_lease(bytes)));
            assert!(held.len() > before, "no room for {bytes}");
        }
        assert!(memory.is_short() && memory.leased() <= 192 << 20);
        drop(held);
        assert_eq!(memory.leased(), 0);
    }

    #[test]
    fn a_request_larger_than_the_limit_is_served_alone() {
        let memory = Memory::with_limit(1000);
        let huge = memory.try_lease(5000).unwrap();
        assert!(memory.try_lease(1).is_none());
        drop(huge);
        assert!(memory.try_lease(1).is_some());
    }

    #[test]
    fn the_smallest_claim_goes_first_and_one_that_gives_up_passes_its_turn_on() {
        let memory = Memory::with_limit(1000);
        let held = memory.try_lease(700).unwrap();
        let (mut large, mut small) = (pin!(memory.lease(700)), pin!(memory.lease(600)));
        let mut smallest = Box::pin(memory.lease(500));
        assert!(poll(large.as_mut()).is_none() && poll(small.as_mut()).is_none());
        assert!(poll(smallest.as_mut()).is_none() && memory.is_short());

        drop(held);
        assert!(poll(large.as_mut()).is_none() && poll(small.as_mut()).is_none());
        drop(smallest);
        assert!(poll(large.as_mut()).is_none());
        drop(poll(small).unwrap());
        assert_eq!(poll(large).unwrap().bytes(), 700);
        assert!(!memory.is_short());
    }
}
