//! A child process on chosen cores.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Signal, kill_process};

use super::Usage;
use crate::cores;
use crate::retry::retry;

const LOG_LINES_SHOWN: usize = 30;

/// Dropping it is a `kill -9`.
#[derive(Debug)]
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
    pub(crate) launched: Instant,
}

impl Process {
    /// All that it prints goes to the file `log`.
    pub(crate) fn spawn(command: &mut Command, cores: &[usize], log: PathBuf) -> Result<Self> {
        let output = File::create(&log)?;
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
        cores::on(cores, || {
            let launched = Instant::now();
            let child = command.spawn();
            let child =
                child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
            Ok(Self { child, log, launched })
        })
    }

    pub(crate) fn usage(&self) -> Usage {
        Usage { pid: self.child.id() }
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// `kill -9`, and waits until it has gone.
    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Retries `attempt` for as long as the process lives.
    pub(crate) fn wait_for<T>(
        &mut self,
        what: &str,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let outcome = retry(what, || match self.child.try_wait()? {
            Some(status) => Ok(Err(anyhow!("the server ended with {status}"))),
            None => attempt().map(Ok),
        });
        outcome.flatten().with_context(|| self.last_words())
    }

    /// Waits for it to end well, and gives what it printed.
    pub(crate) fn finish(&mut self) -> Result<String> {
        let status = retry("a process to end", || self.child.try_wait()?.context("it still runs"));
        let status = status.with_context(|| self.last_words())?;
        ensure!(status.success(), "a process ended with {status}; {}", self.last_words());
        Ok(fs::read_to_string(&self.log)?)
    }

    /// The end of its log, for an error message.
    pub(crate) fn last_words(&self) -> String {
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        let name = self.log.file_name().unwrap_or_default().display();
        if last.is_empty() { format!("{name} is empty") } else { format!("{name} ends:\n{last}") }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}
