//! The state behind a simulated file system, and the gate that every operation passes.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::tree::Node;
use crate::Clock;

/// A kind of operation that a [`SimFileSystem`](super::SimFileSystem) can count, fail or stall.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Op {
    /// Opening, listing, describing or reading. The only kind that changes nothing.
    Read,
    /// Making a directory, or opening a file in a mode that may create it.
    Create,
    /// Writing to a file.
    Write,
    /// Changing a file's length or time.
    Resize,
    /// Syncing a file.
    Sync,
    /// Syncing a directory.
    SyncDir,
    /// Renaming.
    Rename,
    /// Removing a file or a directory.
    Remove,
}

/// What becomes of an intercepted operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// It runs.
    Proceed,
    /// It fails. A write leaves a random prefix of its bytes. A file's sync leaves its unsynced
    /// bytes readable, but no later sync saves them.
    Fail(ErrorKind),
    /// A sync reports success and does nothing. Any other operation runs.
    SkipSync,
    /// The process dies before it: this and every later operation fails.
    Crash,
}

pub(super) type Interceptor = Arc<dyn Fn(Op, &Path) -> Verdict + Send + Sync>;
pub(super) type Filter = Box<dyn Fn(Op, &Path) -> bool + Send>;

pub(super) struct Machine {
    pub(super) clock: Arc<dyn Clock>,
    pub(super) state: Mutex<State>,
    /// Signalled when a stall ends, an operation stalls or the process dies.
    pub(super) changed: Condvar,
}

pub(super) struct State {
    pub(super) root: Node,
    pub(super) rng: Rng,
    /// Counts the processes that have died. A handle works only in the one that made it.
    pub(super) process: u64,
    pub(super) capacity: u64,
    pub(super) used: u64,
    pub(super) descriptor_limit: u64,
    pub(super) open_files: u64,
    pub(super) locks: BTreeSet<PathBuf>,
    pub(super) counts: BTreeMap<Op, u64>,
    pub(super) interceptor: Option<Interceptor>,
    pub(super) stalls: BTreeMap<u64, Filter>,
    pub(super) stalls_made: u64,
    pub(super) stalled: usize,
}

impl State {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            root: Node::Dir(Arc::default()),
            rng: Rng::with_seed(seed),
            process: 0,
            capacity: u64::MAX,
            used: 0,
            descriptor_limit: 1024,
            open_files: 0,
            locks: BTreeSet::new(),
            counts: BTreeMap::new(),
            interceptor: None,
            stalls: BTreeMap::new(),
            stalls_made: 0,
            stalled: 0,
        }
    }

    pub(super) fn room(&self) -> u64 {
        self.capacity.saturating_sub(self.used)
    }

    fn is_stalled(&self, op: Op, path: &Path) -> bool {
        self.stalls.values().any(|applies| applies(op, path))
    }
}

impl Machine {
    /// Waits out any stall, asks the interceptor, and returns the state for the operation to use.
    pub(super) fn admit(
        &self,
        process: u64,
        op: Op,
        path: &Path,
    ) -> io::Result<(MutexGuard<'_, State>, Verdict)> {
        let mut state = self.state.lock();
        if state.is_stalled(op, path) {
            state.stalled += 1;
            self.changed.notify_all();
            while state.process == process && state.is_stalled(op, path) {
                self.changed.wait(&mut state);
            }
            state.stalled -= 1;
        }
        let verdict = match state.interceptor.clone().filter(|_| state.process == process) {
            // Unlocked, so that an interceptor may block or look at the disk.
            Some(intercept) => MutexGuard::unlocked(&mut state, move || intercept(op, path)),
            None => Verdict::Proceed,
        };
        if verdict == Verdict::Crash && state.process == process {
            self.end_process(&mut state);
        }
        if state.process != process {
            return Err(io::Error::other("the simulated process has crashed"));
        }
        *state.counts.entry(op).or_default() += 1;
        Ok((state, verdict))
    }

    /// [`Self::admit`], for an operation whose failure leaves no trace.
    pub(super) fn enter(
        &self,
        process: u64,
        op: Op,
        path: &Path,
    ) -> io::Result<MutexGuard<'_, State>> {
        match self.admit(process, op, path)? {
            (_, Verdict::Fail(kind)) => Err(kind.into()),
            (state, _) => Ok(state),
        }
    }

    pub(super) fn end_process(&self, state: &mut MutexGuard<'_, State>) {
        state.process += 1;
        state.open_files = 0;
        state.locks.clear();
        self.changed.notify_all();
        // The closures may own files, and closing one takes this lock.
        let closures = (std::mem::take(&mut state.stalls), state.interceptor.take());
        MutexGuard::unlocked(state, || drop(closures));
    }
}
