//! `/connectors` and everything under it but offsets.

use axum::extract::Path;
use axum::http::header::{HOST, LOCATION};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use bridge::config::TargetState;
use bridge::worker::{ConnectorView, Restart};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};

use super::{ApiError, Reply, State, replies};
use crate::http::guard::Caller;
use crate::http::request::{JsonBody, Parameters, flag};

type Name = Path<String>;
type NameAndTask = Path<(String, String)>;

pub(super) async fn list(api: State, parameters: Parameters) -> Json<Value> {
    let connectors = api.worker.connectors();
    let wants = |part: &str| parameters.iter().any(|(key, value)| key == "expand" && value == part);
    if !parameters.iter().any(|(key, _)| key == "expand") {
        return Json(connectors.iter().map(|connector| connector.settings.name()).collect());
    }
    let expand = |connector: &ConnectorView| {
        let info = wants("info").then(|| ("info".to_owned(), replies::info(connector)));
        let status = wants("status")
            .then(|| ("status".to_owned(), replies::status(connector, &api.worker_id)));
        (
            connector.settings.name().to_owned(),
            info.into_iter().chain(status).collect::<Map<_, _>>(),
        )
    };
    Json(connectors.iter().map(expand).collect())
}

pub(super) async fn create(
    api: State,
    caller: Extension<Caller>,
    headers: HeaderMap,
    body: JsonBody,
) -> Reply<Response> {
    let connector = api.worker.create(body.settings()?).await?;
    Ok(created(&api, &caller, &headers, &connector))
}

pub(super) async fn put(
    api: State,
    name: Name,
    caller: Extension<Caller>,
    headers: HeaderMap,
    body: JsonBody,
) -> Reply<Response> {
    let (connector, is_new) = api.worker.put(body.settings_of(&name)?).await?;
    Ok(if is_new {
        created(&api, &caller, &headers, &connector)
    } else {
        Json(replies::info(&connector)).into_response()
    })
}

fn created(
    api: &State,
    caller: &Caller,
    headers: &HeaderMap,
    connector: &ConnectorView,
) -> Response {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or(&api.worker_id);
    let location = format!(
        "{}://{host}/connectors/{}",
        caller.scheme,
        utf8_percent_encode(connector.settings.name(), RESERVED)
    );
    (StatusCode::CREATED, [(LOCATION, location)], Json(replies::info(connector))).into_response()
}

pub(super) async fn patch(api: State, name: Name, body: JsonBody) -> Reply {
    Ok(Json(replies::info(&api.worker.patch(body.settings_of(&name)?).await?)))
}

pub(super) async fn delete(api: State, name: Name) -> Reply<StatusCode> {
    api.worker.delete(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn info(api: State, name: Name) -> Reply {
    Ok(Json(replies::info(&api.worker.connector(&name)?)))
}

pub(super) async fn config(api: State, name: Name) -> Reply {
    Ok(Json(json!(api.worker.connector(&name)?.settings.redacted())))
}

pub(super) async fn status(api: State, name: Name) -> Reply {
    Ok(Json(replies::status(&api.worker.connector(&name)?, &api.worker_id)))
}

pub(super) async fn pause(api: State, name: Name) -> Reply<StatusCode> {
    api.worker.set_target(&name, TargetState::Paused).await?;
    Ok(StatusCode::ACCEPTED)
}

pub(super) async fn resume(api: State, name: Name) -> Reply<StatusCode> {
    api.worker.set_target(&name, TargetState::Running).await?;
    Ok(StatusCode::ACCEPTED)
}

pub(super) async fn stop(api: State, name: Name) -> Reply<StatusCode> {
    api.worker.set_target(&name, TargetState::Stopped).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub(super) async fn restart(api: State, name: Name, parameters: Parameters) -> Reply<Response> {
    let is_set = |name| flag(&parameters, name).unwrap_or(false);
    let scope =
        Restart { include_tasks: is_set("includeTasks"), only_failed: is_set("onlyFailed") };
    let plan = api.worker.restart(&name, scope).await?;
    if scope == Restart::default() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    Ok((StatusCode::ACCEPTED, Json(replies::status(&plan, &api.worker_id))).into_response())
}

pub(super) async fn tasks(api: State, name: Name) -> Reply {
    Ok(Json(replies::tasks(&api.worker.connector(&name)?)))
}

pub(super) async fn task_status(api: State, Path((name, task)): NameAndTask) -> Reply {
    let connector = api.worker.connector(&name)?;
    let found = connector.tasks.iter().find(|found| task.parse() == Ok(found.status.id));
    let worker_id = replies::worker_id(&connector, &api.worker_id);
    Ok(Json(replies::task_status(found.ok_or_else(|| unknown_task(&name, &task))?, worker_id)))
}

pub(super) async fn restart_task(api: State, Path((name, task)): NameAndTask) -> Reply<StatusCode> {
    api.worker.restart_task(&name, task.parse().map_err(|_| unknown_task(&name, &task))?).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn unknown_task(name: &str, task: &str) -> ApiError {
    ApiError::not_found(format!("Unknown task: {name}-{task}"))
}

/// As in Connect, a connector that does not exist has written to no topics.
pub(super) async fn topics(api: State, Path(name): Name) -> Json<Value> {
    let topics = api.worker.connector(&name).map(|connector| connector.topics).unwrap_or_default();
    Json(json!({ name: { "topics": topics } }))
}

pub(super) async fn reset_topics(api: State, name: Name) -> Reply<StatusCode> {
    api.worker.reset_topics(&name).await?;
    Ok(StatusCode::ACCEPTED)
}
