//! What every workload has to work with.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::figure::Figure;
use crate::servers::{Java, Kafka};

/// The settings of a run, and the warm Kafka that its workloads share.
pub(crate) struct Setup {
    pub(crate) amphour: PathBuf,
    pub(crate) etcd: PathBuf,
    /// `None` if Kafka is left out.
    pub(crate) java: Option<Java>,
    pub(crate) dir: PathBuf,
    /// The last is the broker's, and the first the load's.
    pub(crate) cores: Vec<usize>,
    pub(crate) rounds: u8,
    pub(crate) is_quick: bool,
    pub(crate) warm_kafka: OnceCell<Kafka>,
    /// A warm-up in the current workload ran out of time, so Kafka may be faster than it seemed.
    pub(crate) jvm_was_warming: Cell<bool>,
}

impl Setup {
    /// Picks an amount of work.
    pub(crate) fn size<T>(&self, quick: T, full: T) -> T {
        if self.is_quick { quick } else { full }
    }

    /// How long one contender is loaded at a time.
    pub(crate) fn turn(&self) -> Duration {
        Duration::from_millis(self.size(1000, 2000))
    }

    pub(crate) fn broker_core(&self) -> &[usize] {
        &self.cores[self.cores.len() - 1..]
    }

    pub(crate) fn load_core(&self) -> &[usize] {
        &self.cores[..1]
    }

    /// An empty directory on the disk that is measured.
    pub(crate) fn scratch(&self) -> Result<TempDir> {
        tempfile::tempdir_in(&self.dir)
            .with_context(|| format!("cannot make a directory in {}", self.dir.display()))
    }

    /// Writes out the page cache, so that nobody meets a disk that is busy with another's data.
    pub(crate) fn sync(&self) -> Result<()> {
        Ok(rustix::fs::syncfs(File::open(&self.dir)?)?)
    }

    /// Gathers the figures of all the rounds.
    pub(crate) fn repeat(
        &self,
        mut round: impl FnMut() -> Result<Vec<Figure>>,
    ) -> Result<Vec<Figure>> {
        let rounds = (0..self.rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
        Ok(rounds.concat())
    }
}
