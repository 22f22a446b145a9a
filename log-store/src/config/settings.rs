//! The table of topic settings. One row drives a setting's parsing, checking and printing.

use kafka_proto::record::{Compression, TimestampType};

use super::value::{Value, in_range};
use super::{CleanupPolicy, ConfigError, HOUR_MS, LogConfig};

/// One of Kafka's topic settings.
#[derive(Debug)]
pub struct Setting {
    /// Its name, such as `retention.ms`.
    pub name: &'static str,
    /// The broker setting that gives its default, such as `log.retention.ms`.
    pub broker_name: &'static str,
    /// The type of its value.
    pub kind: SettingKind,
    /// What it does, in a sentence.
    pub doc: &'static str,
    get: fn(&LogConfig) -> String,
    set: fn(&mut LogConfig, &str) -> Result<(), String>,
    check: fn(&LogConfig) -> Result<(), String>,
}

/// The type of a setting's value, by Kafka's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SettingKind {
    /// `true` or `false`.
    Boolean,
    /// Text.
    String,
    /// A 32-bit integer.
    Int,
    /// A 64-bit integer.
    Long,
    /// A fraction.
    Double,
    /// Items with commas between.
    List,
}

/// Further broker settings for a topic setting, the strongest first, and their units.
const OTHER_BROKER_NAMES: &[(&str, &str, i64)] = &[
    ("retention.ms", "log.retention.minutes", 60_000),
    ("retention.ms", "log.retention.hours", HOUR_MS),
    ("segment.ms", "log.roll.hours", HOUR_MS),
    ("segment.jitter.ms", "log.roll.jitter.hours", HOUR_MS),
    ("message.timestamp.after.max.ms", "log.message.timestamp.difference.max.ms", 1),
    ("message.timestamp.before.max.ms", "log.message.timestamp.difference.max.ms", 1),
];

impl Setting {
    /// The setting of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|setting| setting.name == name)
    }

    /// Every broker setting that can give its default, the strongest first.
    pub fn broker_names(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.broker_name).chain(self.other_broker_names().map(|(name, _)| name))
    }

    /// Its value in `config`, as Kafka would print it.
    pub fn value_in(&self, config: &LogConfig) -> String {
        (self.get)(config)
    }

    fn other_broker_names(&self) -> impl Iterator<Item = (&'static str, i64)> {
        let own = OTHER_BROKER_NAMES.iter().filter(|(setting, ..)| *setting == self.name);
        own.map(|&(_, name, unit)| (name, unit))
    }

    /// `given_as` is the name that the user wrote, for the error.
    pub(super) fn parse(
        &self,
        config: &mut LogConfig,
        given_as: &str,
        value: &str,
    ) -> Result<(), ConfigError> {
        (self.set)(config, value.trim())
            .map_err(|expected| ConfigError::invalid(given_as, value, expected))
    }

    pub(super) fn check(&self, config: &LogConfig) -> Result<(), ConfigError> {
        (self.check)(config)
            .map_err(|expected| ConfigError::invalid(self.name, &self.value_in(config), expected))
    }

    pub(super) fn take_broker_value(
        &self,
        config: &mut LogConfig,
        lookup: &mut impl FnMut(&str) -> Option<String>,
    ) -> Result<(), ConfigError> {
        // Every name is looked up, so that a caller can tell which of its keys nobody knows.
        let names = std::iter::once((self.broker_name, 1)).chain(self.other_broker_names());
        let given: Vec<_> =
            names.flat_map(|(name, unit)| Some((name, unit, lookup(name)?))).collect();
        let Some((name, unit, value)) = given.first() else { return Ok(()) };
        let in_own_unit = match value.trim().parse::<i64>() {
            Ok(count) if count > 0 => count.saturating_mul(*unit).to_string(),
            _ => value.clone(),
        };
        self.parse(config, name, &in_own_unit)
    }
}

macro_rules! settings {
    ($($name:literal, $broker:literal, $field:ident: $type:ty, $range:expr, $doc:literal;)*) => {
        pub(super) const ALL: &[Setting] = &[$(Setting {
            name: $name,
            broker_name: $broker,
            kind: <$type>::KIND,
            doc: $doc,
            get: |config| config.$field.text(),
            set: |config, text| {
                let value = <$type>::parse(text)?;
                Allowed::check($range, &value)?;
                config.$field = value;
                Ok(())
            },
            check: |config| Allowed::check($range, &config.$field),
        },)*];
    };
}

/// The values that a setting takes, among those of its type.
trait Allowed<T> {
    fn check(self, value: &T) -> Result<(), String>;
}

impl<T> Allowed<T> for std::ops::RangeFull {
    fn check(self, _: &T) -> Result<(), String> {
        Ok(())
    }
}

impl<T: PartialOrd + std::fmt::Display> Allowed<T> for std::ops::RangeFrom<T> {
    fn check(self, value: &T) -> Result<(), String> {
        in_range(value, self)
    }
}

impl Allowed<f64> for std::ops::RangeInclusive<f64> {
    fn check(self, value: &f64) -> Result<(), String> {
        in_range(value, self)
    }
}

settings! {
    "cleanup.policy", "log.cleanup.policy", cleanup_policy: CleanupPolicy, ..,
        "Whether old segments are deleted, compacted, or both.";
    "compression.type", "compression.type", compression_type: Option<Compression>, ..,
        "The codec that batches are stored in; `producer` keeps the one they came in.";
    "delete.retention.ms", "log.cleaner.delete.retention.ms", delete_retention_ms: i64, 0..,
        "How long a tombstone outlives the compaction that first sees it.";
    "file.delete.delay.ms", "log.segment.delete.delay.ms", file_delete_delay_ms: i64, 0..,
        "How long the files of a deleted segment or partition stay on disk.";
    "flush.messages", "log.flush.interval.messages", flush_messages: i64, 1..,
        "The log syncs once this many records are unsynced.";
    "flush.ms", "log.flush.interval.ms", flush_ms: i64, 0..,
        "The log syncs once a record has been unsynced this long.";
    "index.interval.bytes", "log.index.interval.bytes", index_interval_bytes: i32, 0..,
        "How many bytes of log lie between index entries.";
    "max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", max_compaction_lag_ms: i64, 1..,
        "An uncompacted record this old makes compaction due.";
    "max.message.bytes", "message.max.bytes", max_message_bytes: i32, 0..,
        "The largest record batch that is accepted.";
    "message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms",
        message_timestamp_after_max_ms: i64, 0..,
        "How far in the future a record's time may be.";
    "message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms",
        message_timestamp_before_max_ms: i64, 0..,
        "How far in the past a record's time may be.";
    "message.timestamp.type", "log.message.timestamp.type", message_timestamp_type: TimestampType, ..,
        "Whether records carry the producer's time or the broker's.";
    "min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio",
        min_cleanable_dirty_ratio: f64, 0.0..=1.0,
        "The share of the log's bytes that must be uncompacted for compaction to be due.";
    "min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", min_compaction_lag_ms: i64, 0..,
        "Records younger than this are not compacted.";
    "min.insync.replicas", "min.insync.replicas", min_insync_replicas: i32, 1..,
        "How many replicas must be in sync for a write with acks=all.";
    "preallocate", "log.preallocate", preallocate: bool, ..,
        "Whether a new segment's file takes its full size at once.";
    "retention.bytes", "log.retention.bytes", retention_bytes: i64, ..,
        "Old segments are deleted while the rest hold this many bytes; -1 is never.";
    "retention.ms", "log.retention.ms", retention_ms: i64, -1..,
        "A segment is deleted once its newest record is this old; -1 is never.";
    // Recent Kafka wants a mebibyte. The earlier bound lets older topics and tests have less.
    "segment.bytes", "log.segment.bytes", segment_bytes: i32, 14..,
        "The largest size of a segment.";
    "segment.index.bytes", "log.index.size.max.bytes", segment_index_bytes: i32, 4..,
        "The largest size of each of a segment's indexes.";
    "segment.jitter.ms", "log.roll.jitter.ms", segment_jitter_ms: i64, 0..,
        "Up to this much is taken off segment.ms at random, so that logs do not roll together.";
    "segment.ms", "log.roll.ms", segment_ms: i64, 1..,
        "The longest time that a segment's records may span.";
    "unclean.leader.election.enable", "unclean.leader.election.enable",
        unclean_leader_election_enable: bool, ..,
        "Whether a replica that is out of sync may become leader, losing records.";
}
