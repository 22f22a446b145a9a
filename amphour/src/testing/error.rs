//! Why a test's call on its broker failed.

use std::io;
use std::time::Duration;

use bridge::worker::WorkerError;
use broker::{FaultError, Refusal, SettingError};

use crate::ServerError;

/// Why a [`TestBroker`](super::TestBroker) could not do what it was asked.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The broker did not start, or did not start again.
    #[error(transparent)]
    Server(#[from] ServerError),
    /// A broker setting is unknown, or has a bad value.
    #[error(transparent)]
    Setting(#[from] SettingError),
    /// The broker turned it down, as it would have from a client.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The fault could never take effect.
    #[error(transparent)]
    Fault(#[from] FaultError),
    /// There is no such topic or partition.
    #[error("there is no {0}")]
    NotFound(String),
    /// Only the broker writes to this topic.
    #[error("topic {0} is internal, and cannot be seeded")]
    InternalTopic(String),
    /// What was waited for did not happen.
    #[error("after {waited:?}, {state}")]
    TimedOut {
        /// How long the wait was.
        waited: Duration,
        /// How things stood.
        state: String,
    },
    /// The clock cannot go that far.
    #[error("the clock can be moved by at most 100 years in all")]
    TooFar,
    /// The connector's settings were refused.
    #[error(transparent)]
    Connector(#[from] WorkerError),
    /// The connector failed before it had subscribed.
    #[error("the connector failed: {0}")]
    ConnectorFailed(String),
    /// The AMPS simulator did not start.
    #[error(transparent)]
    Amps(#[from] amps_sim::Error),
    /// The operating system refused a thread, a descriptor or a directory.
    #[error("the broker lacks a thread, a descriptor or a temporary directory: {0}")]
    System(#[from] io::Error),
    /// A restart failed, or the broker is shutting down.
    #[error("the broker is not running; restart or reset it")]
    Down,
}

/// A test shows its error by `unwrap` or `?`, both of which use this.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

pub(super) type Result<T> = std::result::Result<T, Error>;
