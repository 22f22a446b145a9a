//! `/_test/`: the test fixture's controls, for tests in any language. Only `--ephemeral` has them.

mod body;
mod faults;
mod topics;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{map_request, map_request_with_state, map_response};
use axum::routing::{get, post};
use axum::{Extension, Json, Router};
use kafka_proto::ErrorCode;
use serde::Deserialize;
use serde_json::{Value, json};

use self::body::{Body, Config};
use super::access::Need;
use super::error::{ApiError, in_connects_form};
use super::guard::{Caller, Identity};
use crate::testing::{Error, Fixture, Restart};

type State = axum::extract::State<Arc<Fixture>>;
type Reply<T = Json<Value>> = Result<T, ApiError>;

const DONE: Reply<StatusCode> = Ok(StatusCode::NO_CONTENT);

pub(super) fn routes(fixture: Arc<Fixture>) -> Router {
    Router::new()
        .route("/_test/faults", get(faults::list).post(faults::inject).delete(faults::clear))
        .route("/_test/requests", get(faults::requests).delete(faults::clear_requests))
        .route("/_test/topics", post(topics::create))
        .route("/_test/topics/{topic}/records", get(topics::read).post(topics::seed))
        .route("/_test/connectors", post(add_connector))
        .route("/_test/clock", get(clock).post(advance_clock))
        .route("/_test/retention", post(run_retention))
        .route("/_test/compaction", post(run_compaction))
        .route("/_test/restart", post(restart))
        .route("/_test/reset", post(reset))
        .layer(map_request_with_state(Arc::clone(&fixture), authorize))
        .layer(map_request(body::refuse_other_sites))
        .layer(map_response(in_connects_form))
        .with_state(fixture)
}

async fn authorize(fixture: State, caller: Extension<Caller>, request: Request) -> Reply<Request> {
    // With no login there is no authorizer either, and a broker that is down can still be reset.
    if caller.identity != Identity::Anyone {
        Need::SuperUser.check(&fixture.node().await?.broker, &caller)?;
    }
    Ok(request)
}

/// What a broker that keeps its data has in their place.
pub(super) fn absent() -> Router {
    Router::new().fallback(async || {
        ApiError::not_found("the test controls are served only by `amphour serve --ephemeral`")
    })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewConnector {
    name: Option<String>,
    config: Config,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Advance {
    advance_ms: u64,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HowToRestart {
    #[serde(default)]
    power_cut: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoFields {}

async fn add_connector(fixture: State, Body(new): Body<NewConnector>) -> Reply<StatusCode> {
    let Config(mut settings) = new.config;
    settings.extend(new.name.map(|name| ("name".into(), name)));
    fixture.add_connector(settings.into_iter().collect()).await?;
    DONE
}

async fn clock(fixture: State) -> Json<Value> {
    Json(json!({ "now_ms": fixture.now_ms() }))
}

async fn advance_clock(fixture: State, Body(advance): Body<Advance>) -> Reply {
    fixture.advance_clock(Duration::from_millis(advance.advance_ms)).await?;
    Ok(clock(fixture).await)
}

async fn run_retention(fixture: State, _: Body<NoFields>) -> Reply<StatusCode> {
    fixture.run_retention().await?;
    DONE
}

async fn run_compaction(fixture: State, _: Body<NoFields>) -> Reply<StatusCode> {
    fixture.run_compaction().await?;
    DONE
}

async fn restart(fixture: State, Body(how): Body<HowToRestart>) -> Reply<StatusCode> {
    restart_by(fixture, if how.power_cut { Restart::PowerCut } else { Restart::Clean }).await
}

async fn reset(fixture: State, _: Body<NoFields>) -> Reply<StatusCode> {
    restart_by(fixture, Restart::Reset).await
}

/// A client that hangs up drops its handler, which must not leave the broker half stopped.
async fn restart_by(fixture: State, how: Restart) -> Reply<StatusCode> {
    tokio::spawn(async move { fixture.restart(how).await }).await.unwrap_or(Err(Error::Down))?;
    DONE
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Connector(refusal) => return refusal.into(),
            Error::Refused(ref refusal) => match refusal.code() {
                ErrorCode::TOPIC_ALREADY_EXISTS => StatusCode::CONFLICT,
                ErrorCode::KAFKA_STORAGE_ERROR => StatusCode::INTERNAL_SERVER_ERROR,
                _ => StatusCode::BAD_REQUEST,
            },
            Error::Fault(_) | Error::InternalTopic(_) | Error::TooFar => StatusCode::BAD_REQUEST,
            Error::ConnectorFailed(_) => StatusCode::BAD_REQUEST,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::TimedOut { .. } => StatusCode::REQUEST_TIMEOUT,
            Error::Down => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}
