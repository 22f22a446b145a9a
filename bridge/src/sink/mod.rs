//! Sink connectors: tasks that publish the records of partitions to AMPS.
//!
//! Offsets get their AMPS sequence numbers in the `ledger`, which the `book` stores before a `task`
//! sends them. They leave it when the connection's `flight` has heard that they are persisted. The
//! ledger holds no record: whatever has to be sent again is read again. `docs/delivery.md` gives
//! the reasoning and the stored formats.

mod book;
mod catalog;
mod error;
mod flight;
mod group;
mod ledger;
pub(crate) mod offsets;
mod runs;
mod task;

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::book::Book;
pub use self::error::SinkError;
use crate::config::SinkConfig;
use crate::crew::{Crew, Supervisor};
use crate::partitions::PartitionError;
use crate::source::{Context, Guarantee, Report, TaskStatus};

/// The highest sequence number to go on from. Centuries of publishes still fit above it.
const MAX_SEQUENCE: i64 = 1 << 62;

/// The running tasks of one connector. Dropping it ends them as a crash would.
pub struct Sink(Crew<Connector>);

impl Sink {
    /// Starts the tasks on the current runtime. Whatever goes wrong shows in their status.
    pub fn start(config: SinkConfig, context: &Context) -> Self {
        let report = |task| Report::new(&config.name, task, Guarantee::ExactlyOnce);
        Self(Crew::start(Connector {
            reports: (0..config.tasks).map(report).collect(),
            config,
            context: context.clone(),
            book: Default::default(),
            read: Mutex::default(),
        }))
    }

    /// Waits a little for AMPS to persist what has been sent, and stores the positions.
    pub async fn stop(&self) {
        self.0.stop().await;
    }

    /// Stops one task and starts it again, whether or not it had failed. Says whether there is
    /// such a task, which there is not once the sink is stopped.
    pub async fn restart_task(&self, id: u32) -> bool {
        self.0.connector().forget_fence();
        self.0.restart_task(id).await
    }

    /// Each task, in order.
    pub fn status(&self) -> Vec<TaskStatus> {
        self.0.status()
    }

    /// The topics that the tasks have published records of, in order.
    pub fn topics(&self) -> Vec<String> {
        self.0.connector().read.lock().iter().map(|topic| topic.to_string()).collect()
    }

    /// Empties [`topics`](Self::topics).
    pub fn reset_topics(&self) {
        self.0.connector().read.lock().clear();
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.0.connector().config.name;
        f.debug_struct("Sink").field("name", name).finish_non_exhaustive()
    }
}

/// What the tasks of one connector share.
struct Connector {
    config: SinkConfig,
    context: Context,
    reports: Vec<Report>,
    book: tokio::sync::Mutex<Option<Arc<Book>>>,
    read: Mutex<BTreeSet<Arc<str>>>,
}

impl Connector {
    /// The first task to ask opens the book, and so does the first after a failed save.
    async fn book(&self) -> Result<Arc<Book>, SinkError> {
        let mut slot = self.book.lock().await;
        if let Some(book) = &*slot {
            match book.fault().await {
                None => return Ok(book.clone()),
                // Opening it again would fence the successor in turn.
                Some(fenced @ PartitionError::Fenced(_)) => return Err(fenced.into()),
                Some(_) => {}
            }
        }
        let book = Book::open(&self.context, &self.config.name).await?;
        Ok(slot.insert(book.into()).clone())
    }

    /// An operator who restarts a fenced task means this process to take over again.
    fn forget_fence(&self) {
        // A fenced book is never held for long, and no other is worth waiting for.
        let Ok(mut slot) = self.book.try_lock() else { return };
        slot.take_if(|book| book.is_fenced());
    }
}

impl Supervisor for Connector {
    fn context(&self) -> &Context {
        &self.context
    }

    fn reports(&self) -> &[Report] {
        &self.reports
    }

    async fn supervise(&self, id: u32, stop: &CancellationToken) -> Option<String> {
        task::supervise(self, id, stop).await.map(|error| error.to_string())
    }
}
