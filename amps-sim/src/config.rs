//! What a simulator is told at its start, in code or in a TOML file.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use security::tls::Acceptor;
use serde::{Deserialize, Deserializer};

use crate::Error;
use crate::content::Path;

/// A simulator's settings. The default accepts any logon and journals every topic.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The version that the server claims. `bookmark_not_found` needs 5.3.5, and ranges 5.3.2.
    pub version: String,
    /// The message type of a logon or topic that names none.
    pub message_type: String,
    /// Passwords by user. With none, authentication is off.
    pub users: BTreeMap<String, String>,
    /// The declared topics. Any other name is a topic without a SOW.
    #[serde(rename = "topic")]
    pub topics: Vec<TopicConfig>,
    /// Whether topics that are not declared go into the transaction log.
    pub journal_undeclared: bool,
    /// Whether an unknown option fails its command. What a real server does is not documented.
    pub refuse_unknown_options: bool,
    /// How often `persisted` acks go out, unless a logon sets `ack_conflation`.
    #[serde(deserialize_with = "interval")]
    pub persisted_interval: Duration,
    /// The most that the transaction log, each SOW and each queue may hold. Past it the log drops
    /// its oldest messages, and a SOW or queue refuses publishes.
    pub store_limit_bytes: usize,
    /// The most output that may wait for one client before it is disconnected as too slow.
    pub slow_client_bytes: usize,
    /// Makes it speak TLS, and nothing else.
    pub tls: Option<TlsConfig>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            version: "5.3.5.0.amphour-sim".to_owned(),
            message_type: "json".to_owned(),
            users: BTreeMap::new(),
            topics: Vec::new(),
            journal_undeclared: true,
            refuse_unknown_options: false,
            persisted_interval: Duration::from_secs(1),
            store_limit_bytes: 2 << 30,
            slow_client_bytes: 256 << 20,
            tls: None,
        }
    }
}

impl Config {
    /// Reads the text of a configuration file.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches('\u{feff}');
        let config: Self = toml::from_str(text).map_err(|error| {
            // The error's own text quotes the line, which may hold a password.
            let line = error
                .span()
                .map_or(0, |span| text.bytes().take(span.start).filter(|&b| b == b'\n').count());
            Error::Config(format!("line {}: {}", line + 1, error.message()))
        })?;
        config.check()?;
        Ok(config)
    }

    /// Declares a topic.
    #[must_use]
    pub fn topic(mut self, topic: TopicConfig) -> Self {
        self.topics.push(topic);
        self
    }

    /// Adds a user, which turns authentication on.
    #[must_use]
    pub fn user(mut self, name: &str, password: &str) -> Self {
        self.users.insert(name.to_owned(), password.to_owned());
        self
    }

    /// Sets the version that the server claims.
    #[must_use]
    pub fn version(mut self, version: &str) -> Self {
        version.clone_into(&mut self.version);
        self
    }

    /// Sets how often `persisted` acks go out.
    #[must_use]
    pub fn persisted_interval(mut self, interval: Duration) -> Self {
        self.persisted_interval = interval;
        self
    }

    /// Makes it speak TLS.
    #[must_use]
    pub fn tls(mut self, tls: TlsConfig) -> Self {
        self.tls = Some(tls);
        self
    }

    pub(crate) fn type_of<'a>(&'a self, topic: &'a TopicConfig) -> &'a str {
        topic.message_type.as_deref().unwrap_or(&self.message_type)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.tls.as_ref().map(TlsConfig::acceptor).transpose()?;
        let mut seen = HashSet::new();
        for topic in &self.topics {
            let problem = match seen.insert((&topic.name, self.type_of(topic))) {
                true => self.problem_with(topic),
                false => Some("it is declared twice; merge the two declarations".to_owned()),
            };
            if let Some(problem) = problem {
                return Err(Error::Config(format!("topic {:?}: {problem}", topic.name)));
            }
        }
        Ok(())
    }

    fn problem_with(&self, topic: &TopicConfig) -> Option<String> {
        if let Some(field) = topic.key.iter().flatten().find(|field| Path::parse(field).is_err()) {
            return Some(format!("the key {field:?} is not a path; write it like \"/id\""));
        }
        let source =
            topic.queue.as_ref().and_then(|queue| queue.underlying.as_ref()).and_then(|name| {
                self.topics
                    .iter()
                    .find(|other| other.name == *name && self.type_of(other) == self.type_of(topic))
            });
        let problem = match &topic.queue {
            _ if topic.name.is_empty() => "give it a name",
            None if topic.expiration.is_some() && topic.key.is_none() => {
                "only a SOW's records expire; give it a key, or remove the expiration"
            }
            None => return None,
            Some(_) if topic.key.is_some() => "a queue has no key; put it on an underlying topic",
            Some(_) if topic.expiration.is_some() => {
                "only a SOW's records expire; remove the expiration"
            }
            Some(queue) if queue.max_backlog == 0 => "max_backlog must be at least 1",
            Some(_) if !topic.journal || source.is_some_and(|source| !source.journal) => {
                "a queue needs the transaction log; remove journal = false"
            }
            Some(_)
                if source
                    .is_some_and(|source| source.queue.is_some() && source.name != topic.name) =>
            {
                "its underlying topic is another queue; name an ordinary topic"
            }
            Some(_) => return None,
        };
        Some(problem.to_owned())
    }
}

/// The PEM files of a simulator that speaks TLS.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TlsConfig {
    /// Its certificate, and any that lead from there to the authority.
    pub certificate: PathBuf,
    /// The certificate's private key, which may be in the same file.
    pub key: PathBuf,
    /// If given, each client must show a certificate from one of these authorities.
    pub client_ca: Option<PathBuf>,
}

impl TlsConfig {
    /// Shows this certificate, and asks clients for none.
    pub fn new(certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { certificate: certificate.into(), key: key.into(), client_ca: None }
    }

    pub(crate) fn acceptor(&self) -> Result<Acceptor, Error> {
        let text = |path: &PathBuf| path.to_string_lossy().into_owned();
        let acceptor = Acceptor::from_settings(&mut |key| match key {
            "ssl.certificate.location" => Some(text(&self.certificate)),
            "ssl.key.location" => Some(text(&self.key)),
            "ssl.ca.location" => self.client_ca.as_ref().map(text),
            "ssl.client.auth" => self.client_ca.as_ref().map(|_| "required".to_owned()),
            _ => None,
        });
        acceptor.map_err(|error| {
            Error::Config(match &*error.key {
                "ssl.key.password" => "tls: the key must not be encrypted".to_owned(),
                _ => format!("tls: {}", error.reason),
            })
        })
    }
}

/// One declared topic.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct TopicConfig {
    /// Its name.
    pub name: String,
    /// Its message type, if not the simulator's.
    pub message_type: Option<String>,
    /// Whether it goes into the transaction log. It does unless told otherwise.
    #[serde(default = "yes")]
    pub journal: bool,
    /// Gives it a SOW, keyed by these paths. With an empty list, publishers supply each key.
    pub key: Option<Vec<String>>,
    /// How long a SOW record lives, unless its publisher says.
    #[serde(default, deserialize_with = "optional_interval")]
    pub expiration: Option<Duration>,
    /// Makes it a queue.
    pub queue: Option<QueueConfig>,
}

impl TopicConfig {
    /// A journaled topic.
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            message_type: None,
            journal: true,
            key: None,
            expiration: None,
            queue: None,
        }
    }

    /// A journaled topic with a SOW, keyed by paths such as `/id`.
    pub fn sow(name: &str, key: &[&str]) -> Self {
        Self { key: Some(key.iter().map(|&path| path.to_owned()).collect()), ..Self::new(name) }
    }

    /// A queue.
    pub fn queue(name: &str, queue: QueueConfig) -> Self {
        Self { queue: Some(queue), ..Self::new(name) }
    }

    /// Sets the message type.
    #[must_use]
    pub fn message_type(mut self, message_type: &str) -> Self {
        self.message_type = Some(message_type.to_owned());
        self
    }

    /// Keeps the topic out of the transaction log.
    #[must_use]
    pub fn without_journal(mut self) -> Self {
        self.journal = false;
        self
    }
}

/// How a queue hands out its messages.
#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct QueueConfig {
    /// The topic whose messages it holds, if not the one with the queue's own name.
    pub underlying: Option<String>,
    /// Whether a message is gone once sent, instead of once acknowledged.
    pub at_most_once: bool,
    /// How long a subscriber may hold a message before it returns to the queue. For ever if unset.
    #[serde(deserialize_with = "optional_interval")]
    pub lease: Option<Duration>,
    /// The cap on each subscription's unacknowledged messages. As in AMPS, it is 1 unless set.
    pub max_backlog: usize,
    /// How many deliveries a message gets before it is discarded instead of returned.
    pub max_deliveries: Option<u32>,
    /// How many times a message may be given back with `cancel` before it is discarded.
    pub max_cancels: Option<u32>,
}

impl Default for QueueConfig {
    fn default() -> Self {
        Self::at_least_once(1)
    }
}

impl QueueConfig {
    /// A queue that keeps each message until it is acknowledged.
    pub fn at_least_once(max_backlog: usize) -> Self {
        Self {
            underlying: None,
            at_most_once: false,
            lease: None,
            max_backlog,
            max_deliveries: None,
            max_cancels: None,
        }
    }

    /// A queue that never delivers a message twice.
    pub fn at_most_once(max_backlog: usize) -> Self {
        Self { at_most_once: true, ..Self::at_least_once(max_backlog) }
    }

    /// Sets the lease period.
    #[must_use]
    pub fn lease(mut self, lease: Duration) -> Self {
        self.lease = Some(lease);
        self
    }
}

fn yes() -> bool {
    true
}

pub(crate) fn interval<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(source)?;
    amps_proto::parse_interval(&text).ok_or_else(|| {
        serde::de::Error::custom(format!(
            "{text:?} is not an interval; write it like \"250ms\", \"30s\" or \"5m\""
        ))
    })
}

fn optional_interval<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Duration>, D::Error> {
    interval(source).map(Some)
}
