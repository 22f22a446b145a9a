//! One log: a partition, in Kafka's words.

mod append;
pub(crate) mod checkpoint;
pub(crate) mod core;
mod embedded;
mod read;
mod replica;
mod retention;
mod sync;
mod truncate;
mod view;

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use kafka_proto::TopicId;
use kafka_proto::record::{Batch, Producer};

pub use self::append::Appended;
use self::core::Core;
pub use self::embedded::{NewRecord, Reader, StoredRecord};
pub use self::read::{Fetched, FileRange, TimedOffset};
pub use self::retention::Hold;
pub use self::view::{Offsets, Upto};
use crate::error::Doing;
use crate::log_dir::METADATA_FILE;
use crate::{
    ActiveProducer, EpochEnd, Error, LogConfig, LogName, Offset, Rejection, Result, Store,
    ValidBatch, metadata,
};

/// A sequence of records, each at its own offset.
///
/// Clones are the same log, and any thread may call any method. Appends take turns with each
/// other, but wait neither for reads nor for syncs. A log keeps its [`Store`] open.
#[derive(Clone)]
pub struct Log {
    pub(crate) core: Arc<Core>,
    store: Store,
}

impl Log {
    pub(crate) fn new(store: &Store, core: Arc<Core>) -> Self {
        Self { core, store: store.clone() }
    }

    /// The store that it is in.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Its topic and partition.
    pub fn name(&self) -> &LogName {
        &self.core.dir.name
    }

    /// Its directory.
    pub fn path(&self) -> &Path {
        &self.core.dir.path
    }

    /// Fails if it is offline, deleted or closed, as every other operation then would.
    pub fn check(&self) -> Result<()> {
        self.core.usable().map(drop)
    }

    /// Its start, its end and the marks between. It does no I/O and waits for none.
    ///
    /// An offline log gives the last that it knew, or zeros if it never loaded.
    pub fn offsets(&self) -> Offsets {
        self.core.view.lock().offsets()
    }

    /// Commits the records below `offset`, under [`Commit::Manual`](crate::Commit::Manual), and
    /// returns the high watermark. That never goes back, nor past the end.
    pub fn advance_high_watermark(&self, offset: Offset) -> Offset {
        let mut view = self.core.view.lock();
        view.raise_high_watermark(offset);
        self.core.changed.notify_all();
        view.high_watermark
    }

    /// Its settings.
    pub fn config(&self) -> Arc<LogConfig> {
        self.core.dir.config()
    }

    /// Changes its settings from the next operation on. They are not stored.
    pub fn set_config(&self, config: impl Into<Arc<LogConfig>>) -> Result<()> {
        let config = config.into();
        config.validate()?;
        self.core.dir.set_config(config);
        self.core.dir.data.flush_pending.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Checks a batch against its settings. It does no I/O and waits for none.
    pub fn validate(&self, batch: Batch) -> Result<ValidBatch, Rejection> {
        ValidBatch::new(batch, &self.config(), self.core.dir.data.wall_ms())
    }

    /// The id in its `partition.metadata`. Kafka before 2.8 wrote none.
    pub fn topic_id(&self) -> Option<TopicId> {
        self.core.view.lock().topic_id
    }

    /// Durably writes its `partition.metadata`.
    pub fn assign_topic_id(&self, id: TopicId) -> Result<()> {
        let dir = &self.core.dir;
        let _layout = dir.data.layout.lock();
        self.check()?;
        let path = dir.path.join(METADATA_FILE);
        dir.fs().write_atomic(&path, &metadata::encode(id)).doing("write", &path)?;
        self.core.view.lock().topic_id = Some(id);
        Ok(())
    }

    /// The latest leader epoch that it has seen.
    pub fn latest_epoch(&self) -> Option<i32> {
        self.core.view.lock().epochs.latest()
    }

    /// The leader epoch that `offset` falls in.
    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.core.view.lock().epochs.at(offset)
    }

    /// Where a leader epoch ends, or `None` if it is later than any that the log has seen.
    pub fn end_of_epoch(&self, epoch: i32) -> Option<EpochEnd> {
        let view = self.core.view.lock();
        view.epochs.end_of(epoch, view.tail.offset)
    }

    /// Starts a leader epoch at the log's end, and refuses appends from earlier ones.
    ///
    /// The first append of an epoch does the same. An epoch with no records is stored only by the
    /// next checkpoint.
    pub fn begin_epoch(&self, epoch: i32) -> Result<()> {
        let _writer = self.core.writer.lock();
        let mut view = self.core.usable()?;
        let (latest, end) = (view.epochs.latest().unwrap_or(0), view.tail.offset);
        if epoch < latest {
            return Err(Error::StaleLeaderEpoch { given: epoch, latest });
        }
        view.epochs.begin(epoch, end);
        Ok(())
    }

    /// Refuses batches from earlier epochs of `producer` from now on. A new epoch starts at
    /// sequence number 0. This uses no offset and is not stored.
    pub fn fence(&self, producer: Producer) -> Result<()> {
        let mut writer = self.core.writer.lock();
        self.check()?;
        Ok(writer.producers.fence(producer, self.core.dir.data.wall_ms())?)
    }

    /// The latest epoch of a producer that has written here or been fenced.
    pub fn producer_epoch(&self, producer_id: i64) -> Option<i16> {
        self.core.writer.lock().producers.epoch_of(producer_id)
    }

    /// The producers that it remembers, in order of id.
    pub fn producers(&self) -> Vec<ActiveProducer> {
        self.core.writer.lock().producers.active()
    }
}

impl fmt::Debug for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Log").field("path", &self.path()).field("offsets", &self.offsets()).finish()
    }
}
