//! What can go wrong.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use kafka_proto::record::BatchError;
use kafka_proto::{ApiKey, DecodeError, EncodeError, ErrorCode, Str};

use crate::TopicPartition;

/// The result of talking to a broker.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed. It can be cloned, since one broken connection fails many requests.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No connection could be made.
    #[error("cannot connect to {address}: {cause}; check that a Kafka broker listens there")]
    Connect {
        /// The broker.
        address: Str,
        /// What the operating system said.
        cause: Arc<io::Error>,
    },
    /// One side does not trust the other, or they have no way of speaking TLS in common.
    #[error("cannot connect to {address}: {cause}; check security.protocol and the ssl.* settings")]
    Tls {
        /// The broker.
        address: Str,
        /// What went wrong.
        cause: Arc<io::Error>,
    },
    /// The broker will not let us in.
    #[error("cannot log in to {address} {reason}")]
    Login {
        /// The broker.
        address: Str,
        /// As whom, and why not.
        reason: String,
    },
    /// The connection ended. Requests in flight may or may not have taken effect.
    #[error("lost the connection to {address}: {cause}")]
    Disconnected {
        /// The broker.
        address: Str,
        /// How it ended.
        cause: Arc<io::Error>,
    },
    /// The broker went silent, so the connection was closed.
    #[error("{address} did not answer within {after:?}")]
    TimedOut {
        /// The broker.
        address: Str,
        /// The [`Config::request_timeout`](crate::Config::request_timeout).
        after: Duration,
    },
    /// The broker has no version of the API that this client also has.
    #[error("the broker supports no version of {0} that this client can speak")]
    Unsupported(ApiKey),
    /// The broker answered with an error code.
    #[error("{subject}: {code}{}", explain(*code, message.as_deref()))]
    Refused {
        /// What was being done, such as `cannot fetch from orders-0`.
        subject: String,
        /// The broker's code.
        code: ErrorCode,
        /// The broker's explanation, if it gave one.
        message: Option<Str>,
    },
    /// Another topic has taken the name of the one that was being read, so offsets start over.
    #[error("{0} has been deleted and created again")]
    Replaced(TopicPartition),
    /// The answer does not belong to the request.
    #[error("the broker's answer {0}")]
    Unexpected(&'static str),
    /// The request cannot be put on the wire.
    #[error("cannot encode the request: {0}")]
    Encode(#[from] EncodeError),
    /// The answer cannot be read.
    #[error("cannot read the broker's answer: {0}")]
    Decode(#[from] DecodeError),
    /// A fetched batch is damaged.
    #[error("cannot read a fetched batch: {0}")]
    Batch(#[from] BatchError),
    /// Records cannot be made into a batch.
    #[error("cannot build a batch: {0}")]
    Build(BatchError),
}

/// Where access is denied, Kafka says nothing more than the code does, or quotes the whole request.
fn explain(code: ErrorCode, message: Option<&str>) -> String {
    let resource = match code {
        ErrorCode::TOPIC_AUTHORIZATION_FAILED => "topic",
        ErrorCode::GROUP_AUTHORIZATION_FAILED => "group",
        ErrorCode::CLUSTER_AUTHORIZATION_FAILED => "cluster",
        ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED => "transactional id",
        _ => return message.map(|message| format!(" ({message})")).unwrap_or_default(),
    };
    format!(" (the ACLs of the {resource} do not allow this user to do that)")
}

impl Error {
    pub(crate) const MISCOUNTED: Self =
        Self::Unexpected("does not have one entry for each that was asked for");

    /// Turns an error code from a response into [`Error::Refused`].
    pub fn check(
        code: ErrorCode,
        message: Option<Str>,
        subject: impl FnOnce() -> String,
    ) -> Result<()> {
        let message = message.filter(|message| !message.is_empty());
        code.into_result().map_err(|code| Self::Refused { subject: subject(), code, message })
    }

    /// The error code, if the broker answered with one.
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the same call may succeed later.
    pub fn is_retriable(&self) -> bool {
        match self {
            Self::Connect { .. } | Self::Disconnected { .. } | Self::TimedOut { .. } => true,
            Self::Refused { code, .. } => code.is_retriable(),
            _ => false,
        }
    }
}
