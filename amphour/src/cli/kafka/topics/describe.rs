//! `topics --describe`, in the layout of Kafka's tool.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufWriter, Write};

use kafka_client::{Client, Error, Target, TopicPartition, is_online};
use kafka_proto::messages::common::{config_source, resource_type};
use kafka_proto::messages::metadata::{MetadataResponse, ResponseTopic};
use kafka_proto::messages::{describe_configs, describe_topic_partitions};
use kafka_proto::{ErrorCode, Str, TopicId};
use platform::escaped;
use serde::Serialize;

use crate::cli::Failure;
use crate::cli::kafka::{name_of, reassignments};
use crate::cli::output::print_json;

#[derive(clap::Args)]
#[command(next_help_heading = "What --describe shows")]
#[group(skip)]
pub(super) struct Filter {
    /// The topic with this id
    #[arg(long, value_name = "ID", group = "filter", allow_hyphen_values = true)]
    pub(super) topic_id: Option<TopicId>,
    /// Topics with settings that are not the defaults, without their partitions
    #[arg(long, group = "filter", conflicts_with_all = ["under_replicated_partitions", "unavailable_partitions", "under_min_isr_partitions", "at_min_isr_partitions"])]
    topics_with_overrides: bool,
    /// Partitions with a replica that is out of sync
    #[arg(long, group = "filter")]
    under_replicated_partitions: bool,
    /// Partitions without a leader
    #[arg(long, group = "filter")]
    unavailable_partitions: bool,
    /// Partitions with fewer replicas in sync than min.insync.replicas
    #[arg(long, group = "filter")]
    under_min_isr_partitions: bool,
    /// Partitions with exactly that many
    #[arg(long, group = "filter")]
    at_min_isr_partitions: bool,
}

impl Filter {
    fn picks_partitions(&self) -> bool {
        self.under_replicated_partitions
            || self.unavailable_partitions
            || self.under_min_isr_partitions
            || self.at_min_isr_partitions
    }

    fn picks(&self, partition: &Partition, min_isr: usize) -> bool {
        let (in_sync, is_unavailable) = (partition.isr.len(), partition.leader.is_none());
        (self.under_replicated_partitions && in_sync < partition.replication_factor())
            || (self.unavailable_partitions && is_unavailable)
            || (self.under_min_isr_partitions && (is_unavailable || in_sync < min_isr))
            || (self.at_min_isr_partitions && in_sync == min_isr)
    }
}

#[derive(Serialize)]
struct Topic<'a> {
    topic: &'a str,
    topic_id: Option<String>,
    partition_count: usize,
    replication_factor: usize,
    /// Those that are not at their defaults.
    configs: BTreeMap<String, Option<String>>,
    partitions: Vec<Partition>,
}

#[derive(Serialize, Default)]
struct Partition {
    partition: i32,
    leader: Option<i32>,
    replicas: Vec<i32>,
    isr: Vec<i32>,
    adding_replicas: Vec<i32>,
    removing_replicas: Vec<i32>,
    elr: Option<Vec<i32>>,
    last_known_elr: Option<Vec<i32>>,
}

impl Partition {
    fn replication_factor(&self) -> usize {
        self.replicas.len().saturating_sub(self.adding_replicas.len())
    }
}

type Partitions = BTreeMap<TopicPartition, Partition>;

pub(super) async fn describe(
    client: &Client,
    cluster: &MetadataResponse,
    filter: &Filter,
    json: bool,
) -> Result<(), Failure> {
    let mut partitions = partitions(cluster);
    let mut settings = HashMap::new();
    if !cluster.topics.is_empty() {
        settings = read_settings(client, &cluster.topics).await?;
        unless_withheld(add_eligible_leaders(client, &cluster.topics, &mut partitions).await)?;
        unless_withheld(add_reassignments(client, &mut partitions).await)?;
    }
    let mut by_topic = HashMap::<_, Vec<_>>::new();
    for (name, partition) in partitions {
        by_topic.entry(name.topic).or_default().push(partition);
    }
    let mut topics = Vec::new();
    for described in &cluster.topics {
        let name = name_of(described);
        // It has been deleted meanwhile.
        let Some(settings) = settings.remove(name) else { continue };
        let min_isr = settings.iter().find(|setting| setting.name == "min.insync.replicas");
        let min_isr = min_isr.and_then(|setting| setting.value.as_ref()?.parse().ok()).unwrap_or(1);
        let changed = settings.into_iter().filter(|s| s.config_source != config_source::DEFAULT);
        let partitions = by_topic.remove(name).unwrap_or_default();
        let mut topic = Topic {
            topic: name,
            topic_id: (!described.topic_id.is_zero()).then(|| described.topic_id.to_string()),
            partition_count: partitions.len(),
            replication_factor: partitions.first().map_or(0, Partition::replication_factor),
            configs: changed.map(|s| (s.name.into(), s.value.map(String::from))).collect(),
            partitions,
        };
        if filter.picks_partitions() {
            topic.partitions.retain(|partition| filter.picks(partition, min_isr));
        }
        let is_left_out = (filter.picks_partitions() && topic.partitions.is_empty())
            || (filter.topics_with_overrides && topic.configs.is_empty());
        if !is_left_out {
            topics.push(topic);
        }
    }
    Ok(if json { print_json(&topics) } else { print(&topics, filter) }?)
}

fn partitions(cluster: &MetadataResponse) -> Partitions {
    let is_live = |id: &i32| cluster.brokers.iter().any(|broker| broker.node_id == *id);
    let all = cluster.topics.iter().flat_map(|t| t.partitions.iter().map(move |p| (name_of(t), p)));
    all.map(|(topic, described)| {
        let partition = Partition {
            partition: described.partition_index,
            leader: is_online(described).then_some(described.leader_id).filter(is_live),
            replicas: described.replica_nodes.clone(),
            isr: described.isr_nodes.clone(),
            ..Partition::default()
        };
        (TopicPartition::new(topic, partition.partition), partition)
    })
    .collect()
}

/// An older broker lacks these details, and a guarded one may keep them to itself.
fn unless_withheld(outcome: kafka_client::Result<()>) -> kafka_client::Result<()> {
    match outcome {
        Err(Error::Unsupported(_)) => Ok(()),
        Err(error) if error.code() == Some(ErrorCode::CLUSTER_AUTHORIZATION_FAILED) => Ok(()),
        outcome => outcome,
    }
}

async fn read_settings(
    client: &Client,
    topics: &[ResponseTopic],
) -> kafka_client::Result<HashMap<Str, Vec<describe_configs::ResponseConfig>>> {
    use describe_configs::{DescribeConfigsRequest, RequestResource};

    let request = DescribeConfigsRequest::default().resources(topics.iter().map(|topic| {
        RequestResource::default().resource_type(resource_type::TOPIC).resource_name(name_of(topic))
    }));
    let read = client.ask(Target::AnyBroker, &request, |answer| {
        let topics = answer.results.into_iter();
        (topics.filter(|topic| topic.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION))
            .map(|topic| {
                let subject = || format!("cannot read the settings of {}", topic.resource_name);
                Error::check(topic.error_code, topic.error_message, subject)?;
                Ok((topic.resource_name, topic.configs))
            })
            .collect()
    });
    read.await
}

async fn add_eligible_leaders(
    client: &Client,
    topics: &[ResponseTopic],
    partitions: &mut Partitions,
) -> kafka_client::Result<()> {
    use describe_topic_partitions::{DescribeTopicPartitionsRequest, RequestTopic};

    let topics = topics.iter().map(|topic| RequestTopic::default().name(name_of(topic)));
    let mut request = DescribeTopicPartitionsRequest::default().topics(topics);
    loop {
        let page = client.ask(Target::AnyBroker, &request, Ok).await?;
        for topic in page.topics {
            let name = topic.name.unwrap_or_default();
            for found in topic.partitions {
                let key = TopicPartition::new(name.clone(), found.partition_index);
                partitions.entry(key).and_modify(|partition| {
                    partition.elr = Some(found.eligible_leader_replicas.unwrap_or_default());
                    partition.last_known_elr = Some(found.last_known_elr.unwrap_or_default());
                });
            }
        }
        if page.next_cursor.is_none() || page.next_cursor == request.cursor {
            return Ok(());
        }
        request.cursor = page.next_cursor;
    }
}

async fn add_reassignments(
    client: &Client,
    partitions: &mut Partitions,
) -> kafka_client::Result<()> {
    for (name, found) in reassignments(client).await? {
        partitions.entry(name).and_modify(|partition| {
            partition.adding_replicas = found.adding_replicas;
            partition.removing_replicas = found.removing_replicas;
        });
    }
    Ok(())
}

fn print(topics: &[Topic<'_>], filter: &Filter) -> io::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    for topic in topics {
        if !filter.picks_partitions() {
            write_heading(&mut out, topic)?;
        }
        if !filter.topics_with_overrides {
            topic.partitions.iter().try_for_each(|p| write_partition(&mut out, topic.topic, p))?;
        }
    }
    out.flush()
}

fn write_heading(out: &mut impl Write, topic: &Topic<'_>) -> io::Result<()> {
    write!(out, "Topic: {}", escaped(topic.topic))?;
    if let Some(id) = &topic.topic_id {
        write!(out, "\tTopicId: {id}")?;
    }
    let (count, factor) = (topic.partition_count, topic.replication_factor);
    let configs =
        topic.configs.iter().map(|(k, v)| format!("{k}={}", v.as_deref().unwrap_or("null")));
    let configs = configs.collect::<Vec<_>>().join(",");
    writeln!(
        out,
        "\tPartitionCount: {count}\tReplicationFactor: {factor}\tConfigs: {}",
        escaped(&configs)
    )
}

fn write_partition(out: &mut impl Write, topic: &str, partition: &Partition) -> io::Result<()> {
    let ids = |brokers: &[i32]| brokers.iter().map(i32::to_string).collect::<Vec<_>>().join(",");
    let known = |brokers: &Option<Vec<i32>>| brokers.as_deref().map_or("N/A".to_owned(), ids);
    let leader = partition.leader.map_or("none".to_owned(), |id| id.to_string());
    write!(
        out,
        "\tTopic: {}\tPartition: {}\tLeader: {leader}",
        escaped(topic),
        partition.partition
    )?;
    write!(out, "\tReplicas: {}\tIsr: {}", ids(&partition.replicas), ids(&partition.isr))?;
    let (adding, removing) = (&partition.adding_replicas, &partition.removing_replicas);
    if !adding.is_empty() || !removing.is_empty() {
        write!(out, "\tAdding Replicas: {}\tRemoving Replicas: {}", ids(adding), ids(removing))?;
    }
    writeln!(
        out,
        "\tElr: {}\tLastKnownElr: {}",
        known(&partition.elr),
        known(&partition.last_known_elr)
    )
}
