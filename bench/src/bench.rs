//! The benchmarks. Run them with `scripts/bench`, which also builds the broker that they start.

mod baseline;
mod figure;
mod report;
mod server;
mod usage;
mod workloads;

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use crate::report::Row;
use crate::workloads::{Round, WORKLOADS, Workload};

/// Measures amphour and prints the median of several rounds.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Args {
    /// Run only this workload; repeatable
    #[arg(long, value_name = "NAME", value_parser = workload_names())]
    only: Vec<String>,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Use less data, for a rough answer sooner
    #[arg(long)]
    quick: bool,
    /// How many times to run each workload
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// Keep data under this directory, which should be on the disk to be measured
    #[arg(long, value_name = "DIR", default_value = env!("CARGO_TARGET_TMPDIR"))]
    dir: PathBuf,
    /// The binary to measure
    #[arg(long, value_name = "FILE", env = "AMPHOUR_BIN")]
    amphour: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn workload_names() -> PossibleValuesParser {
    WORKLOADS.iter().map(|workload| workload.name).into()
}

fn main() -> Result<()> {
    let args = Args::parse();
    // Cargo starts a benchmark in its own package, so scripts/bench says where the user was.
    if let Some(dir) = std::env::var_os("BENCH_CALLER_DIR") {
        std::env::set_current_dir(dir)?;
    }
    let mut rows = Vec::new();
    let is_chosen = |w: &&Workload| args.only.is_empty() || args.only.iter().any(|n| n == w.name);
    let outcome = WORKLOADS.iter().filter(is_chosen).try_for_each(|workload| {
        rows.extend(measure(workload, &args).with_context(|| format!("{} failed", workload.name))?);
        Ok(())
    });
    // What was measured before a failure took minutes, and is still worth having.
    print!("{}", report::table(&rows));
    if let Some(path) = &args.json {
        std::fs::write(path, serde_json::to_string_pretty(&rows)? + "\n")
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    outcome
}

fn measure(workload: &Workload, args: &Args) -> Result<Vec<Row>> {
    let mut figures = Vec::new();
    for round in 1..=args.rounds {
        eprintln!("{}: round {round} of {}", workload.name, args.rounds);
        let dir = tempfile::tempdir_in(&args.dir)?;
        let round = Round { dir: dir.path(), amphour: &args.amphour, is_quick: args.quick };
        figures.extend((workload.run)(&round)?);
    }
    Ok(report::summarise(&figures))
}
