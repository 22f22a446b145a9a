//! The command line: one file per command, each with its `Args` and its `run`.
//!
//! Data goes to standard output and everything else to standard error.

mod amps_sim;
mod connectors;
mod demo;
mod failure;
mod log;
mod logging;
mod parent;
mod probe;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// A Kafka broker with a built-in AMPS bridge.
#[derive(Parser)]
#[command(name = "amphour", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the broker and its connectors
    Serve(serve::Args),
    /// Run a simulated AMPS server, an order feed, the bridge and the broker in one process
    Demo(demo::Args),
    /// Run the AMPS simulator alone
    AmpsSim(amps_sim::Args),
    /// Check connector files, or try their AMPS servers
    Connectors(connectors::Args),
    /// Dump, verify or repair the files of a data directory
    Log(log::Args),
}

pub(crate) fn main() -> ExitCode {
    let cli = Cli::parse();
    logging::start(match &cli.command {
        Command::Serve(args) => args.log_format,
        _ => logging::Format::Text,
    });
    let outcome: Result<(), Failure> = match cli.command {
        Command::Serve(args) => serve::run(args),
        Command::Demo(args) => demo::run(args),
        Command::AmpsSim(args) => amps_sim::run(args),
        Command::Connectors(args) => connectors::run(args),
        Command::Log(args) => log::run(args),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    Ok(tokio::runtime::Builder::new_multi_thread().enable_all().build()?)
}

/// Resolves at Ctrl-C or SIGTERM. It listens from the call on, not from the first poll, so call it
/// before announcing that the command is ready.
fn interrupted() -> Result<impl Future<Output = ()>, Failure> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}
