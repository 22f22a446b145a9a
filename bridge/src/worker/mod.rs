//! The connectors of one process, from files and from REST, with Kafka Connect's lifecycle.
//!
//! A connector made over REST is kept in a [`Store`] together with its target state. One from a
//! file is not: it can be changed in every way, but at the next start its file is the truth again.

mod connector;
mod error;
mod roster;
mod store;
mod tasks;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tokio::task::{JoinHandle, JoinSet};

pub use connector::{ConnectorView, State, TaskView};
pub use error::WorkerError;
pub use store::{Store, StoreReply};

use crate::config::{Checked, ConnectorConfig, Environment, Problems, Settings, TargetState};
use crate::partitions::PartitionId;
use crate::sink;
use crate::source::{Context, TaskOffset};
use connector::Connector;
use roster::Roster;

/// Runs connectors. It is a cheap clone.
///
/// Changes are made one at a time, and each runs to its end even if its caller goes away. Reads
/// never wait for a change.
#[derive(Clone)]
pub struct Worker {
    roster: Arc<Roster>,
    /// Held for the length of a change. It is false from the start of a shutdown.
    is_open: Arc<tokio::sync::Mutex<bool>>,
}

/// What [`Worker::restart`] restarts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Restart {
    /// The tasks as well as the connector.
    pub include_tasks: bool,
    /// Only those of them that have failed.
    pub only_failed: bool,
}

impl Worker {
    /// Completes the checkpoints that a crash left, then starts the connectors of `files` (see
    /// [`check_files`](crate::config::check_files)) and of the store. Nothing may clean the
    /// partitions until this returns.
    ///
    /// A stored connector that can no longer start is shown as failed, and stops no other.
    pub async fn start(
        context: Context,
        store: Arc<dyn Store>,
        environment: Environment,
        files: Vec<Checked>,
    ) -> Result<Self, WorkerError> {
        for (index, file) in files.iter().enumerate() {
            file.check_against(&files[..index])?;
        }
        let unreadable =
            |cause| WorkerError::Storage(format!("cannot read the stored connectors: {cause}"));
        let stored = store.load().await.map_err(unreadable)?;
        let stored = stored
            .iter()
            .map(|(name, value)| store::decode(name, value))
            .collect::<Result<Vec<_>, _>>()?;
        context.recover().await;

        let roster =
            Arc::new(Roster { context, store, environment, connectors: Default::default() });
        for file in files {
            let (settings, target) = (file.settings.clone(), file.settings.initial_state());
            roster.add(Connector::new(settings, Ok(file), target, false));
        }
        for (settings, target) in stored {
            if roster.get(settings.name()).is_ok() {
                tracing::warn!(
                    "connector {}: its file is used, not the config that was sent over REST",
                    settings.name()
                );
                continue;
            }
            let checked = roster.check(&settings).await;
            roster.add(Connector::new(settings, checked, target, true));
        }
        Ok(Self { roster, is_open: Arc::new(true.into()) })
    }

    /// Every connector, in the order of their names.
    pub fn connectors(&self) -> Vec<ConnectorView> {
        self.roster.connectors.read().values().map(Connector::view).collect()
    }

    /// The connector of this name.
    pub fn connector(&self, name: &str) -> Result<ConnectorView, WorkerError> {
        Ok(self.roster.get(name)?.view())
    }

    /// The errors and warnings that [`Worker::put`] would find in these settings.
    pub async fn validate(&self, mut settings: Settings) -> Problems {
        if let Ok(current) = self.roster.get(settings.name()) {
            settings.restore_secrets(&current.settings);
        }
        self.roster
            .check(&settings)
            .await
            .map_or_else(|problems| problems, |checked| checked.warnings)
    }

    /// Adds a connector in its [`Settings::initial_state`].
    pub async fn create(&self, settings: Settings) -> Result<ConnectorView, WorkerError> {
        self.change(|roster| async move { roster.create(settings).await }).await
    }

    /// Creates a connector or replaces its settings, and says whether it is new. Its tasks restart
    /// only if a value has changed.
    pub async fn put(&self, settings: Settings) -> Result<(ConnectorView, bool), WorkerError> {
        self.change(|roster| async move {
            match roster.get(settings.name()) {
                Ok(old) => Ok((roster.replace(old, settings).await?, false)),
                Err(_) => Ok((roster.create(settings).await?, true)),
            }
        })
        .await
    }

    /// Changes some settings of the connector that `changes` names. A null removes its key.
    pub async fn patch(&self, mut changes: Settings) -> Result<ConnectorView, WorkerError> {
        self.change(|roster| async move {
            let old = roster.get(changes.name())?;
            changes.fill_from(&old.settings);
            roster.replace(old, changes).await
        })
        .await
    }

    /// Pauses, resumes or stops a connector. Tasks that stop have done so when this returns.
    pub async fn set_target(&self, name: &str, target: TargetState) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move { roster.set_target(&name, target).await }).await
    }

    /// Restarts a connector, and gives it as it was with what was chosen [`State::Restarting`].
    pub async fn restart(&self, name: &str, scope: Restart) -> Result<ConnectorView, WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move { roster.restart(&name, scope).await }).await
    }

    /// Restarts one task. A paused one stays paused.
    pub async fn restart_task(&self, name: &str, index: u32) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move {
            let connector = roster.get(&name)?;
            if !connector.view().tasks.iter().any(|task| task.status.id == index) {
                return Err(WorkerError::NoSuchTask(name, index));
            }
            roster.restart_tasks(connector, &[index]).await
        })
        .await
    }

    /// Stops and forgets a connector. As in Connect its offsets stay, for the next of its name.
    pub async fn delete(&self, name: &str) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move { roster.delete(&name).await }).await
    }

    /// Empties the list of topics that a connector has used, if there is such a connector.
    pub async fn reset_topics(&self, name: &str) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move {
            roster.reset_topics(&name);
            Ok(())
        })
        .await
    }

    /// Where each task of a source would resume.
    pub async fn offsets(&self, name: &str) -> Result<Vec<TaskOffset>, WorkerError> {
        let checked = self.roster.get(name)?.checked?;
        let config = checked.config.source().ok_or_else(|| other_direction(name))?;
        Ok(self.roster.context.read_offsets(config).await?)
    }

    /// Where a sink would resume in each partition.
    pub async fn sink_offsets(
        &self,
        name: &str,
    ) -> Result<BTreeMap<PartitionId, i64>, WorkerError> {
        let checked = self.roster.get(name)?.checked?;
        let config = checked.config.sink().ok_or_else(|| other_direction(name))?;
        Ok(sink::offsets::read(&self.roster.context, config).await?)
    }

    /// Makes a stopped sink go on from these offsets, or with `None` start a partition afresh.
    pub async fn alter_sink_offsets(
        &self,
        name: &str,
        offsets: Vec<(PartitionId, Option<i64>)>,
    ) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move {
            let checked = roster.stopped(&name)?;
            let config = checked.config.sink().ok_or_else(|| other_direction(&name))?;
            Ok(sink::offsets::alter(&roster.context.for_connector(&name), config, offsets).await?)
        })
        .await
    }

    /// Makes tasks of a stopped source resume after a bookmark, or with `None` start afresh.
    pub async fn alter_offsets(
        &self,
        name: &str,
        offsets: Vec<(u32, Option<String>)>,
    ) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move {
            let checked = roster.stopped(&name)?;
            let config = checked.config.source().ok_or_else(|| other_direction(&name))?;
            Ok(roster.context.for_connector(&name).alter_offsets(config, &offsets).await?)
        })
        .await
    }

    /// Makes a stopped connector start afresh.
    pub async fn reset_offsets(&self, name: &str) -> Result<(), WorkerError> {
        let name = name.to_owned();
        self.change(|roster| async move {
            let context = roster.context.for_connector(&name);
            match &roster.stopped(&name)?.config {
                ConnectorConfig::Source(config) => Ok(context.reset_offsets(config).await?),
                ConnectorConfig::Sink(config) => Ok(sink::offsets::reset(&context, config).await?),
            }
        })
        .await
    }

    /// Stops every task cleanly and refuses further changes. Target states stay as they are.
    pub async fn shutdown(&self) {
        let mut is_open = self.is_open.lock().await;
        if std::mem::replace(&mut *is_open, false) {
            let connectors: Vec<_> = self.roster.connectors.read().values().cloned().collect();
            let stops =
                connectors.into_iter().map(|connector| async move { connector.stop().await });
            JoinSet::from_iter(stops).join_all().await;
        }
    }

    /// An HTTP client that hangs up drops its future. A change in that future could stop halfway,
    /// with the old tasks gone and the new ones not started, so it gets a task of its own.
    async fn change<T, F>(&self, make: impl FnOnce(Arc<Roster>) -> F) -> Result<T, WorkerError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, WorkerError>> + Send + 'static,
    {
        let is_open = Arc::clone(&self.is_open).lock_owned().await;
        if !*is_open {
            return Err(WorkerError::ShuttingDown);
        }
        let change = make(Arc::clone(&self.roster));
        joined(tokio::spawn(async move {
            let outcome = change.await;
            drop(is_open);
            outcome
        }))
        .await
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.roster.connectors.read().keys()).finish()
    }
}

fn other_direction(name: &str) -> WorkerError {
    WorkerError::OtherDirection(name.to_owned())
}

/// The result of a task that nothing aborts, or its panic.
async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}
