//! Starts, stops and restarts the tasks of one connector, whichever way its messages flow.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::partitions::Standing;
use crate::source::{Context, Report, TaskStatus};

/// A task that cannot end cleanly within this time is dropped, and recovers as from a crash.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// The same for one that has not got through to its partitions lately, and is not likely to now.
const DOUBTFUL_STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// What the tasks of a connector share.
pub(crate) trait Supervisor: Send + Sync + 'static {
    fn context(&self) -> &Context;

    /// One for each task.
    fn reports(&self) -> &[Report];

    /// The whole life of task `id`. Gives the reason if it fails.
    fn supervise(
        &self,
        id: u32,
        stop: &CancellationToken,
    ) -> impl Future<Output = Option<String>> + Send;
}

/// Dropping it ends the tasks as a crash would.
pub(crate) struct Crew<C> {
    connector: Arc<C>,
    /// Empty once stopped.
    tasks: Mutex<Vec<Running>>,
}

impl<C: Supervisor> Crew<C> {
    pub(crate) fn start(connector: C) -> Self {
        let connector = Arc::new(connector);
        let ids = 0..connector.reports().len() as u32;
        Self {
            tasks: Mutex::new(ids.map(|id| Running::start(&connector, id)).collect()),
            connector,
        }
    }

    pub(crate) fn connector(&self) -> &C {
        &self.connector
    }

    /// Gives the deadline for whatever else a stop has to do, unless it was stopped already.
    pub(crate) async fn stop(&self) -> Option<Instant> {
        let patience = match self.connector.context().partitions().standing() {
            Standing::Latest => STOP_TIMEOUT,
            Standing::InDoubt | Standing::Succeeded => DOUBTFUL_STOP_TIMEOUT,
        };
        let (mut tasks, deadline) = (self.tasks.lock().await, Instant::now() + patience);
        let was_running = !tasks.is_empty();
        tasks.iter().for_each(|task| task.stop.cancel());
        for mut task in tasks.drain(..) {
            task.end_by(deadline).await;
        }
        was_running.then_some(deadline)
    }

    /// Says whether there is such a task.
    pub(crate) async fn restart_task(&self, id: u32) -> bool {
        let mut tasks = self.tasks.lock().await;
        let Some(task) = tasks.get_mut(id as usize) else { return false };
        task.end_by(Instant::now() + STOP_TIMEOUT).await;
        *task = Running::start(&self.connector, id);
        true
    }

    pub(crate) fn status(&self) -> Vec<TaskStatus> {
        self.connector.reports().iter().map(Report::status).collect()
    }
}

struct Running {
    stop: CancellationToken,
    handle: Option<AbortOnDropHandle<()>>,
}

impl Running {
    fn start(connector: &Arc<impl Supervisor>, id: u32) -> Self {
        connector.reports()[id as usize].started();
        let mut ending = Ending { connector: connector.clone(), id, failure: None };
        let stop = CancellationToken::new();
        let stopping = stop.clone();
        let handle = tokio::spawn(async move {
            ending.failure = ending.connector.supervise(id, &stopping).await;
            drop(ending);
        });
        Self { stop, handle: Some(AbortOnDropHandle::new(handle)) }
    }

    async fn end_by(&mut self, deadline: Instant) {
        self.stop.cancel();
        if let Some(mut handle) = self.handle.take()
            && timeout_at(deadline, &mut handle).await.is_err()
        {
            tracing::warn!("a task did not stop in time, and will recover when it next starts");
            handle.abort();
            let _ = handle.await;
        }
    }
}

/// Reports the end of a task however it comes, so that a dead one never seems to be running.
struct Ending<C: Supervisor> {
    connector: Arc<C>,
    id: u32,
    failure: Option<String>,
}

impl<C: Supervisor> Drop for Ending<C> {
    fn drop(&mut self) {
        let panicked = || std::thread::panicking().then(|| "the task panicked; see the log".into());
        self.connector.reports()[self.id as usize].ended(self.failure.take().or_else(panicked));
    }
}
