//! What this process uses.

use std::time::Duration;

/// `/proc` counts time in these, whatever the kernel's own tick is.
const TICK: Duration = Duration::from_millis(10);

/// The resources of this process. Where there is no Linux `/proc`, only the limit is known.
#[derive(Debug, Clone, Copy)]
#[non_exhaustive]
pub struct ProcessUsage {
    /// User and system time since it started.
    pub cpu: Option<Duration>,
    /// Its resident memory, mapped files included.
    pub resident_bytes: Option<u64>,
    /// The files and sockets that it has open.
    pub open_descriptors: Option<u64>,
    /// How many it may have.
    pub max_descriptors: Option<u64>,
}

impl ProcessUsage {
    /// Asks the kernel. It touches no disk.
    pub fn now() -> Self {
        let descriptors = std::fs::read_dir("/proc/self/fd").ok();
        Self {
            // The listing has one of its own.
            open_descriptors: descriptors.map(|all| all.count().saturating_sub(1) as u64),
            cpu: cpu(),
            resident_bytes: resident_bytes(),
            max_descriptors: rustix::process::getrlimit(rustix::process::Resource::Nofile).current,
        }
    }
}

fn cpu() -> Option<Duration> {
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    // The second field is the program's name, which may hold spaces.
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    let ticks: u64 = user_and_system.map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
    Some(TICK.mul_f64(ticks as f64))
}

fn resident_bytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix(" kB"))?;
    Some(kib.trim().parse::<u64>().ok()? << 10)
}
