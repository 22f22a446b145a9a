//! What another process uses, read from Linux's `/proc`.

use std::time::Duration;

use anyhow::{Context, Result};

/// A process that is running.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) pid: u32,
}

impl Usage {
    /// User and system time since it started, in all its threads, those that have ended included.
    pub(crate) fn cpu(self) -> Result<Duration> {
        let stat = self.read("stat")?;
        // The second field is the program's name, which may hold spaces.
        let (_, from_third_field) = stat.rsplit_once(") ").context("unknown form of stat")?;
        let user_and_system = from_third_field.split(' ').skip(11).take(2);
        let ticks = user_and_system.map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(Duration::from_secs_f64(ticks / rustix::param::clock_ticks_per_second() as f64))
    }

    /// The memory that no file backs, now. The kernel keeps no peak of this.
    pub(crate) fn anonymous_mib(self) -> Result<f64> {
        self.status_mib("RssAnon:")
    }

    /// The most memory that it ever had resident, mapped files included.
    pub(crate) fn peak_resident_mib(self) -> Result<f64> {
        self.status_mib("VmHWM:")
    }

    fn status_mib(self, label: &str) -> Result<f64> {
        let status = self.read("status")?;
        let value = status.lines().find_map(|line| line.strip_prefix(label)?.strip_suffix(" kB"));
        Ok(value.context("the process has ended")?.trim().parse::<f64>()? / 1024.0)
    }

    fn read(self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.pid);
        std::fs::read_to_string(&path)
            .with_context(|| format!("cannot read {path}; this workload needs Linux"))
    }
}
