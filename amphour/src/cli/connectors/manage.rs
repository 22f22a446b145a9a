//! The connectors of a running server.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bridge::config::Settings;
use clap::builder::NonEmptyStringValueParser;
use hyper::Method;
use serde_json::{Value, json};

use super::rest::{Server, path_of};
use crate::cli::Failure;
use crate::cli::output::{print_json, remark, safe_lines, say};
use crate::cli::table::Table;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// List a running server's connectors, with their states
    List {
        /// Print the REST API's JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        server: Server,
    },
    /// Create a connector from its file
    Create {
        /// Connect's JSON, flat JSON or .properties
        file: PathBuf,
        #[command(flatten)]
        server: Server,
    },
    /// Show a connector's tasks, their last errors, and its config
    Show {
        /// Print the REST API's JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        connector: Connector,
    },
    /// Pause a connector
    Pause(Connector),
    /// Resume a connector that is paused or stopped
    Resume(Connector),
    /// Delete a connector; its topics and offsets stay
    Delete(Connector),
}

#[derive(clap::Args)]
pub(super) struct Connector {
    /// The connector's name
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    name: String,
    #[command(flatten)]
    server: Server,
}

pub(super) async fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::List { json, server } => list(&server, json).await,
        Command::Create { file, server } => create(&server, &file).await,
        Command::Show { json, connector } => show(&connector, json).await,
        Command::Pause(connector) => change(&connector, Method::PUT, "/pause", "Paused").await,
        Command::Resume(connector) => change(&connector, Method::PUT, "/resume", "Resumed").await,
        Command::Delete(connector) => change(&connector, Method::DELETE, "", "Deleted").await,
    }
}

async fn create(server: &Server, file: &Path) -> Result<(), Failure> {
    let settings = Settings::read_file(file).map_err(Failure::usage)?;
    // Its keys are for the server to judge, which may well have other plugins than ours.
    let (body, warnings) = settings.to_rest_body().map_err(Failure::usage)?;
    if settings.name().is_empty() {
        return Err(Failure::usage(format!("{}: the connector needs a name", file.display())));
    }
    warnings.to_string().lines().for_each(remark);
    let server = server.greet().await?;
    server.call(Method::POST, "/connectors", Some(&body)).await?;
    Ok(say(format_args!("Created connector {}.", settings.name()))?)
}

async fn change(
    connector: &Connector,
    method: Method,
    verb: &str,
    done: &str,
) -> Result<(), Failure> {
    let Connector { name, server } = connector;
    let server = server.greet().await?;
    server.call(method, &format!("{}{verb}", path_of(name)), None).await?;
    Ok(say(format_args!("{done} connector {name}."))?)
}

fn tasks(status: &Value) -> &[Value] {
    status["tasks"].as_array().map_or(&[], Vec::as_slice)
}

/// What the tasks say under `field`, each once.
fn of_tasks<'a>(status: &'a Value, field: &str) -> Vec<&'a str> {
    let mut words: Vec<_> = tasks(status).iter().filter_map(|task| task[field].as_str()).collect();
    words.sort_unstable();
    words.dedup();
    words
}

async fn list(server: &Server, json: bool) -> Result<(), Failure> {
    let server = server.greet().await?;
    let reply = server.call(Method::GET, "/connectors?expand=status", None).await?;
    let connectors = reply
        .as_object()
        .ok_or_else(|| anyhow::anyhow!("the reply is not a list of connectors"))?;
    let all: Vec<_> = connectors.values().map(|connector| &connector["status"]).collect();
    if json {
        return Ok(print_json(&all)?);
    }
    let messages = |status: &Value| {
        let counts = tasks(status).iter().filter_map(|task| task["counters"]["messages"].as_u64());
        counts.reduce(u64::saturating_add)
    };
    let table = Table::default()
        .column("NAME", 15, connectors.keys(), |name| name)
        .column("TYPE", 7, &all, |status| &status["type"])
        .column("STATE", 8, &all, |status| &status["connector"]["state"])
        .column("TASKS", 6, &all, |status| tasks(status).len())
        .column("TASK-STATES", 12, &all, |status| of_tasks(status, "state"))
        .column("CONNECTION", 12, &all, |status| of_tasks(status, "connection"))
        .column("GUARANTEE", 14, &all, |status| of_tasks(status, "guarantee"))
        .column("MESSAGES", 0, &all, |status| messages(status));
    Ok(write!(io::stdout(), "{table}")?)
}

async fn show(connector: &Connector, json: bool) -> Result<(), Failure> {
    let Connector { name, server } = connector;
    let server = server.greet().await?;
    let config = server.call(Method::GET, &format!("{}/config", path_of(name)), None).await?;
    let status = server.call(Method::GET, &format!("{}/status", path_of(name)), None).await?;
    if json {
        return Ok(print_json(&json!({ "config": config, "status": status }))?);
    }
    let state = status["connector"]["state"].as_str().unwrap_or("in no known state");
    say(format_args!("Connector {name} is {state}."))?;
    print_error("Its error", &status["connector"]["trace"])?;

    let tasks = tasks(&status);
    let last_message = |task: &Value| {
        let time = jiff::Timestamp::from_millisecond(task["last_message_ms"].as_i64()?).ok()?;
        Some(format!("{time:.0}"))
    };
    let table = Table::default()
        .column("TASK", 5, tasks, |task| &task["id"])
        .column("STATE", 8, tasks, |task| &task["state"])
        .column("CONNECTION", 11, tasks, |task| &task["connection"])
        .column("SERVER", 7, tasks, |task| &task["server"])
        .column("GUARANTEE", 10, tasks, |task| &task["guarantee"])
        .column("MESSAGES", 9, tasks, |task| &task["counters"]["messages"])
        .column("POSSIBLE-GAPS", 14, tasks, |task| &task["counters"]["possible_gaps"])
        .column("LAST-MESSAGE", 13, tasks, last_message)
        .column("BOOKMARK", 0, tasks, |task| &task["bookmark"]);
    if !table.is_empty() {
        write!(io::stdout(), "\n{table}")?;
    }
    for task in tasks {
        let error = if task["trace"].is_string() { &task["trace"] } else { &task["last_error"] };
        print_error(
            &format!("The last error of task {}", task["id"].as_i64().unwrap_or(0)),
            error,
        )?;
    }
    let keys: Vec<_> = config.as_object().into_iter().flatten().collect();
    let table =
        Table::default()
            .column("KEY", 0, &keys, |key| key.0)
            .column("VALUE", 0, &keys, |key| key.1);
    Ok(write!(io::stdout(), "\n{table}")?)
}

/// Indented, so that none of a trace's lines can pass for one of ours.
fn print_error(heading: &str, error: &Value) -> io::Result<()> {
    let Some(error) = error.as_str() else { return Ok(()) };
    let lines = safe_lines(error.trim_end().replace('\t', "  ")).replace('\n', "\n  ");
    writeln!(io::stdout(), "\n{heading}:\n  {lines}")
}
