//! The connectors of a worker, and every change to them.
//!
//! A change is checked, then stored, and only then made, so that a refused one changes nothing.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::RwLock;

use super::cluster::Cluster;
use super::connector::Connector;
use super::store::Stored;
use super::{ConnectorView, Store, WorkerError};
use crate::config::{Checked, Environment, Problems, Settings, TargetState};
use crate::source::Context;

const MAX_CONNECTORS: usize = 1000;

pub(super) struct Roster {
    pub(super) context: Context,
    keeping: Keeping,
    environment: Environment,
    pub(super) connectors: RwLock<BTreeMap<String, Connector>>,
}

/// Where the connectors are stored.
pub(super) enum Keeping {
    Alone(Arc<dyn Store>),
    Shared(Arc<Cluster>),
}

impl Roster {
    pub(super) fn new(context: Context, keeping: Keeping, environment: Environment) -> Self {
        Self { context, keeping, environment, connectors: RwLock::default() }
    }

    pub(super) fn cluster(&self) -> Option<&Cluster> {
        if let Keeping::Shared(cluster) = &self.keeping { Some(cluster) } else { None }
    }

    pub(super) fn is_here(&self, name: &str) -> bool {
        self.cluster().is_none_or(|cluster| cluster.owns(name))
    }

    pub(super) fn is_in_touch(&self) -> bool {
        self.cluster().is_none_or(Cluster::is_in_touch)
    }

    pub(super) fn view(&self, connector: &Connector) -> ConnectorView {
        match self.cluster() {
            Some(cluster) => cluster.view(connector.view()),
            None => connector.view(),
        }
    }

    /// For one run of a connector, or for one change to its offsets.
    pub(super) fn context_for(&self, name: &str) -> Context {
        self.cluster().iter().for_each(|cluster| cluster.interrupt_settling(name));
        self.context.for_connector(name)
    }

    fn start(&self, connector: &mut Connector) {
        let name = connector.name().to_owned();
        if self.is_here(&name) {
            connector.start(|| self.context_for(&name));
        }
    }

    pub(super) fn get(&self, name: &str) -> Result<Connector, WorkerError> {
        self.connectors
            .read()
            .get(name)
            .cloned()
            .ok_or_else(|| WorkerError::NotFound(name.to_owned()))
    }

    fn publish(&self, connector: Connector) -> ConnectorView {
        let view = self.view(&connector);
        self.connectors.write().insert(connector.name().to_owned(), connector);
        view
    }

    /// Checks settings alone, and against every connector but the one that they would replace.
    pub(super) async fn check(self: &Arc<Self>, settings: &Settings) -> Result<Checked, Problems> {
        let (roster, settings) = (Arc::clone(self), settings.clone());
        let check = move || {
            let checked = settings.check(&roster.environment)?;
            let others = roster.checked_but(|other| other == settings.name());
            checked.check_against(others.iter().map(Arc::as_ref)).map(|()| checked)
        };
        // Placeholders and paths are looked up on disk.
        super::joined(tokio::task::spawn_blocking(check)).await
    }

    /// The connectors whose settings are good, less some.
    pub(super) fn checked_but(&self, is_left_out: impl Fn(&str) -> bool) -> Vec<Arc<Checked>> {
        (self.connectors.read().values())
            .filter(|other| !is_left_out(other.name()))
            .filter_map(|other| other.checked.clone().ok())
            .collect()
    }

    async fn save(&self, connector: &Connector) -> Result<(), WorkerError> {
        if !connector.is_stored {
            return Ok(());
        }
        self.write(connector.name(), Some(connector.stored().encode())).await
    }

    async fn write(&self, name: &str, value: Option<bytes::Bytes>) -> Result<(), WorkerError> {
        let failed = |cause| {
            WorkerError::Storage(format!(
                "cannot store the change to the connector {name:?}: {cause}"
            ))
        };
        match &self.keeping {
            Keeping::Alone(store) => store.save(name, value).await.map_err(failed),
            Keeping::Shared(cluster) => cluster.save(name, value).await,
        }
    }

    /// Takes in a connector that has no tasks yet.
    pub(super) fn add(&self, mut connector: Connector) -> ConnectorView {
        if self.is_here(connector.name()) {
            connector.log_warnings();
        }
        self.start(&mut connector);
        self.publish(connector)
    }

    /// Makes a change that has been stored already, by any node of a cluster.
    pub(super) async fn adopt(&self, stored: Stored, checked: Result<Checked, Problems>) {
        let mut new = Connector::new(stored, checked, true);
        if let Ok(old) = self.get(new.name()) {
            let has_same_values = new.checked.as_ref().is_ok_and(|it| old.has_values_of(it));
            if !has_same_values || new.target != old.target {
                old.stop().await;
            }
            let keeps_tasks = new.target == old.target || new.target == TargetState::Paused;
            (new.tasks, new.context) = (old.tasks, old.context);
            new.earlier_topics = old.earlier_topics;
            if has_same_values && keeps_tasks {
                self.publish(new);
                return;
            }
        }
        self.add(new);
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
        let connector = Connector::new(Stored::new(settings), Ok(checked), true);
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
        self.start(&mut new);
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
                self.start(&mut new);
            }
            TargetState::Paused => {}
            TargetState::Stopped => new.forget_tasks(),
        }
        self.publish(new);
        Ok(())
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
        self.start(&mut new);
        self.publish(new);
        Ok(())
    }

    pub(super) async fn delete(&self, name: &str) -> Result<(), WorkerError> {
        let connector = self.get(name)?;
        // Also for a connector from a file, which may be hiding a stored one of the same name.
        self.write(name, None).await?;
        self.remove(connector.name()).await;
        Ok(())
    }

    pub(super) async fn remove(&self, name: &str) {
        if let Ok(connector) = self.get(name) {
            connector.stop().await;
            self.connectors.write().remove(name);
            tracing::info!("connector {name}: deleted");
        }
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
