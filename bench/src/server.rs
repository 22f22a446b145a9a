//! The broker under test, in a process of its own so that its usage can be told from the load's.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;

use crate::usage::Usage;
use crate::workloads::Round;

const START_TIMEOUT: Duration = Duration::from_secs(60);
pub(crate) const NO_ARGS: &[&str] = &[];

/// A running `amphour serve`. Dropping it kills the process.
#[derive(Debug)]
pub(crate) struct Server {
    child: Child,
    log: PathBuf,
    /// Where Kafka clients connect.
    pub(crate) kafka: String,
    /// From starting the process to seeing its ready file.
    pub(crate) start_time: Duration,
}

#[derive(Deserialize)]
struct ReadyFile {
    kafka: String,
}

impl Server {
    /// Starts `amphour serve ARGS` on a free port, in the round's directory, and waits for it.
    pub(crate) fn start(round: &Round<'_>, args: &[impl AsRef<OsStr>]) -> Result<Self> {
        Self::launch(Command::new(round.amphour), round, args)
    }

    /// Like [`Self::start`], under a limit on open files that the broker cannot raise.
    pub(crate) fn start_with_file_limit(round: &Round<'_>, files: u32) -> Result<Self> {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!(r#"ulimit -n {files} && exec "$0" "$@""#)).arg(round.amphour);
        Self::launch(shell, round, NO_ARGS)
    }

    fn launch(mut command: Command, round: &Round<'_>, args: &[impl AsRef<OsStr>]) -> Result<Self> {
        let (ready_file, log) = (round.dir.join("ready.json"), round.dir.join("amphour.log"));
        if ready_file.exists() {
            fs::remove_file(&ready_file)?;
        }
        let started = Instant::now();
        let child = command
            .args(["serve", "--listen=127.0.0.1:0", "--http=off", "--data-dir"])
            .arg(round.dir.join("data"))
            .arg("--ready-file")
            .arg(&ready_file)
            .args(args)
            .stderr(File::create(&log)?)
            .spawn()
            .with_context(|| format!("cannot run {}", round.amphour.display()))?;
        let mut server = Self { child, log, kafka: String::new(), start_time: Duration::ZERO };

        while !ready_file.exists() {
            if server.child.try_wait()?.is_some() || started.elapsed() > START_TIMEOUT {
                bail!("the broker did not start:\n{}", server.log());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        server.start_time = started.elapsed();
        server.kafka = serde_json::from_slice::<ReadyFile>(&fs::read(ready_file)?)?.kafka;
        Ok(server)
    }

    /// Shuts it down cleanly, and gives the time that took.
    pub(crate) fn stop(mut self) -> Result<Duration> {
        let started = Instant::now();
        kill_process(Pid::from_child(&self.child), Signal::TERM)?;
        ensure!(self.child.wait()?.success(), "the broker did not stop cleanly:\n{}", self.log());
        Ok(started.elapsed())
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { pid: self.child.id() }
    }

    /// What it has written to standard error.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
