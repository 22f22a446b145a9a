//! The checked settings of a sink connector.

use std::time::Duration;

use amps_proto::Uri;
use regex::Regex;

use super::{OnError, RegexRouter, Tls};

/// Everything that the tasks of one sink connector need, already checked.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SinkConfig {
    /// `name`.
    pub name: String,
    /// `clientName`. Tasks log on as [`SinkConfig::task_client_name`].
    pub client_name: String,
    /// `uri`: the servers to try in turn. Never empty.
    pub uris: Vec<Uri>,
    /// The `ssl.*` keys, if one of the `uris` has TLS.
    pub tls: Option<Tls>,
    /// `heartbeatInterval`: a whole number of seconds, at least 1.
    pub heartbeat_interval: Duration,
    /// `topics` or `topics.regex`.
    pub topics: Topics,
    /// The consumer group that shows its progress.
    pub group: String,
    /// Whether a partition with no position is read from its end instead of its start.
    pub starts_at_end: bool,
    /// `ampsTopic`. See [`SinkConfig::route`].
    pub amps_topic: String,
    /// `useTopicHeader`.
    pub use_topic_header: bool,
    /// `transforms`, in the order in which they apply.
    pub transforms: Vec<RegexRouter>,
    /// `tasks.max`: at least 1.
    pub tasks: u32,
    /// `maxBatch`: at least 1.
    pub max_batch: usize,
    /// `publishFlushTimeout`: how long AMPS may persist nothing of what it has been sent.
    pub flush_timeout: Option<Duration>,
    /// `logMsgOnWriteError`.
    pub logs_refused_bodies: bool,
    /// What becomes of a record that AMPS refuses.
    pub on_error: OnError,
    /// The replicas of a new dead-letter topic, or `None` for the broker's default.
    pub dead_letter_replicas: Option<i16>,
}

/// The topics that a sink reads.
#[derive(Debug, Clone)]
pub enum Topics {
    /// `topics`. Never empty.
    Named(Vec<String>),
    /// `topics.regex`, as written and anchored to whole names.
    Matching(String, Regex),
}

impl SinkConfig {
    /// The name that task `index` logs on with.
    pub fn task_client_name(&self, index: u32) -> String {
        format!("{}_{index}", self.client_name)
    }

    /// Whether this topic is one of its own.
    pub fn reads(&self, topic: &str) -> bool {
        match &self.topics {
            Topics::Named(names) => names.iter().any(|name| name == topic),
            Topics::Matching(_, regex) => regex.is_match(topic) && !is_internal(topic),
        }
    }

    /// The AMPS topic for the records of `topic`.
    pub fn route(&self, topic: &str) -> String {
        match self.use_topic_header {
            true => RegexRouter::apply_all(&self.transforms, topic),
            false => self.amps_topic.clone(),
        }
    }
}

/// To a remote cluster, our own topics are ordinary ones.
pub(super) fn is_internal(topic: &str) -> bool {
    topic.starts_with("__amphour_") || matches!(topic, "__consumer_offsets" | "__transaction_state")
}
