//! A task's checkpoint, and its stored form: a JSON object whose first member is its version.

use std::collections::{BTreeMap, BTreeSet};

use kafka_proto::record::Producer;
use serde::{Deserialize, Serialize};

use super::{Owner, Stamp};
use crate::config::SourceConfig;
use crate::partitions::PartitionId;
use crate::source::SourceError;
use crate::source::ledger::{Delivery, Position};
use crate::source::mode::Mode;
use crate::source::records::Layout;

const VERSION: u32 = 1;

/// A connector's checkpoints, by task.
pub(crate) type Checkpoints = BTreeMap<u32, Checkpoint>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    version: u32,
    pub(crate) incarnation: u64,
    pub(crate) task: u32,
    pub(crate) mode: Mode,
    pub(crate) share: Share,
    pub(crate) layout: Layout,
    /// Present while the task may be appending. Without it the checkpoint is complete as it stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) writing: Option<Writing>,
    /// For a bookmark subscription.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) position: Position,
    /// For a queue: the stored messages whose acks are not known to be persisted, as in a header.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) held: String,
    /// For a mirror: the producer ids that it has written under. They outlast compaction, which
    /// a header on a batch's last record would not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) producers: BTreeSet<i64>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Which messages are a task's to carry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Share {
    pub(crate) topic: String,
    pub(crate) filter: Option<String>,
}

impl Share {
    pub(crate) fn of(config: &SourceConfig, task: u32) -> Self {
        Self { topic: config.amps_topic.clone(), filter: config.task_filter(task) }
    }
}

/// Where to find the batches that are newer than the checkpoint.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Writing {
    pub(crate) producer_id: i64,
    pub(crate) producer_epoch: i16,
    /// For each topic, an offset in each partition.
    pub(crate) offsets: BTreeMap<String, Vec<i64>>,
}

impl Writing {
    pub(crate) fn producer(&self) -> Producer {
        Producer { id: self.producer_id, epoch: self.producer_epoch }
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = (PartitionId, i64)> {
        self.offsets.iter().flat_map(|(topic, offsets)| {
            (0..).zip(offsets).map(|(index, &offset)| (PartitionId::new(&**topic, index), offset))
        })
    }
}

impl Checkpoint {
    /// The checkpoints of a new incarnation, with no position.
    pub(crate) fn fresh(config: &SourceConfig) -> Checkpoints {
        // JSON readers that hold numbers as floats keep 53 bits.
        let incarnation = fastrand::u64(..1 << 53);
        let fresh = |task| Self {
            version: VERSION,
            incarnation,
            task,
            mode: Mode::of(config),
            share: Share::of(config, task),
            layout: Layout::default(),
            writing: None,
            position: Position::default(),
            held: String::new(),
            producers: BTreeSet::new(),
        };
        (0..config.tasks).map(|task| (task, fresh(task))).collect()
    }

    pub(crate) fn owner(&self) -> Owner {
        Owner { incarnation: self.incarnation, task: self.task }
    }

    /// The queue messages in `held`.
    pub(crate) fn deliveries(&self) -> Result<BTreeSet<Delivery>, SourceError> {
        Ok(Stamp::parse(&self.held).map_err(SourceError::Unreadable)?.deliveries().collect())
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(self).expect("every key of a checkpoint is text or a number")
    }

    pub(super) fn from_json(json: &[u8]) -> Result<Self, SourceError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let unreadable = |error: serde_json::Error| SourceError::Unreadable(error.to_string());
        match serde_json::from_slice(json).map_err(unreadable)? {
            Versioned { version: VERSION } => serde_json::from_slice(json).map_err(unreadable),
            Versioned { version } => Err(SourceError::Unreadable(format!(
                "it has version {version}, which only a later amphour can read"
            ))),
        }
    }
}
