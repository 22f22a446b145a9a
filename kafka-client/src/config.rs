//! Settings.

use std::time::Duration;

use kafka_proto::Str;

/// The settings of a [`Client`](crate::Client) or of one [`Connection`](crate::Connection).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// The name that brokers see in each request.
    pub client_id: Option<Str>,
    /// How long to wait for a broker to accept a connection.
    pub connect_timeout: Duration,
    /// How long to wait for each answer, counted from the one before it.
    pub request_timeout: Duration,
    /// How many requests may await answers on one connection before the next has to wait.
    pub max_in_flight: usize,
    /// The largest answer that is accepted.
    pub max_response_bytes: usize,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            client_id: Some(Str::from_static("amphour")),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(60),
            max_in_flight: 256,
            max_response_bytes: 100 << 20,
        }
    }
}
