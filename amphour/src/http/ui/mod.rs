//! The web console: its files at `/ui/`, and the JSON that they read at `/ui/api/`.
//!
//! The JSON is private to the console, whose `assets/types.js` describes it. Every route only
//! reads, and gives a reply of bounded size however much the broker holds.

mod assets;
mod connectors;
mod disk;
mod groups;
mod list;
mod nodes;
mod overview;
mod records;
mod topics;

use std::sync::Arc;

use axum::extract::{FromRequestParts, Query};
use axum::http::header::{
    ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) use self::disk::Disk;
pub(super) use self::groups::Times;
pub(super) use self::nodes::Vitals;
pub(super) use self::overview::Flow;
pub(super) use self::records::Read;
use super::Api;
use super::error::ApiError;

/// The page may load and call nothing but this port, and cannot turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

type State = axum::extract::State<Arc<Api>>;
type Reply<T = Json<Value>> = Result<T, ApiError>;

pub(super) fn routes() -> Router<Arc<Api>> {
    const RECORDS: &str = "/ui/api/topics/{topic}/partitions/{partition}/records";
    Router::new()
        .route("/ui", get(async || to_console()))
        .route("/ui/", get(assets::index))
        .route("/ui/{*path}", get(assets::file))
        .route("/ui/api/pulse", get(overview::pulse))
        .route("/ui/api/overview", get(overview::overview))
        .route("/ui/api/nodes", get(nodes::list))
        .route("/ui/api/topics", get(topics::list))
        .route("/ui/api/topics/{topic}", get(topics::one))
        .route("/ui/api/topics/{topic}/settings", get(topics::settings))
        .route(RECORDS, get(records::page))
        .route(&format!("{RECORDS}/{{offset}}"), get(records::one))
        .route(&format!("{RECORDS}/{{offset}}/{{part}}"), get(records::download))
        // These names can be anything, even `..`, so they cannot be part of a path.
        .route("/ui/api/groups", get(groups::list))
        .route("/ui/api/group", get(groups::one))
        .route("/ui/api/connectors", get(connectors::list))
        .route("/ui/api/connector", get(connectors::one))
        .layer(map_response(confine))
}

/// Whether a person has opened the address. Java's HTTP client asks for `text/html` too.
pub(super) fn is_browser(headers: &HeaderMap) -> bool {
    let accepted = headers.get(ACCEPT).and_then(|types| types.to_str().ok());
    accepted.is_some_and(|types| types.starts_with("text/html,application/xhtml+xml"))
}

/// The address is relative, so that it also holds behind a proxy that adds a prefix.
pub(super) fn to_console() -> Redirect {
    Redirect::temporary("ui/")
}

async fn confine(response: Response) -> impl IntoResponse {
    let headers = [
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
        // Records must not stay on the viewer's disk, nor old scripts outlive an upgrade.
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, response)
}

/// The query, refused with the name of the parameter that is wrong.
struct Params<T>(T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        let query = Query::try_from_uri(&parts.uri).map_err(|rejection| {
            let cause = std::error::Error::source(&rejection).map(ToString::to_string);
            ApiError::bad_request(format!(
                "The address is not valid: {}.",
                cause.unwrap_or_default()
            ))
        })?;
        Ok(Self(query.0))
    }
}
