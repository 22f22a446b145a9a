//! What can go wrong in using a simulator.

use std::io;
use std::net::SocketAddr;

/// Why a simulator could not start, or could not do as asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration is wrong.
    #[error("{0}")]
    Config(String),
    /// The address could not be bound.
    #[error(
        "cannot listen on {address}: {cause}; stop what is using it, or choose another address (port 0 picks a free one)"
    )]
    Listen {
        /// The address.
        address: SocketAddr,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The simulator's thread could not be started.
    #[error("cannot start the simulator's thread: {0}")]
    Thread(io::Error),
    /// A command was refused, as it would have been over the wire.
    #[error("topic {topic:?}: {reason}")]
    Refused {
        /// The topic that it named.
        topic: String,
        /// What the ack would have said.
        reason: &'static str,
    },
}
