//! Starting, awaiting and cancelling reassignments.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::time::{Duration, Instant};

use kafka_client::{Client, Error, Target, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::MetadataResponse;
use kafka_proto::messages::alter_partition_reassignments::{
    AlterPartitionReassignmentsRequest, RequestPartition, RequestTopic,
};

use super::plan::Moves;
use super::{described, settle_partitions};
use crate::cli::Failure;
use crate::cli::kafka::{TIMEOUT_MS, metadata, partitions_of, reassignments};
use crate::cli::output::{count, print_json, remark, say};
use crate::cli::table::Table;

const POLL_INTERVAL: Duration = Duration::from_millis(200);
const REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub(super) fn print(moves: &Moves, json: bool) -> io::Result<()> {
    let table = Table::default()
        .column("TOPIC", 0, moves.keys(), |name| name.topic.as_str())
        .column("PARTITION", 0, moves.keys(), |name| name.partition)
        .column("FROM", 0, moves.values(), |it| &it.from)
        .column("TO", 0, moves.values(), |it| &it.to);
    match json {
        true => print_json(&table.to_json()),
        false if table.is_empty() => say("No partition needs to move."),
        false => write!(io::stdout(), "{table}"),
    }
}

/// Starts the moves and waits until they have ended.
pub(super) async fn make(client: &Client, moves: &Moves) -> Result<(), Failure> {
    if moves.is_empty() {
        return Ok(());
    }
    let names: BTreeSet<_> = moves.keys().cloned().collect();
    Failure::of_all(alter(client, &names, |name| Some(moves[name].to.clone())).await?)?;

    let (total, mut reported) = (count(moves.len() as u64, "partition"), Instant::now());
    loop {
        let mut left = reassignments(client).await?;
        left.retain(|name, _| names.contains(name));
        let Some(first) = left.keys().next() else { break };
        if reported.elapsed() >= REPORT_INTERVAL {
            let done = moves.len() - left.len();
            remark(format_args!("Moved {done} of {total}; waiting for {first}."));
            reported = Instant::now();
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }

    settle_partitions(client, &names, |name, it| it.replica_nodes == moves[name].to).await;
    let cluster = metadata(client, None).await?;
    Failure::of_all(described(&cluster).into_iter().filter_map(|(name, partition)| {
        let found = &partition.replica_nodes;
        (*found != moves.get(&name)?.to)
            .then(|| format!("the move of {name} was cancelled or replaced; it is on {found:?}"))
    }))?;
    remark(format_args!("Moved {total}."));
    Ok(())
}

/// Cancels those of the cluster's partitions.
pub(super) async fn cancel(client: &Client, cluster: &MetadataResponse) -> Result<(), Failure> {
    let (mut names, moving) = (partitions_of(&cluster.topics), reassignments(client).await?);
    names.retain(|name| moving.contains_key(name));
    let failures = alter(client, &names, |_| None).await?;
    say(format_args!(
        "Cancelled {}.",
        count(names.len().saturating_sub(failures.len()) as u64, "move")
    ))?;
    // The others ended by themselves meanwhile.
    let is_real = |error: &Error| error.code() != Some(ErrorCode::NO_REASSIGNMENT_IN_PROGRESS);
    Failure::of_all(failures.into_iter().filter(is_real))
}

/// Returns the refusals of single partitions.
async fn alter(
    client: &Client,
    names: &BTreeSet<TopicPartition>,
    replicas: impl Fn(&TopicPartition) -> Option<Vec<i32>>,
) -> kafka_client::Result<Vec<Error>> {
    let topics = TopicPartition::by_topic(names).into_iter().map(|(topic, indexes)| {
        let partitions = indexes.into_iter().map(|index| {
            let replicas = replicas(&TopicPartition::new(topic.clone(), index));
            RequestPartition::default().partition_index(index).replicas(replicas)
        });
        RequestTopic::default().partitions(partitions).name(&topic)
    });
    let request = AlterPartitionReassignmentsRequest::default().timeout_ms(TIMEOUT_MS);
    let request = request.topics(topics);
    let refusals = client.ask(Target::Controller, &request, |answer| {
        let subject = || "cannot reassign partitions".to_owned();
        Error::check(answer.error_code, answer.error_message, subject)?;
        let mut refusals = Vec::new();
        for topic in answer.responses {
            refusals.extend(topic.partitions.into_iter().filter_map(|it| {
                let subject = || format!("cannot reassign {}-{}", topic.name, it.partition_index);
                Error::check(it.error_code, it.error_message, subject).err()
            }));
        }
        Ok(refusals)
    });
    refusals.await
}
