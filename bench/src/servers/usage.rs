//! What another process uses, read from Linux's `/proc`.

use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::time::{ClockId, clock_gettime};

/// The CPU time of the calling thread.
pub(crate) fn thread_cpu() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().expect("CPU time is not negative")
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
        let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
        // SAFETY: both calls only write to the variable that they are given.
        let is_read = unsafe {
            libc::clock_getcpuclockid(self.pid.cast_signed(), &mut clock) == 0
                && libc::clock_gettime(clock, &mut time) == 0
        };
        ensure!(is_read, "the process has ended");
        let all = Duration::new(time.tv_sec.try_into()?, time.tv_nsec.try_into()?);
        Ok(all.saturating_sub(compilers))
    }

    /// The time of a JVM's just-in-time compilers. On one core it keeps one thread for each.
    pub(crate) fn compiler_cpu(self) -> Result<Duration> {
        let mut nanos = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid))? {
            let thread = thread?.path();
            if fs::read_to_string(thread.join("comm")).is_ok_and(|name| name.contains("Compiler")) {
                let times = fs::read_to_string(thread.join("schedstat"))?;
                nanos += times.split(' ').next().unwrap_or_default().parse::<u64>()?;
            }
        }
        Ok(Duration::from_nanos(nanos))
    }

    /// Gives the CPU time that it spends while `work` runs.
    pub(crate) fn during<T>(self, work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let before = self.cpu()?;
        let done = work()?;
        Ok((done, self.cpu()?.saturating_sub(before)))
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
