//! The series of the topics, each added up over its partitions.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use broker::{Topic, Traffic};

use super::page::Page;

struct Totals {
    partitions: usize,
    offline: usize,
    traffic: Traffic,
    /// Of the partitions that are online. A sum that lacks one of those would mislead.
    size: Option<u64>,
    offsets: i64,
    syncing_for: Duration,
}

impl Totals {
    fn of(topic: &Topic) -> Self {
        let mut totals = Self {
            partitions: topic.partitions().len(),
            offline: 0,
            traffic: topic.traffic(),
            size: Some(0),
            offsets: 0,
            syncing_for: Duration::ZERO,
        };
        for status in topic.partitions().iter().map(|partition| partition.status()) {
            match status.offline {
                Some(_) => totals.offline += 1,
                None => totals.size = totals.size.zip(status.size).map(|(sum, size)| sum + size),
            }
            totals.offsets = totals.offsets.saturating_add(status.high_watermark - status.start);
            totals.syncing_for = totals.syncing_for.max(status.syncing_for);
        }
        totals
    }
}

pub(super) fn write(page: &mut Page<'_>, topics: &[Arc<Topic>]) -> fmt::Result {
    let totals: Vec<_> = topics.iter().map(|topic| Totals::of(topic)).collect();
    let each = || topics.iter().map(|topic| [("topic", topic.name().into())]).zip(&totals);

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
        each().map(|(topic, of)| (topic, of.traffic.records_in)),
    )?;
    page.counter(
        "amphour_topic_bytes_in_total",
        "Bytes of batches appended.",
        each().map(|(topic, of)| (topic, of.traffic.bytes_in)),
    )?;
    page.counter(
        "amphour_topic_bytes_out_total",
        "Bytes of batches fetched.",
        each().map(|(topic, of)| (topic, of.traffic.bytes_out)),
    )?;
    page.gauge(
        "amphour_topic_size_bytes",
        "Bytes of batches stored.",
        each().filter_map(|(topic, of)| Some((topic, of.size?))),
    )?;
    page.gauge(
        "amphour_topic_retained_offsets",
        "Offsets from the start of each partition to its high watermark.",
        each().map(|(topic, of)| (topic, of.offsets)),
    )?;
    page.gauge(
        "amphour_topic_partitions",
        "Partitions.",
        each().map(|(topic, of)| (topic, of.partitions)),
    )?;
    page.gauge(
        "amphour_topic_offline_partitions",
        "Those that a storage fault has put out of use.",
        each().map(|(topic, of)| (topic, of.offline)),
    )
}
