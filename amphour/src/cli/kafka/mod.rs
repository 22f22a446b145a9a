//! The commands that stand in for Kafka's tools. They speak only Kafka's protocol, so any broker
//! will do.

pub(super) mod acls;
pub(super) mod bridge;
pub(super) mod cluster;
pub(super) mod consume;
pub(super) mod groups;
mod pattern;
pub(super) mod produce;
mod registry;
mod settings;
mod time;
pub(super) mod topics;
pub(super) mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use kafka_client::{Client, Config, Error, Security, Target, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::list_partition_reassignments::{
    self, ListPartitionReassignmentsRequest,
};
use kafka_proto::messages::metadata::{
    MetadataRequest, MetadataResponse, RequestTopic, ResponseTopic,
};

use super::Failure;
use super::reach::Patience;
use pattern::Pattern;
use settings::{KeyValue, Settings};

const LOCAL_BROKER: &str = "127.0.0.1:9092";
const NOT_KAFKA: &str = "what listens there does not speak Kafka's protocol in plain text; if it \
                         has TLS, set security.protocol";
const BOOTSTRAP_VARIABLE: &str = "AMPHOUR_BOOTSTRAP_SERVER";
/// How long the controller may take over a change.
const TIMEOUT_MS: i32 = 30_000;

/// The partitions that are moving.
type Reassignments = BTreeMap<TopicPartition, list_partition_reassignments::ResponsePartition>;

// How to reach the cluster. A doc comment would replace the summary of each command that has it.
#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
struct Cluster {
    /// Any of the cluster's brokers, with commas between them [default: 127.0.0.1:9092]
    #[arg(
        long,
        visible_alias = "broker-list",
        alias = "bootstrap-servers",
        short = 'b',
        value_name = "HOST:PORT",
        env = BOOTSTRAP_VARIABLE,
        value_parser = addresses
    )]
    bootstrap_server: Option<String>,

    /// A .properties file of client settings, such as those for TLS and the login
    #[arg(long, aliases = ["producer.config", "consumer.config"], value_name = "FILE")]
    command_config: Option<PathBuf>,

    /// One client setting, such as client.id=audit; repeatable
    #[arg(long, aliases = ["producer-property", "consumer-property"], value_name = "KEY=VALUE")]
    command_property: Vec<KeyValue>,

    #[command(flatten)]
    patience: Patience,
}

impl Cluster {
    fn settings(&self) -> Result<Settings, Failure> {
        Settings::new(self.command_config.as_deref(), &self.command_property)
    }

    /// Whether the brokers' addresses are those that the variable gives.
    fn is_from_environment(&self) -> bool {
        let given = std::env::var(BOOTSTRAP_VARIABLE).ok();
        given.and_then(|list| addresses(&list).ok()) == self.bootstrap_server
    }

    /// The brokers to start from, once the command has taken its own keys from `settings`. The
    /// rest override `config`.
    fn configure(&self, mut settings: Settings, config: &mut Config) -> Result<String, Failure> {
        let from_file = settings.take_with("bootstrap.servers", addresses)?;
        // A keystore is asked for twice: for its key, and for its certificates.
        let mut taken = BTreeMap::new();
        let mut lookup = |key| taken.entry(key).or_insert_with(|| settings.take_text(key)).clone();
        config.security = Security::from_settings(&mut lookup).map_err(Failure::usage)?;
        if let Some(id) = settings.take::<String>("client.id")? {
            config.client_id = Some(id.into());
        }
        config.connect_timeout = config.connect_timeout.max(self.patience.duration());
        settings.set_millis("request.timeout.ms", &mut config.request_timeout)?;
        settings.set_millis("default.api.timeout.ms", &mut config.retry_timeout)?;
        settings.set_millis("retry.backoff.ms", &mut config.retry_backoff)?;
        settings.set_millis("metadata.max.age.ms", &mut config.metadata_max_age)?;
        settings.set("retries", &mut config.max_retries)?;
        settings.finish()?;
        Ok(self.bootstrap_server.clone().or(from_file).unwrap_or(LOCAL_BROKER.into()))
    }

    /// [Configures](Self::configure) a client, and connects it.
    async fn connect(&self, settings: Settings, mut config: Config) -> Result<Client, Failure> {
        let bootstrap = self.configure(settings, &mut config)?;
        let stranger = match config.security.tls {
            Some(_) => "it hung up after the TLS handshake; it may want a client certificate",
            None => NOT_KAFKA,
        };
        let greeting = async {
            match Client::connect_with(&bootstrap, config).await {
                // There is a broker, so these are not reported as the lack of one.
                outcome @ (Ok(_) | Err(Error::Tls { .. } | Error::Login { .. })) => Ok(outcome),
                Err(Error::Connect { cause, .. }) => Err(cause.to_string()),
                Err(Error::Disconnected { .. } | Error::Decode(_) | Error::Unexpected(_)) => {
                    Err(stranger.to_owned())
                }
                Err(other) => Err(other.to_string()),
            }
        };
        let server = format!("broker at {bootstrap}");
        let client = self.patience.reach(&server, "--bootstrap-server", greeting).await??;
        client.check_admission().await?;
        Ok(client)
    }
}

/// Checks a list of brokers, and drops the `PLAINTEXT://` that Kafka's clients allow before each.
fn addresses(list: &str) -> Result<String, String> {
    let addresses = list.split(',').map(str::trim).filter(|address| !address.is_empty());
    let checked = addresses.map(|written| {
        let address = written.split_once("://").map_or(written, |(_, address)| address);
        match address.rsplit_once(':') {
            Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(address),
            _ => Err(format!("{written:?} is not HOST:PORT, as in {LOCAL_BROKER}")),
        }
    });
    match checked.collect::<Result<Vec<_>, _>>()? {
        none if none.is_empty() => Err(format!("give a HOST:PORT, as in {LOCAL_BROKER}")),
        some => Ok(some.join(",")),
    }
}

/// Describes the brokers and these topics, or all, and creates none. It retries.
async fn metadata(
    client: &Client,
    topics: Option<&[&str]>,
) -> kafka_client::Result<MetadataResponse> {
    client
        .ask(Target::AnyBroker, &metadata_request(topics), |answer| {
            Error::check(answer.error_code, None, || "cannot describe the cluster".to_owned())?;
            // A topic that is only in passing trouble must not be taken for one that has gone.
            for topic in &answer.topics {
                let code = topic.error_code;
                if code.is_retriable() && code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION {
                    Error::check(code, None, || format!("cannot describe {}", name_of(topic)))?;
                }
            }
            Ok(answer)
        })
        .await
}

fn metadata_request(topics: Option<&[&str]>) -> MetadataRequest {
    let named = |names: &[&str]| {
        names.iter().map(|&name| RequestTopic::default().name(name)).collect::<Vec<_>>()
    };
    MetadataRequest::default().allow_auto_topic_creation(false).topics(topics.map(named))
}

/// Waits a little until every broker knows of a change. Kafka's controller answers before they
/// do, and the next command of a script starts within milliseconds.
async fn settle(client: &Client, topics: &[&str], is_changed: impl Fn(&ResponseTopic) -> bool) {
    let request = metadata_request(Some(topics));
    let everywhere = async {
        for broker in metadata(client, Some(&[])).await?.brokers {
            let broker = Target::Broker(broker.node_id);
            while !client
                .ask(broker, &request, |seen| Ok(seen.topics.iter().all(&is_changed)))
                .await?
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
        kafka_client::Result::<()>::Ok(())
    };
    // The change is made, whatever happens here.
    let _ = tokio::time::timeout(Duration::from_secs(5), everywhere).await;
}

/// The list of all topics leaves out those that the user may not see, as if they did not exist.
async fn check_visible(client: &Client, pattern: &Pattern) -> kafka_client::Result<()> {
    if !pattern.is_a_name() {
        return Ok(());
    }
    let name = pattern.text.as_str();
    let codes = metadata(client, Some(&[name])).await?.topics.into_iter().map(|it| it.error_code);
    codes
        .filter(|&code| code == ErrorCode::TOPIC_AUTHORIZATION_FAILED)
        .try_for_each(|code| Error::check(code, None, || format!("cannot describe {name}")))
}

async fn reassignments(client: &Client) -> kafka_client::Result<Reassignments> {
    let request = ListPartitionReassignmentsRequest::default();
    let topics = client.ask(Target::Controller, &request, |answer| {
        let subject = || "cannot list reassignments".to_owned();
        Error::check(answer.error_code, answer.error_message, subject).map(|()| answer.topics)
    });
    let mut moving = Reassignments::new();
    for topic in topics.await? {
        let named = |index| TopicPartition::new(topic.name.clone(), index);
        moving.extend(topic.partitions.into_iter().map(|it| (named(it.partition_index), it)));
    }
    Ok(moving)
}

fn name_of(topic: &ResponseTopic) -> &str {
    topic.name.as_deref().unwrap_or_default()
}

fn partitions_of<'a>(
    topics: impl IntoIterator<Item = &'a ResponseTopic>,
) -> BTreeSet<TopicPartition> {
    let partitions = topics.into_iter().flat_map(|topic| {
        topic.partitions.iter().map(|p| TopicPartition::new(name_of(topic), p.partition_index))
    });
    partitions.collect()
}

fn no_such_topic(name: &str) -> Failure {
    anyhow::anyhow!("topic {name:?} does not exist; `amphour topics --list` shows those that do")
        .into()
}

/// Gives the last requests of an interrupted command a few seconds, unless Ctrl-C comes again.
async fn wind_up<T>(work: impl Future<Output = T>) -> Result<Option<T>, Failure> {
    let interrupted = super::interrupted()?;
    Ok(tokio::select! {
        outcome = tokio::time::timeout(Duration::from_secs(10), work) => outcome.ok(),
        () = interrupted => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brokers_are_listed_as_for_kafkas_clients() {
        assert_eq!(addresses("PLAINTEXT://a:1, [::1]:2,").unwrap(), "a:1,[::1]:2");
        for bad in ["", "localhost", ":9092", "a:1,b:99999"] {
            assert!(addresses(bad).unwrap_err().contains("HOST:PORT"), "{bad}");
        }
    }
}
