//! `amphour topics`, with the flags of `kafka-topics.sh`.

mod change;
mod describe;

use std::num::ParseIntError;
use std::str::FromStr;

use clap::{ArgGroup, value_parser};
use kafka_client::{Client, Config};
use kafka_proto::TopicId;
use kafka_proto::messages::MetadataResponse;

use super::pattern::Pattern;
use super::settings::KeyValue;
use super::{Cluster, check_visible, metadata, name_of, no_such_topic};
use crate::cli::Failure;
use crate::cli::output::{print_json, say};

const EXAMPLES: &str = "\
Examples:
  amphour topics --create --topic orders --partitions 3 --config retention.ms=86400000
  amphour topics --list
  amphour topics --describe --topic orders
  amphour topics --alter --topic orders --partitions 6
  amphour topics --delete --topic 'test-.*'";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    infer_long_args = true,
    arg_required_else_help = true,
    group = ArgGroup::new("action").required(true),
    group = ArgGroup::new("change").multiple(true).conflicts_with_all(["list", "describe", "delete"]),
    group = ArgGroup::new("filter").multiple(true).conflicts_with_all(["list", "create", "alter", "delete"]),
)]
pub(in crate::cli) struct Args {
    /// List the topics' names
    #[arg(long, group = "action")]
    list: bool,
    /// Show settings, leaders and replicas
    #[arg(long, group = "action")]
    describe: bool,
    /// Create a topic
    #[arg(long, group = "action", requires = "topic")]
    create: bool,
    /// Add partitions or change settings
    #[arg(long, group = "action", requires = "topic", requires = "change")]
    alter: bool,
    /// Delete topics with their records
    #[arg(long, group = "action", requires = "topic")]
    delete: bool,

    /// A topic's name or, except with --create, a regular expression
    #[arg(long, value_name = "NAME")]
    topic: Option<String>,
    /// How many partitions it is to have [default: the broker's num.partitions]
    #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true, value_parser = value_parser!(i32).range(1..))]
    partitions: Option<i32>,
    /// How many copies of each partition [default: the broker's]
    #[arg(long, value_name = "N", group = "change", conflicts_with = "alter", allow_negative_numbers = true, value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// The brokers of each partition, as in 1:2,2:3
    #[arg(long, value_name = "LIST", group = "change", conflicts_with = "replication_factor")]
    replica_assignment: Option<Replicas>,
    /// A setting of the topic, such as cleanup.policy=compact; repeatable
    #[arg(long, value_name = "KEY=VALUE", group = "change")]
    config: Vec<KeyValue>,
    /// A setting that --alter returns to its default; repeatable
    #[arg(long, value_name = "KEY", group = "change", conflicts_with = "create")]
    delete_config: Vec<String>,
    /// Succeed if there is no such topic
    #[arg(long, conflicts_with_all = ["create", "list"])]
    if_exists: bool,
    /// Succeed if the topic is there already
    #[arg(long, conflicts_with_all = ["list", "describe", "alter", "delete"])]
    if_not_exists: bool,
    /// Leave out internal topics, such as __consumer_offsets
    #[arg(long, conflicts_with = "create")]
    exclude_internal: bool,
    /// Print the list or the description as JSON
    #[arg(long, conflicts_with_all = ["create", "alter", "delete"])]
    json: bool,

    #[command(flatten)]
    filter: describe::Filter,
    #[command(flatten)]
    cluster: Cluster,
}

/// The brokers of each partition.
#[derive(Debug, Clone)]
struct Replicas(Vec<Vec<i32>>);

impl FromStr for Replicas {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let brokers = |list: &str| list.split(':').map(|id| id.trim().parse()).collect();
        let partitions: Result<_, ParseIntError> = text.split(',').map(brokers).collect();
        partitions
            .map(Self)
            .map_err(|_| "write broker ids, with : between replicas and , between partitions")
    }
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    if args.replica_assignment.is_some() && args.partitions.is_some() != args.alter {
        let rule = "--replica-assignment goes with --partitions under --alter, and in place of it under --create";
        return Err(Failure::usage(rule));
    }
    let pattern = args.topic.as_deref().filter(|_| !args.create).map(|text| {
        text.parse().map_err(|why| Failure::usage(format!("--topic cannot be {text:?}: {why}")))
    });
    let pattern = pattern.transpose()?;
    let client = args.cluster.connect(args.cluster.settings()?, Config::default()).await?;
    if args.create {
        return change::create(&client, &args).await;
    }
    let chosen = choose(&client, &args, pattern, args.filter.topic_id).await?;
    if args.describe {
        describe::describe(&client, &chosen, &args.filter, args.json).await
    } else if args.alter {
        change::alter(&client, &chosen.topics, &args).await
    } else if args.delete {
        change::delete(&client, &chosen.topics).await
    } else if args.json {
        Ok(print_json(&Vec::from_iter(chosen.topics.iter().map(name_of)))?)
    } else {
        Ok(chosen.topics.iter().map(name_of).try_for_each(say)?)
    }
}

/// The cluster, with only the topics that the flags name, in order.
async fn choose(
    client: &Client,
    args: &Args,
    pattern: Option<Pattern>,
    id: Option<TopicId>,
) -> Result<MetadataResponse, Failure> {
    let mut cluster = metadata(client, None).await?;
    let topics = &mut cluster.topics;
    topics.retain(|topic| !(args.exclude_internal && topic.is_internal));
    topics.sort_by(|a, b| a.name.cmp(&b.name));
    let wanted = match (id, pattern) {
        (Some(id), _) => {
            topics.retain(|topic| topic.topic_id == id);
            id.to_string()
        }
        (None, Some(pattern)) => {
            // Deleting or growing `__consumer_offsets` would lose every group its offsets.
            let spares_internal = (args.delete || args.alter) && !pattern.is_a_name();
            topics.retain(|it| pattern.picks(name_of(it)) && !(spares_internal && it.is_internal));
            if topics.is_empty() && !args.list {
                check_visible(client, &pattern).await?;
            }
            pattern.text
        }
        (None, None) => return Ok(cluster),
    };
    if topics.is_empty() && !args.if_exists && !args.list {
        return Err(no_such_topic(&wanted));
    }
    Ok(cluster)
}
