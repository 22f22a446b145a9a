//! `amphour log`: dump, verify and repair the files of a data directory.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use log_store::inspect::{DumpOptions, Finding, Inspector, Summary};

use super::Failure;
use super::output::{count, safe_lines};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print batches and records, or the entries of an index, snapshot or checkpoint
    Dump(DumpArgs),
    /// Check every checksum, offset, index and checkpoint, and change nothing
    Verify {
        /// A data directory, a partition's directory, or one file
        path: PathBuf,
    },
    /// Cut the damage out of a stopped broker's partitions, and keep what is cut
    Repair(RepairArgs),
}

#[derive(clap::Args)]
struct RepairArgs {
    /// A data directory or a partition's directory
    path: PathBuf,
    /// Say what would be lost, and change nothing
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Repair the logs of a cluster's node, because no other node has their records
    #[arg(long)]
    only_copy: bool,
}

#[derive(clap::Args)]
struct DumpArgs {
    /// A data directory, a partition's directory, or one file
    path: PathBuf,
    /// Start at this offset
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    from: Option<i64>,
    /// Stop after this offset
    #[arg(long, value_name = "OFFSET", value_parser = clap::value_parser!(i64).range(0..))]
    to: Option<i64>,
    /// Print batches without their records
    #[arg(long)]
    no_records: bool,
    /// Print a directory's indexes, snapshots and checkpoints too
    #[arg(long)]
    all_files: bool,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    match args.action {
        Action::Dump(args) => dump(&args),
        Action::Verify { path } => verify(&path),
        Action::Repair(args) => repair(&args),
    }
}

fn dump(args: &DumpArgs) -> Result<(), Failure> {
    let (from, to) = (args.from.unwrap_or(0), args.to.unwrap_or(i64::MAX));
    if from > to {
        return Err(Failure::usage(format_args!("--from {from} is after --to {to}")));
    }
    let mut options = DumpOptions::default();
    options.offsets = from..to.saturating_add(1);
    options.records = !args.no_records;
    options.all_files = args.all_files;

    // A bar would be drawn over the text, whether that goes to the terminal or through a pager.
    let goes_to_file = rustix::fs::fstat(io::stdout())
        .is_ok_and(|stat| rustix::fs::FileType::from_raw_mode(stat.st_mode).is_file());
    let (inspector, _bar) = open(&args.path, goes_to_file)?;
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let damaged = inspector.dump(&options, &mut out)?;
    out.flush()?;
    match damaged {
        0 => Ok(()),
        _ => Err(anyhow!("found damage in {}", count(damaged, "place")).into()),
    }
}

fn verify(path: &Path) -> Result<(), Failure> {
    let (inspector, bar) = open(path, true)?;
    let summary = inspector.verify(|finding| bar.suspend(|| say(finding)))?;
    bar.finish_and_clear();
    if summary.findings == 0 {
        say(format_args!("{}: no problems", checked(&summary)));
        return Ok(());
    }
    Err(anyhow!(
        "{}: {}; `amphour log repair --dry-run` says what a repair would lose",
        checked(&summary),
        count(summary.findings, "problem")
    )
    .into())
}

fn repair(args: &RepairArgs) -> Result<(), Failure> {
    let (path, dry_run) = (args.path.as_path(), args.dry_run);
    let (inspector, bar) = open(path, true)?;
    if !std::fs::metadata(path)?.is_dir() {
        let path = path.display();
        return Err(Failure::usage(format_args!(
            "{path} is a file; give its partition's directory"
        )));
    }
    if !dry_run {
        if !args.only_copy {
            refuse_replica(path)?;
        }
        super::owner::refuse_root(path)?;
    }
    let tense = if dry_run { "would" } else { "will" };
    let announce = |finding: &Finding| {
        bar.suspend(|| say(format_args!("{finding}\n  {tense} {}", finding.remedy)));
    };
    let summary = if dry_run { inspector.verify(announce) } else { inspector.repair(announce) }?;
    bar.finish_and_clear();
    let outcome = match (summary.findings, dry_run) {
        (0, _) => "nothing to repair".to_owned(),
        (found, true) => format!("{} to repair; nothing was changed", count(found, "problem")),
        (found, false) => format!("repaired {}", count(found, "problem")),
    };
    say(format_args!("{}: {outcome}", checked(&summary)));
    Ok(())
}

/// A repaired replica looks whole, so it could lead while another has the records that it lacks.
fn refuse_replica(path: &Path) -> Result<(), Failure> {
    if !path.canonicalize()?.ancestors().take(2).any(broker::is_member_directory) {
        return Ok(());
    }
    Err(Failure::usage(format_args!(
        "{} belongs to a node of a cluster, and a repair gives up records that another node may \
         have; move the damaged partition's directory away and start the node, which copies it \
         back, or give --only-copy if no other node has it",
        path.display()
    )))
}

fn open(path: &Path, show_progress: bool) -> Result<(Inspector, ProgressBar), Failure> {
    // A partition is known by its directory's name, which `.` and `..` do not show.
    let named = path.file_name().is_none().then(|| path.canonicalize().ok()).flatten();
    let inspector = Inspector::new(named.as_deref().unwrap_or(path)).map_err(Failure::usage)?;
    if !show_progress || !io::stderr().is_terminal() {
        return Ok((inspector, ProgressBar::hidden()));
    }
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
    let bar =
        ProgressBar::new(inspector.size()).with_style(style).with_finish(ProgressFinish::AndClear);
    let advancing = bar.clone();
    Ok((inspector.with_progress(move |bytes| advancing.inc(bytes)), bar))
}

/// A closed pipe must not stop a repair halfway, nor turn a failed check into status 0.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{}", safe_lines(line));
}

fn checked(summary: &Summary) -> String {
    let (records, segments) =
        (count(summary.records, "record"), count(summary.segments, "segment"));
    match (summary.logs, summary.segments) {
        (0, 0) => "checked".to_owned(),
        (0, _) => format!("checked {records} in {segments}"),
        (logs, _) => format!("checked {records} in {segments} of {}", count(logs, "partition")),
    }
}
