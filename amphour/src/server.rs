//! Starting and stopping the broker, the connectors and the HTTP port, in the right order.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bridge::config::{Checked, Providers};
use bridge::source::Context;
use bridge::worker::{Worker, WorkerError};
use broker::{Address, Broker, Listener, OpenError};
use tokio::net::{TcpListener, TcpSocket};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use crate::connector_store::{self, ConnectorStore};
use crate::local_partitions::LocalPartitions;

/// Room for every client to reconnect at once after a restart. The kernel may allow less.
const BACKLOG: u32 = 4096;

/// What a [`Server`] is started with.
#[non_exhaustive]
pub struct ServerConfig {
    /// The data directory, the durability and Kafka's broker settings.
    pub broker: broker::Config,
    /// Where Kafka clients connect. Port 0 picks a free one.
    pub listen: Address,
    /// What clients are told to connect to. Without it, each is told the address that it reached.
    pub advertise: Option<Address>,
    /// Where the Connect REST API is served, if anywhere.
    #[cfg(feature = "http")]
    pub http: Option<Address>,
    /// Connectors to run, beside those that were made over REST.
    pub connectors: Vec<Checked>,
    /// The placeholders that connectors made over REST may use.
    pub providers: Providers,
}

impl ServerConfig {
    /// A broker on a free loopback port, with no connectors and no HTTP.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            broker: broker::Config::new(data_dir),
            listen: SocketAddr::from(([127, 0, 0, 1], 0)).into(),
            advertise: None,
            #[cfg(feature = "http")]
            http: None,
            connectors: Vec::new(),
            providers: Providers::default(),
        }
    }
}

/// Why a [`Server`] could not start, or could not stop cleanly.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ServerError {
    /// A port cannot be listened on.
    #[error("cannot listen on {address}: {}", explain(cause, flag))]
    Listen {
        /// The address that was asked for.
        address: Address,
        /// The command-line flag that chooses it.
        flag: &'static str,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The data directory cannot be opened.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// The connectors cannot be started.
    #[error(transparent)]
    Connectors(#[from] WorkerError),
    /// The last sync failed. The next start recovers as after a crash.
    #[error("the stop was not clean: {0}")]
    Close(log_store::Error),
}

fn explain(cause: &io::Error, flag: &str) -> String {
    let fix = format!("choose another with {flag} HOST:PORT");
    match cause.kind() {
        ErrorKind::AddrInUse => {
            format!("the port is in use; stop the process that has it, or {fix}")
        }
        ErrorKind::AddrNotAvailable => format!("this machine has no such address; {fix}"),
        _ => format!("{cause}; {fix}"),
    }
}

/// A running broker and its connectors.
///
/// End it with [`shutdown`](Self::shutdown). Dropping it only closes the ports.
pub struct Server {
    broker: Arc<Broker>,
    worker: Worker,
    kafka_address: SocketAddr,
    http_address: Option<SocketAddr>,
    ports: TaskTracker,
    close_ports: DropGuard,
}

impl Server {
    /// Recovers the data directory and starts serving. When it returns, requests will succeed.
    pub async fn start(config: ServerConfig) -> Result<Self, ServerError> {
        // The ports come first, so that a start that cannot work leaves the disk alone.
        let (kafka, kafka_address) = listen(&config.listen, "--listen").await?;
        #[cfg(feature = "http")]
        let (http, http_address) = match &config.http {
            Some(address) => Some(listen(address, "--http").await?).unzip(),
            None => (None, None),
        };
        #[cfg(not(feature = "http"))]
        let http_address = None;

        let opening = tokio::task::spawn_blocking(|| Broker::open(config.broker));
        let broker =
            opening.await.unwrap_or_else(|task| std::panic::resume_unwind(task.into_panic()))?;

        // The connectors read records that retention could remove, so they start before `serve`.
        let broker::Config { data_dir, fs, clock, .. } = broker.config();
        let partitions = Arc::new(LocalPartitions::new(Arc::clone(&broker)));
        let context = Context::new(partitions, Arc::clone(fs), Arc::clone(clock));
        let store = Arc::new(ConnectorStore::new(Arc::clone(&broker)));
        let mut environment = connector_store::environment(data_dir);
        environment.providers = config.providers;
        let worker = Worker::start(context, store, environment, config.connectors).await?;

        let (ports, closing) = (TaskTracker::new(), CancellationToken::new());
        let listener = Listener::new(kafka, config.advertise);
        ports.spawn(broker.serve(listener, closing.clone().cancelled_owned())?);
        #[cfg(feature = "http")]
        if let Some(http) = http {
            ports.spawn(crate::http::serve(http, broker.clone(), worker.clone(), closing.clone()));
        }
        ports.close();
        let close_ports = closing.drop_guard();
        Ok(Self { broker, worker, kafka_address, http_address, ports, close_ports })
    }

    /// The Kafka port, as it was bound.
    pub fn kafka_address(&self) -> SocketAddr {
        self.kafka_address
    }

    /// The HTTP port, as it was bound.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.http_address
    }

    /// The topics, for use without a socket.
    pub fn broker(&self) -> &Arc<Broker> {
        &self.broker
    }

    /// The connectors.
    pub fn worker(&self) -> &Worker {
        &self.worker
    }

    /// Checkpoints the connectors, answers the requests in progress, and syncs everything.
    pub async fn shutdown(self) -> Result<(), ServerError> {
        self.worker.shutdown().await;
        drop(self.close_ports);
        self.ports.wait().await;
        self.broker.close().await.map_err(ServerError::Close)
    }
}

async fn listen(
    address: &Address,
    flag: &'static str,
) -> Result<(TcpListener, SocketAddr), ServerError> {
    let bound = async {
        let found = tokio::net::lookup_host((address.host.as_str(), address.port)).await?;
        let found = found.min_by_key(SocketAddr::is_ipv6).ok_or(ErrorKind::AddrNotAvailable)?;
        let socket = if found.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        // A restart must not wait for its predecessor's connections to time out.
        socket.set_reuseaddr(true)?;
        socket.bind(found)?;
        let listener = socket.listen(BACKLOG)?;
        listener.local_addr().map(|bound| (listener, bound))
    };
    bound.await.map_err(|cause| ServerError::Listen { address: address.clone(), flag, cause })
}
