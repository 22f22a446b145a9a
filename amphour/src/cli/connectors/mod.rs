//! `amphour connectors`: manage a server's connectors, and check connector files.

#[cfg(feature = "http")]
mod endpoint;
#[cfg(feature = "http")]
mod manage;
mod probe;
#[cfg(feature = "http")]
mod rest;
mod validate;

use std::path::{Path, PathBuf};

use super::Failure;

const EXAMPLES: &str = "\
Examples:
  amphour connectors validate orders.json
  amphour connectors create orders.json
  amphour connectors list
  amphour connectors show orders --json
  amphour connectors pause orders --url https://connect1:8083 --cacert ca.pem --user ops:PASSWORD";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    #[cfg(feature = "http")]
    #[command(flatten)]
    Manage(manage::Command),
    /// Check connector files as `serve` would, without connecting to anything
    Validate {
        /// Connect's JSON, flat JSON or .properties
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
    /// Test a connector's AMPS servers against what the bridge assumes; it publishes nothing and
    /// takes nothing from a queue
    Probe(probe::Args),
}

pub(crate) fn run(args: Args) -> Result<(), Failure> {
    // No file's validity depends on where the data directory is.
    let environment = amphour::connector_environment(Path::new("amphour-data"));
    match args.command {
        #[cfg(feature = "http")]
        Command::Manage(command) => super::run_client(manage::run(command)),
        Command::Validate { files } => validate::validate(&files, &environment),
        Command::Probe(args) => probe::run(&args, &environment),
    }
}
