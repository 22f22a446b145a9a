//! The parts of a request, read within limits and refused in Connect's form.

use std::time::Duration;

use axum::body::{Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Query, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use bridge::config::{MAX_FILE_BYTES, Settings};

use super::error::ApiError;

const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The query's names and values in order, since `expand` may come twice.
pub(super) type Parameters = Query<Vec<(String, String)>>;

/// As in Connect, anything but `true` is false.
pub(super) fn flag(parameters: &Parameters, name: &str) -> Option<bool> {
    parameters
        .iter()
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.eq_ignore_ascii_case("true"))
}

/// A body that says it is JSON.
pub(super) struct JsonBody(pub(super) Bytes);

impl<S: Sync> FromRequest<S> for JsonBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        // A web page can make a browser post any other type here without asking first.
        let kind = request
            .headers()
            .get(CONTENT_TYPE)
            .and_then(|kind| kind.to_str().ok()?.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case("application/json")) {
            let message = "the body must be JSON; send the header Content-Type: application/json";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, message));
        }
        read_body(request, MAX_FILE_BYTES).await.map(Self)
    }
}

pub(super) async fn read_body(request: Request, max_bytes: usize) -> Result<Bytes, ApiError> {
    let too_large = |what| {
        let message = format!("the body is {what} the limit of {} MiB", max_bytes >> 20);
        Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message))
    };
    if request.body().size_hint().lower() > max_bytes as u64 {
        return too_large("over");
    }
    match tokio::time::timeout(BODY_TIMEOUT, to_bytes(request.into_body(), max_bytes)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => too_large("cut short or over"),
        Err(_) => Err(ApiError::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive within 30 seconds",
        )),
    }
}

impl JsonBody {
    pub(super) fn settings(&self) -> Result<Settings, ApiError> {
        Ok(Settings::from_json(&self.0)?)
    }

    /// The settings of the connector that the path names.
    pub(super) fn settings_of(&self, name: &str) -> Result<Settings, ApiError> {
        let mut settings = self.settings()?;
        let inner = settings.name();
        if !inner.is_empty() && inner != name.trim() {
            let message = format!(
                "name: is {inner:?} in the body but {name:?} in the path; remove it from the body"
            );
            return Err(ApiError::bad_request(message));
        }
        settings.set("name", name.trim());
        Ok(settings)
    }
}
