//! A connector of either kind.

use amps_proto::Uri;
use serde::Serialize;

use super::keys::{self, Key};
use super::{SinkConfig, SourceConfig};

/// Which way a connector's messages flow.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// From AMPS into partitions.
    Source,
    /// From partitions to AMPS.
    Sink,
}

impl Direction {
    /// That of the connectors of this class, if it is built in.
    pub fn of_class(given: &str) -> Option<Self> {
        [Self::Source, Self::Sink]
            .into_iter()
            .find(|it| keys::names_class(given.trim(), it.class()))
    }

    /// The class name that connector files give.
    pub fn class(self) -> &'static str {
        match self {
            Self::Source => keys::SOURCE_CLASS,
            Self::Sink => keys::SINK_CLASS,
        }
    }

    /// The keys that its connectors take.
    pub fn keys(self) -> &'static [&'static Key] {
        match self {
            Self::Source => keys::SOURCE_KEYS,
            Self::Sink => keys::SINK_KEYS,
        }
    }
}

/// What a connector's settings mean.
#[derive(Debug, Clone)]
pub enum ConnectorConfig {
    /// Those of a source.
    Source(Box<SourceConfig>),
    /// Those of a sink.
    Sink(Box<SinkConfig>),
}

impl ConnectorConfig {
    /// Which of the two it is.
    pub fn direction(&self) -> Direction {
        match self {
            Self::Source(_) => Direction::Source,
            Self::Sink(_) => Direction::Sink,
        }
    }

    /// The settings, if they are a source's.
    pub fn source(&self) -> Option<&SourceConfig> {
        if let Self::Source(config) = self { Some(config) } else { None }
    }

    /// The settings, if they are a sink's.
    pub fn sink(&self) -> Option<&SinkConfig> {
        if let Self::Sink(config) = self { Some(config) } else { None }
    }

    /// `clientName` and `uri`.
    pub(super) fn logon(&self) -> (&str, &[Uri]) {
        match self {
            Self::Source(config) => (&config.client_name, &config.uris),
            Self::Sink(config) => (&config.client_name, &config.uris),
        }
    }
}
