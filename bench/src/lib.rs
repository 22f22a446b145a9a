//! The benchmarks. Run them with `scripts/bench`, which also builds the broker that they start.

#![cfg(target_os = "linux")]

mod baseline;
mod contest;
mod cores;
mod figure;
mod load;
mod report;
mod retry;
mod servers;
mod setup;
mod warm_up;
mod workloads;

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::figure::Figure;
use crate::report::Row;
use crate::servers::{Amphour, Java};
use crate::setup::Setup;
use crate::workloads::{WORKLOADS, Workload};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Measures amphour beside Apache Kafka, and prints the median of several rounds.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
struct Args {
    /// Run only this workload; repeatable
    #[arg(long, value_name = "NAME", value_parser = workload_names())]
    only: Vec<String>,
    /// Also write the figures to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Use less data and a shorter warm-up, for a rough answer sooner
    #[arg(long)]
    quick: bool,
    /// Leave Kafka out
    #[arg(long)]
    ours_only: bool,
    /// How many times to run each workload
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
    /// The cores to use: the first for the load and the last for the broker [default: all]
    #[arg(long, value_name = "N,N", value_delimiter = ',')]
    cores: Vec<usize>,
    /// Keep data under this directory, which should be on the disk to be measured [default:
    /// target/tmp]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// The binary to measure
    #[arg(long, value_name = "FILE", env = "AMPHOUR_BIN")]
    amphour: Option<PathBuf>,
    /// Measure nothing: rewrite the docs' tables and chart from files that --json wrote
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["only", "json", "quick"])]
    document: Vec<PathBuf>,
    /// Cargo passes this to every benchmark.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
}

fn workload_names() -> PossibleValuesParser {
    WORKLOADS.iter().flat_map(|workload| workload.names).into()
}

/// Does what the command line asks.
pub fn run() -> Result<()> {
    let args = Args::parse();
    // Cargo starts a benchmark in its own package, so scripts/bench says where the user was.
    if let Some(dir) = std::env::var_os("BENCH_CALLER_DIR") {
        std::env::set_current_dir(dir)?;
    }
    if !args.document.is_empty() {
        return report::document(&args.document, REPOSITORY.as_ref());
    }
    let setup = set_up(&args)?;
    let (mut rows, mut failed) = (Vec::new(), Vec::new());
    let save = |rows: &[Row]| args.json.as_deref().map_or(Ok(()), |path| report::save(rows, path));
    save(&rows)?;
    for workload in WORKLOADS {
        if args.only.is_empty() || args.only.iter().any(|name| workload.names.contains(&&**name)) {
            // The others take minutes, and are worth having even if this one fails.
            match measure(workload, &setup) {
                Ok(measured) => rows.extend(measured),
                Err(error) => {
                    eprintln!("{} failed: {error:?}", workload.names[0]);
                    failed.push(workload.names[0]);
                }
            }
            save(&rows)?;
        }
    }
    print!("{}", report::table(&rows, "Ours", "Peer"));
    ensure!(failed.is_empty(), "these workloads failed: {}", failed.join(", "));
    Ok(())
}

fn set_up(args: &Args) -> Result<Setup> {
    let target = Path::new(REPOSITORY).join("target");
    let (tools, dir) = (target.join("tools"), args.dir.clone().unwrap_or(target.join("tmp")));
    std::fs::create_dir_all(&dir).with_context(|| format!("cannot make {}", dir.display()))?;
    let amphour = args.amphour.clone().context("set AMPHOUR_BIN, or run scripts/bench")?;
    ensure!(amphour.is_file(), "there is no binary at {}", amphour.display());
    let etcd = tools.join("etcd/usr/bin/etcd");
    let setup = Setup {
        amphour: std::path::absolute(amphour)?,
        etcd: if etcd.is_file() { etcd } else { "etcd".into() },
        java: (!args.ours_only).then(|| Java::find(&tools)).transpose()?,
        dir,
        cores: if args.cores.is_empty() { cores::allowed()? } else { args.cores.clone() },
        rounds: args.rounds,
        is_quick: args.quick,
        warm_kafka: Default::default(),
        jvm_was_warming: Default::default(),
    };
    if setup.load_core() == setup.broker_core() {
        eprintln!("warning: the load shares a core with the broker, which spoils most figures");
    }
    cores::pin(setup.broker_core())?;
    cores::pin(setup.load_core())?;
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    Ok(setup)
}

fn measure(workload: &Workload, setup: &Setup) -> Result<Vec<Row>> {
    let (name, started) = (workload.names[0], Instant::now());
    eprintln!("{name}");
    let figures = (workload.run)(setup);
    let (peak, was_warming) = (Amphour::take_peak_anonymous_mib(), setup.jvm_was_warming.take());
    let mut figures = figures?;
    figures
        .extend(peak.map(|mib| Figure::cost(format!("{name}-anonymous"), mib, "MiB at the peak")));
    eprintln!("  took {:.0?}", started.elapsed());
    let mut rows = report::summarise(&figures);
    for row in rows.iter_mut().filter(|row| was_warming && row.has_kafka_as_peer()) {
        row.peer_was_warming = true;
    }
    Ok(rows)
}
