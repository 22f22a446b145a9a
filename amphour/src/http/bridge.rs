//! The routes of `amphour bridge`: those of a server that need no broker.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::{map_request, map_response};

use super::connect::{self, Connect};
use super::error::{self, ApiError};
use super::{health, metrics};

pub(super) fn routes(connect: Connect) -> Router {
    let worker = connect.worker.clone();
    connect::routes(Arc::new(connect))
        .merge(health::of_bridge(worker.clone()))
        .merge(metrics::of_bridge(worker))
        .layer(map_request(refuse_creation))
        .layer(map_response(error::in_connects_form))
}

async fn refuse_creation(request: Request) -> Result<Request, ApiError> {
    if request.method() == Method::POST && request.uri().path().trim_matches('/') == "connectors" {
        let why = "amphour bridge runs only the connectors of its files; add one, and restart it";
        return Err(ApiError::new(StatusCode::METHOD_NOT_ALLOWED, why));
    }
    Ok(request)
}
