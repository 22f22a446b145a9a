//! Errors as Kafka Connect gives them: `{"error_code":404,"message":"..."}`.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{ALLOW, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use bridge::config::Problems;
use bridge::worker::WorkerError;
use serde_json::json;

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(super) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED)
            .then_some([(WWW_AUTHENTICATE, r#"Basic realm="amphour", charset="UTF-8""#)]);
        let body = json!({ "error_code": self.status.as_u16(), "message": self.message });
        (self.status, challenge, Json(body)).into_response()
    }
}

/// Warnings come too, since a mistyped key is the usual reason why a required one is missing.
impl From<Problems> for ApiError {
    fn from(problems: Problems) -> Self {
        let count = problems.errors().count();
        Self::bad_request(format!(
            "Connector configuration is invalid and contains the following {count} error(s):\n{problems}"
        ))
    }
}

/// Deployment scripts match on some of Connect's messages, so those are kept to the letter.
impl From<WorkerError> for ApiError {
    fn from(error: WorkerError) -> Self {
        match error {
            WorkerError::NotFound(name) => Self::not_found(format!("Connector {name} not found")),
            WorkerError::NoSuchTask(name, index) => {
                Self::not_found(format!("Unknown task: {name}-{index}"))
            }
            WorkerError::Exists(name) => {
                Self::new(StatusCode::CONFLICT, format!("Connector {name} already exists"))
            }
            WorkerError::Invalid(problems) => problems.into(),
            WorkerError::NotStopped(name) => Self::bad_request(format!(
                "Connector {name} must be in the STOPPED state before its offsets can be modified; \
                 send PUT /connectors/{name}/stop first"
            )),
            WorkerError::Overtaken(_) => Self::new(StatusCode::CONFLICT, error),
            WorkerError::ShuttingDown | WorkerError::Unavailable(_) => {
                Self::new(StatusCode::SERVICE_UNAVAILABLE, error)
            }
            error if error.is_bad_request() => Self::bad_request(error),
            error => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

/// Gives the router's own refusals, such as of an unknown path, a body like any other error's.
pub(super) async fn in_connects_form(response: Response) -> Response {
    let status = response.status();
    let is_json =
        response.headers().get(CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if !status.is_client_error() || is_json {
        return response;
    }
    let allowed = response.headers().get(ALLOW).map(|methods| [(ALLOW, methods.clone())]);
    (allowed, ApiError::new(status, format!("HTTP {status}"))).into_response()
}
