//! One connector: what it was told to do, and the tasks that do it.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::store::Stored;
use super::tasks::Tasks;
use crate::config::{Checked, Direction, Problems, Settings, TargetState};
use crate::source::{Context, TaskState, TaskStatus};

/// The state of a connector or a task, by Kafka Connect's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
#[non_exhaustive]
pub enum State {
    /// At work, which for a task includes waiting for AMPS to come back.
    Running,
    /// Paused on request.
    Paused,
    /// Stopped on request.
    Stopped,
    /// Given up until it is restarted. For a connector: its settings no longer pass their check.
    Failed,
    /// About to be restarted on request.
    Restarting,
    /// Meant to run, in a cluster in which no node is known to be running it just now.
    Unassigned,
}

/// A connector as it is now.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct ConnectorView {
    /// Its settings as written.
    pub settings: Settings,
    /// Which way its messages flow.
    pub direction: Direction,
    /// The consumer group of a sink.
    pub group: Option<String>,
    /// Its state. A failed task leaves it running.
    pub state: State,
    /// What is wrong with its settings.
    pub trace: Option<String>,
    /// Its tasks in order. A stopped connector has none.
    pub tasks: Vec<TaskView>,
    /// The topics that it has written to, or read, since the process started.
    pub topics: BTreeSet<String>,
    /// In a cluster, the node that has it, if one does.
    pub node: Option<i32>,
    /// What a status calls that node.
    pub worker_id: Option<String>,
    /// Whether this process has it, as one that is in no cluster always does.
    pub is_here: bool,
}

/// A task as it is now.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct TaskView {
    /// Its state, which takes its connector's into account.
    pub state: State,
    /// Its own account of itself.
    pub status: TaskStatus,
}

/// A change works on a copy and then publishes it, so that no reader ever waits for a stop.
#[derive(Clone)]
pub(super) struct Connector {
    pub(super) settings: Arc<Settings>,
    /// Whether it is kept in the store. Outside a cluster one from a file is not, even after a change.
    pub(super) is_stored: bool,
    pub(super) file_checksum: Option<u32>,
    pub(super) target: TargetState,
    /// An error only if settings that were once good have gone bad, say with a secret's file gone.
    pub(super) checked: Result<Arc<Checked>, Problems>,
    /// Its tasks. A paused connector keeps them, stopped, for their status.
    pub(super) tasks: Option<Arc<Tasks>>,
    /// The world as those tasks see it.
    pub(super) context: Option<Context>,
    /// The topics of tasks that are gone.
    pub(super) earlier_topics: BTreeSet<String>,
}

impl Connector {
    pub(super) fn new(stored: Stored, checked: Result<Checked, Problems>, is_stored: bool) -> Self {
        Self {
            settings: Arc::new(stored.settings),
            is_stored,
            file_checksum: stored.file_checksum,
            target: stored.target,
            checked: checked.map(Arc::new),
            tasks: None,
            context: None,
            earlier_topics: BTreeSet::new(),
        }
    }

    pub(super) fn stored(&self) -> Stored {
        let settings = Settings::clone(&self.settings);
        Stored { settings, target: self.target, file_checksum: self.file_checksum }
    }

    pub(super) fn name(&self) -> &str {
        self.settings.name()
    }

    pub(super) fn is_running(&self) -> bool {
        self.target == TargetState::Running && self.checked.is_ok()
    }

    /// Whether its tasks would be started with these very values.
    pub(super) fn has_values_of(&self, other: &Checked) -> bool {
        self.checked.as_ref().is_ok_and(|checked| checked.has_same_values(other))
    }

    /// Starts new tasks if it should be running. The old ones must have been stopped.
    pub(super) fn start(&mut self, context: impl FnOnce() -> Context) {
        self.forget_tasks();
        match &self.checked {
            Ok(checked) if self.target == TargetState::Running => {
                tracing::info!("connector {}: starting", self.name());
                let context = self.context.insert(context());
                self.tasks = Some(Arc::new(Tasks::start(checked.config.clone(), context)));
            }
            Ok(_) => {
                tracing::info!("connector {}: paused or stopped, until it is resumed", self.name())
            }
            Err(problems) => {
                for problem in problems.errors() {
                    tracing::error!("connector {} cannot start: {problem}", self.name());
                }
            }
        }
    }

    pub(super) async fn stop(&self) {
        if let Some(tasks) = self.tasks.as_ref().filter(|_| self.is_running()) {
            tasks.stop().await;
            tracing::info!("connector {}: stopped", self.name());
        }
    }

    pub(super) fn forget_tasks(&mut self) {
        self.earlier_topics.extend(self.tasks.take().iter().flat_map(|tasks| tasks.topics()));
    }

    pub(super) fn log_warnings(&self) {
        let Ok(checked) = &self.checked else { return };
        for warning in checked.warnings.iter() {
            tracing::warn!(
                "connector {}: {}{warning}",
                self.name(),
                checked.warnings.place(warning)
            );
        }
    }

    pub(super) fn view(&self) -> ConnectorView {
        let state = match self.target {
            TargetState::Running if self.checked.is_err() => State::Failed,
            TargetState::Running => State::Running,
            TargetState::Paused => State::Paused,
            TargetState::Stopped => State::Stopped,
        };
        let warnings = self.context.as_ref().map(|it| it.partitions().warnings());
        let task = |status: TaskStatus| TaskView {
            state: if status.state == TaskState::Failed { State::Failed } else { state },
            status: TaskStatus { warnings: warnings.clone().unwrap_or_default(), ..status },
        };
        let (tasks, config) = (self.tasks.iter(), self.checked.as_ref().ok().map(|it| &it.config));
        let direction = config.map(|it| it.direction()).or(self.settings.direction());
        ConnectorView {
            settings: Settings::clone(&self.settings),
            direction: direction.unwrap_or(Direction::Source),
            group: config.and_then(|it| Some(it.sink()?.group.clone())),
            state,
            trace: self.checked.as_ref().err().map(ToString::to_string),
            tasks: tasks.clone().flat_map(|tasks| tasks.status()).map(task).collect(),
            topics: tasks
                .flat_map(|tasks| tasks.topics())
                .chain(self.earlier_topics.iter().cloned())
                .collect(),
            node: None,
            worker_id: None,
            is_here: true,
        }
    }
}
