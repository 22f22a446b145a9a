//! What a piece of work allocates, on any thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A buffer that doubles may be just full at one size and half empty at the other. Work that grows
/// with the square would come to 100.
const MAX_GROWTH: f64 = 20.0;

static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on, unchanged, to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.fetch_add(layout.size(), Relaxed);
        // SAFETY: the caller's promises about `layout` are the ones that this call needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System.alloc` with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    bytes: usize,
    time: Duration,
}

impl Cost {
    pub(crate) fn of<T>(work: impl FnOnce() -> T) -> Self {
        let (before, started) = (ALLOCATED.load(Relaxed), Instant::now());
        std::hint::black_box(work());
        Self { bytes: ALLOCATED.load(Relaxed) - before, time: started.elapsed() }
    }

    /// The least of three, which leaves out what is done only once and what other threads add.
    pub(crate) fn least_of<T>(mut work: impl FnMut() -> T) -> Self {
        let least =
            |a: Self, b: Self| Self { bytes: a.bytes.min(b.bytes), time: a.time.min(b.time) };
        (0..3).map(|_| Self::of(&mut work)).reduce(least).unwrap()
    }
}

pub(crate) fn compare(name: &str, usual: Cost, tenfold: Cost) {
    let bytes = tenfold.bytes.max(1) as f64 / usual.bytes.max(1) as f64;
    let time = tenfold.time.div_duration_f64(usual.time);
    println!("{name:<28} bytes x{bytes:<5.1} time x{time:<5.1} to {:.1?}", tenfold.time);
    assert!(bytes <= MAX_GROWTH, "{name} allocates {} bytes, then {}", usual.bytes, tenfold.bytes);
}
