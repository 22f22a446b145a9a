//! Why a worker refuses a call.

use crate::config::Problems;
use crate::sink::SinkError;
use crate::source::SourceError;

/// Why a call on a [`Worker`](super::Worker) failed. Unless it says otherwise, nothing changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkerError {
    /// No connector has this name.
    #[error("there is no connector named {0:?}")]
    NotFound(String),
    /// The connector has no task with this index.
    #[error("the connector {0:?} has no task {1}")]
    NoSuchTask(String, u32),
    /// A connector has this name already.
    #[error("there is a connector named {0:?} already")]
    Exists(String),
    /// The settings have errors, alone or beside those of another connector.
    #[error(transparent)]
    Invalid(#[from] Problems),
    /// Offsets cannot change under a connector that is running or paused.
    #[error("stop the connector {0:?} before changing its offsets")]
    NotStopped(String),
    /// The worker has as many connectors as it will take.
    #[error("there are {0} connectors already, which is the limit; delete one")]
    TooMany(usize),
    /// Offsets could not be read or changed.
    #[error(transparent)]
    Offsets(#[from] SourceError),
    /// A sink's offsets could not be read or changed.
    #[error(transparent)]
    SinkOffsets(#[from] SinkError),
    /// The offsets are a source's and the connector is a sink, or the other way round.
    #[error("the connector {0:?} has the other kind of offsets")]
    OtherDirection(String),
    /// The connectors that were made over REST could not be read or written.
    #[error("{0}")]
    Storage(String),
    /// The worker is shutting down.
    #[error("amphour is shutting down; try again once it is back")]
    ShuttingDown,
    /// Another node of the cluster kept changing connectors while this change was being checked.
    #[error("other nodes kept changing connectors, so {0:?} was not changed; try again")]
    Overtaken(String),
    /// The cluster's store, or the node that runs the connector, did not answer. The call may have
    /// had its effect.
    #[error("{0}")]
    Unavailable(String),
    /// The node that runs the connector has one of these errors.
    #[error("{message}")]
    OnOwner {
        /// Its text.
        message: String,
        /// Whether the fault lies in what was asked for.
        is_bad_request: bool,
    },
}

impl WorkerError {
    /// Whether the fault lies in what was asked for.
    pub fn is_bad_request(&self) -> bool {
        match self {
            Self::Offsets(cause) => cause.is_bad_request(),
            Self::SinkOffsets(cause) => cause.is_bad_request(),
            Self::OnOwner { is_bad_request, .. } => *is_bad_request,
            Self::Storage(_) | Self::ShuttingDown | Self::Overtaken(_) | Self::Unavailable(_) => {
                false
            }
            _ => true,
        }
    }
}
