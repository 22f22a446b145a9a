//! Which partitions there are to read, now and as topics come and grow.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_client::{Client, Error, TopicPartition, is_online};
use tokio::sync::watch;

use crate::cli::kafka::pattern::Pattern;
use crate::cli::kafka::{metadata, name_of, partitions_of};

/// How often to look while there is nothing to read, and someone may be about to produce.
const EAGER_PAUSE: Duration = Duration::from_millis(250);

pub(super) type Partitions = BTreeSet<TopicPartition>;

#[derive(Clone, Default, PartialEq)]
pub(super) struct Found {
    pub(super) all: Partitions,
    pub(super) offline: Partitions,
}

#[derive(Clone)]
pub(super) enum Source {
    /// A topic, or one of its partitions.
    Topic(String, Option<i32>),
    Pattern(Pattern),
}

impl Source {
    pub(super) async fn find(&self, client: &Client) -> kafka_client::Result<Found> {
        let mut topics = match self {
            Self::Pattern(pattern) => {
                let mut topics = metadata(client, None).await?.topics;
                topics.retain(|topic| !topic.is_internal && pattern.matches(name_of(topic)));
                topics
            }
            Self::Topic(name, only) => {
                let mut topics = metadata(client, Some(&[name])).await?.topics;
                for topic in topics.iter_mut().filter(|topic| !topic.error_code.is_retriable()) {
                    Error::check(topic.error_code, None, || format!("cannot read {name}"))?;
                    topic.partitions.retain(|p| only.is_none_or(|only| p.partition_index == only));
                }
                topics
            }
        };
        let all = partitions_of(&topics);
        topics.iter_mut().for_each(|topic| topic.partitions.retain(|each| !is_online(each)));
        Ok(Found { all, offline: partitions_of(&topics) })
    }

    /// Why [`find`](Self::find) found nothing.
    pub(super) fn absence(&self) -> String {
        match self {
            Self::Topic(name, None) => format!("topic {name:?} does not exist"),
            Self::Topic(name, Some(index)) => {
                format!("there is no partition {index} of topic {name:?}")
            }
            Self::Pattern(pattern) => format!("no topic matches {:?}", pattern.text),
        }
    }

    /// Keeps `found` up to date for as long as anyone looks at it.
    pub(super) async fn watch(self, client: Client, found: watch::Sender<Found>) {
        while !found.is_closed() {
            let is_empty = found.borrow().all.is_empty();
            let pause = client.config().metadata_max_age.max(EAGER_PAUSE);
            tokio::time::sleep(if is_empty { EAGER_PAUSE } else { pause }).await;
            // The reader meets the same trouble, and reports it.
            if let Ok(now) = self.find(&client).await {
                found.send_if_modified(|old| std::mem::replace(old, now) != *old);
            }
        }
    }
}
