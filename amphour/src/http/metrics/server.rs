//! The series of the process, its connections and requests, and its disk.

use std::fmt;

use broker::Activity;
use platform::{ProcessUsage, Space};

use super::page::{Page, if_known};

pub(super) fn write(page: &mut Page<'_>, activity: &Activity, space: Option<Space>) -> fmt::Result {
    process(page, activity.started_ms)?;
    clients(page, activity)?;
    page.histogram(
        "amphour_sync_duration_seconds",
        "The syncs that commits have waited for.",
        [([], &activity.syncs)],
    )?;
    page.gauge(
        "amphour_disk_size_bytes",
        "The size of the data directory's disk.",
        if_known(space.map(|space| space.total)),
    )?;
    page.gauge(
        "amphour_disk_available_bytes",
        "The room that is left on it.",
        if_known(space.map(|space| space.usable)),
    )
}

pub(super) fn process(page: &mut Page<'_>, started_ms: i64) -> fmt::Result {
    page.gauge(
        "amphour_build_info",
        "Always 1. The label has the version.",
        [([("version", env!("CARGO_PKG_VERSION").into())], 1u32)],
    )?;
    page.gauge(
        "amphour_start_time_seconds",
        "When the broker or the bridge started, since the Unix epoch.",
        [([], started_ms as f64 / 1000.0)],
    )?;
    // These have the names that every Prometheus client gives them.
    let usage = ProcessUsage::now();
    let cpu = usage.cpu.map(|cpu| cpu.as_secs_f64());
    page.counter("process_cpu_seconds_total", "User and system time.", if_known(cpu))?;
    page.gauge(
        "process_resident_memory_bytes",
        "Resident memory.",
        if_known(usage.resident_bytes),
    )?;
    page.gauge("process_open_fds", "Open files and sockets.", if_known(usage.open_descriptors))?;
    page.gauge("process_max_fds", "The limit on those.", if_known(usage.max_descriptors))
}

fn clients(page: &mut Page<'_>, activity: &Activity) -> fmt::Result {
    page.gauge("amphour_connections", "Open Kafka connections.", [([], activity.connections)])?;
    page.counter(
        "amphour_connections_opened_total",
        "Kafka connections accepted.",
        [([], activity.connections_opened)],
    )?;
    page.counter(
        "amphour_connections_dropped_total",
        "Kafka connections that the broker closed because of what they sent.",
        [([], activity.hangups)],
    )?;
    page.counter(
        "amphour_connections_refused_total",
        "Kafka connections that were turned away because there were too many.",
        [([], activity.connections_refused)],
    )?;
    page.counter(
        "amphour_logins_failed_total",
        "Kafka connections whose TLS handshake or login failed.",
        [([], activity.failed_logins)],
    )?;
    page.gauge(
        "amphour_request_memory_bytes",
        "What large requests and unread replies hold, of queued.max.request.bytes.",
        [([], activity.request_memory_bytes)],
    )?;
    page.histogram(
        "amphour_request_duration_seconds",
        "From reading a Kafka request to having its reply.",
        activity.requests.iter().map(|(api, times)| ([("api", api.to_string().into())], times)),
    )?;
    page.counter(
        "amphour_request_errors_total",
        "Kafka requests that met an error, by the first one in each.",
        activity.errors.iter().map(|&(api, error, count)| {
            ([("api", api.to_string().into()), ("error", error.to_string().into())], count)
        }),
    )
}
