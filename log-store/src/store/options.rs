//! Settings of a whole store.

use std::sync::Arc;

use platform::{Clock, FileSystem, OsFileSystem, SystemClock};

use crate::ConfigError;
use crate::config::parse_at_least;

/// When records count as committed, and so become visible to readers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Commit {
    /// Once written. A reader may see records that a power cut then takes back.
    #[default]
    OnWrite,
    /// Once synced.
    OnSync,
    /// When [`Log::advance_high_watermark`](crate::Log::advance_high_watermark) says so.
    Manual,
}

/// How to open a [`Store`](crate::Store). The intervals are Kafka's broker settings, with Kafka's
/// defaults, and matter only once [maintenance](crate::Store::start_maintenance) is running.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StoreOptions {
    /// Where the files are.
    pub fs: Arc<dyn FileSystem>,
    /// What the time is.
    pub clock: Arc<dyn Clock>,
    /// When records count as committed.
    pub commit: Commit,
    /// How many segment files to keep open. The default is a quarter of the process's limit.
    pub max_open_segments: Option<usize>,
    /// A checkpoint is due once this much has been appended, which bounds the work of recovery.
    pub checkpoint_bytes: u64,
    /// `log.flush.offset.checkpoint.interval.ms`: the longest time between checkpoints.
    pub checkpoint_interval_ms: i64,
    /// `log.initial.task.delay.ms`: the time until the first pass of retention.
    pub initial_task_delay_ms: i64,
    /// `log.retention.check.interval.ms`: the time between passes of retention.
    pub retention_check_interval_ms: i64,
    /// `log.cleaner.enable`: whether maintenance compacts.
    pub cleaner_enable: bool,
    /// `log.cleaner.backoff.ms`: the pause when no log is due for compaction.
    pub cleaner_backoff_ms: i64,
    /// `log.cleaner.dedupe.buffer.size`: the most memory that a compaction uses for keys.
    pub cleaner_dedupe_buffer_size: i64,
    /// `producer.id.expiration.ms`: how long a silent producer is remembered.
    pub producer_id_expiration_ms: i64,
    /// `producer.id.expiration.check.interval.ms`: the time between looks for such producers.
    pub producer_id_expiration_check_interval_ms: i64,
}

impl Default for StoreOptions {
    fn default() -> Self {
        Self {
            fs: Arc::new(OsFileSystem::new()),
            clock: Arc::new(SystemClock),
            commit: Commit::default(),
            max_open_segments: None,
            checkpoint_bytes: 512 << 20,
            checkpoint_interval_ms: 60_000,
            initial_task_delay_ms: 30_000,
            retention_check_interval_ms: 300_000,
            cleaner_enable: true,
            cleaner_backoff_ms: 15_000,
            cleaner_dedupe_buffer_size: 128 << 20,
            producer_id_expiration_ms: 86_400_000,
            producer_id_expiration_check_interval_ms: 600_000,
        }
    }
}

macro_rules! broker_settings {
    ($($name:literal => $field:ident from $least:literal,)*) => {
        impl StoreOptions {
            /// The name and value of each field that is a Kafka broker setting.
            pub fn broker_settings(&self) -> Vec<(&'static str, String)> {
                vec![$(($name, self.$field.to_string())),*]
            }

            /// Takes the [broker settings](Self::broker_settings) that `lookup` has a value for.
            pub fn apply_broker_settings(
                &mut self,
                mut lookup: impl FnMut(&str) -> Option<String>,
            ) -> Result<(), ConfigError> {
                $(if let Some(value) = lookup($name) {
                    self.$field = parse_at_least($name, &value, $least)?;
                })*
                Ok(())
            }
        }
    };
}

broker_settings! {
    "log.cleaner.backoff.ms" => cleaner_backoff_ms from 0,
    "log.cleaner.dedupe.buffer.size" => cleaner_dedupe_buffer_size from 1,
    "log.cleaner.enable" => cleaner_enable from false,
    "log.flush.offset.checkpoint.interval.ms" => checkpoint_interval_ms from 0,
    "log.initial.task.delay.ms" => initial_task_delay_ms from 0,
    "log.retention.check.interval.ms" => retention_check_interval_ms from 1,
    "producer.id.expiration.check.interval.ms" => producer_id_expiration_check_interval_ms from 1,
    "producer.id.expiration.ms" => producer_id_expiration_ms from 1,
}
