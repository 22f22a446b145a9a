//! Why a broker cannot start, and why it turns a request down.

use std::fmt::Display;
use std::path::PathBuf;

use kafka_proto::{ErrorCode, Str};
use log_store::Rejection;

/// Why [`Broker::open`](crate::Broker::open) failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum OpenError {
    /// The data directory is locked or cannot be used.
    #[error(transparent)]
    Store(#[from] log_store::Error),
    /// One of the broker's own files cannot be read or written, or does not fit the settings.
    #[error("{}: {reason}", path.display())]
    File {
        /// The file or directory.
        path: PathBuf,
        /// What is wrong, and what to do.
        reason: String,
    },
    /// The node cannot join its cluster. The text says why, and what to do.
    #[error("{0}")]
    Cluster(String),
}

impl OpenError {
    pub(crate) fn file(path: impl Into<PathBuf>, reason: impl Display) -> Self {
        Self::File { path: path.into(), reason: reason.to_string() }
    }
}

/// A request that was turned down, with the code that Kafka gives in that case.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    code: ErrorCode,
    message: Box<str>,
    /// The records at fault, counted from the start of their batch, and what is wrong with each.
    pub(crate) records: Box<[(i32, Str)]>,
}

impl Refusal {
    /// Messages quote what clients sent, and must still fit a reply.
    const MAX_MESSAGE_BYTES: usize = 2000;

    pub(crate) fn new(code: ErrorCode, message: impl Display) -> Self {
        let message = message.to_string();
        let clipped = &message[..message.floor_char_boundary(Self::MAX_MESSAGE_BYTES)];
        Self { code, message: clipped.into(), records: Box::default() }
    }

    /// What a client is told.
    pub fn code(&self) -> ErrorCode {
        self.code
    }

    /// The `error_message` field of a reply.
    pub(crate) fn message(&self) -> Option<Str> {
        Some(Str::from(&*self.message))
    }
}

impl From<ErrorCode> for Refusal {
    fn from(code: ErrorCode) -> Self {
        Self::new(code, code)
    }
}

/// Returns a [`Refusal`] with the named code and a formatted message.
macro_rules! refuse {
    ($code:ident, $($message:tt)+) => {
        return Err($crate::Refusal::new(kafka_proto::ErrorCode::$code, format_args!($($message)+)))
    };
}
pub(crate) use refuse;

impl From<Rejection> for Refusal {
    fn from(rejection: Rejection) -> Self {
        let faults = match &rejection {
            Rejection::Several(faults) => faults,
            one => std::slice::from_ref(one),
        };
        let bad_time = faults.iter().any(|fault| matches!(fault, Rejection::Timestamp { .. }));
        let code = match rejection {
            _ if bad_time => ErrorCode::INVALID_TIMESTAMP,
            Rejection::Corrupt(_) => ErrorCode::CORRUPT_MESSAGE,
            Rejection::UnsupportedCompression(_) => ErrorCode::UNSUPPORTED_COMPRESSION_TYPE,
            Rejection::TooLarge { .. } | Rejection::UnpacksTooLarge { .. } => {
                ErrorCode::MESSAGE_TOO_LARGE
            }
            Rejection::LargerThanSegment { .. } => ErrorCode::RECORD_LIST_TOO_LARGE,
            Rejection::OutOfOrderSequence { .. } => ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER,
            Rejection::StaleProducerEpoch { .. } => ErrorCode::INVALID_PRODUCER_EPOCH,
            Rejection::StaleCoordinatorEpoch { .. } => ErrorCode::TRANSACTION_COORDINATOR_FENCED,
            Rejection::TransactionOpen { .. } => ErrorCode::INVALID_TXN_STATE,
            _ => ErrorCode::INVALID_RECORD,
        };
        let records = faults.iter().filter_map(|fault| match *fault {
            Rejection::Invalid { record: Some(record), .. }
            | Rejection::Timestamp { record, .. } => Some((record, fault.to_string().into())),
            _ => None,
        });
        Self { records: records.collect(), ..Self::new(code, rejection) }
    }
}

impl From<log_store::ConfigError> for Refusal {
    fn from(error: log_store::ConfigError) -> Self {
        Self::new(ErrorCode::INVALID_CONFIG, error)
    }
}

impl From<log_store::Error> for Refusal {
    fn from(error: log_store::Error) -> Self {
        use log_store::Error;
        let code = match error {
            Error::Rejected(rejection) => return rejection.into(),
            Error::Config(error) => return error.into(),
            Error::OffsetOutOfRange { .. } => ErrorCode::OFFSET_OUT_OF_RANGE,
            Error::InvalidName(_) => ErrorCode::INVALID_TOPIC_EXCEPTION,
            Error::Exists(_) => ErrorCode::TOPIC_ALREADY_EXISTS,
            Error::Deleted(_) => ErrorCode::UNKNOWN_TOPIC_OR_PARTITION,
            Error::StaleLeaderEpoch { .. } | Error::Truncated | Error::Closed => {
                ErrorCode::NOT_LEADER_OR_FOLLOWER
            }
            _ => ErrorCode::KAFKA_STORAGE_ERROR,
        };
        Self::new(code, error)
    }
}
