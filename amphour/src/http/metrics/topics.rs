//! The series of the topics, each added up over its partitions on this node.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use broker::{Topic, Traffic};

use super::page::Page;

struct Totals {
    held: usize,
    led: usize,
    offline: usize,
    traffic: Traffic,
    /// Of the partitions that are led here and online. A sum that lacks one of those would mislead.
    size: Option<u64>,
    offsets: i64,
    syncing_for: Duration,
}

impl Totals {
    fn of(topic: &Topic) -> Self {
        let mut totals = Self {
            held: 0,
            led: 0,
            offline: 0,
            traffic: topic.traffic(),
            size: Some(0),
            offsets: 0,
            syncing_for: Duration::ZERO,
        };
        for partition in topic.partitions().iter().filter(|partition| partition.is_held_here()) {
            let status = partition.status();
            totals.held += 1;
            totals.offline += usize::from(status.offline.is_some());
            totals.syncing_for = totals.syncing_for.max(status.syncing_for);
            if !partition.is_led_here() {
                continue;
            }
            totals.led += 1;
            totals.offsets = totals.offsets.saturating_add(status.high_watermark - status.start);
            if status.offline.is_none() {
                totals.size = totals.size.zip(status.size).map(|(sum, size)| sum + size);
            }
        }
        totals
    }
}

pub(super) fn write(page: &mut Page<'_>, topics: &[Arc<Topic>]) -> fmt::Result {
    let totals: Vec<_> = topics.iter().map(|topic| Totals::of(topic)).collect();
    let all = || topics.iter().map(|topic| [("topic", topic.name().into())]).zip(&totals);
    let held = || all().filter(|(_, of)| of.held > 0);
    let led = || all().filter(|(_, of)| of.led > 0);

    // These two have no label, so that no bound on series can hide them.
    page.gauge(
        "amphour_offline_partitions",
        "Partitions that a storage fault has put out of use.",
        [([], totals.iter().map(|of| of.offline).sum::<usize>())],
    )?;
    page.gauge(
        "amphour_sync_in_progress_seconds",
        "How long the oldest unfinished sync has taken so far.",
        [([], totals.iter().map(|of| of.syncing_for).max().unwrap_or_default().as_secs_f64())],
    )?;

    page.counter(
        "amphour_topic_records_in_total",
        "Records appended, by producers and connectors.",
        held().map(|(topic, of)| (topic, of.traffic.records_in)),
    )?;
    page.counter(
        "amphour_topic_bytes_in_total",
        "Bytes of batches appended.",
        held().map(|(topic, of)| (topic, of.traffic.bytes_in)),
    )?;
    page.counter(
        "amphour_topic_bytes_out_total",
        "Bytes of batches fetched.",
        held().map(|(topic, of)| (topic, of.traffic.bytes_out)),
    )?;
    page.gauge(
        "amphour_topic_size_bytes",
        "Bytes of batches stored.",
        led().filter_map(|(topic, of)| Some((topic, of.size?))),
    )?;
    page.gauge(
        "amphour_topic_retained_offsets",
        "Offsets from the start of each partition to its high watermark.",
        led().map(|(topic, of)| (topic, of.offsets)),
    )?;
    page.gauge(
        "amphour_topic_partitions",
        "Partitions that this broker leads.",
        led().map(|(topic, of)| (topic, of.led)),
    )?;
    page.gauge(
        "amphour_topic_offline_partitions",
        "Its partitions that a storage fault has put out of use.",
        held().map(|(topic, of)| (topic, of.offline)),
    )
}
