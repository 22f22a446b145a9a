//! `amphour connectors probe`: tries the bridge's assumptions on a connector's servers.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use bridge::config::{Environment, Settings, SourceConfig};
use bridge::probe::{Trace, probe, subject};

use crate::cli::output::safe_lines;
use crate::cli::{Failure, interrupted, runtime};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A connector's file, which gives the servers, the topic and the filter
    file: PathBuf,

    /// Save every frame's header here, without passwords or bodies, to go with a bug report
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,

    /// The longest to watch live messages for
    #[arg(long, value_name = "SECONDS", default_value_t = 10, value_parser = clap::value_parser!(u64).range(..=3600))]
    watch: u64,
}

pub(crate) fn run(args: &Args, environment: &Environment) -> Result<(), Failure> {
    let checked = Settings::read_file(&args.file).and_then(|settings| settings.check(environment));
    let config = subject(checked.map_err(Failure::usage)?.config);
    let trace_file = args.trace.as_deref().map(create_trace_file).transpose()?;

    let mut trace = Trace::default();
    let outcome = runtime()?.block_on(async {
        let interrupted = interrupted()?;
        tokio::select! {
            outcome = probe_each(&config, Duration::from_secs(args.watch), &mut trace) => outcome,
            () = interrupted => Err(anyhow::anyhow!("interrupted").into()),
        }
    });
    // The trace is of most use when the probe has failed.
    if let Some((mut file, path)) = trace_file.zip(args.trace.as_ref()) {
        write!(file, "{trace}").with_context(|| format!("cannot write {}", path.display()))?;
    }
    outcome
}

/// A slip such as `--trace source.json` must not cost the user their connector file.
fn create_trace_file(path: &Path) -> Result<File, Failure> {
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path)
            .and_then(|file| file.take(Trace::SIGNATURE.len() as u64).read_to_end(&mut start));
    }
    if !start.is_empty() && start != Trace::SIGNATURE.as_bytes() {
        return Err(Failure::usage(format!(
            "{} exists and is not a trace; give --trace another path",
            path.display()
        )));
    }
    File::create(path)
        .map_err(|error| Failure::usage(format!("cannot create {}: {error}", path.display())))
}

async fn probe_each(
    config: &SourceConfig,
    watch: Duration,
    trace: &mut Trace,
) -> Result<(), Failure> {
    // A reader that has gone away must not change the exit status, which is the verdict.
    let (mut out, mut err) = (io::stdout(), io::stderr());
    let mut problems = Vec::new();
    for uri in &config.uris {
        if err.is_terminal() {
            let _ = writeln!(
                err,
                "Probing {uri}, and watching {:?} for up to {watch:?}",
                config.amps_topic
            );
        }
        match probe(config, uri, watch, trace).await {
            Ok(report) => {
                let _ = writeln!(out, "{}", safe_lines(&report));
                if report.failures() > 0 {
                    problems.push(format!(
                        "{uri}: {} of the points that connectors rely on did not hold; unless the cause is the \
                         connector's own filter, please report this, with the file that --trace saves",
                        report.failures()
                    ));
                }
            }
            Err(error) => problems.push(format!("{uri}: {error}")),
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(anyhow::anyhow!(problems.join("\n")).into()) }
}
