//! Kafka's four security protocols.

use std::fmt;
use std::str::FromStr;

use crate::settings::choose;

/// Whether a Kafka connection is encrypted, and whether it starts with a login.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Protocol {
    /// Neither.
    #[default]
    Plaintext,
    /// TLS, where a client certificate can stand for a login.
    Ssl,
    /// A login, in the clear.
    SaslPlaintext,
    /// A login inside TLS.
    SaslSsl,
}

impl Protocol {
    /// Whether the connection is encrypted.
    pub fn has_tls(self) -> bool {
        matches!(self, Self::Ssl | Self::SaslSsl)
    }

    /// Whether the connection starts with a login.
    pub fn has_sasl(self) -> bool {
        matches!(self, Self::SaslPlaintext | Self::SaslSsl)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Plaintext => "PLAINTEXT",
            Self::Ssl => "SSL",
            Self::SaslPlaintext => "SASL_PLAINTEXT",
            Self::SaslSsl => "SASL_SSL",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl FromStr for Protocol {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let all = [Self::Plaintext, Self::Ssl, Self::SaslPlaintext, Self::SaslSsl];
        choose(text, &all.map(|protocol| (protocol.name(), protocol)))
    }
}
