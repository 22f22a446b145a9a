//! Connectors without a broker of their own: what `amphour bridge` runs.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bridge::config::{Checked, Providers};
use bridge::source::Context;
use bridge::worker::{Store, StoreReply, Worker};
use bytes::Bytes;
use kafka_client::{Backoff, Client};
use platform::{OsFileSystem, SystemClock};

use crate::ports::Ports;
use crate::remote_partitions::{Expiry, RemotePartitions};
use crate::{ServerError, connector_store};

/// What a [`Bridge`] is started with.
#[derive(Clone)]
#[non_exhaustive]
pub struct BridgeConfig {
    /// Any of the cluster's brokers, as `HOST:PORT[,HOST:PORT...]`.
    pub bootstrap: String,
    /// TLS, the login and the timeouts. A task that has retried a call for `retry_timeout`
    /// recovers, as from a crash.
    pub client: kafka_client::Config,
    /// The cluster's `transactional.id.expiration.ms`. A shorter one that it reports wins.
    pub transactional_id_expiry: Duration,
    /// The cluster's `producer.id.expiration.ms`. A shorter one that it reports wins.
    pub producer_id_expiry: Duration,
    /// A relative `bookmarkLog` lies under this. Nothing else is kept on this machine.
    pub data_dir: PathBuf,
    /// Where the status, the metrics and the Connect REST API are served, if anywhere.
    #[cfg(feature = "http")]
    pub http: Option<crate::Address>,
    /// Who may use the HTTP port, and whether it speaks TLS.
    #[cfg(feature = "http")]
    pub http_settings: crate::HttpSettings,
    /// The connectors to run.
    pub connectors: Vec<Checked>,
    /// The placeholders that a change over REST may use.
    pub providers: Providers,
}

impl BridgeConfig {
    /// A bridge into this cluster in plain text, with no connectors and no HTTP.
    pub fn new(bootstrap: impl Into<String>, data_dir: impl Into<PathBuf>) -> Self {
        let (mut client, expiry) = (kafka_client::Config::default(), Expiry::default());
        client.client_id = Some("amphour-bridge".into());
        client.request_timeout = Duration::from_secs(30);
        client.retry_timeout = Duration::from_secs(120);
        client.retry_backoff = Duration::from_millis(20);
        Self {
            bootstrap: bootstrap.into(),
            client,
            transactional_id_expiry: expiry.transactional_id,
            producer_id_expiry: expiry.producer_id,
            data_dir: data_dir.into(),
            #[cfg(feature = "http")]
            http: None,
            #[cfg(feature = "http")]
            http_settings: crate::HttpSettings::default(),
            connectors: Vec::new(),
            providers: Providers::default(),
        }
    }
}

/// Connectors that run against a Kafka cluster, and keep their positions there.
///
/// End it with [`shutdown`](Self::shutdown).
pub struct Bridge {
    worker: Worker,
    ports: Ports,
}

impl Bridge {
    /// Waits for as long as it takes to reach the cluster, and starts the connectors. Each takes
    /// over from any other instance that runs one of its name.
    pub async fn start(config: BridgeConfig) -> Result<Self, ServerError> {
        let ports = Ports::bind_for_bridge(&config).await?;
        let (client, cluster_id) = reach(&config).await.map_err(ServerError::Cluster)?;
        let expiry = Expiry {
            transactional_id: config.transactional_id_expiry,
            producer_id: config.producer_id_expiry,
        };
        let partitions = Arc::new(RemotePartitions::new(client, expiry));
        let context =
            Context::new(partitions, Arc::new(OsFileSystem::default()), Arc::new(SystemClock));
        let mut environment = connector_store::environment(&config.data_dir);
        // Which settings a topic can have is for the cluster to say.
        environment.check_topic_setting = None;
        environment.providers = config.providers;
        let worker =
            Worker::start(context, Arc::new(OnlyFiles), environment, config.connectors).await?;
        ports.show_bridge(&worker, &cluster_id);
        Ok(Self { worker, ports })
    }

    /// The HTTP port, as it was bound.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.ports.http_address()
    }

    /// The same with its scheme, as in `https://127.0.0.1:8083`.
    pub fn http_url(&self) -> Option<String> {
        self.ports.http_url()
    }

    /// The connectors.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// Commits what the connectors have read, and stores their positions.
    pub async fn shutdown(self) {
        self.ports.show_phase("stopping");
        self.worker.shutdown().await;
        self.ports.close().await;
    }
}

/// A client, and its cluster's id. A cluster that is down is waited for, and one that refuses us is not.
async fn reach(config: &BridgeConfig) -> kafka_client::Result<(Client, String)> {
    let mut patient = config.client.clone();
    (patient.retry_timeout, patient.max_retries) = (Duration::MAX, u32::MAX);
    let mut backoff = Backoff::new(&patient);
    loop {
        let attempt = async {
            let client = Client::connect_with(&config.bootstrap, config.client.clone()).await?;
            client.check_admission().await?;
            let id = client.metadata(Some(&[])).await?.cluster_id.unwrap_or_default();
            Ok((client, id.to_string()))
        };
        match attempt.await {
            Ok(reached) => return Ok(reached),
            Err(error) => backoff.wait_after(error).await?,
        }
    }
}

/// A replacement on another machine would know nothing of a connector that was kept here.
struct OnlyFiles;

impl Store for OnlyFiles {
    fn load(&self) -> StoreReply<'_, Vec<(String, Bytes)>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn save<'a>(&'a self, _: &'a str, _: Option<Bytes>) -> StoreReply<'a, ()> {
        Box::pin(async { Err("amphour bridge runs only the connectors of its files".to_owned()) })
    }
}
