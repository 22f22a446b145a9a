//! `GET /metrics`, for Prometheus.
//!
//! Nothing is registered ahead. Each scrape reads the state as it is, so a series ends with its
//! topic, group or connector, and a broker that nobody scrapes pays nothing. No series is about a
//! single partition, which keeps a scrape small however many there are.
//!
//! In a cluster a node reports what it leads, coordinates and runs, so that sums over nodes are right.

mod cluster;
mod connectors;
mod groups;
mod page;
mod server;
mod topics;

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use bridge::worker::Worker;
use platform::{Clock, Space, SystemClock};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::registry::Registry;

use self::page::Page;
use super::Api;
use super::error::ApiError;
use super::inquiry::{Group, Groups, Inquiry, Question};

pub(super) fn routes() -> Router<Arc<Api>> {
    Router::new().route("/metrics", get(scrape))
}

pub(super) fn of_bridge(worker: Worker) -> Router {
    let scrape = BridgeScrape { worker, started_ms: SystemClock.wall_ms() };
    Router::new().route("/metrics", get(async move || reply(scrape.clone())))
}

async fn scrape(
    State(api): State<Arc<Api>>,
    inquiry: Inquiry,
) -> Result<impl IntoResponse, ApiError> {
    let groups = Groups(None).answer(&api.broker, &api.disk);
    let (space, mut groups) = tokio::join!(api.broker.measure_disk(), groups);
    Group::ask_for_ends(&inquiry, &mut groups).await;
    reply(Scrape { api, space, groups })
}

fn reply(scrape: impl Collector) -> Result<impl IntoResponse, ApiError> {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(scrape));
    // Not on the blocking pool, all of whose threads a stalled disk can take.
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)
        .map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

struct Scrape {
    api: Arc<Api>,
    space: Option<Space>,
    groups: Vec<Group>,
}

impl Collector for Scrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (page, broker) = (&mut Page::new(encoder), &self.api.broker);
        server::write(page, &broker.activity(), self.space)?;
        let topics = broker.topics();
        topics::write(page, &topics)?;
        if let Some(cluster) = broker.cluster() {
            cluster::write(page, broker, cluster, &topics)?;
        }
        groups::write(page, &self.groups)?;
        let is_controller = broker.cluster().is_some_and(|cluster| cluster::is_controller(cluster));
        let mut connectors = self.api.worker.connectors();
        connectors.retain(|view| view.is_here || is_controller && view.node.is_none());
        connectors::write(page, &connectors, broker.config().clock.wall_ms())?;
        page.finish()
    }
}

#[derive(Debug, Clone)]
struct BridgeScrape {
    worker: Worker,
    started_ms: i64,
}

impl Collector for BridgeScrape {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let (page, connectors) = (&mut Page::new(encoder), self.worker.connectors());
        server::process(page, self.started_ms)?;
        connectors::write(page, &connectors, SystemClock.wall_ms())?;
        page.gauge(
            "amphour_connector_warnings",
            "How many warnings its status has: of a weaker guarantee, or of a wait for Kafka.",
            connectors.iter().filter_map(|view| {
                let labels = [("connector", page::label(view.settings.name()))];
                Some((labels, view.tasks.first()?.status.warnings.len()))
            }),
        )?;
        page.finish()
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scrape").finish_non_exhaustive()
    }
}
