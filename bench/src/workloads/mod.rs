//! The workloads. To add one, write a file with its function and list it in [`WORKLOADS`].

mod bridge;
mod embedded;
mod partitions;
mod restart;

use std::path::Path;

use anyhow::Result;

use crate::figure::Figure;

pub(crate) const WORKLOADS: &[Workload] = &[
    Workload { name: "bridge", run: |round| bridge::run(round, "bridge", "os") },
    Workload { name: "bridge-durable", run: |round| bridge::run(round, "bridge-durable", "disk") },
    Workload { name: "embedded", run: embedded::run },
    Workload { name: "partitions", run: partitions::run },
    Workload { name: "restart", run: restart::run },
];

pub(crate) struct Workload {
    pub(crate) name: &'static str,
    /// Runs one round, checks that the work was really done, and gives what it measured.
    pub(crate) run: fn(&Round<'_>) -> Result<Vec<Figure>>,
}

/// What one round of a workload has to work with.
pub(crate) struct Round<'a> {
    /// Empty, and removed afterwards.
    pub(crate) dir: &'a Path,
    pub(crate) amphour: &'a Path,
    pub(crate) is_quick: bool,
}
