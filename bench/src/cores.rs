//! Which cores run the broker, and which the load.

use std::io;

use anyhow::{Context, Result};

/// The cores that the calling thread may run on.
pub(crate) fn allowed() -> Result<Vec<usize>> {
    let mut set = empty_set();
    // SAFETY: the size is that of the set which is passed.
    if unsafe { libc::sched_getaffinity(0, size_of_val(&set), &mut set) } != 0 {
        return Err(io::Error::last_os_error().into());
    }
    // SAFETY: every core that is asked about is inside the set.
    Ok((0..libc::CPU_SETSIZE as usize).filter(|&c| unsafe { libc::CPU_ISSET(c, &set) }).collect())
}

/// Confines the calling thread, and the threads and processes that it starts from now on.
pub(crate) fn pin(cores: &[usize]) -> Result<()> {
    pin_thread(0, cores)
}

/// Confines a thread of any process.
pub(crate) fn pin_thread(thread: i32, cores: &[usize]) -> Result<()> {
    let mut set = empty_set();
    for &core in cores.iter().filter(|&&core| core < libc::CPU_SETSIZE as usize) {
        // SAFETY: the core is inside the set.
        unsafe { libc::CPU_SET(core, &mut set) };
    }
    // SAFETY: the size is that of the set which is passed.
    match unsafe { libc::sched_setaffinity(thread, size_of_val(&set), &set) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()).with_context(|| format!("cannot use cores {cores:?}")),
    }
}

/// Moves to `cores` for the time of `work`. What it starts stays there.
pub(crate) fn on<T>(cores: &[usize], work: impl FnOnce() -> Result<T>) -> Result<T> {
    let before = allowed()?;
    pin(cores)?;
    let outcome = work();
    pin(&before)?;
    outcome
}

fn empty_set() -> libc::cpu_set_t {
    // SAFETY: the set is an array of integers, and all zeros means no core.
    unsafe { std::mem::zeroed() }
}
