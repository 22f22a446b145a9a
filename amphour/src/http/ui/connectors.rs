//! Connectors and their tasks. Settings come only from `redacted`, as in the REST API.

use axum::Json;
use bridge::config::Direction;
use bridge::source::{ConnectionState, Counters};
use bridge::worker::{self, ConnectorView, TaskView};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::list::{Slice, Window, clipped};
use super::{Params, Reply, State};

const TOPICS_NAMED: usize = 3;
const MAX_SETTINGS: usize = 200;

/// State and connection in one word, the worst first. Connect's own state says RUNNING of a
/// connector whose tasks have all failed or lost AMPS.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Health {
    Failed,
    Unassigned,
    Disconnected,
    Connecting,
    Paused,
    Stopped,
    Connected,
    Finished,
}

impl Health {
    pub(super) fn of(connector: &ConnectorView) -> Self {
        let worst_task = connector.tasks.iter().map(Self::of_task).min();
        Self::unless_running(connector.state).or(worst_task).unwrap_or(Self::Connecting)
    }

    fn of_task(task: &TaskView) -> Self {
        Self::unless_running(task.state).unwrap_or(match task.status.connection {
            ConnectionState::Connected => Self::Connected,
            ConnectionState::Finished => Self::Finished,
            ConnectionState::Disconnected => Self::Disconnected,
            _ => Self::Connecting,
        })
    }

    fn unless_running(state: worker::State) -> Option<Self> {
        match state {
            worker::State::Failed => Some(Self::Failed),
            worker::State::Unassigned => Some(Self::Unassigned),
            worker::State::Paused => Some(Self::Paused),
            worker::State::Stopped => Some(Self::Stopped),
            _ => None,
        }
    }
}

pub(super) async fn list(api: State, Params(window): Params<Window>) -> Json<Slice<Value>> {
    let mut connectors = api.worker.connectors();
    connectors.retain(|connector| window.admits(connector.settings.name()));
    Json(window.of(&connectors).map(row))
}

#[derive(Deserialize)]
pub(super) struct Choice {
    name: String,
}

pub(super) async fn one(
    api: State,
    Params(window): Params<Window>,
    Params(choice): Params<Choice>,
) -> Reply {
    let connector = api.worker.connector(&choice.name)?;
    // The stored offsets would also cover a stopped connector, but reading them scans a topic.
    let tasks = window.of(&connector.tasks).map(|task| {
        let status = &task.status;
        json!({
            "id": status.id,
            "health": Health::of_task(task),
            "server": status.server,
            "bookmark": status.bookmark.as_deref().map(clipped),
            "last_error": status.last_error.as_deref().map(clipped),
            "last_message_ms": status.last_message_ms,
            "messages": status.counters.messages,
        })
    });
    let config = Window::first(MAX_SETTINGS).of(connector.settings.redacted());
    let config = config.map(|(key, value)| [clipped(&key), clipped(&value)]);
    Ok(Json(json!({ "connector": row(&connector), "tasks": tasks, "config": config })))
}

pub(super) fn row(connector: &ConnectorView) -> Value {
    let statuses = || connector.tasks.iter().map(|task| &task.status);
    let mut counters = Counters::default();
    statuses().for_each(|status| counters += status.counters);
    let troubled = connector.tasks.iter().filter(|task| task.status.last_error.is_some());
    let worst = troubled.min_by_key(|task| Health::of_task(task));
    let last_error =
        connector.trace.as_deref().or(worst.and_then(|task| task.status.last_error.as_deref()));
    let settings = connector.settings.redacted();
    let is_named_by_record = connector.direction == Direction::Sink
        && !settings
            .get("useTopicHeader")
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("false"));
    let amps_topic = settings.get("ampsTopic").filter(|_| !is_named_by_record);
    json!({
        "name": connector.settings.name(),
        "type": connector.direction,
        "group": connector.group,
        "node": connector.node,
        "state": connector.state,
        "health": Health::of(connector),
        "amps_topic": amps_topic.map(|topic| clipped(topic)),
        "topics": Window::first(TOPICS_NAMED).of(&connector.topics),
        "guarantee": statuses().next().map(|status| status.guarantee),
        "last_error": last_error.map(clipped),
        "last_message_ms": statuses().filter_map(|status| status.last_message_ms).max(),
        "counters": counters,
    })
}
