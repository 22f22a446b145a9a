//! TLS, in a build that has none: asking for it is an error.

use std::io;

use tokio::net::TcpStream;

use crate::{Lookup, SettingError, Stream};

/// The server's side of TLS.
#[derive(Debug, Clone)]
pub enum Acceptor {}

/// The client's side of TLS.
#[derive(Debug, Clone)]
pub enum Connector {}

fn absent() -> SettingError {
    SettingError::new("ssl.*", "this program was built without the tls feature")
}

impl Acceptor {
    /// Fails.
    pub fn from_settings(_: Lookup<'_>) -> Result<Self, SettingError> {
        Err(absent())
    }

    /// Whether every client must show a certificate.
    pub fn requires_certificate(&self) -> bool {
        match *self {}
    }

    /// Shakes hands with a client.
    pub async fn accept(&self, _: TcpStream) -> io::Result<Stream> {
        match *self {}
    }
}

impl Connector {
    /// Fails.
    pub fn from_settings(_: Lookup<'_>) -> Result<Self, SettingError> {
        Err(absent())
    }

    /// Shakes hands with a server.
    pub async fn connect(&self, _: &str, _: TcpStream) -> io::Result<Stream> {
        match *self {}
    }
}
