//! What another process uses, read from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result};

/// The CPU time of the calling thread.
pub(crate) fn thread_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID).expect("every thread has this clock")
}

fn read_clock(clock: libc::clockid_t) -> Option<Duration> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to the variable that it is given.
    let status = unsafe { libc::clock_gettime(clock, &mut time) };
    (status == 0).then(|| Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// A process that is running.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) pid: u32,
}

impl Usage {
    /// User and system time since it started, in all its threads, those that have ended included.
    /// A JVM's compilers are left out, since they fall silent in a broker that runs for days.
    pub(crate) fn cpu(self) -> Result<Duration> {
        let compilers = self.compiler_cpu()?;
        let mut clock = 0;
        // SAFETY: it only writes to the variable that it is given.
        let status = unsafe { libc::clock_getcpuclockid(self.pid.cast_signed(), &mut clock) };
        let all = (status == 0).then(|| read_clock(clock)).flatten();
        Ok(all.context("the process has ended")?.saturating_sub(compilers))
    }

    /// The time of a JVM's just-in-time compilers.
    pub(crate) fn compiler_cpu(self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in self.compiler_threads()? {
            let times = fs::read_to_string(format!("/proc/{}/task/{thread}/schedstat", self.pid))?;
            nanos += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
        }
        Ok(Duration::from_nanos(nanos))
    }

    /// A JVM that starts on one core has one thread for each compiler, and keeps them.
    pub(crate) fn compiler_threads(self) -> Result<Vec<i32>> {
        let mut compilers = Vec::new();
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid))? {
            let thread = thread?;
            let name = fs::read_to_string(thread.path().join("comm"));
            if name.is_ok_and(|name| name.contains("Compiler")) {
                compilers.push(thread.file_name().to_string_lossy().parse()?);
            }
        }
        Ok(compilers)
    }

    /// Gives the CPU time that it spends while `work` runs.
    pub(crate) fn during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let before = self.cpu()?;
        let done = work()?;
        Ok((done, self.cpu()?.saturating_sub(before)))
    }

    /// What it has read that was not in the page cache.
    pub(crate) fn bytes_read_from_disk(self) -> Result<u64> {
        let io = fs::read_to_string(format!("/proc/{}/io", self.pid))?;
        let bytes = io.lines().find_map(|line| line.strip_prefix("read_bytes: "));
        Ok(bytes.context("the kernel does not count reads")?.parse()?)
    }

    /// The memory that no file backs, now. The kernel keeps no peak of this.
    pub(crate) fn anonymous_mib(self) -> Result<f64> {
        self.status_mib("RssAnon:")
    }

    /// The resident set, mapped files included.
    pub(crate) fn resident_mib(self) -> Result<f64> {
        self.status_mib("VmRSS:")
    }

    /// The largest that the resident set has been.
    pub(crate) fn peak_resident_mib(self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    fn status_mib(self, label: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let value = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix(" kB"));
        Ok(value.context("the process has ended")?.trim().parse::<f64>()? / 1024.0)
    }
}
