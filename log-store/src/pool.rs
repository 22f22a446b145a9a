//! A bounded cache of descriptors or mappings, which a process has too few of to give every
//! segment its own.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Empties the [`Slot`]s that have gone unused longest, roughly, to keep within its capacity.
///
/// Using a filled slot does not touch the pool, so logs do not contend for it.
#[derive(Debug)]
pub(crate) struct Pool<T: ?Sized> {
    capacity: usize,
    filled: Mutex<VecDeque<Weak<Cell<T>>>>,
}

/// One owner's place in a [`Pool`].
#[derive(Debug)]
pub(crate) struct Slot<T: ?Sized>(Arc<Cell<T>>);

#[derive(Debug)]
struct Cell<T: ?Sized> {
    value: Mutex<Option<Arc<T>>>,
    used: AtomicBool,
}

impl<T: ?Sized> Pool<T> {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), filled: Mutex::default() }
    }

    /// Returns what was evicted, to be closed outside the lock.
    fn admit(&self, cell: &Arc<Cell<T>>) -> Option<Arc<T>> {
        let mut filled = self.filled.lock();
        let mut evicted = None;
        let mut second_chances = filled.len();
        while filled.len() >= self.capacity {
            let Some(oldest) = filled.pop_front().and_then(|cell| cell.upgrade()) else { continue };
            if second_chances > 0 && oldest.used.swap(false, Ordering::Relaxed) {
                second_chances -= 1;
                filled.push_back(Arc::downgrade(&oldest));
            } else {
                evicted = oldest.value.lock().take();
            }
        }
        filled.push_back(Arc::downgrade(cell));
        evicted
    }
}

impl<T: ?Sized> Default for Slot<T> {
    fn default() -> Self {
        Self(Arc::new(Cell { value: Mutex::new(None), used: AtomicBool::new(false) }))
    }
}

impl<T: ?Sized> Slot<T> {
    pub(crate) fn get(&self) -> Option<Arc<T>> {
        self.0.used.store(true, Ordering::Relaxed);
        self.0.value.lock().clone()
    }

    pub(crate) fn fill(&self, pool: &Pool<T>, value: Arc<T>) {
        let earlier = self.0.value.lock().replace(value);
        if earlier.is_none() {
            pool.admit(&self.0);
        }
    }

    pub(crate) fn empty(&self) {
        let _closed_unlocked = self.0.value.lock().take();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_in_use_outlasts_idle_ones() {
        let pool = Pool::new(3);
        let slots: Vec<Slot<usize>> = (0..10).map(|_| Slot::default()).collect();
        for (number, slot) in slots.iter().enumerate() {
            slot.fill(&pool, Arc::new(number));
            assert!(slots[0].get().is_some());
        }
        let kept: Vec<usize> = slots.iter().filter_map(Slot::get).map(|value| *value).collect();
        assert_eq!(kept, [0, 8, 9]);
    }
}
