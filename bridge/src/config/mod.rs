//! Connector settings, from a file or a REST call to a checked [`ConnectorConfig`].
//!
//! [`Settings`] are the keys and values as written. [`Settings::check`] resolves their
//! placeholders and reads them by [`SOURCE_KEYS`] or [`SINK_KEYS`], and gives either a [`Checked`]
//! connector or all of its [`Problems`] at once. The keys and defaults are those of 60East's Kafka
//! Connect connector, so that its files work unchanged.

mod check;
mod conflict;
mod connector;
mod file;
mod keys;
mod placeholder;
mod problem;
mod reader;
mod router;
mod secrets;
mod settings;
mod sink;
mod source;
mod tls;

pub use check::{CheckTopicSetting, Checked, Environment};
pub use conflict::{FilesError, check_files};
pub use connector::{ConnectorConfig, Direction};
pub use file::MAX_FILE_BYTES;
pub use keys::{
    Absent, CONVERTER_CLASSES, Key, Kind, ROUTER_CLASS, ROUTER_KEYS, SINK_CLASS, SINK_KEYS,
    SOURCE_CLASS, SOURCE_KEYS, names_class,
};
pub use placeholder::{Providers, ProvidersError};
pub use problem::{Problem, Problems};
pub use router::RegexRouter;
pub use settings::{Settings, TargetState};
pub use sink::{SinkConfig, Topics};
pub use source::{
    BookmarkConfig, BookmarkLog, BookmarkStore, EventHeader, OnError, QueueConfig, RecordKey,
    RecordTimestamp, SourceConfig, StartBookmark, SubscribeCommand, Subscription, TopicCreation,
};
pub use tls::Tls;

#[cfg(test)]
mod tests;
