//! `amphour cluster`, for what `kafka-leader-election.sh` and `kafka-reassign-partitions.sh` do.

mod elect;
mod moves;
mod nodes;
mod plan;

use std::collections::{BTreeMap, BTreeSet};

use clap::{ArgGroup, value_parser};
use kafka_client::{Client, Config, TopicPartition};
use kafka_proto::messages::metadata::{MetadataResponse, ResponsePartition};

use self::elect::Election;
use self::plan::Goal;
use super::pattern::Pattern;
use super::{Cluster, check_visible, metadata, name_of, no_such_topic, reassignments, settle};
use crate::cli::Failure;

const EXAMPLES: &str = "\
Examples:
  amphour cluster --list
  amphour cluster --replication-factor 3 --all-topics
  amphour cluster --rebalance --all-topics
  amphour cluster --drain 2 --dry-run
  amphour cluster --elect preferred --all-topics
  amphour cluster --elect unclean --topic orders --partition 0";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    arg_required_else_help = true,
    group = ArgGroup::new("action").required(true),
    group = ArgGroup::new("scope").conflicts_with("list"),
)]
pub(in crate::cli) struct Args {
    /// List the nodes, with what each leads and holds
    #[arg(long, group = "action")]
    list: bool,
    /// Elect leaders
    #[arg(long, value_name = "KIND", group = "action", requires = "scope", ignore_case = true)]
    elect: Option<Election>,
    /// Add or remove replicas until each partition has this many
    #[arg(long, value_name = "N", group = "action", requires = "scope", allow_negative_numbers = true, value_parser = value_parser!(i16).range(1..))]
    replication_factor: Option<i16>,
    /// Deal replicas and leaders evenly over the nodes that are running
    #[arg(long, group = "action", requires = "scope")]
    rebalance: bool,
    /// Move every replica off this node
    #[arg(long, value_name = "NODE", group = "action", value_parser = value_parser!(i32).range(0..))]
    drain: Option<i32>,
    /// Cancel the moves that are under way
    #[arg(long, group = "action", requires = "scope")]
    cancel: bool,

    /// A topic's name, or a regular expression
    #[arg(long, value_name = "NAME", group = "scope")]
    topic: Option<Pattern>,
    /// Every topic, internal ones too
    #[arg(long, group = "scope")]
    all_topics: bool,
    /// Only this partition of the topic
    #[arg(long, value_name = "N", requires = "topic", conflicts_with_all = ["all_topics", "list"])]
    partition: Option<i32>,
    /// Show the moves, and make none
    #[arg(long, conflicts_with_all = ["list", "elect", "cancel"])]
    dry_run: bool,
    /// Print the nodes or the moves as JSON
    #[arg(long, conflicts_with_all = ["elect", "cancel"])]
    json: bool,

    #[command(flatten)]
    cluster: Cluster,
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    let client = args.cluster.connect(args.cluster.settings()?, Config::default()).await?;
    let mut cluster = metadata(&client, None).await?;
    if args.list {
        return nodes::print(&cluster, args.json);
    }
    if let Some(node) = args.drain.filter(|node| !nodes::ids(&cluster).contains(node)) {
        let advice = "`amphour cluster --list` shows the nodes";
        return Err(
            anyhow::anyhow!("node {node} is not running and holds nothing; {advice}").into()
        );
    }
    if let Some(pattern) = &args.topic {
        cluster.topics.retain(|topic| pattern.picks(name_of(topic)));
        if cluster.topics.is_empty() {
            check_visible(&client, pattern).await?;
            return Err(no_such_topic(&pattern.text));
        }
    }
    if let Some(index) = args.partition {
        for topic in &mut cluster.topics {
            topic.partitions.retain(|partition| partition.partition_index == index);
            if topic.partitions.is_empty() {
                let name = name_of(topic);
                return Err(anyhow::anyhow!("topic {name:?} has no partition {index}").into());
            }
        }
    }

    let goal = match args {
        Args { elect: Some(election), .. } => return elect::run(&client, &cluster, election).await,
        Args { cancel: true, .. } => return moves::cancel(&client, &cluster).await,
        Args { replication_factor: Some(count), .. } => Goal::Factor(count.unsigned_abs().into()),
        Args { drain: Some(node), .. } => Goal::Without(node),
        _ => Goal::Even,
    };
    if let Goal::Factor(factor) = goal
        && !args.topic.as_ref().is_some_and(Pattern::is_a_name)
    {
        // Settings decide how many replicas these need, and the controller would add them back.
        for topic in cluster.topics.iter_mut().filter(|topic| topic.is_internal) {
            topic.partitions.retain(|partition| partition.replica_nodes.len() <= factor);
        }
    }
    let moves = plan::moves(&cluster, &reassignments(&client).await?, goal)?;
    moves::print(&moves, args.json)?;
    if args.dry_run {
        return Ok(());
    }
    moves::make(&client, &moves).await?;
    if goal == Goal::Even {
        Failure::of_all(elect::hold(&client, &cluster, Election::Preferred).await?.failures)?;
    }
    Ok(())
}

fn described(cluster: &MetadataResponse) -> BTreeMap<TopicPartition, &ResponsePartition> {
    let topics = cluster.topics.iter();
    let all = topics.flat_map(|topic| topic.partitions.iter().map(move |it| (name_of(topic), it)));
    all.map(|(topic, it)| (TopicPartition::new(topic, it.partition_index), it)).collect()
}

/// Waits a little until every broker knows of a change to these partitions.
async fn settle_partitions(
    client: &Client,
    changed: &BTreeSet<TopicPartition>,
    is_changed: impl Fn(&TopicPartition, &ResponsePartition) -> bool,
) {
    let topics: BTreeSet<_> = changed.iter().map(|name| name.topic.as_str()).collect();
    settle(client, &Vec::from_iter(topics), |topic| {
        topic.partitions.iter().all(|partition| {
            let name = TopicPartition::new(name_of(topic), partition.partition_index);
            !changed.contains(&name) || is_changed(&name, partition)
        })
    })
    .await;
}
