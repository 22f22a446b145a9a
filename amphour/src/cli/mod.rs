//! The command line: one module per command, each with its `Args` and its `run`.
//!
//! Data goes to standard output and everything else to standard error.

mod amps_sim;
mod connectors;
mod demo;
mod failure;
mod kafka;
mod log;
mod logging;
mod output;
mod owner;
mod parent;
mod reach;
mod serve;
mod spelling;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use failure::Failure;
use kafka::{acls, cluster, consume, groups, produce, topics, users};

const EXAMPLES: &str = "\
Examples:
  amphour demo
  amphour serve source.json
  amphour topics --create --topic orders
  echo hello | amphour produce --topic orders
  amphour consume --topic orders --from-beginning";

const DEMO_EXAMPLES: &str = "\
Examples:
  amphour demo
  amphour demo --listen 127.0.0.1:19092 --exit-after 10";

const AMPS_SIM_EXAMPLES: &str = "\
Examples:
  amphour amps-sim
  amphour amps-sim --listen 127.0.0.1:0 --config topics.toml --ready-file ready.json";

const LOG_EXAMPLES: &str = "\
Examples:
  amphour log dump amphour-data/orders-0 --from 100 --to 110
  amphour log verify amphour-data
  amphour log repair amphour-data/orders-0 --dry-run";

const COMPLETIONS_EXAMPLES: &str = "\
Examples:
  source <(amphour completions bash)
  amphour completions zsh > ~/.zfunc/_amphour
  amphour completions fish > ~/.config/fish/completions/amphour.fish";

/// A Kafka broker with a built-in AMPS bridge.
#[derive(Parser)]
#[command(name = "amphour", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Deferred, so that a broker does not keep the code of every command's flags in memory.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the broker and its connectors
    Serve(serve::Args),
    /// Run connectors against a Kafka cluster, with no broker of our own
    Bridge(kafka::bridge::Args),
    /// Run a simulated AMPS server, an order feed, the bridge and the broker in one process
    #[command(after_help = DEMO_EXAMPLES)]
    Demo(demo::Args),
    /// Run the AMPS simulator alone
    #[command(after_help = AMPS_SIM_EXAMPLES)]
    AmpsSim(amps_sim::Args),
    /// Create, list, describe, alter or delete topics
    Topics(topics::Args),
    /// List the nodes, elect leaders, or move replicas
    Cluster(cluster::Args),
    /// Store each line of standard input as a record
    Produce(produce::Args),
    /// Print records
    Consume(consume::Args),
    /// List consumer groups, show their lag, reset their offsets or delete them
    Groups(groups::Args),
    /// Add, list or delete the users who log in with a password
    Users(users::Args),
    /// Add, list or remove access rules
    Acls(acls::Args),
    /// Manage a server's connectors, check connector files, or try their AMPS servers
    Connectors(connectors::Args),
    /// Dump, verify or repair the files of a data directory
    #[command(after_help = LOG_EXAMPLES)]
    Log(log::Args),
    /// Print a script that completes amphour's commands in a shell
    #[command(after_help = COMPLETIONS_EXAMPLES)]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main() -> ExitCode {
    spelling::parse().and_then(run).map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(cli: Cli) -> Result<(), Failure> {
    logging::start(match &cli.command {
        Command::Serve(args) => args.log_format,
        Command::Bridge(args) => args.log_format,
        _ => logging::Format::Text,
    });
    match cli.command {
        Command::Serve(args) => serve::run(args),
        Command::Bridge(args) => kafka::bridge::run(args),
        Command::Demo(args) => demo::run(args),
        Command::AmpsSim(args) => amps_sim::run(args),
        Command::Topics(args) => run_client(topics::run(args)),
        Command::Cluster(args) => run_client(cluster::run(args)),
        Command::Produce(args) => run_client(produce::run(args)),
        Command::Consume(args) => run_client(consume::run(args)),
        Command::Groups(args) => run_client(groups::run(args)),
        Command::Users(args) => run_client(users::run(args)),
        Command::Acls(args) => run_client(acls::run(args)),
        Command::Connectors(args) => connectors::run(args),
        Command::Log(args) => log::run(args),
        Command::Completions { shell } => {
            // The generator would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "amphour", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
    }
}

/// Runs a command that talks to a server.
fn run_client(command: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let outcome = runtime.block_on(command);
    // Dropping the runtime would wait for a name lookup that has timed out.
    runtime.shutdown_background();
    outcome
}

fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    // `ulimit -d` and `-v` count all 2 MiB of a thread's stack. Stacks get an eighth of the limit.
    if let Some(bytes) = platform::mapping_limit() {
        builder.max_blocking_threads((bytes / (16 << 20)).clamp(8, 512) as usize);
    }
    Ok(builder.enable_all().build()?)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent_and_every_example_parses() {
        Cli::command().debug_assert();
        let mut command = Cli::command().disable_help_subcommand(true);
        command.build();
        let helps = command.get_subcommands().chain([&command]).filter_map(|c| c.get_after_help());
        let helps: Vec<_> = helps.map(ToString::to_string).collect();
        assert_eq!(helps.len(), command.get_subcommands().count() + 1, "each has examples");
        let lines =
            helps.iter().flat_map(|help| help.lines()).filter(|line| line.starts_with("  "));
        let examples: Vec<_> = lines.filter_map(|line| line.split_once("amphour ")).collect();
        assert!(examples.len() > 20);
        for (_, example) in examples {
            let words = example.split(['<', '>', ')']).next().unwrap().split_whitespace();
            let parsed = Cli::try_parse_from(["amphour"].into_iter().chain(words));
            assert!(parsed.is_ok(), "{example}");
        }
    }

    #[test]
    fn a_commands_own_help_starts_as_its_line_in_the_list_does() {
        let mut built = Cli::command();
        built.build();
        for (listed, own) in Cli::command().get_subcommands().zip(built.get_subcommands()) {
            assert_eq!(listed.get_about(), own.get_about());
        }
    }
}
