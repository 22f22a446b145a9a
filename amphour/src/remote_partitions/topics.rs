//! Finding and creating topics, and noting those that could lose what they have acknowledged.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use bridge::config::TopicCreation;
use bridge::partitions::{PartitionError, Topic};
use kafka_client::{Error, Target};
use kafka_proto::ErrorCode;
use kafka_proto::messages::common::resource_type;
use kafka_proto::messages::metadata::{
    MetadataRequest, MetadataResponse, RequestTopic, ResponseTopic,
};
use kafka_proto::messages::{create_topics, describe_configs};
use parking_lot::Mutex;

use super::link::{Link, failure, not_yet};
use super::{Outcome, is_ours};

const MAX_BYTES: &str = "max.message.bytes";
const SEGMENT_BYTES: &str = "segment.bytes";
const CLEANUP: &str = "cleanup.policy";
const MIN_IN_SYNC: &str = "min.insync.replicas";
const UNCLEAN: &str = "unclean.leader.election.enable";

/// Kafka Connect gives its own topics as many.
const OWN_REPLICAS: usize = 3;
const CREATION_TIMEOUT_MS: i32 = 15_000;
/// A pattern may match thousands of topics, which mostly share their settings.
const MAX_WEAKNESSES: usize = 20;

type Settings = BTreeMap<String, String>;

pub(super) struct Topics {
    link: Link,
    connector: Option<String>,
    seen: Mutex<BTreeMap<String, Topic>>,
    weaknesses: Mutex<BTreeMap<String, String>>,
}

impl Topics {
    pub(super) fn new(link: Link, connector: Option<&str>) -> Self {
        let connector = connector.map(str::to_owned);
        Self { link, connector, seen: Mutex::default(), weaknesses: Mutex::default() }
    }

    pub(super) fn weaknesses(&self) -> Vec<String> {
        self.weaknesses.lock().values().cloned().collect()
    }

    pub(super) async fn describe(&self, name: &str) -> Outcome<Option<Topic>> {
        let Some(home) = &self.link.home else { return self.link.retry(|| self.look(name)).await };
        let (topic, weakness) = home.describe(name).await?.unzip();
        self.note_weakness(name, weakness.flatten());
        Ok(topic)
    }

    /// A topic that exists is left as it is, and needs no right to create it.
    pub(super) async fn create(&self, name: &str, creation: TopicCreation) -> Outcome<Topic> {
        if let Some(home) = &self.link.home {
            home.create(name, &creation).await?;
            return self.describe(name).await?.ok_or_else(|| failure(unknown(name)));
        }
        let topic = match self.describe(name).await? {
            Some(topic) => topic,
            None => {
                self.ask_for(name, creation).await?;
                self.link
                    .retry(|| async { self.look(name).await?.ok_or_else(|| unknown(name)) })
                    .await?
            }
        };
        if is_ours(name) && !topic.compacted {
            return Err(PartitionError::Refused(format!(
                "the topic {name} would lose its records to retention; set its {CLEANUP} to compact alone"
            )));
        }
        Ok(topic)
    }

    async fn ask_for(&self, name: &str, mut creation: TopicCreation) -> Outcome<()> {
        use create_topics::{CreateTopicsRequest, RequestConfig, RequestTopic};

        if is_ours(name) {
            let cluster = self.link.retry(|| self.link.client.metadata(Some(&[]))).await?;
            let replicas = cluster.brokers.len().clamp(1, OWN_REPLICAS);
            creation.replication_factor = Some(replicas as i16);
            if replicas == OWN_REPLICAS {
                creation.settings.insert(MIN_IN_SYNC.into(), "2".into());
            }
        }
        let settings = creation.settings.iter();
        let topic = RequestTopic::default()
            .name(name)
            .num_partitions(creation.partitions.unwrap_or(-1))
            .replication_factor(creation.replication_factor.unwrap_or(-1))
            .configs(
                settings.map(|(key, value)| RequestConfig::default().name(key).value(&**value)),
            );
        let request =
            CreateTopicsRequest::default().timeout_ms(CREATION_TIMEOUT_MS).topics([topic]);
        let created = self.link.client.ask(Target::Controller, &request, |answer| {
            let answers = answer.topics.into_iter();
            answers.filter(|it| it.error_code != ErrorCode::TOPIC_ALREADY_EXISTS).try_for_each(
                |it| {
                    Error::check(it.error_code, it.error_message, || {
                        format!("cannot create {name}")
                    })
                },
            )
        });
        created.await.map_err(failure)
    }

    async fn look(&self, name: &str) -> kafka_client::Result<Option<Topic>> {
        let cluster = self.link.client.metadata(Some(&[name])).await?;
        let Some(found) = entry(&cluster, name)? else {
            self.confirm_absence(&cluster, name).await?;
            self.seen.lock().remove(name);
            self.note_weakness(name, None);
            return Ok(None);
        };
        let partitions = NonZeroU32::new(found.partitions.len() as u32);
        let partitions = partitions.ok_or_else(|| unknown(name))?;
        let settings = self.settings(name).await?;
        let sizes = [MAX_BYTES, SEGMENT_BYTES].into_iter();
        let topic = Topic {
            id: found.topic_id,
            partitions,
            // No batch may be larger than a segment either.
            max_batch_bytes: (sizes.filter_map(|key| number(&settings, key)).min())
                .ok_or(Error::Unexpected("lacks the topic's max.message.bytes"))?,
            compacted: settings.get(CLEANUP).is_some_and(|policy| {
                // A position has to outlast any retention.
                policy.contains("compact") && !(is_ours(name) && policy.contains("delete"))
            }),
        };
        let mut seen = self.seen.lock();
        // Topics never shrink, so this broker has not heard of the latest partitions.
        let has_shrunk = |old: &Topic| old.id == topic.id && old.partitions > partitions;
        if !topic.id.is_zero() && seen.get(name).is_some_and(has_shrunk) {
            return Err(unknown(name));
        }
        seen.insert(name.to_owned(), topic);
        let replicas = found.partitions.iter().map(|it| it.replica_nodes.len()).min();
        self.note_weakness(name, weakness(replicas.unwrap_or(0), &settings));
        Ok(Some(topic))
    }

    /// A broker hears of a new topic later than its controller does. To take its word that there is
    /// none would be to forget a position, so every broker has to agree.
    async fn confirm_absence(
        &self,
        cluster: &MetadataResponse,
        name: &str,
    ) -> kafka_client::Result<()> {
        let request = MetadataRequest::default()
            .allow_auto_topic_creation(false)
            .topics([RequestTopic::default().name(name)]);
        for broker in &cluster.brokers {
            let connection = self.link.client.reach(Target::Broker(broker.node_id)).await?;
            if entry(&connection.call(&request).await?, name)?.is_some() {
                return Err(unknown(name));
            }
        }
        Ok(())
    }

    async fn settings(&self, name: &str) -> kafka_client::Result<Settings> {
        use describe_configs::{DescribeConfigsRequest, RequestResource};

        let request = DescribeConfigsRequest::default().resources([RequestResource::default()
            .resource_type(resource_type::TOPIC)
            .resource_name(name)
            .configuration_keys([MAX_BYTES, SEGMENT_BYTES, CLEANUP, MIN_IN_SYNC, UNCLEAN])]);
        let mut settings = Settings::new();
        for found in self.link.client.connection().await?.call(&request).await?.results {
            let subject = || format!("cannot read the settings of {name} (DescribeConfigs)");
            Error::check(found.error_code, found.error_message, subject)?;
            let configs = found.configs.into_iter();
            settings.extend(
                configs.filter_map(|it| Some((it.name.to_string(), it.value?.to_string()))),
            );
        }
        Ok(settings)
    }

    fn note_weakness(&self, topic: &str, weakness: Option<String>) {
        let mut weaknesses = self.weaknesses.lock();
        let (Some(weakness), Some(connector)) = (weakness, &self.connector) else {
            weaknesses.remove(topic);
            return;
        };
        let warning = format!(
            "the guarantee is weaker, since the topic {topic} has {weakness}: the loss of one \
             broker can lose records that Kafka has acknowledged"
        );
        let has_room = weaknesses.len() < MAX_WEAKNESSES || weaknesses.contains_key(topic);
        if has_room && weaknesses.get(topic) != Some(&warning) {
            tracing::warn!("connector {connector}: {warning}");
            weaknesses.insert(topic.to_owned(), warning);
        }
    }
}

/// The topic in an answer about it alone, unless the broker knows none of that name.
fn entry<'a>(
    cluster: &'a MetadataResponse,
    name: &str,
) -> kafka_client::Result<Option<&'a ResponseTopic>> {
    let topic = cluster.topics.first().ok_or(Error::Unexpected("lacks the topic"))?;
    match topic.error_code {
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION => Ok(None),
        code => {
            Error::check(code, None, || format!("cannot describe {name}")).map(|()| Some(topic))
        }
    }
}

fn unknown(name: &str) -> Error {
    not_yet(format!("not every broker knows all of {name}"), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
}

fn number(settings: &Settings, key: &str) -> Option<usize> {
    settings.get(key)?.parse().ok()
}

/// What lets `acks=all` be answered for a record that only one broker has, or that one can undo.
fn weakness(replicas: usize, settings: &Settings) -> Option<String> {
    match number(settings, MIN_IN_SYNC) {
        _ if replicas < 2 => Some(format!("a replication factor of {replicas}")),
        Some(least @ ..2) => Some(format!("{MIN_IN_SYNC}={least}")),
        _ => settings.get(UNCLEAN).filter(|it| *it == "true").map(|_| format!("{UNCLEAN}=true")),
    }
}
