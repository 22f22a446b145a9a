//! The connectors of a worker, and every change to them.
//!
//! A change is checked, then stored, and only then made, so that a refused one changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::connector::Connector;
use super::{ConnectorView, Restart, State, Store, WorkerError, store};
use crate::config::{Checked, Environment, Problems, Settings, TargetState};
use crate::source::Context;

const MAX_CONNECTORS: usize = 1000;

pub(super) struct Roster {
    pub(super) context: Context,
    pub(super) store: Arc<dyn Store>,
    pub(super) environment: Environment,
    pub(super) connectors: RwLock<BTreeMap<String, Connector>>,
}

impl Roster {
    pub(super) fn get(&self, name: &str) -> Result<Connector, WorkerError> {
        self.connectors
            .read()
            .get(name)
            .cloned()
            .ok_or_else(|| WorkerError::NotFound(name.to_owned()))
    }

    fn publish(&self, connector: Connector) -> ConnectorView {
        let view = connector.view();
        self.connectors.write().insert(connector.name().to_owned(), connector);
        view
    }

    /// Checks settings alone, and against every connector but the one that they would replace.
    pub(super) async fn check(self: &Arc<Self>, settings: &Settings) -> Result<Checked, Problems> {
        let (roster, settings) = (Arc::clone(self), settings.clone());
        let check = move || {
            let checked = settings.check(&roster.environment)?;
            let others: Vec<_> = (roster.connectors.read().values())
                .filter(|other| other.name() != settings.name())
                .filter_map(|other| other.checked.clone().ok())
                .collect();
            checked.check_against(others.iter().map(Arc::as_ref)).map(|()| checked)
        };
        // Placeholders and paths are looked up on disk.
        super::joined(tokio::task::spawn_blocking(check)).await
    }

    async fn save(&self, connector: &Connector) -> Result<(), WorkerError> {
        if !connector.is_stored {
            return Ok(());
        }
        self.write(connector.name(), Some(store::encode(&connector.settings, connector.target)))
            .await
    }

    async fn write(&self, name: &str, value: Option<bytes::Bytes>) -> Result<(), WorkerError> {
        let failed = |cause| {
            WorkerError::Storage(format!(
                "cannot store the change to the connector {name:?}: {cause}"
            ))
        };
        self.store.save(name, value).await.map_err(failed)
    }

    /// Takes in a connector that has no tasks yet.
    pub(super) fn add(&self, mut connector: Connector) -> ConnectorView {
        connector.log_warnings();
        connector.start(&self.context);
        self.publish(connector)
    }

    pub(super) async fn create(
        self: &Arc<Self>,
        settings: Settings,
    ) -> Result<ConnectorView, WorkerError> {
        let checked = self.check(&settings).await?;
        if self.get(settings.name()).is_ok() {
            return Err(WorkerError::Exists(settings.name().to_owned()));
        }
        if self.connectors.read().len() >= MAX_CONNECTORS {
            return Err(WorkerError::TooMany(MAX_CONNECTORS));
        }
        let target = settings.initial_state();
        let connector = Connector::new(settings, Ok(checked), target, true);
        self.save(&connector).await?;
        Ok(self.add(connector))
    }

    pub(super) async fn replace(
        self: &Arc<Self>,
        old: Connector,
        mut settings: Settings,
    ) -> Result<ConnectorView, WorkerError> {
        settings.restore_secrets(&old.settings);
        let checked = self.check(&settings).await?;
        let is_unchanged = old.has_values_of(&checked);
        let mut new = Connector {
            settings: Arc::new(settings),
            checked: Ok(Arc::new(checked)),
            ..old.clone()
        };
        self.save(&new).await?;
        // Deployment tools send the same config again and again; that must not interrupt a feed.
        if is_unchanged {
            return Ok(self.publish(new));
        }
        if !new.is_stored {
            tracing::warn!(
                "connector {}: this change lasts until amphour next reads its file",
                new.name()
            );
        }
        new.log_warnings();
        old.stop().await;
        new.start(&self.context);
        Ok(self.publish(new))
    }

    pub(super) async fn set_target(
        self: &Arc<Self>,
        name: &str,
        target: TargetState,
    ) -> Result<(), WorkerError> {
        let old = self.get(name)?;
        if old.target == target {
            return Ok(());
        }
        let mut new = Connector { target, ..old.clone() };
        self.save(&new).await?;
        old.stop().await;
        match target {
            TargetState::Running => {
                new.checked = self.check(&new.settings).await.map(Arc::new);
                new.start(&self.context);
            }
            TargetState::Paused => {}
            TargetState::Stopped => new.forget_tasks(),
        }
        self.publish(new);
        Ok(())
    }

    pub(super) async fn restart(
        self: &Arc<Self>,
        name: &str,
        scope: Restart,
    ) -> Result<ConnectorView, WorkerError> {
        let old = self.get(name)?;
        let mut plan = old.view();
        let is_chosen = |state: State| !scope.only_failed || state == State::Failed;
        if is_chosen(plan.state) {
            plan.state = State::Restarting;
        }
        for task in
            plan.tasks.iter_mut().filter(|task| scope.include_tasks && is_chosen(task.state))
        {
            task.state = State::Restarting;
        }
        let tasks: Vec<u32> = plan
            .tasks
            .iter()
            .filter(|task| task.state == State::Restarting)
            .map(|task| task.status.id)
            .collect();
        if plan.state == State::Restarting || !tasks.is_empty() {
            self.restart_tasks(old, &tasks).await?;
        }
        Ok(plan)
    }

    /// Resolves the placeholders afresh, since a changed password is a common reason to restart.
    /// If their values differ, every task restarts, and otherwise only those given.
    pub(super) async fn restart_tasks(
        self: &Arc<Self>,
        old: Connector,
        tasks: &[u32],
    ) -> Result<(), WorkerError> {
        let checked = match self.check(&old.settings).await {
            Ok(checked) if old.has_values_of(&checked) => {
                if let Some(running) = old.tasks.as_ref().filter(|_| old.is_running()) {
                    for &index in tasks {
                        running.restart_task(index).await;
                    }
                }
                return Ok(());
            }
            // Tasks that work are worth more than an obeyed request.
            Err(problems) if old.is_running() => return Err(problems.into()),
            checked => checked.map(Arc::new),
        };
        old.stop().await;
        let mut new = Connector { checked, ..old };
        new.start(&self.context);
        self.publish(new);
        Ok(())
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), WorkerError> {
        let connector = self.get(name)?;
        // Also for a connector from a file, which may be hiding a stored one of the same name.
        self.write(name, None).await?;
        connector.stop().await;
        self.connectors.write().remove(name);
        tracing::info!("connector {name}: deleted");
        Ok(())
    }

    pub(super) fn reset_topics(&self, name: &str) {
        if let Some(connector) = self.connectors.write().get_mut(name) {
            connector.earlier_topics.clear();
            connector.tasks.iter().for_each(|tasks| tasks.reset_topics());
        }
    }

    /// The settings of a connector whose offsets may be changed.
    pub(super) fn stopped(&self, name: &str) -> Result<Arc<Checked>, WorkerError> {
        let connector = self.get(name)?;
        if connector.target != TargetState::Stopped {
            return Err(WorkerError::NotStopped(name.to_owned()));
        }
        Ok(connector.checked?)
    }
}
