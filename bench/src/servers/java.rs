//! Commands that run Apache Kafka's programs.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};

/// What Kafka's scripts give every JVM.
const COMMON_OPTIONS: &[&str] = &[
    "-server",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-Djava.awt.headless=true",
];

/// Java with Kafka's jars.
#[derive(Debug)]
pub(crate) struct Java {
    jars: PathBuf,
}

impl Java {
    pub(crate) fn find(tools: &Path) -> Result<Self> {
        let jars = tools.join("kafka");
        ensure!(
            jars.is_dir(),
            "Apache Kafka is not in {}; run `scripts/install-tools kafka`, or pass --ours-only",
            jars.display()
        );
        Ok(Self { jars })
    }

    /// Kafka's jars, and the classes in `dir`.
    pub(crate) fn class_path(&self, dir: &Path) -> OsString {
        [self.jars.join("*").as_os_str(), dir.as_os_str()].join(":".as_ref())
    }

    /// Runs `class`, which keeps its temporary files in `dir`.
    pub(crate) fn command(&self, dir: &Path, options: &[&str], class: &str) -> Command {
        let mut command = Command::new("java");
        command.args(COMMON_OPTIONS).args(options);
        command.arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command.arg(format!("-Djava.io.tmpdir={}", dir.display()));
        command.arg("-cp").arg(self.class_path(dir)).arg(class);
        // A JVM that is frozen between its turns would outlive a Ctrl-C.
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
        command
    }
}
