//! `cluster --elect`.

use std::collections::BTreeSet;

use kafka_client::{Client, Error, Target, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::MetadataResponse;
use kafka_proto::messages::elect_leaders::{ElectLeadersRequest, PREFERRED, RequestTopic, UNCLEAN};

use super::{described, settle_partitions};
use crate::cli::Failure;
use crate::cli::kafka::{TIMEOUT_MS, metadata, partitions_of};
use crate::cli::output::say;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Election {
    /// Make each partition's first replica its leader, if that is in sync
    Preferred,
    /// Give a partition with no leader one that may lack acknowledged records, which are then lost
    Unclean,
}

pub(super) struct Held {
    elected: BTreeSet<TopicPartition>,
    pub(super) failures: Vec<Error>,
}

pub(super) async fn run(
    client: &Client,
    cluster: &MetadataResponse,
    election: Election,
) -> Result<(), Failure> {
    let Held { elected, failures } = hold(client, cluster, election).await?;
    for (name, partition) in described(&metadata(client, None).await?) {
        if elected.contains(&name) {
            say(format_args!("Node {} leads {name}.", partition.leader_id))?;
        }
    }
    if elected.is_empty() && failures.is_empty() {
        say("No partition needed an election.")?;
    }
    Failure::of_all(failures)
}

/// Holds it in each of the cluster's partitions that needs it.
pub(super) async fn hold(
    client: &Client,
    cluster: &MetadataResponse,
    election: Election,
) -> kafka_client::Result<Held> {
    let topics = TopicPartition::by_topic(&partitions_of(&cluster.topics)).into_iter();
    let topics = topics.map(|(name, all)| RequestTopic::default().topic(name).partitions(all));
    let request = ElectLeadersRequest::default()
        .election_type(if election == Election::Unclean { UNCLEAN } else { PREFERRED })
        .topic_partitions(Vec::from_iter(topics))
        .timeout_ms(TIMEOUT_MS);
    let results = client.ask(Target::Controller, &request, |answer| {
        Error::check(answer.error_code, None, || "cannot elect leaders".to_owned())?;
        Ok(answer.replica_election_results)
    });
    let mut held = Held { elected: BTreeSet::new(), failures: Vec::new() };
    for topic in results.await? {
        for result in topic.partition_result {
            let name = TopicPartition::new(topic.topic.clone(), result.partition_id);
            let subject = || format!("cannot elect a leader of {name}");
            match Error::check(result.error_code, result.error_message, subject) {
                Ok(()) => _ = held.elected.insert(name),
                Err(_) if result.error_code == ErrorCode::ELECTION_NOT_NEEDED => {}
                Err(error) => held.failures.push(error),
            }
        }
    }
    settle_partitions(client, &held.elected, |_, partition| match election {
        Election::Preferred => partition.replica_nodes.first() == Some(&partition.leader_id),
        Election::Unclean => partition.leader_id >= 0,
    })
    .await;
    Ok(held)
}
