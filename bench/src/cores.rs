//! Which cores run the broker, and which the load.

use anyhow::{Context, Result};
use rustix::thread::{CpuSet, Pid, sched_getaffinity, sched_setaffinity};

/// The cores that the calling thread may run on.
pub(crate) fn allowed() -> Result<Vec<usize>> {
    let set = sched_getaffinity(None)?;
    Ok((0..CpuSet::MAX_CPU).filter(|&core| set.is_set(core)).collect())
}

/// Confines the calling thread, and the threads and processes that it starts from now on.
pub(crate) fn pin(cores: &[usize]) -> Result<()> {
    pin_thread(0, cores)
}

/// Confines a thread of any process.
pub(crate) fn pin_thread(thread: i32, cores: &[usize]) -> Result<()> {
    let mut set = CpuSet::new();
    cores.iter().filter(|&&core| core < CpuSet::MAX_CPU).for_each(|&core| set.set(core));
    sched_setaffinity(Pid::from_raw(thread), &set)
        .with_context(|| format!("cannot use cores {cores:?}"))
}

/// Confines every thread of a process.
pub(crate) fn pin_process(pid: u32, cores: &[usize]) -> Result<()> {
    for thread in std::fs::read_dir(format!("/proc/{pid}/task"))? {
        let thread = thread?;
        let pinned = pin_thread(thread.file_name().to_string_lossy().parse()?, cores);
        // It may have ended meanwhile.
        if thread.path().exists() {
            pinned?;
        }
    }
    Ok(())
}

/// Moves to `cores` for the time of `work`. What it starts stays there.
pub(crate) fn on<T>(cores: &[usize], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = allowed()?;
    pin(cores)?;
    let outcome = work();
    pin(&before)?;
    outcome
}
