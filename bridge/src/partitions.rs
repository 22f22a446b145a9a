//! What the bridge needs from whoever holds the partitions: a broker in this process, or a Kafka
//! cluster at the other end of a connection.

use std::fmt;
use std::num::NonZeroU32;
use std::ops::Range;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_proto::TopicId;
use kafka_proto::record::{Batch, BatchBuilder, Producer};
use serde::{Deserialize, Serialize};

use crate::config::TopicCreation;

/// An answer that is on its way. It borrows nothing, so many can be outstanding.
pub type Reply<T> = Pin<Box<dyn Future<Output = Result<T, PartitionError>> + Send>>;

/// Topics and their partitions.
pub trait Partitions: Send + Sync {
    /// The topic as it is now, or `None` if there is none of this name.
    fn describe(&self, topic: &str) -> Reply<Option<Topic>>;

    /// Creates the topic unless it exists, and describes it either way.
    fn create(&self, topic: &str, settings: &TopicCreation) -> Reply<Topic>;

    /// From the oldest offset that can be read to the one after the last committed record.
    fn offsets(&self, partition: &PartitionId) -> Reply<Range<i64>>;

    /// Committed batches, from the first that ends at or after `offset`. It gives about
    /// `max_bytes` but at least one whole batch, and nothing only if there is none.
    fn read(&self, partition: &PartitionId, offset: i64, max_bytes: usize) -> Reply<Bytes>;

    /// Waits until everything below `end` is committed and would survive a power cut.
    fn durable(&self, partition: &PartitionId, end: i64) -> Reply<()>;

    /// Keeps retention and compaction away from each of these offsets and all that follows it, in
    /// place of whatever `holder` held before. An empty list lets go. A hold lasts as long as
    /// this process, and is as good as the other side allows.
    fn hold(&self, holder: &str, from: &[(PartitionId, i64)]);

    /// Starts a writer. It succeeds every earlier writer of the same `name`.
    fn writer(&self, name: &str) -> Reply<Arc<dyn Writer>>;

    /// Starts a reader for one sink task, which shows its progress as the consumer group `group`.
    fn consumer(&self, group: &str) -> Arc<dyn Consumer>;

    /// Whether other processes may run connectors on these partitions too.
    fn is_shared(&self) -> bool {
        false
    }

    /// Where they may, the view for one run of a connector. From its first writer on it succeeds
    /// every earlier view of that name, whose calls then fail with [`PartitionError::Fenced`].
    fn for_connector(&self, _name: &str) -> Option<Arc<dyn Partitions>> {
        None
    }

    /// Fails with [`PartitionError::Fenced`] if this view has been succeeded. That is how a task
    /// with nothing to write hears of it, and leaves its AMPS client name to the successor.
    fn confirm(&self) -> Reply<()> {
        Box::pin(std::future::ready(Ok(())))
    }

    /// What this view last learnt of its successors, where another node takes over by itself.
    fn standing(&self) -> Standing {
        Standing::Latest
    }

    /// What an operator should know about the topics that this view has been asked about.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Whether a [view](Partitions::for_connector) is still its connector's latest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Standing {
    /// It was a moment ago.
    Latest,
    /// It has yet to find out, or has been unable to for a while.
    InDoubt,
    /// It never will be again.
    Succeeded,
}

/// A `read_committed` consumer that assigns itself partitions, and so is no member of its group.
///
/// At most one [`watch`](Self::watch) is outstanding, and other calls must not wait behind it.
pub trait Consumer: Send + Sync {
    /// Every topic but the internal ones. The list may be a few seconds old.
    fn topics(&self) -> Reply<Vec<Listing>>;

    /// Waits until one of these partitions has something stable at or after its cursor, or for
    /// `patience`. The answer has an entry for each cursor, in order. An entry is `None` if the
    /// partition cannot be asked just now, or its topic no longer has the cursor's id.
    fn watch(&self, cursors: &[Cursor], patience: Duration) -> Reply<Vec<Option<Extent>>>;

    /// About `max_bytes` of what is stable at and after a cursor, without waiting for more. A
    /// cursor below the oldest offset is read from there. It is [`PartitionError::Unavailable`] if
    /// the topic no longer has the cursor's id.
    fn read(&self, cursor: &Cursor, max_bytes: usize) -> Reply<Stretch>;

    /// The group's offsets.
    fn committed(&self) -> Reply<Vec<GroupOffset>>;

    /// Sets some of the group's offsets, as a client that is no member does. Nothing fences this.
    fn commit(&self, offsets: Vec<GroupOffset>) -> Reply<()>;

    /// Removes the group's offsets in these partitions. It is no error if there are none.
    fn uncommit(&self, partitions: Vec<PartitionId>) -> Reply<()>;
}

/// A topic in a list of them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Listing {
    /// Its name.
    pub name: Arc<str>,
    /// Tells it from a deleted topic of the same name.
    pub id: TopicId,
    /// How many partitions it has.
    pub partitions: u32,
}

/// An offset in a partition of one particular topic, and not in a later one of the same name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cursor {
    /// The partition.
    pub partition: PartitionId,
    /// The id of its topic.
    pub topic_id: TopicId,
    /// The offset.
    pub offset: i64,
}

/// The offsets that a partition has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    /// The oldest that can be read.
    pub start: i64,
    /// Everything below this is committed, and in no open transaction.
    pub stable: i64,
    /// The end of the log. It may be given too high, but never too low: a cursor above it fails
    /// its task.
    pub end: i64,
}

/// What a [`Consumer`] has read.
#[derive(Debug, Clone)]
pub struct Stretch {
    /// The offsets that it accounts for. They start at the cursor, unless the records there have
    /// been removed, and are empty only if nothing stable follows.
    pub offsets: Range<i64>,
    /// Their batches, without transaction markers and aborted transactions. The first may begin
    /// before `offsets` does.
    pub batches: Vec<Batch>,
}

/// A consumer group's offset in one partition.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GroupOffset {
    /// The partition.
    pub partition: PartitionId,
    /// The next offset to read.
    pub offset: i64,
    /// The text that was committed with it.
    pub metadata: String,
}

/// An idempotent producer.
pub trait Writer: Send + Sync {
    /// What its batches are stamped with. No other writer's batches carry the same id and epoch,
    /// and the id is shared only with writers of the same name.
    fn producer(&self) -> Producer;

    /// Shuts the earlier writers of this name out of the partition, and waits until whatever they
    /// still had on its way is committed or never will be. The answer is a committed offset that
    /// all their records lie below.
    fn fence(&self, partition: &PartitionId) -> Reply<i64>;

    /// Queues a batch for a partition that this writer has fenced, at once and in call order. The
    /// answer comes when the batch is committed, and is the offset that follows it.
    ///
    /// A batch is stored only if every earlier one from this writer to this partition is.
    fn append(&self, partition: &PartitionId, batch: BatchBuilder) -> Reply<i64>;
}

/// One partition of one topic.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PartitionId {
    /// The topic's name.
    #[serde(with = "shared_text")]
    pub topic: Arc<str>,
    /// The partition's number, from 0.
    pub index: u32,
}

impl PartitionId {
    /// Partition `index` of `topic`.
    pub fn new(topic: impl Into<Arc<str>>, index: u32) -> Self {
        Self { topic: topic.into(), index }
    }
}

impl fmt::Display for PartitionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.topic, self.index)
    }
}

mod shared_text {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serializer};

    pub(super) fn serialize<S: Serializer>(text: &str, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(text)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<str>, D::Error> {
        String::deserialize(from).map(Arc::from)
    }
}

/// What a writer has to know about a topic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Topic {
    /// Tells this topic from a deleted one of the same name.
    pub id: TopicId,
    /// How many partitions it has.
    pub partitions: NonZeroU32,
    /// The largest batch that it takes: its `max.message.bytes`.
    pub max_batch_bytes: usize,
    /// Whether it is compacted, and so refuses a record without a key.
    pub compacted: bool,
}

/// Why a call on [`Partitions`], a [`Writer`] or a [`Consumer`] failed. Each text names the
/// partition or topic and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PartitionError {
    /// It may work later. If the call was an append, the batch may or may not be stored.
    #[error("{0}")]
    Unavailable(String),
    /// Nothing was changed, and the same call would be refused again.
    #[error("{0}")]
    Refused(String),
    /// A later writer of the same name has taken over.
    #[error("{0}")]
    Fenced(String),
}
