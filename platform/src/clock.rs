//! Time, as a dependency that tests can replace.

use std::fmt::Debug;
use std::task::Waker;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// A source of time.
pub trait Clock: Debug + Send + Sync {
    /// Milliseconds since the Unix epoch, for timestamps. It can jump, in either direction.
    fn wall_ms(&self) -> i64;

    /// A time that never goes back, for deadlines and intervals.
    fn monotonic(&self) -> Instant;

    /// Wakes `waker`, once, when the monotonic time next moves other than by time passing. A timer
    /// that sleeps in real time asks for this before it reads the clock, and so need not poll.
    fn wake_on_jump(&self, _waker: &Waker) {}
}

/// The operating system's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn wall_ms(&self) -> i64 {
        unix_ms(SystemTime::now())
    }

    fn monotonic(&self) -> Instant {
        Instant::now()
    }
}

/// A clock that moves only when told to.
///
/// ```
/// use platform::{Clock, ManualClock};
///
/// let clock = ManualClock::new(1_000);
/// clock.advance(std::time::Duration::from_secs(2));
/// assert_eq!(clock.wall_ms(), 3_000);
/// ```
#[derive(Debug)]
pub struct ManualClock {
    started: Instant,
    hands: Mutex<Hands>,
    sleepers: Mutex<Vec<Waker>>,
}

#[derive(Debug)]
struct Hands {
    wall_ms_at_start: i64,
    elapsed: Duration,
}

impl ManualClock {
    /// A clock that stands at `wall_ms`.
    pub fn new(wall_ms: i64) -> Self {
        let hands = Hands { wall_ms_at_start: wall_ms, elapsed: Duration::ZERO };
        Self { started: Instant::now(), hands: Mutex::new(hands), sleepers: Mutex::default() }
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        self.hands.lock().elapsed += by;
        let sleepers = std::mem::take(&mut *self.sleepers.lock());
        sleepers.into_iter().for_each(Waker::wake);
    }

    /// Sets the wall time and leaves the monotonic time alone, as an administrator or NTP would.
    pub fn set_wall_ms(&self, wall_ms: i64) {
        let mut hands = self.hands.lock();
        hands.wall_ms_at_start = wall_ms.saturating_sub(whole_ms(hands.elapsed));
    }
}

impl Clock for ManualClock {
    fn wall_ms(&self) -> i64 {
        let hands = self.hands.lock();
        hands.wall_ms_at_start.saturating_add(whole_ms(hands.elapsed))
    }

    fn monotonic(&self) -> Instant {
        self.started + self.hands.lock().elapsed
    }

    fn wake_on_jump(&self, waker: &Waker) {
        let mut sleepers = self.sleepers.lock();
        if !sleepers.iter().any(|known| known.will_wake(waker)) {
            sleepers.push(waker.clone());
        }
    }
}

/// The operating system's clock, which can also be made to jump ahead. Unlike a [`ManualClock`] it
/// suits real clients, whose own timers keep running.
#[derive(Debug)]
pub struct MovableClock {
    /// Shows the sum of the jumps.
    ahead: ManualClock,
}

impl Default for MovableClock {
    fn default() -> Self {
        Self { ahead: ManualClock::new(0) }
    }
}

impl MovableClock {
    /// Jumps ahead.
    pub fn advance(&self, by: Duration) {
        self.ahead.advance(by);
    }

    /// Makes the wall time the real one again. The monotonic time cannot go back.
    pub fn reset_wall_time(&self) {
        self.ahead.set_wall_ms(0);
    }
}

impl Clock for MovableClock {
    fn wall_ms(&self) -> i64 {
        SystemClock.wall_ms().saturating_add(self.ahead.wall_ms())
    }

    fn monotonic(&self) -> Instant {
        Instant::now() + self.ahead.hands.lock().elapsed
    }

    fn wake_on_jump(&self, waker: &Waker) {
        self.ahead.wake_on_jump(waker);
    }
}

pub(crate) fn unix_ms(time: SystemTime) -> i64 {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => whole_ms(after),
        Err(before) => -whole_ms(before.duration()),
    }
}

fn whole_ms(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::task::Wake;

    use super::*;

    #[test]
    fn advancing_wakes_a_sleeper_once() {
        struct Count(Mutex<u32>);
        impl Wake for Count {
            fn wake(self: Arc<Self>) {
                *self.0.lock() += 1;
            }
        }
        let (clock, count) = (ManualClock::new(0), Arc::new(Count(Mutex::new(0))));
        let waker = Waker::from(Arc::clone(&count));
        (0..2).for_each(|_| clock.wake_on_jump(&waker));
        (0..2).for_each(|_| clock.advance(Duration::from_secs(1)));
        assert_eq!(*count.0.lock(), 1);
    }

    #[test]
    fn fractions_of_a_millisecond_add_up() {
        let clock = ManualClock::new(10);
        (0..4).for_each(|_| clock.advance(Duration::from_micros(500)));
        assert_eq!(clock.wall_ms(), 12);
    }

    #[test]
    fn setting_the_wall_time_back_leaves_the_monotonic_time() {
        let clock = ManualClock::new(5_000);
        let start = clock.monotonic();
        clock.advance(Duration::from_secs(1));
        clock.set_wall_ms(100);
        assert_eq!((clock.wall_ms(), clock.monotonic() - start), (100, Duration::from_secs(1)));
    }
}
