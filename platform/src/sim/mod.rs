//! A file system in memory that fails on request.

mod contents;
mod handles;
mod machine;
mod tree;

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use self::machine::{Machine, State};
pub use self::machine::{Op, Verdict};
use crate::{Clock, SystemClock};

/// A file system in memory that knows which bytes and names have been synced.
///
/// A value stands for one process's use of the disk, and clones are the same process. A crash
/// kills that process with all its handles, so that its threads can do no harm while they wind
/// down, and returns the file system for the next one. Random choices follow from the seed.
///
/// ```
/// use platform::{FileSystem, SimFileSystem};
///
/// let fs = SimFileSystem::new(7);
/// fs.write_atomic("/synced".as_ref(), b"kept")?;
/// fs.write("/unsynced".as_ref(), b"lost")?;
///
/// let rebooted = fs.power_cut_losing_all();
/// assert_eq!(rebooted.read("/synced".as_ref())?, b"kept");
/// assert!(rebooted.read("/unsynced".as_ref()).is_err());
/// assert!(fs.read("/synced".as_ref()).is_err());
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct SimFileSystem {
    machine: Arc<Machine>,
    process: u64,
}

impl SimFileSystem {
    /// An empty disk of unlimited size, for a process that may open 1024 files.
    pub fn new(seed: u64) -> Self {
        Self::with_clock(seed, Arc::new(SystemClock))
    }

    /// Like [`Self::new`], with file times from `clock`.
    pub fn with_clock(seed: u64, clock: Arc<dyn Clock>) -> Self {
        let state = Mutex::new(State::new(seed));
        Self { machine: Arc::new(Machine { clock, state, changed: Condvar::new() }), process: 0 }
    }

    /// `kill -9`: unsynced changes stay visible, and stay unsynced.
    ///
    /// Like a power cut, it frees locks, ends stalls and removes the interceptor.
    #[must_use = "only the returned file system works from now on"]
    pub fn kill(&self) -> Self {
        self.restart(|_| {})
    }

    /// Cuts the power. Each unsynced page is kept, lost or torn, each unsynced length is old, new
    /// or in between, and each unsynced change to a directory is kept or lost.
    #[must_use = "only the returned file system works from now on"]
    pub fn power_cut(&self) -> Self {
        self.restart(|state| state.used = state.root.lose_power(Some(&mut state.rng)))
    }

    /// Cuts the power, and nothing unsynced survives.
    #[must_use = "only the returned file system works from now on"]
    pub fn power_cut_losing_all(&self) -> Self {
        self.restart(|state| state.used = state.root.lose_power(None))
    }

    fn restart(&self, damage: impl FnOnce(&mut State)) -> Self {
        let mut state = self.machine.state.lock();
        damage(&mut state);
        self.machine.end_process(&mut state);
        Self { machine: Arc::clone(&self.machine), process: state.process }
    }

    /// Whether this process has been killed, has lost power or has met [`Verdict::Crash`].
    pub fn has_crashed(&self) -> bool {
        self.machine.state.lock().process != self.process
    }

    /// Shows every operation to `decide` before it runs, in place of any earlier interceptor.
    ///
    /// An open file goes by the path that it was opened with. `decide` may block.
    pub fn intercept(&self, decide: impl Fn(Op, &Path) -> Verdict + Send + Sync + 'static) {
        let _earlier = self.machine.state.lock().interceptor.replace(Arc::new(decide));
    }

    /// Removes the interceptor.
    pub fn stop_intercepting(&self) {
        let _earlier = self.machine.state.lock().interceptor.take();
    }

    /// Sets an interceptor that fails the `n`th operation of one kind from now. The next is 1.
    pub fn fail_nth(&self, op: Op, n: u64, error: ErrorKind) {
        let seen = AtomicU64::new(0);
        self.intercept(move |this, _| {
            let hit = this == op && seen.fetch_add(1, Ordering::Relaxed) + 1 == n;
            if hit { Verdict::Fail(error) } else { Verdict::Proceed }
        });
    }

    /// Blocks the operations that `applies` picks until the result is dropped.
    ///
    /// `applies` must not use the file system.
    pub fn stall(&self, applies: impl Fn(Op, &Path) -> bool + Send + 'static) -> Stall {
        let mut state = self.machine.state.lock();
        state.stalls_made += 1;
        let id = state.stalls_made;
        state.stalls.insert(id, Box::new(applies));
        Stall { fs: self.clone(), id }
    }

    /// Sets the size of the disk. Writes that need more fail with [`ErrorKind::StorageFull`].
    /// Holes and names take no space.
    pub fn set_capacity(&self, bytes: u64) {
        self.machine.state.lock().capacity = bytes;
    }

    /// The disk space in use. Pass it to [`Self::set_capacity`] to fill the disk.
    pub fn used_bytes(&self) -> u64 {
        self.machine.state.lock().used
    }

    /// Sets how many files may be open at once.
    pub fn set_descriptor_limit(&self, files: u64) {
        self.machine.state.lock().descriptor_limit = files;
    }

    /// How many operations of one kind have run, failed ones included, since the disk was made.
    pub fn count(&self, op: Op) -> u64 {
        self.machine.state.lock().counts.get(&op).copied().unwrap_or(0)
    }

    /// What a file would hold after [`Self::power_cut_losing_all`].
    pub fn read_durable(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.machine.state.lock().root.find_durable(path)?.into_file()?;
        Ok(file.lock().durable_bytes())
    }
}

impl fmt::Debug for SimFileSystem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SimFileSystem").field("process", &self.process).finish_non_exhaustive()
    }
}

/// Holds back operations of a [`SimFileSystem`] until it is dropped.
#[derive(Debug)]
#[must_use = "the stall ends when this is dropped"]
pub struct Stall {
    fs: SimFileSystem,
    id: u64,
}

impl Stall {
    /// Waits until an operation is stalled, and returns false if none was within `timeout`.
    #[must_use]
    pub fn wait_until_hit(&self, timeout: Duration) -> bool {
        let Machine { state, changed, .. } = &*self.fs.machine;
        let mut state = state.lock();
        changed.wait_while_for(&mut state, |state| state.stalled == 0, timeout);
        state.stalled > 0
    }
}

impl Drop for Stall {
    fn drop(&mut self) {
        let _filter = self.fs.machine.state.lock().stalls.remove(&self.id);
        self.fs.machine.changed.notify_all();
    }
}
