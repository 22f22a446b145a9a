//! A log's settings.

mod settings;
mod value;

use kafka_proto::record::{Compression, MAX_DECOMPRESSED_BYTES, TimestampType};

pub use self::settings::{Setting, SettingKind};
pub(crate) use self::value::parse_at_least;

const HOUR_MS: i64 = 60 * 60 * 1000;
const DAY_MS: i64 = 24 * HOUR_MS;

/// How one log is kept. Each field is the Kafka topic setting of the same name, and
/// [`LogConfig::settings`] describes them all.
///
/// The default keeps every record for ever. [`LogConfig::kafka`] has Kafka's defaults.
///
/// ```
/// use log_store::LogConfig;
///
/// let mut config = LogConfig::default();
/// config.segment_bytes = 64 << 20;
/// config.set("cleanup.policy", "compact")?;
/// assert!(config.cleanup_policy.compact);
/// # Ok::<(), log_store::ConfigError>(())
/// ```
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct LogConfig {
    /// Whether old segments are deleted, compacted, or both.
    pub cleanup_policy: CleanupPolicy,
    /// A segment is deleted once its newest record is this old. -1 is never.
    pub retention_ms: i64,
    /// Segments are deleted while the rest hold this many bytes. -1 is never.
    pub retention_bytes: i64,
    /// How long a tombstone outlives the compaction that first sees it.
    pub delete_retention_ms: i64,
    /// How long the files of a deleted segment or log stay on disk.
    pub file_delete_delay_ms: i64,
    /// The share of the log's bytes that must be uncompacted for compaction to be due.
    pub min_cleanable_dirty_ratio: f64,
    /// Records younger than this are not compacted.
    pub min_compaction_lag_ms: i64,
    /// An uncompacted record this old makes compaction due.
    pub max_compaction_lag_ms: i64,
    /// The log syncs by itself once a record has been unsynced this long.
    pub flush_ms: i64,
    /// The log syncs by itself once this many records are unsynced.
    pub flush_messages: i64,
    /// Whether a new segment's file takes `segment_bytes` at once.
    pub preallocate: bool,
    /// The largest size of a segment.
    pub segment_bytes: i32,
    /// The longest time that a segment's records may span.
    pub segment_ms: i64,
    /// Up to this much is taken off `segment_ms` at random, so that logs do not roll together.
    pub segment_jitter_ms: i64,
    /// The largest size of each of a segment's indexes.
    pub segment_index_bytes: i32,
    /// How many bytes of log lie between index entries.
    pub index_interval_bytes: i32,
    /// The largest batch that is accepted.
    pub max_message_bytes: i32,
    /// The codec that batches are stored in. `None` keeps the producer's.
    pub compression_type: Option<Compression>,
    /// Whether records carry the producer's time or the log's.
    pub message_timestamp_type: TimestampType,
    /// How far in the past a record's time may be.
    pub message_timestamp_before_max_ms: i64,
    /// How far in the future a record's time may be.
    pub message_timestamp_after_max_ms: i64,
    /// Kept for a broker. The log does not use it.
    pub min_insync_replicas: i32,
    /// Kept for a broker. The log does not use it.
    pub unclean_leader_election_enable: bool,
}

/// What makes a log smaller.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CleanupPolicy {
    /// Keep only the latest record of each key.
    pub compact: bool,
    /// Delete whole segments, by age and by size.
    pub delete: bool,
}

impl CleanupPolicy {
    /// Retention alone.
    pub const DELETE: Self = Self { compact: false, delete: true };
    /// Compaction alone.
    pub const COMPACT: Self = Self { compact: true, delete: false };
}

/// What [`LogConfig::set`] did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Applied {
    /// The setting has its new value.
    Set,
    /// The setting is from an older Kafka and has no effect. Tell the user so.
    Ignored,
}

/// A setting is unknown or has a value that it cannot take.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// There is no such topic setting.
    #[error("there is no topic setting called {0}")]
    Unknown(String),
    /// The value is not one that the setting takes.
    #[error("{name} cannot be {value:?}: expected {expected}")]
    Invalid {
        /// The setting.
        name: String,
        /// The value that was given.
        value: String,
        /// What would do.
        expected: String,
    },
}

impl ConfigError {
    pub(crate) fn invalid(name: &str, value: &str, expected: String) -> Self {
        Self::Invalid { name: name.into(), value: value.into(), expected }
    }
}

impl Default for LogConfig {
    fn default() -> Self {
        Self {
            retention_ms: -1,
            file_delete_delay_ms: 0,
            max_message_bytes: MAX_DECOMPRESSED_BYTES as i32,
            message_timestamp_after_max_ms: i64::MAX,
            ..Self::kafka()
        }
    }
}

impl LogConfig {
    /// Whether `flush.messages` or `flush.ms` can make an append wait for a sync.
    pub fn syncs_as_it_writes(&self) -> bool {
        self.flush_messages != i64::MAX || self.flush_ms != i64::MAX
    }

    /// The defaults of a Kafka topic, which delete records after a week.
    pub fn kafka() -> Self {
        Self {
            cleanup_policy: CleanupPolicy::DELETE,
            retention_ms: 7 * DAY_MS,
            retention_bytes: -1,
            delete_retention_ms: DAY_MS,
            file_delete_delay_ms: 60_000,
            min_cleanable_dirty_ratio: 0.5,
            min_compaction_lag_ms: 0,
            max_compaction_lag_ms: i64::MAX,
            flush_ms: i64::MAX,
            flush_messages: i64::MAX,
            preallocate: false,
            segment_bytes: 1 << 30,
            segment_ms: 7 * DAY_MS,
            segment_jitter_ms: 0,
            segment_index_bytes: 10 << 20,
            index_interval_bytes: 4096,
            max_message_bytes: 1_048_588,
            compression_type: None,
            message_timestamp_type: TimestampType::CreateTime,
            message_timestamp_before_max_ms: i64::MAX,
            message_timestamp_after_max_ms: HOUR_MS,
            min_insync_replicas: 1,
            unclean_leader_election_enable: false,
        }
    }

    /// Kafka's defaults, changed by the broker settings that `lookup` has a value for.
    ///
    /// It asks for each of [`Setting::broker_names`], and the first that has a value wins.
    pub fn from_broker_settings(
        mut lookup: impl FnMut(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let mut config = Self::kafka();
        for setting in Self::settings() {
            setting.take_broker_value(&mut config, &mut lookup)?;
        }
        config.validate()?;
        Ok(config)
    }

    /// Every topic setting, in order of name.
    pub fn settings() -> &'static [Setting] {
        settings::ALL
    }

    /// A setting's value, as Kafka would print it.
    pub fn get(&self, name: &str) -> Option<String> {
        Setting::named(name).map(|setting| setting.value_in(self))
    }

    /// Changes one setting, given as Kafka takes it. An error changes nothing.
    pub fn set(&mut self, name: &str, value: &str) -> Result<Applied, ConfigError> {
        let parse = |config: &mut Self, setting| {
            let setting = Setting::named(setting).ok_or(ConfigError::Unknown(name.into()))?;
            setting.parse(config, name, value).map(|()| Applied::Set)
        };
        match name {
            "message.format.version" | "message.downconversion.enable" => Ok(Applied::Ignored),
            "message.timestamp.difference.max.ms" => {
                parse(self, "message.timestamp.before.max.ms")?;
                parse(self, "message.timestamp.after.max.ms")
            }
            _ => parse(self, name),
        }
    }

    /// Checks each field's range, and that the fields agree with each other.
    pub fn validate(&self) -> Result<(), ConfigError> {
        Self::settings().iter().try_for_each(|setting| setting.check(self))?;
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms {
            let expected =
                format!("at most max.compaction.lag.ms ({})", self.max_compaction_lag_ms);
            let value = self.min_compaction_lag_ms.to_string();
            return Err(ConfigError::invalid("min.compaction.lag.ms", &value, expected));
        }
        Ok(())
    }

    pub(crate) fn max_segment_size(&self) -> u64 {
        self.segment_bytes.unsigned_abs().into()
    }

    /// How long a segment may stay active. Compaction leaves the active segment alone, so its
    /// deadline counts too.
    pub(crate) fn max_segment_ms(&self) -> i64 {
        match self.cleanup_policy.compact {
            true => self.segment_ms.min(self.max_compaction_lag_ms),
            false => self.segment_ms,
        }
    }
}

#[cfg(test)]
mod tests;
