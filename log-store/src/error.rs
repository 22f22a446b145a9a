//! What can go wrong.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{ConfigError, LogName, Offset, Rejection};

/// The result of an operation on a store or a log.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation on a store or a log failed.
///
/// Each message is complete, cause included, so printing it is enough.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log refused a batch, and nothing of it was written.
    #[error(transparent)]
    Rejected(#[from] Rejection),
    /// A setting is not valid.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The offset is below the log's start or above its end.
    #[error("offset {offset} is outside the log, which starts at {start} and ends at {end}")]
    OffsetOutOfRange {
        /// The offset that was asked for.
        offset: Offset,
        /// The lowest that would do.
        start: Offset,
        /// The highest that would do.
        end: Offset,
    },
    /// A batch from a leader does not follow what comes before it.
    #[error("a batch at offset {offset} cannot follow records that end at {end}")]
    OutOfOrder {
        /// The batch's first offset.
        offset: Offset,
        /// The lowest that would do.
        end: Offset,
    },
    /// The log has already seen a later leader.
    #[error("leader epoch {given} is over: the log has reached epoch {latest}")]
    StaleLeaderEpoch {
        /// The caller's epoch.
        given: i32,
        /// The log's.
        latest: i32,
    },
    /// The name cannot be that of a Kafka partition.
    #[error(
        "{0:?} cannot name a log: use up to 249 letters, digits, '.', '_' or '-', \
         and a partition number from 0"
    )]
    InvalidName(String),
    /// A log of this name exists.
    #[error("the log {0} already exists")]
    Exists(LogName),
    /// Another store has the directory open.
    #[error(
        "cannot open {0}: another process holds its lock; \
         stop that process or use another data directory"
    )]
    Locked(PathBuf),
    /// There is no room to write. Reads go on, and writes work again once there is.
    #[error("cannot write {0}: the disk is full; free some space")]
    DiskFull(PathBuf),
    /// A file operation failed.
    #[error("cannot {action} {path}: {cause}")]
    Io {
        /// What was being done.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },
    /// Bytes that had been synced are not what was written.
    #[error(
        "{file} is damaged at byte {position}: {reason}; \
         restore it from a copy, or run `amphour log repair`"
    )]
    Damaged {
        /// The damaged file.
        file: PathBuf,
        /// Where in it the first bad batch starts.
        position: u64,
        /// What is wrong there.
        reason: String,
    },
    /// The log serves nothing until [`Log::recover`](crate::Log::recover) succeeds.
    #[error("the log {log} is offline: {cause}")]
    Offline {
        /// The log.
        log: LogName,
        /// What took it offline.
        cause: Arc<Error>,
    },
    /// The log was cut back after these bytes were found. Fetch again.
    #[error("the log was truncated during the read")]
    Truncated,
    /// The log has been deleted.
    #[error("the log {0} has been deleted")]
    Deleted(LogName),
    /// The store has been closed.
    #[error("the store is closed")]
    Closed,
}

impl Error {
    pub(crate) fn io(action: &'static str, path: &Path, cause: io::Error) -> Self {
        match cause.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Self::DiskFull(path.into()),
            _ => Self::Io { action, path: path.into(), cause: Arc::new(cause) },
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == ErrorKind::NotFound)
    }

    /// Whether a file could not even be opened. A sync that fails so has lost nothing.
    pub(crate) fn is_out_of_descriptors(&self) -> bool {
        // `ErrorKind` has no name for these. Their numbers are the same on every Unix.
        const ENFILE: i32 = 23;
        const EMFILE: i32 = 24;
        matches!(self, Self::Io { cause, .. } if matches!(cause.raw_os_error(), Some(ENFILE | EMFILE)))
    }
}

/// Says what was being done when I/O failed.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Doing<T> for io::Result<T> {
    fn doing(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(action, path, cause))
    }
}

/// For a file that need not exist.
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Ok(found) => Ok(Some(found)),
        Err(error) if error.is_not_found() => Ok(None),
        Err(error) => Err(error),
    }
}

/// For work that is tried again later, or whose loss costs only time.
pub(crate) fn best_effort<T>(result: Result<T>) {
    match result {
        Ok(_) | Err(Error::Closed | Error::Deleted(_)) => {}
        Err(error) => tracing::warn!("{error}"),
    }
}
