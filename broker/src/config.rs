//! What a broker is started with.

use std::fmt;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use platform::{Clock, FileSystem, OsFileSystem, SystemClock};

use crate::{Interceptor, Settings};

/// What a [`Broker`](crate::Broker) is opened with.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// Where the partitions live. It is made if it is missing.
    pub data_dir: PathBuf,
    /// When a record counts as committed.
    pub durability: Durability,
    /// Kafka's broker settings.
    pub settings: Settings,
    /// Whether to keep 1 MiB of the disk back, so that topics and records can still be deleted and
    /// settings changed when the rest is full.
    pub reserve_room: bool,
    /// The file layer.
    pub fs: Arc<dyn FileSystem>,
    /// The source of record times and of ages.
    pub clock: Arc<dyn Clock>,
    /// For tests: it logs each request, and can make it fail.
    pub interceptor: Option<Arc<Interceptor>>,
    /// The most single-threaded runtimes to start for connections. With one for each core a request
    /// costs least. With none, the default, connections are tasks of the caller's runtime.
    pub lanes: usize,
}

impl Config {
    /// The defaults, on the real disk and the real clock.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: data_dir.into(),
            durability: Durability::Disk,
            settings: Settings::default(),
            reserve_room: false,
            fs: Arc::new(OsFileSystem::new()),
            clock: Arc::new(SystemClock),
            interceptor: None,
            lanes: 0,
        }
    }
}

/// When a record counts as committed. Only then is it acknowledged, or shown to a consumer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Once it is synced to disk, so it survives a power cut.
    Disk,
    /// Once the operating system has it, so it survives the process. This is Kafka's default.
    Os,
}

/// A host and a port, as clients are told to connect to them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The TCP port.
    pub port: u16,
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        // A listener on [::] sees IPv4 clients at ::ffff:a.b.c.d, which they could not dial.
        Self { host: address.ip().to_canonical().to_string(), port: address.port() }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

impl FromStr for Address {
    type Err = ParseAddressError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(ParseAddressError)?;
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(ipv6) => ipv6,
            None if host.contains([':', '/']) => return Err(ParseAddressError),
            None => host,
        };
        if !(1..=255).contains(&host.len()) {
            return Err(ParseAddressError);
        }
        Ok(Self { host: host.into(), port: port.parse().map_err(|_| ParseAddressError)? })
    }
}

/// The text is not `HOST:PORT`.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected HOST:PORT, such as 127.0.0.1:9092 or [::1]:9092")]
#[non_exhaustive]
pub struct ParseAddressError;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_print_as_they_are_written() {
        for text in ["kafka.internal:9092", "10.0.0.1:0", "[::1]:19092"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn an_address_needs_one_host_and_one_port() {
        for text in ["9092", ":9092", "host", "host:65536", "::1:9092", "PLAINTEXT://host:9092"] {
            assert_eq!(text.parse::<Address>(), Err(ParseAddressError), "{text}");
        }
    }
}
