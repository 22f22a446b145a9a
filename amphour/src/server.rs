//! The server as an embedder sees it: what it is started with, and how it ends.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use bridge::config::{Checked, Providers};
use bridge::worker::{Worker, WorkerError};
use broker::{Address, Broker, ListenerSecurity, NewTopic, OpenError, Refusal};

use crate::node::Node;
use crate::ports::Ports;

/// What a [`Server`] is started with.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServerConfig {
    /// The data directory, the durability and Kafka's broker settings.
    pub broker: broker::Config,
    /// Where Kafka clients connect. Port 0 picks a free one.
    pub listen: Address,
    /// What clients are told to connect to. Without it, each is told the address that it reached.
    /// Port 0 stands for the one that is bound.
    pub advertise: Option<Address>,
    /// More pairs of `listen` and `advertise`, for clients that come by other networks.
    pub more_listeners: Vec<(Address, Option<Address>)>,
    /// The TLS and logins of `listen`, and then of each of `more_listeners`. One that has no entry
    /// is open to all.
    pub security: Vec<ListenerSecurity>,
    /// Topics to create, unless they exist, before any client or connector can.
    pub topics: Vec<NewTopic>,
    /// Where the Connect REST API is served, if anywhere.
    #[cfg(feature = "http")]
    pub http: Option<Address>,
    /// Its TLS, logins and limits.
    #[cfg(feature = "http")]
    pub http_settings: crate::HttpSettings,
    /// Connectors to run, beside those that were made over REST.
    pub connectors: Vec<Checked>,
    /// The placeholders that connectors made over REST may use.
    pub providers: Providers,
    /// The cluster to join, if any.
    #[cfg(feature = "etcd")]
    pub cluster: Option<crate::ClusterConfig>,
}

impl ServerConfig {
    /// A broker on a free loopback port, with no connectors and no HTTP.
    pub fn new(data_dir: impl Into<PathBuf>) -> Self {
        Self {
            broker: broker::Config::new(data_dir),
            listen: SocketAddr::from(([127, 0, 0, 1], 0)).into(),
            advertise: None,
            more_listeners: Vec::new(),
            security: Vec::new(),
            topics: Vec::new(),
            #[cfg(feature = "http")]
            http: None,
            #[cfg(feature = "http")]
            http_settings: crate::HttpSettings::default(),
            connectors: Vec::new(),
            providers: Providers::default(),
            #[cfg(feature = "etcd")]
            cluster: None,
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
    /// The HTTP port would be open to the network with no login, and nobody has said that it may.
    #[error(
        "HTTP on {0} would give whoever can reach it every record and connector; ask for a login \
         with --set http.basic.auth=USER:PASSWORD, or accept that with \
         --set http.allow.unauthenticated=true"
    )]
    Unguarded(Address),
    /// The data directory cannot be opened.
    #[error(transparent)]
    Open(#[from] OpenError),
    /// One of the topics to start with cannot be created.
    #[error("cannot create topic {name}: {cause}")]
    Topic {
        /// The topic.
        name: String,
        /// Why not.
        cause: Refusal,
    },
    /// The Kafka cluster of a [`Bridge`](crate::Bridge) will not have us.
    #[error(transparent)]
    Cluster(kafka_client::Error),
    /// The test controls reset, seed and restart one broker, behind the backs of any others.
    #[error("a broker with test controls cannot be a node of a cluster")]
    FixtureInCluster,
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
/// End it with [`shutdown`](Self::shutdown). Dropping it only closes the ports, and in a cluster
/// lets its lease run out.
pub struct Server {
    node: Node,
    ports: Ports,
}

impl Server {
    /// Recovers the data directory and starts serving. When it returns, requests will succeed.
    /// In a cluster it waits for etcd, however long that takes.
    pub async fn start(config: ServerConfig) -> Result<Self, ServerError> {
        // The ports come first, so that a start that cannot work leaves the disk alone.
        let (ports, listeners) = Ports::bind(&config).await?;
        let clock = Arc::clone(&config.broker.clock);
        let node = Node::start(config, &ports, listeners, clock).await?;
        ports.show(&node.broker, &node.worker);
        Ok(Self { node, ports })
    }

    /// The first Kafka port, as it was bound.
    pub fn kafka_address(&self) -> SocketAddr {
        self.ports.kafka[0]
    }

    /// Every Kafka port, as it was bound.
    pub fn kafka_addresses(&self) -> &[SocketAddr] {
        &self.ports.kafka
    }

    /// The HTTP port, as it was bound.
    pub fn http_address(&self) -> Option<SocketAddr> {
        self.ports.http_address()
    }

    /// The same with its scheme, as in `https://127.0.0.1:8083`.
    pub fn http_url(&self) -> Option<String> {
        self.ports.http_url()
    }

    /// The topics, for use without a socket.
    pub fn broker(&self) -> &Arc<Broker> {
        &self.node.broker
    }

    /// The connectors.
    pub fn worker(&self) -> &Worker {
        &self.node.worker
    }

    /// Resolves, with the reason, if this node's cluster no longer has a place for it. The server
    /// should then be shut down.
    pub async fn expelled(&self) -> String {
        if let Some(cluster) = self.node.broker.cluster() {
            return cluster.expelled().await;
        }
        std::future::pending().await
    }

    /// Checkpoints the connectors, answers the requests in progress, and syncs everything.
    pub async fn shutdown(self) -> Result<(), ServerError> {
        self.ports.show_phase("stopping");
        let stopped = self.node.shutdown().await;
        self.ports.close().await;
        stopped
    }
}
