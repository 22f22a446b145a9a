//! A connector in the shapes that Connect's replies give it.

use bridge::worker::{ConnectorView, TaskView};
use serde_json::{Value, json};

use super::VERSION;

pub(super) fn info(connector: &ConnectorView) -> Value {
    let tasks: Vec<_> = connector.tasks.iter().map(|task| task_id(connector, task)).collect();
    json!({ "name": connector.settings.name(), "config": connector.settings.redacted(), "tasks": tasks, "type": connector.direction })
}

pub(super) fn tasks(connector: &ConnectorView) -> Value {
    let config = connector.settings.redacted();
    connector
        .tasks
        .iter()
        .map(|task| json!({ "id": task_id(connector, task), "config": config }))
        .collect()
}

fn task_id(connector: &ConnectorView, task: &TaskView) -> Value {
    json!({ "connector": connector.settings.name(), "task": task.status.id })
}

pub(super) fn status(connector: &ConnectorView, worker_id: &str) -> Value {
    let worker_id = self::worker_id(connector, worker_id);
    let own = on_worker(json!({ "state": connector.state, "trace": connector.trace }), worker_id);
    let tasks: Vec<_> = connector.tasks.iter().map(|task| task_status(task, worker_id)).collect();
    json!({ "name": connector.settings.name(), "connector": own, "tasks": tasks, "type": connector.direction })
}

/// The worker that has the connector, if any does. `own` is the one that answers.
pub(super) fn worker_id<'a>(connector: &'a ConnectorView, own: &'a str) -> Option<&'a str> {
    connector.worker_id.as_deref().or(connector.is_here.then_some(own))
}

/// Connect's fields, and beside them all that the task says of itself.
pub(super) fn task_status(task: &TaskView, worker_id: Option<&str>) -> Value {
    let mut status = json!(task.status);
    status["state"] = json!(task.state);
    on_worker(status, worker_id)
}

fn on_worker(mut status: Value, worker_id: Option<&str>) -> Value {
    status["worker_id"] = worker_id.into();
    status["version"] = VERSION.into();
    // Monitoring scripts take the presence of a trace for a failure.
    if let Some(fields) = status.as_object_mut() {
        fields.retain(|name, value| name != "trace" || !value.is_null());
    }
    status
}
