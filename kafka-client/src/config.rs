//! Settings.

use std::collections::BTreeSet;
use std::time::Duration;

use kafka_proto::Str;
use tokio::sync::watch;

use crate::Security;

/// The settings of a [`Client`](crate::Client) or of one [`Connection`](crate::Connection).
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Config {
    /// The name that brokers see in each request.
    pub client_id: Option<Str>,
    /// TLS and the login.
    pub security: Security,
    /// How long to wait for a broker to accept a connection, and to shake hands if there is TLS.
    pub connect_timeout: Duration,
    /// How long to wait for each answer, counted from the one before it.
    pub request_timeout: Duration,
    /// How many requests may await answers on one connection before the next has to wait.
    pub max_in_flight: usize,
    /// The largest answer that is accepted.
    pub max_response_bytes: usize,
    /// How long a call that retries goes on after its first failure.
    pub retry_timeout: Duration,
    /// How often it tries again within that time.
    pub max_retries: u32,
    /// The pause before the first retry. It doubles up to a second.
    pub retry_backoff: Duration,
    /// How soon a producer or a group notices that a topic has gained partitions.
    pub metadata_max_age: Duration,
    /// The `HOST:PORT` of brokers that are known by other means to have gone. Connections to them
    /// fail at once, where a broker that hangs would take a timeout.
    pub departed: Option<watch::Receiver<BTreeSet<String>>>,
}

impl Config {
    /// Waits until the broker at `address` has [departed](Self::departed).
    pub(crate) fn departure(&self, address: &Str) -> impl Future<Output = std::io::Error> + use<> {
        let (departed, address) = (self.departed.clone(), address.clone());
        async move {
            if let Some(mut departed) = departed
                && departed.wait_for(|all| all.contains(address.as_str())).await.is_ok()
            {
                return std::io::Error::other("the broker has left its cluster");
            }
            std::future::pending().await
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            client_id: Some(Str::from_static("amphour")),
            security: Security::default(),
            connect_timeout: Duration::from_secs(10),
            request_timeout: Duration::from_secs(60),
            max_in_flight: 256,
            max_response_bytes: 100 << 20,
            retry_timeout: Duration::from_secs(30),
            max_retries: u32::MAX,
            retry_backoff: Duration::from_millis(50),
            metadata_max_age: Duration::from_secs(5),
            departed: None,
        }
    }
}
