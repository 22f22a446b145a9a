//! Why the broker ends a connection.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use kafka_proto::{ApiKey, DecodeError, EncodeError};

use super::login::Denial;
use crate::Refusal;
use crate::metrics::Metrics;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Hangup {
    #[error(transparent)]
    Socket(#[from] io::Error),
    #[error(transparent)]
    Tls(io::Error),
    #[error("its certificate's subject, {0}, matches none of ssl.principal.mapping.rules")]
    Unmapped(String),
    #[error(transparent)]
    Denied(#[from] Denial),
    #[error("it had not logged in after {0:?} (socket.connection.setup.timeout.ms)")]
    SlowSetup(Duration),
    #[error("{0}; is it a Kafka client, and is its security.protocol that of the listener?")]
    Malformed(DecodeError),
    #[error(
        "it announced a request of {bytes} bytes, and the limit is {most} (socket.request.max.bytes, or before a login sasl.server.max.receive.size)"
    )]
    TooLarge { bytes: i32, most: usize },
    #[error(
        "there was no room for {bytes} bytes of its request or reply (queued.max.request.bytes)"
    )]
    NoMemory { bytes: usize },
    #[error(
        "it held memory and made no progress, while others needed some (queued.max.request.bytes)"
    )]
    Stalled,
    #[error("{0} requests are not supported")]
    Unsupported(ApiKey),
    #[error("its reply cannot be encoded: {0}")]
    Unencodable(#[from] EncodeError),
    #[error("a batch sent with acks=0 was refused, and there is no other way to say so: {0}")]
    SilentRefusal(Refusal),
    #[error("a test's fault asks for it")]
    Injected,
}

impl From<DecodeError> for Hangup {
    fn from(error: DecodeError) -> Self {
        match error {
            // These are the first bytes of TLS.
            DecodeError::FrameLength { len, .. } if len >> 16 == 0x1603 => Self::Malformed(error),
            DecodeError::FrameLength { len: bytes @ 0.., max } => {
                Self::TooLarge { bytes, most: max }
            }
            _ => Self::Malformed(error),
        }
    }
}

impl Hangup {
    /// Counts and logs it. What a port scan could cause is no warning, unless the peer has shown
    /// itself to be a Kafka client.
    pub(super) fn report(&self, peer: SocketAddr, is_kafka_client: bool, metrics: &Metrics) {
        let is_warning = match self {
            Self::Socket(error) => {
                return tracing::debug!("lost the connection from {peer}: {error}");
            }
            Self::Injected => return tracing::debug!("hung up on {peer}: {self}"),
            Self::Tls(_) | Self::Unmapped(_) | Self::Denied(_) => {
                metrics.login_failed();
                true
            }
            Self::NoMemory { .. } | Self::Stalled => true,
            _ => is_kafka_client,
        };
        metrics.hung_up();
        match is_warning {
            true => tracing::warn!("closed the connection from {peer}: {self}"),
            false => tracing::debug!("closed the connection from {peer}: {self}"),
        }
    }
}
