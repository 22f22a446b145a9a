//! `/_test/faults` and `/_test/requests`.

use std::fmt::Display;
use std::ops::Not;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use broker::LoggedRequest;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::body::{Body, Query};
use super::{ApiError, DONE, Reply, State};
use crate::testing::{Action, ApiKey, Error, ErrorCode, Fault, Request};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FaultJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    api: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    client_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Not::not")]
    disconnect: bool,
    #[serde(skip_serializing_if = "Not::not")]
    lose_reply: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<u32>,
}

impl TryFrom<FaultJson> for Fault {
    type Error = ApiError;

    fn try_from(json: FaultJson) -> Reply<Self> {
        let api = json.api.as_deref().map(api_named).transpose()?;
        let error = json.error.as_deref().map(error_named).transpose()?;
        let delay = Duration::from_millis(json.delay_ms.unwrap_or(0));
        let mut fault = match (error, json.disconnect, json.lose_reply) {
            (Some(code), false, false) => Self::error(code),
            (None, true, false) => Self::disconnect(),
            (None, false, true) => Self::lose_reply(),
            (None, false, false) if json.delay_ms.is_some() => Self::delay(delay),
            _ => {
                return Err(ApiError::bad_request(
                    "a fault needs one of error, disconnect and lose_reply, or delay_ms alone",
                ));
            }
        };
        (fault.api, fault.topic, fault.partition) = (api, json.topic, json.partition);
        (fault.client_id, fault.times) = (json.client_id, json.times);
        Ok(fault.after(delay))
    }
}

impl From<Fault> for FaultJson {
    fn from(fault: Fault) -> Self {
        Self {
            api: fault.api.map(|api| api.to_string()),
            topic: fault.topic,
            partition: fault.partition,
            client_id: fault.client_id,
            error: if let Action::Error(code) = fault.action {
                Some(code.to_string())
            } else {
                None
            },
            disconnect: fault.action == Action::Disconnect,
            lose_reply: fault.action == Action::LoseReply,
            delay_ms: Some(fault.delay.as_millis() as u64).filter(|&ms| ms > 0),
            times: fault.times,
        }
    }
}

fn api_named(name: &str) -> Reply<ApiKey> {
    find("API", name, ApiKey::ALL.iter().copied())
}

fn error_named(name: &str) -> Reply<ErrorCode> {
    let all = (-1..=i16::MAX).map(ErrorCode::from_code).take_while(|code| code.name().is_some());
    find("error", name, all.filter(|code| code.is_error()))
}

fn find<T: Display>(kind: &str, name: &str, all: impl Iterator<Item = T> + Clone) -> Reply<T> {
    all.clone().find(|known| known.to_string().eq_ignore_ascii_case(name)).ok_or_else(|| {
        let mut names: Vec<_> = all.map(|known| known.to_string()).collect();
        names.sort();
        let names = names.join(", ");
        ApiError::bad_request(format!("there is no {kind} called {name:?}; the names are {names}"))
    })
}

pub(super) async fn inject(fixture: State, Body(fault): Body<FaultJson>) -> Reply<StatusCode> {
    fixture.interceptor.inject(fault.try_into()?).map_err(Error::from)?;
    DONE
}

pub(super) async fn list(fixture: State) -> Json<Vec<FaultJson>> {
    Json(fixture.interceptor.faults().into_iter().map(FaultJson::from).collect())
}

pub(super) async fn clear(fixture: State) -> Reply<StatusCode> {
    fixture.interceptor.clear_faults();
    DONE
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Filter {
    api: Option<String>,
    topic: Option<String>,
    client_id: Option<String>,
}

/// Becomes JSON one request at a time. As a tree, a full log would take hundreds of megabytes.
pub(super) struct Requests(Vec<LoggedRequest>);

impl Serialize for Requests {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let each = self.0.iter().cloned().map(Request::new);
        to.collect_seq(each.map(|Request { api, version, client_id, topics, fault, body }| {
            json!({
                "api": api.to_string(),
                "version": version,
                "client_id": client_id,
                "topics": topics,
                "fault": fault,
                "body": body,
            })
        }))
    }
}

pub(super) async fn requests(
    fixture: State,
    Query(filter): Query<Filter>,
) -> Reply<Json<Requests>> {
    let api = filter.api.as_deref().map(api_named).transpose()?;
    let mut wanted = fixture.interceptor.requests();
    wanted.retain(|logged| {
        api.is_none_or(|api| api == logged.api)
            && filter.topic.as_deref().is_none_or(|topic| logged.topics.contains_key(topic))
            && filter.client_id.as_deref().is_none_or(|id| logged.client_id == id)
    });
    Ok(Json(Requests(wanted)))
}

pub(super) async fn clear_requests(fixture: State) -> Reply<StatusCode> {
    fixture.interceptor.clear_requests();
    DONE
}
