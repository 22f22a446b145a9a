//! Reading what a test sends. A mistake is refused, since a control that silently does nothing
//! makes a test pass for the wrong reason.

use std::collections::BTreeMap;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::ORIGIN;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::http::error::ApiError;
use crate::http::request::read_body;

const MAX_BYTES: usize = 64 << 20;

/// JSON, whatever type it claims, so that `curl -d` will do. No body counts as `{}`.
pub(super) struct Body<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let bytes = read_body(request, MAX_BYTES).await?;
        let parsed = serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes });
        parsed.map(Self).map_err(|error| {
            ApiError::bad_request(format!("cannot read the body: {}", without_string(&error)))
        })
    }
}

/// Serde quotes a string that is out of place, which may be a connector's config with its password.
fn without_string(error: &serde_json::Error) -> String {
    let text = error.to_string();
    let rest = text.strip_prefix("invalid type: string ").and_then(|rest| rest.rsplit_once("\", "));
    rest.map_or_else(|| text.clone(), |(_, expected)| format!("found a string, {expected}"))
}

/// The settings of a topic or a connector. A number or a boolean needs no quotes.
#[derive(Default, Deserialize)]
#[serde(try_from = "BTreeMap<String, Value>")]
pub(super) struct Config(pub(super) BTreeMap<String, String>);

impl TryFrom<BTreeMap<String, Value>> for Config {
    type Error = String;

    fn try_from(all: BTreeMap<String, Value>) -> Result<Self, String> {
        let pairs = all.into_iter().map(|(name, value)| match value {
            Value::String(text) => Ok((name, text)),
            Value::Number(_) | Value::Bool(_) => Ok((name, value.to_string())),
            _ => Err(format!("{name} must be a string, a number or a boolean")),
        });
        pairs.collect::<Result<_, _>>().map(Self)
    }
}

/// A query whose refusal says what was wrong with it.
pub(super) struct Query<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let parsed = axum::extract::Query::try_from_uri(&parts.uri);
        parsed.map(|query| Self(query.0)).map_err(|error| ApiError::bad_request(error.body_text()))
    }
}

/// Any web page can make a browser post here, but the browser then names the page's origin.
pub(super) async fn refuse_other_sites(request: Request) -> Result<Request, ApiError> {
    match request.headers().contains_key(ORIGIN) {
        true => Err(ApiError::new(
            StatusCode::FORBIDDEN,
            "the test controls are not for web pages; send no Origin header",
        )),
        false => Ok(request),
    }
}
