//! Source connectors: tasks that carry AMPS subscriptions into partitions.
//!
//! A message is parsed where it was read (`task`), copied once into its partition's batch
//! (`records`) and counted as handled (`ledger`). The batch itself says which messages it holds,
//! so position and data cannot part, and checkpoints (`storage`) only bound how much a recovery
//! has to read. `docs/delivery.md` gives the reasoning and the stored formats.

mod connector;
mod context;
mod error;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod handover;
mod ledger;
mod mode;
mod offsets;
mod records;
mod status;
mod storage;
mod task;

use std::fmt;

use tokio::time::timeout_at;

use self::connector::Connector;
pub use self::context::Context;
pub use self::error::SourceError;
use self::mode::Mode;
pub use self::offsets::TaskOffset;
pub(crate) use self::status::Report;
pub use self::status::{ConnectionState, Counters, Guarantee, TaskState, TaskStatus};
use crate::config::SourceConfig;
use crate::crew::Crew;
pub use crate::positions::POSITIONS_TOPIC;

/// The running tasks of one connector. Dropping it ends them as a crash would.
pub struct Source(Crew<Connector>);

impl Source {
    /// Starts the tasks on the current runtime. Whatever goes wrong shows in their status.
    pub fn start(config: SourceConfig, context: &Context) -> Self {
        if Mode::of(&config) == Mode::Memory {
            tracing::warn!(
                "connector {}: its position is kept in memory only, so after a restart it begins \
                 again at its bookmark setting; set bookmarkStoreType=logged to resume instead",
                config.name
            );
        }
        Self(Crew::start(Connector::new(config, context.clone())))
    }

    /// Commits what the tasks have read, acknowledges it and stores their positions.
    pub async fn stop(&self) {
        if let Some(deadline) = self.0.stop().await
            && let Some(store) = self.0.connector().prepared()
        {
            // The file is only a copy, and no reason to wait for a disk that has stalled.
            let _ = timeout_at(deadline, store.update_log(true)).await;
        }
    }

    /// Stops one task and starts it again, whether or not it had failed. Says whether there is
    /// such a task, which there is not once the source is stopped.
    pub async fn restart_task(&self, id: u32) -> bool {
        self.0.restart_task(id).await
    }

    /// Each task, in order.
    pub fn status(&self) -> Vec<TaskStatus> {
        self.0.status()
    }

    /// The topics that the tasks have written to, in order.
    pub fn topics(&self) -> Vec<String> {
        self.0.connector().written.lock().iter().cloned().collect()
    }

    /// Empties [`topics`](Self::topics).
    pub fn reset_topics(&self) {
        self.0.connector().written.lock().clear();
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.0.connector().config.name)
            .finish_non_exhaustive()
    }
}
