//! Attaching a connector to a test's broker.

use std::time::Duration;

use bridge::config::{SOURCE_CLASS, Settings};
use bridge::source::ConnectionState;
use bridge::worker::{State, TaskView, Worker};
use tokio::time::Instant;

use super::Fixture;
use super::error::{Error, Result};

const PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(1);

impl Fixture {
    /// Returns once every task has subscribed, so that nothing published later is missed.
    pub(crate) async fn add_connector(&self, given: Vec<(String, String)>) -> Result<()> {
        let worker = self.node().await?.worker.clone();
        let free =
            (1_u32..).map(|n| format!("connector-{n}")).find(|n| worker.connector(n).is_err());
        let name = given.iter().rfind(|(key, _)| key == "name").map(|(_, name)| name.clone());
        let name = name.or(free).unwrap_or_default();
        let defaults = [("connector.class", SOURCE_CLASS), ("name", &name), ("clientName", &name)];
        let mut settings = Settings::from_pairs(defaults);
        given.into_iter().for_each(|(key, value)| settings.set(&key, value));
        let name = worker.create(settings).await?.settings.name().to_owned();

        let started = Instant::now();
        loop {
            let tasks = worker.connector(&name)?.tasks;
            if let Some(trace) = tasks.iter().find_map(|task| task.status.trace.clone()) {
                return Err(Error::ConnectorFailed(trace));
            }
            let Some(task) = tasks.into_iter().find(is_on_its_way) else { return Ok(()) };
            if started.elapsed() >= PATIENCE {
                let cause =
                    task.status.last_error.unwrap_or_else(|| "AMPS has not answered".into());
                let state = format!("connector {name} has not subscribed: {cause}");
                return Err(Error::TimedOut { waited: PATIENCE, state });
            }
            tokio::time::sleep(POLL).await;
        }
    }
}

pub(super) fn all_have_subscribed(worker: &Worker) -> bool {
    !tasks(worker).any(|task| is_on_its_way(&task))
}

/// Waits until each task has subscribed or has said why it cannot. A test may have stopped AMPS on
/// purpose, so neither that nor silence is an error.
pub(super) async fn first_attempts(worker: &Worker) {
    let started = Instant::now();
    let is_trying = |task: TaskView| is_on_its_way(&task) && task.status.last_error.is_none();
    while tasks(worker).any(is_trying) && started.elapsed() < PATIENCE {
        tokio::time::sleep(POLL).await;
    }
}

fn tasks(worker: &Worker) -> impl Iterator<Item = TaskView> {
    worker.connectors().into_iter().flat_map(|connector| connector.tasks)
}

fn is_on_its_way(task: &TaskView) -> bool {
    use ConnectionState::{Connected, Finished};
    task.state == State::Running && !matches!(task.status.connection, Connected | Finished)
}
