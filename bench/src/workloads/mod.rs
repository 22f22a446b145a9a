//! The workloads. To add one, write a file with its function and list it in [`WORKLOADS`].

mod bridge;
mod catch_up;
mod console;
mod defaults;
mod embedded;
mod failover;
mod fetch;
mod fixture;
mod growth;
pub(crate) mod latency;
mod partitions;
mod perf_tools;
mod produce;
mod recovery;
mod replicated;
mod restart;
mod scaling;
mod start;

use anyhow::Result;

use crate::figure::Figure;
use crate::setup::Setup;

/// In the order in which they run. Those with many small requests come first, because they warm
/// the JVM for the others.
pub(crate) const WORKLOADS: &[Workload] = &[
    Workload { names: &["produce-unbatched"], run: produce::unbatched },
    Workload { names: &["latency"], run: latency::run },
    Workload { names: &["produce-durable"], run: produce::durable },
    Workload { names: &["produce-small"], run: produce::small },
    Workload { names: &["produce-large"], run: produce::large },
    Workload { names: &["fetch"], run: fetch::run },
    Workload { names: &["defaults"], run: defaults::run },
    Workload { names: &["perf-tools"], run: perf_tools::run },
    Workload { names: &["bridge", "bridge-durable"], run: bridge::run },
    Workload { names: &["bridge-remote"], run: bridge::remote::run },
    Workload { names: &["amps-latency"], run: bridge::latency::run },
    Workload { names: &["start", "memory"], run: start::run },
    Workload { names: &["recovery"], run: recovery::run },
    Workload { names: &["replicated", "replicated-durable"], run: replicated::run },
    Workload { names: &["failover"], run: failover::run },
    Workload { names: &["growth"], run: growth::run },
    Workload { names: &["catch-up"], run: catch_up::run },
    Workload { names: &["scaling"], run: scaling::run },
    Workload { names: &["fixture"], run: fixture::run },
    Workload { names: &["console"], run: console::run },
    Workload { names: &["partitions"], run: partitions::run },
    Workload { names: &["restart"], run: restart::run },
    Workload { names: &["embedded"], run: embedded::run },
];

pub(crate) struct Workload {
    /// `--only` takes any of them.
    pub(crate) names: &'static [&'static str],
    /// Runs all the rounds, checks that the work was really done, and gives what it measured.
    pub(crate) run: fn(&Setup) -> Result<Vec<Figure>>,
}
