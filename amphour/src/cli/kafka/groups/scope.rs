//! The partitions that `--topic NAME[:N,N]` stands for.

use std::collections::BTreeSet;
use std::str::FromStr;

use anyhow::anyhow;
use kafka_client::{Client, TopicPartition};

use crate::cli::Failure;
use crate::cli::kafka::{metadata, no_such_topic, partitions_of};

#[derive(Debug, Clone)]
pub(super) struct TopicScope {
    pub(super) topic: String,
    /// All of them, if it is empty.
    pub(super) partitions: Vec<i32>,
}

impl FromStr for TopicScope {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((topic, list)) = text.split_once(':') else {
            return Ok(Self { topic: text.to_owned(), partitions: Vec::new() });
        };
        let partitions =
            list.split(',').map(|index| index.trim().parse()).collect::<Result<_, _>>();
        let partitions = partitions.map_err(|_| "write partitions as in orders:0,2")?;
        Ok(Self { topic: topic.to_owned(), partitions })
    }
}

/// Fails unless all that is named exists.
pub(super) async fn resolve(
    client: &Client,
    scopes: &[TopicScope],
) -> Result<BTreeSet<TopicPartition>, Failure> {
    let names: BTreeSet<_> = scopes.iter().map(|scope| scope.topic.as_str()).collect();
    let existing = partitions_of(&metadata(client, Some(&Vec::from_iter(names))).await?.topics);
    let mut resolved = BTreeSet::new();
    for TopicScope { topic, partitions } in scopes {
        let numbered = |index| TopicPartition::new(topic, index);
        if !existing.contains(&numbered(0)) {
            return Err(no_such_topic(topic));
        }
        if partitions.is_empty() {
            resolved.extend(existing.range(numbered(0)..numbered(i32::MAX)).cloned());
        }
        for &index in partitions {
            if !existing.contains(&numbered(index)) {
                return Err(anyhow!("there is no partition {index} of topic {topic:?}").into());
            }
            resolved.insert(numbered(index));
        }
    }
    Ok(resolved)
}
