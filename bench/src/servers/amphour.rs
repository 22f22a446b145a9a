//! `amphour serve`.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::Result;
use rustix::process::Signal;

use super::{Broker, Process, Usage, free_addresses};
use crate::setup::Setup;

/// Seldom enough not to show in a 99th percentile, since it takes the generator's core.
const SAMPLE_EVERY: Duration = Duration::from_millis(100);

/// One figure for the whole run, so that no workload can forget to report a broker.
static PEAK_ANONYMOUS_KIB: AtomicU64 = AtomicU64::new(0);

/// A running broker of ours.
#[derive(Debug)]
pub(crate) struct Amphour {
    pub(crate) process: Process,
    pub(crate) broker: Broker,
    pub(crate) http: SocketAddr,
    ready_file: PathBuf,
    _stop_sampling: mpsc::Sender<()>,
}

impl Amphour {
    /// Starts `amphour serve ARGS` on the broker's core, with its files in `dir`, and waits for it.
    pub(crate) fn start(setup: &Setup, dir: &Path, args: &[&str]) -> Result<Self> {
        let mut ours = Self::launch(Command::new(&setup.amphour), setup.broker_core(), dir, args)?;
        ours.wait_until_ready()?;
        Ok(ours)
    }

    /// Adds `serve ARGS` to a command that runs the binary, and does not wait.
    pub(crate) fn launch(
        mut command: Command,
        cores: &[usize],
        dir: &Path,
        args: &[&str],
    ) -> Result<Self> {
        let (data_dir, ready_file) = (dir.join("data"), dir.join("ready.json"));
        if ready_file.exists() {
            fs::remove_file(&ready_file)?;
        }
        let (address, http) = free_addresses()?;
        command.args(["serve", &format!("--listen={address}"), &format!("--http={http}")]);
        command.arg("--set=log.segment.delete.delay.ms=50");
        command.arg("--ready-file").arg(&ready_file).args(args);
        if !args.contains(&"--ephemeral") {
            command.arg("--data-dir").arg(&data_dir);
        }
        let process = Process::spawn(&mut command, cores, dir.join("amphour.log"))?;
        let usage = process.usage();
        let broker = Broker { address, usage, data_dir, topic_settings: &[] };
        Ok(Self { process, broker, http, ready_file, _stop_sampling: sample_memory(usage) })
    }

    /// Gives the time from its launch.
    pub(crate) fn wait_until_ready(&mut self) -> Result<Duration> {
        self.process.wait_for("the ready file", || Ok(fs::metadata(&self.ready_file)?))?;
        Ok(self.process.launched.elapsed())
    }

    /// Shuts it down cleanly.
    pub(crate) fn stop(mut self) -> Result<()> {
        self.process.signal(Signal::TERM)?;
        self.process.finish().map(drop)
    }

    /// The most anonymous memory seen in any of our brokers since the last call, if one ran.
    pub(crate) fn take_peak_anonymous_mib() -> Option<f64> {
        let kib = PEAK_ANONYMOUS_KIB.swap(0, Ordering::Relaxed);
        (kib > 0).then_some(kib as f64 / 1024.0)
    }
}

/// Goes on until the sender is dropped.
fn sample_memory(usage: Usage) -> mpsc::Sender<()> {
    let (sender, stop) = mpsc::channel();
    std::thread::spawn(move || {
        while stop.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout)
            && let Ok(mib) = usage.anonymous_mib()
        {
            PEAK_ANONYMOUS_KIB.fetch_max((mib * 1024.0) as u64, Ordering::Relaxed);
        }
    });
    sender
}
