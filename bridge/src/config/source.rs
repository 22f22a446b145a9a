//! The checked settings of a source connector.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use amps_proto::Uri;
use kafka_proto::record::Compression;

use super::{RegexRouter, Tls};

/// Everything that the tasks of one source connector need, already checked: no combination of
/// these values contradicts itself.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct SourceConfig {
    /// `name`.
    pub name: String,
    /// `clientName`. Tasks log on as [`SourceConfig::task_client_name`].
    pub client_name: String,
    /// `uri`: the servers to try in turn. Never empty.
    pub uris: Vec<Uri>,
    /// The `ssl.*` keys, if one of the `uris` has TLS.
    pub tls: Option<Tls>,
    /// `ampsTopic`: a name or a regular expression.
    pub amps_topic: String,
    /// `command`.
    pub command: SubscribeCommand,
    /// `filter`. Tasks subscribe with [`SourceConfig::task_filter`].
    pub filter: Option<String>,
    /// `options` as written, or empty. Tasks append the options that other keys imply.
    pub options: String,
    /// `subscriptionId`. Always present for a bookmark subscription.
    pub subscription_id: Option<String>,
    /// What AMPS remembers for this subscription.
    pub subscription: Subscription,
    /// `tasks.max`: at least 1, and above 1 only with a `task_filter_template`.
    pub tasks: u32,
    /// `taskFilter`, with exactly two `%d`.
    pub task_filter_template: Option<String>,
    /// `maxBatch`: the most records in a batch. At least 1.
    pub max_batch: usize,
    /// `maxBuffers`: the most uncommitted batches before reading pauses. At least 1.
    pub max_buffers: usize,
    /// `cmdTypeFilter`: the bit mask of the commands that become records.
    pub command_mask: u32,
    /// `key` or `keyField`.
    pub key: RecordKey,
    /// `oofAsTombstone`. True only with a key taken from the message, and then `command_mask`
    /// keeps `oof`.
    pub oof_as_tombstone: bool,
    /// `eventHeaders`, in the order given and without repeats.
    pub event_headers: Vec<EventHeader>,
    /// `recordTimestamp`.
    pub record_timestamp: RecordTimestamp,
    /// `transforms`, in the order in which they apply. See [`SourceConfig::route`].
    pub transforms: Vec<RegexRouter>,
    /// `topic.creation.default.*`.
    pub topic_creation: TopicCreation,
    /// `producer.override.compression.type`.
    pub compression: Compression,
    /// `errors.tolerance` and `errors.deadletterqueue.topic.name`.
    pub on_error: OnError,
    /// `heartbeatInterval`: a whole number of seconds, at least 1.
    pub heartbeat_interval: Duration,
    /// `failoverRewind`: how far before its position a bookmark subscription resumes on another
    /// server.
    pub failover_rewind: Duration,
}

impl SourceConfig {
    /// The name that task `index` logs on with.
    pub fn task_client_name(&self, index: u32) -> String {
        format!("{}_{index}", self.client_name)
    }

    /// The filter that task `index` subscribes with: `filter`, `taskFilter` or both.
    pub fn task_filter(&self, index: u32) -> Option<String> {
        let share = self.task_filter_template.as_ref().map(|template| {
            // The template is a Java format string, in which `%%` is the remainder operator.
            let filled = template.replace("%%", "\0").replacen("%d", &self.tasks.to_string(), 1);
            filled.replacen("%d", &index.to_string(), 1).replace('\0', "%")
        });
        match (&self.filter, share) {
            (Some(filter), Some(share)) => Some(format!("({filter}) AND ({share})")),
            (filter, share) => share.or_else(|| filter.clone()),
        }
    }

    /// The Kafka topic for a message on `amps_topic`. It may not be a legal topic name.
    pub fn route(&self, amps_topic: &str) -> String {
        RegexRouter::apply_all(&self.transforms, amps_topic)
    }
}

/// The AMPS command that starts the flow of messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubscribeCommand {
    /// New messages only.
    Subscribe,
    /// One snapshot, and nothing after it.
    Sow,
    /// A snapshot, then new messages.
    SowAndSubscribe,
    /// The changed fields of new messages.
    DeltaSubscribe,
    /// A snapshot, then the changed fields of new messages.
    SowAndDeltaSubscribe,
}

impl SubscribeCommand {
    /// Whether the flow starts with a snapshot of the state of the world.
    pub fn has_snapshot(self) -> bool {
        matches!(self, Self::Sow | Self::SowAndSubscribe | Self::SowAndDeltaSubscribe)
    }
}

/// What AMPS remembers for a subscription, which decides the delivery guarantee.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Subscription {
    /// Nothing: messages sent while the task is away are gone.
    Plain,
    /// The transaction log, replayed from a position that the task keeps.
    Bookmark(BookmarkConfig),
    /// A queue, which holds each message until the task acknowledges it.
    Queue(QueueConfig),
}

/// The settings of a bookmark subscription.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BookmarkConfig {
    /// `bookmark`: where to start while no position is stored.
    pub start: StartBookmark,
    /// `bookmarkStoreType`.
    pub store: BookmarkStore,
}

/// Where a bookmark subscription starts while no position is stored.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StartBookmark {
    /// At the oldest message in the transaction log.
    Epoch,
    /// At the end of the transaction log.
    Now,
    /// At the stored position, or at the oldest message if this connector is really new.
    MostRecent,
    /// At an AMPS bookmark, list of bookmarks, time or range, as written.
    Given(String),
}

/// Where the position of a bookmark subscription is kept.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BookmarkStore {
    /// In memory, so a restart begins again at [`BookmarkConfig::start`].
    Memory,
    /// With the records, and copied to a file.
    Logged(BookmarkLog),
}

/// The file that holds a copy of a connector's checkpoints.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BookmarkLog {
    /// Where the file lives. Its directory may not exist yet.
    pub path: PathBuf,
    /// `bookmarkLog` as the user wrote it, where a Java client may have left its own log.
    pub written_path: PathBuf,
    /// `pruneTimeThreshold`: the time between rewrites of the file. `None` never rewrites it.
    pub prune_interval: Option<Duration>,
}

/// The settings of a queue subscription.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct QueueConfig {
    /// `maxBacklog`: the most unacknowledged messages to ask for. At least 1.
    pub max_backlog: u32,
    /// `ackBatchSize`: the most bookmarks in one acknowledgement. At least 1.
    pub ack_batch_size: usize,
    /// `ackTimeout`: the longest that an acknowledgement waits for others to join it.
    pub ack_timeout: Duration,
}

/// Where a record's key comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RecordKey {
    /// Records have no key.
    None,
    /// `key`: the same key for every record.
    Fixed(String),
    /// `keyField=sowKey`.
    SowKey,
    /// `keyField=/order/id`: the steps of a path into a JSON body, at least one. AMPS names FIX and
    /// NVFIX fields the same way (`/55`), so on such a connection one step is given as a `Tag`.
    JsonPath(Vec<String>),
    /// `keyField=55` or `keyField=symbol`: a tag of a FIX or NVFIX body.
    Tag(String),
}

/// A property of an AMPS message that can be copied to a text header of its record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventHeader {
    /// The long name of the command, such as `publish`.
    Command,
    /// The AMPS topic.
    Topic,
    /// The SOW key.
    SowKey,
    /// When AMPS processed the message, as AMPS wrote it.
    AmpsTimestamp,
    /// The bookmark.
    Bookmark,
    /// The correlation id.
    CorrelationId,
    /// The subscription id.
    SubscriptionId,
    /// The length of the body in bytes.
    Length,
    /// When the message arrived, in milliseconds since the epoch.
    Timestamp,
}

impl EventHeader {
    /// Every header.
    pub const ALL: [Self; 9] = [
        Self::Command,
        Self::Topic,
        Self::SowKey,
        Self::AmpsTimestamp,
        Self::Bookmark,
        Self::CorrelationId,
        Self::SubscriptionId,
        Self::Length,
        Self::Timestamp,
    ];

    /// The header's name, in `eventHeaders` and on the record.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Command => "commandHeader",
            Self::Topic => "topicHeader",
            Self::SowKey => "sowKey",
            Self::AmpsTimestamp => "ampsTimestamp",
            Self::Bookmark => "bookmarkHeader",
            Self::CorrelationId => "correlationId",
            Self::SubscriptionId => "subId",
            Self::Length => "length",
            Self::Timestamp => "timestamp",
        }
    }
}

/// Which time a record carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RecordTimestamp {
    /// When the message arrived here.
    Arrival,
    /// When AMPS processed the message.
    Amps,
}

/// How to create a topic that does not exist yet.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TopicCreation {
    /// The number of partitions, or `None` for the broker's default.
    pub partitions: Option<i32>,
    /// The number of replicas, or `None` for the broker's default.
    pub replication_factor: Option<i16>,
    /// Topic settings by Kafka's names. The broker checks them when it creates a topic.
    pub settings: BTreeMap<String, String>,
}

/// What becomes of a message that cannot be stored, or of a record that AMPS refuses.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OnError {
    /// The task fails, and the message stays unacknowledged.
    Fail,
    /// The message is skipped and counted.
    Skip,
    /// The message is counted and goes to this topic, whose name is legal.
    DeadLetter(String),
}
