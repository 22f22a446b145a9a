//! Source connectors: tasks that carry AMPS subscriptions into partitions.
//!
//! A message is parsed where it was read (`task`), copied once into its partition's batch
//! (`records`) and counted as handled (`ledger`). The batch itself says which messages it holds,
//! so position and data cannot part, and checkpoints (`storage`) only bound how much a recovery
//! has to read. `docs/delivery.md` gives the reasoning and the stored formats.

mod connector;
mod context;
mod error;
mod handover;
mod ledger;
mod mode;
mod offsets;
mod records;
mod status;
mod storage;
mod task;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::connector::Connector;
pub use self::context::Context;
pub use self::error::SourceError;
use self::mode::Mode;
pub use self::offsets::TaskOffset;
pub(crate) use self::status::Report;
pub use self::status::{ConnectionState, Counters, Guarantee, TaskState, TaskStatus};
pub use self::storage::POSITIONS_TOPIC;
use crate::config::SourceConfig;

/// A task that cannot end cleanly within this time is dropped, and recovers as from a crash.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// The running tasks of one connector. Dropping it ends them as a crash would.
pub struct Source {
    connector: Arc<Connector>,
    /// Empty once stopped.
    tasks: Mutex<Vec<Running>>,
}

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
        let connector = Arc::new(Connector::new(config, context.clone()));
        let tasks = (0..connector.config.tasks).map(|id| Running::start(&connector, id)).collect();
        Self { connector, tasks: Mutex::new(tasks) }
    }

    /// Commits what the tasks have read, acknowledges it and stores their positions.
    pub async fn stop(&self) {
        let (mut tasks, deadline) = (self.tasks.lock().await, Instant::now() + STOP_TIMEOUT);
        if tasks.is_empty() {
            return;
        }
        tasks.iter().for_each(|task| task.stop.cancel());
        for mut task in tasks.drain(..) {
            task.end_by(deadline).await;
        }
        if let Some(store) = self.connector.prepared() {
            // The file is only a copy, and no reason to wait for a disk that has stalled.
            let _ = timeout_at(deadline, store.update_log(true)).await;
        }
    }

    /// Stops one task and starts it again, whether or not it had failed. Says whether there is
    /// such a task, which there is not once the source is stopped.
    pub async fn restart_task(&self, id: u32) -> bool {
        let mut tasks = self.tasks.lock().await;
        let Some(task) = tasks.get_mut(id as usize) else { return false };
        task.end_by(Instant::now() + STOP_TIMEOUT).await;
        *task = Running::start(&self.connector, id);
        true
    }

    /// Each task, in order.
    pub fn status(&self) -> Vec<TaskStatus> {
        self.connector.reports.iter().map(|report| report.status()).collect()
    }

    /// The topics that the tasks have written to, in order.
    pub fn topics(&self) -> Vec<String> {
        self.connector.written.lock().iter().cloned().collect()
    }

    /// Empties [`topics`](Self::topics).
    pub fn reset_topics(&self) {
        self.connector.written.lock().clear();
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").field("name", &self.connector.config.name).finish_non_exhaustive()
    }
}

struct Running {
    stop: CancellationToken,
    handle: Option<AbortOnDropHandle<()>>,
}

impl Running {
    fn start(connector: &Arc<Connector>, id: u32) -> Self {
        connector.reports[id as usize].started();
        let mut ending = Ending { connector: connector.clone(), id, failure: None };
        let stop = CancellationToken::new();
        let stopping = stop.clone();
        let handle = tokio::spawn(async move {
            let failure = task::supervise(&ending.connector, id, &stopping).await;
            ending.fail_if(failure);
        });
        Self { stop, handle: Some(AbortOnDropHandle::new(handle)) }
    }

    async fn end_by(&mut self, deadline: Instant) {
        self.stop.cancel();
        if let Some(mut handle) = self.handle.take()
            && timeout_at(deadline, &mut handle).await.is_err()
        {
            tracing::warn!(
                "a source task did not stop in time, and will recover when it next starts"
            );
            handle.abort();
            let _ = handle.await;
        }
    }
}

/// Reports the end of a task however it comes, so that a dead one never seems to be running.
struct Ending {
    connector: Arc<Connector>,
    id: u32,
    failure: Option<String>,
}

impl Ending {
    fn fail_if(&mut self, failure: Option<SourceError>) {
        self.failure = failure.map(|error| error.to_string());
    }
}

impl Drop for Ending {
    fn drop(&mut self) {
        let panicked = || std::thread::panicking().then(|| "the task panicked; see the log".into());
        self.connector.reports[self.id as usize].ended(self.failure.take().or_else(panicked));
    }
}
