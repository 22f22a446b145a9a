//! What connectors share.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use platform::{Clock, FileSystem};

use super::SourceError;
use super::storage::{Memory, settle_all, settle_connector};
use crate::amps::backoff;
use crate::partitions::{PartitionError, PartitionId, Partitions};

/// By task, the offsets from which a recovery would read.
type Holds = BTreeMap<u32, Vec<(PartitionId, i64)>>;

/// The world as connectors see it. Clones share everything, including the positions of
/// `memory` bookmark stores, so a process has one.
#[derive(Clone)]
pub struct Context {
    partitions: Arc<dyn Partitions>,
    files: Arc<dyn FileSystem>,
    clock: Arc<dyn Clock>,
    memories: Arc<Mutex<HashMap<String, Arc<Mutex<Memory>>>>>,
    holds: Arc<Mutex<HashMap<String, Holds>>>,
}

impl Context {
    /// Records go to `partitions`, and bookmark logs to `files`.
    pub fn new(
        partitions: Arc<dyn Partitions>,
        files: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
    ) -> Self {
        Self { partitions, files, clock, memories: Arc::default(), holds: Arc::default() }
    }

    /// Completes the checkpoints that a crash left, whether or not their connectors will run again.
    ///
    /// Call it once, before any connector starts and before retention and compaction do: it reads
    /// records that they could remove. Whatever it cannot finish, a connector retries when it starts.
    pub async fn recover(&self) {
        // There it would fence connectors that are running elsewhere.
        if self.partitions.is_shared() {
            return;
        }
        if let Err(error) = settle_all(self).await {
            tracing::warn!("cannot recover the positions of source connectors yet: {error}");
        }
    }

    /// Does that for one connector on shared partitions, and fences its last run. Afterwards it
    /// holds nothing back, even if its checkpoints cannot be read.
    pub(crate) async fn settle(&self, connector: &str) {
        for failures in 0.. {
            match settle_connector(self, connector).await {
                Ok(()) => break,
                Err(SourceError::Partitions(PartitionError::Unavailable(_))) => {}
                Err(error) => {
                    tracing::warn!("connector {connector}: cannot recover its position: {error}");
                    break;
                }
            }
            tokio::time::sleep(backoff(failures)).await;
        }
        self.holds.lock().insert(connector.to_owned(), Holds::new());
    }

    /// What a connector's checkpoints keep from being cleaned, if this process has seen them.
    pub(crate) fn holds(&self, connector: &str) -> Option<Vec<(PartitionId, i64)>> {
        Some(self.holds.lock().get(connector)?.values().flatten().cloned().collect())
    }

    pub(crate) fn note_hold(&self, connector: &str, task: u32, from: Vec<(PartitionId, i64)>) {
        self.holds.lock().entry(connector.to_owned()).or_default().insert(task, from);
    }

    /// Drops what is kept in memory for a connector that has gone to another process.
    pub(crate) fn forget(&self, connector: &str) {
        self.memories.lock().remove(connector);
        self.holds.lock().remove(connector);
    }

    /// This context for one run of a connector, or for one change to its offsets.
    pub(crate) fn for_connector(&self, name: &str) -> Self {
        let partitions = self.partitions.for_connector(name);
        Self { partitions: partitions.unwrap_or_else(|| self.partitions.clone()), ..self.clone() }
    }

    pub(crate) fn partitions(&self) -> &dyn Partitions {
        &*self.partitions
    }

    pub(super) fn files(&self) -> Arc<dyn FileSystem> {
        self.files.clone()
    }

    pub(crate) fn clock(&self) -> &dyn Clock {
        &*self.clock
    }

    pub(super) fn memory(&self, connector: &str) -> Arc<Mutex<Memory>> {
        self.memories.lock().entry(connector.to_owned()).or_default().clone()
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}
