//! `amphour groups`, with the flags of `kafka-consumer-groups.sh`.

mod delete;
mod describe;
mod group;
mod list;
mod reset;
mod reset_file;
mod scope;

use std::io::{self, Write};

use clap::ArgGroup;
use kafka_client::Config;

use super::Cluster;
use crate::cli::Failure;
use crate::cli::output::print_json;
use crate::cli::table::Table;
use scope::TopicScope;

const EXAMPLES: &str = "\
Examples:
  amphour groups --list
  amphour groups --describe --group audit
  amphour groups --describe --all-groups --json
  amphour groups --reset-offsets --group audit --topic orders --to-earliest --execute
  amphour groups --delete --group audit";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    infer_long_args = true,
    arg_required_else_help = true,
    group = ArgGroup::new("action").required(true),
    group = ArgGroup::new("groups").conflicts_with("list"),
    group = ArgGroup::new("topics").conflicts_with_all(["list", "describe", "delete"]),
    group = ArgGroup::new("view"),
    group = ArgGroup::new("scenario").conflicts_with_all(NOT_RESETTING),
    group = ArgGroup::new("mode").conflicts_with_all(NOT_RESETTING),
)]
pub(in crate::cli) struct Args {
    /// List the consumer groups
    #[arg(long, group = "action")]
    list: bool,
    /// Show each partition's offset, lag and consumer
    #[arg(long, group = "action", requires = "groups")]
    describe: bool,
    /// Delete groups that have no members, with their offsets
    #[arg(long, group = "action", requires = "groups")]
    delete: bool,
    /// Move the offsets of groups that have no members; only with --execute
    #[arg(long, group = "action", requires = "groups", requires = "scenario")]
    reset_offsets: bool,
    /// Delete a group's offsets in topics that it no longer reads
    #[arg(long, group = "action", requires = "group", requires = "topic", conflicts_with_all = ["all_groups", "all_topics"])]
    delete_offsets: bool,

    /// A group; repeatable
    #[arg(long, value_name = "ID", group = "groups")]
    group: Vec<String>,
    /// Every consumer group
    #[arg(long, group = "groups")]
    all_groups: bool,
    /// A topic, or some of its partitions as in orders:0,2; repeatable
    #[arg(long, value_name = "NAME[:N,N]", group = "topics")]
    topic: Vec<TopicScope>,
    /// Every topic in which the group has offsets
    #[arg(long, group = "topics")]
    all_topics: bool,
    /// Describe offsets and lag, which is the default
    #[arg(long, group = "view", conflicts_with_all = NOT_DESCRIBING)]
    offsets: bool,
    /// Describe the members
    #[arg(long, group = "view", conflicts_with_all = NOT_DESCRIBING)]
    members: bool,
    /// Describe or list the state; with a value such as stable,empty, list only those
    #[arg(long, group = "view", value_name = "STATES", num_args = 0..=1, value_delimiter = ',', ignore_case = true,
        value_parser = list::STATES, hide_possible_values = true, conflicts_with_all = ["delete", "reset_offsets", "delete_offsets"])]
    state: Option<Vec<String>>,
    /// List each group's protocol; with classic or consumer, list only those
    #[arg(long = "type", value_name = "TYPES", num_args = 0..=1, value_delimiter = ',', ignore_case = true,
        value_parser = list::TYPES, hide_possible_values = true, conflicts_with_all = ["describe", "delete", "reset_offsets", "delete_offsets"])]
    kind: Option<Vec<String>>,
    /// Describe epochs and assignments too
    #[arg(long, conflicts_with_all = NOT_DESCRIBING)]
    verbose: bool,
    /// Print the table as JSON, with all its columns
    #[arg(long, conflicts_with_all = ["delete", "export"])]
    json: bool,
    /// How long to go on trying a request that fails [default: 30000]
    #[arg(long, value_name = "MS")]
    timeout: Option<u32>,

    #[command(flatten)]
    reset: reset::Args,
    #[command(flatten)]
    cluster: Cluster,
}

const NOT_DESCRIBING: [&str; 4] = ["list", "delete", "reset_offsets", "delete_offsets"];
const NOT_RESETTING: [&str; 4] = ["list", "describe", "delete", "delete_offsets"];

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    if args.describe && args.state.as_ref().is_some_and(|states| !states.is_empty()) {
        return Err(Failure::usage("--state takes a value only with --list"));
    }
    if args.delete_offsets && args.group.len() > 1 {
        return Err(Failure::usage("--delete-offsets takes one --group at a time"));
    }
    let scenario = args.reset_offsets.then(|| reset::Scenario::new(&args)).transpose()?;
    let mut settings = args.cluster.settings()?;
    settings.flag("default.api.timeout.ms", args.timeout);
    let client = args.cluster.connect(settings, Config::default()).await?;
    if args.list {
        return list::print(&client, &args).await;
    }
    let mut groups = args.group.clone();
    if args.all_groups {
        groups.extend(list::all(&client).await?.into_iter().map(|group| group.group_id.into()));
        // A backup is needed most when its groups have gone.
        if let Some(reset::Scenario::File(file)) = &scenario {
            groups.extend(file.keys().cloned());
        }
    }
    groups.sort();
    groups.dedup();
    match scenario {
        Some(scenario) => reset::reset(&client, &groups, &scenario, &args).await,
        None if args.describe => describe::describe(&client, &groups, &args).await,
        None if args.delete => delete::groups(&client, &groups).await,
        None => delete::offsets(&client, &groups[0], &args).await,
    }
}

/// As Kafka's tool does, with an empty line before each. In JSON their rows make one list.
fn print_tables(tables: &[Table], json: bool) -> io::Result<()> {
    if json {
        return print_json(&Vec::from_iter(tables.iter().flat_map(Table::to_json)));
    }
    let mut shown = tables.iter().filter(|table| !table.is_empty());
    shown.try_for_each(|table| write!(io::stdout(), "\n{table}"))
}
