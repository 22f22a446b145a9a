//! The tasks of a connector of either kind.

use crate::config::ConnectorConfig;
use crate::sink::Sink;
use crate::source::{Context, Source, TaskStatus};

pub(super) enum Tasks {
    Source(Source),
    Sink(Sink),
}

macro_rules! either {
    ($tasks:expr, $it:ident => $action:expr) => {
        match $tasks {
            Tasks::Source($it) => $action,
            Tasks::Sink($it) => $action,
        }
    };
}

impl Tasks {
    pub(super) fn start(config: ConnectorConfig, context: &Context) -> Self {
        match config {
            ConnectorConfig::Source(config) => Self::Source(Source::start(*config, context)),
            ConnectorConfig::Sink(config) => Self::Sink(Sink::start(*config, context)),
        }
    }

    pub(super) async fn stop(&self) {
        either!(self, it => it.stop().await);
    }

    pub(super) async fn restart_task(&self, id: u32) {
        either!(self, it => it.restart_task(id).await);
    }

    pub(super) fn status(&self) -> Vec<TaskStatus> {
        either!(self, it => it.status())
    }

    pub(super) fn topics(&self) -> Vec<String> {
        either!(self, it => it.topics())
    }

    pub(super) fn reset_topics(&self) {
        either!(self, it => it.reset_topics());
    }
}
