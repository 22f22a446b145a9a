//! Logging in: SASL PLAIN (RFC 4616) and SCRAM (RFC 5802), both sides, with no I/O.

mod client;
mod jaas;
mod scram;
mod server;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

pub use self::client::{Attempt, Login};
pub use self::jaas::Jaas;
#[cfg(feature = "tls")]
pub(crate) use self::scram::decode as decode_base64;
pub use self::scram::{Credential, Hash, SaltedPassword};
pub use self::server::{Gate, Step, Users};
use crate::settings::choose;

/// A way to log in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mechanism {
    /// The password itself is sent, so it needs TLS around it.
    Plain,
    /// Each side proves that it knows the password.
    Scram(Hash),
}

impl Mechanism {
    /// All that we speak.
    pub const ALL: [Self; 3] = [Self::Plain, Self::Scram(Hash::Sha256), Self::Scram(Hash::Sha512)];

    /// Its name in settings and on the wire.
    pub fn name(self) -> &'static str {
        match self {
            Self::Plain => "PLAIN",
            Self::Scram(Hash::Sha256) => "SCRAM-SHA-256",
            Self::Scram(Hash::Sha512) => "SCRAM-SHA-512",
        }
    }
}

impl fmt::Display for Mechanism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Mechanism {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        choose(text, &Self::ALL.map(|mechanism| (mechanism.name(), mechanism)))
    }
}

/// Why a login failed. It quotes nothing that the peer sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The user is unknown, or the password is wrong.
    #[error("invalid username or password")]
    Credentials,
    /// The client asked to act as somebody else.
    #[error("the authorization id differs from the username")]
    OtherUser,
    /// The server could not prove that it knows the password.
    #[error("the server does not know the password, so it may be an impostor")]
    Impostor,
    /// A message is not what the mechanism lays down.
    #[error("a malformed SASL message: {0}")]
    Malformed(&'static str),
}
