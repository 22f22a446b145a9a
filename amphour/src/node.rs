//! One run of the broker and its connectors: starting and stopping them in the right order.

use std::sync::Arc;
use std::time::Duration;

use bridge::source::Context;
use bridge::worker::Worker;
use broker::cluster::Cluster;
use broker::{Broker, Listener, NewTopic, Refusal};
use kafka_proto::ErrorCode;
use platform::Clock;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::cluster_connectors::ClusterPeers;
use crate::connector_store::{self, ConnectorStore};
use crate::local_partitions::{LocalPartitions, find_or_create};
use crate::ports::Ports;
use crate::remote_partitions::RemotePartitions;
use crate::{ServerConfig, ServerError};

/// How long a topic to start with waits for the nodes that its replicas need.
const PATIENCE_FOR_NODES: Duration = Duration::from_secs(30);

pub(crate) struct Node {
    pub(crate) broker: Arc<Broker>,
    pub(crate) worker: Worker,
    serving: Option<(DropGuard, JoinHandle<()>)>,
    _presence: Presence,
}

/// A node that fails to start, or is dropped, must let its lease end. Otherwise it would be given
/// partitions to lead, and answer nobody.
struct Presence(Option<Arc<Cluster>>);

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.iter().for_each(|cluster| cluster.halt());
    }
}

impl Node {
    pub(crate) async fn start(
        config: ServerConfig,
        ports: &Ports,
        listeners: Vec<Listener>,
        connector_clock: Arc<dyn Clock>,
    ) -> Result<Self, ServerError> {
        let (broker, listeners) = open(&config, ports, listeners).await?;
        #[cfg(feature = "http")]
        crate::http::answer_peers(&broker);
        let presence = Presence(broker.cluster().cloned());
        for topic in config.topics {
            let name = topic.name.clone();
            let found = create_first_topic(&broker, topic).await;
            found.map_err(|cause| ServerError::Topic { name, cause })?;
        }

        let (own, closing) = (Arc::clone(&broker), CancellationToken::new());
        let stop = closing.clone().cancelled_owned();
        let (closing, serve) = (closing.drop_guard(), || broker.serve_all(listeners, stop));
        let broker::Config { data_dir, fs, .. } = broker.config();
        let context = |partitions| Context::new(partitions, Arc::clone(fs), connector_clock);
        let mut environment = connector_store::environment(data_dir);
        environment.providers = config.providers;
        let (worker, serving) = match broker.cluster().cloned() {
            // Nothing that the connectors write commits until the followers can fetch it.
            Some(cluster) => {
                let serving = tokio::spawn(serve()?);
                let partitions = RemotePartitions::at_home(Arc::clone(&own), Arc::clone(&cluster));
                let (context, peers) =
                    (context(Arc::new(partitions)), ClusterPeers::new(own, cluster));
                (
                    Worker::join(context, Arc::new(peers), environment, config.connectors).await?,
                    serving,
                )
            }
            // The connectors read records that retention could remove, so they start first.
            None => {
                let context = context(Arc::new(LocalPartitions::new(Arc::clone(&own))));
                let store = Arc::new(ConnectorStore::new(own));
                let worker = Worker::start(context, store, environment, config.connectors).await?;
                (worker, tokio::spawn(serve()?))
            }
        };
        Ok(Self { broker, worker, serving: Some((closing, serving)), _presence: presence })
    }

    /// Answers the requests in progress, and ends every connection.
    pub(crate) async fn stop_serving(&mut self) {
        if let Some((closing, serving)) = self.serving.take() {
            drop(closing);
            // A panic there has been reported already.
            let _ = serving.await;
        }
    }

    /// Checkpoints the connectors, answers the requests in progress, and syncs everything.
    pub(crate) async fn shutdown(mut self) -> Result<(), ServerError> {
        self.worker.shutdown().await;
        self.broker.hand_over().await;
        self.stop_serving().await;
        self.broker.close().await.map_err(ServerError::Close)
    }
}

/// Nodes that are started together register one by one, and the first is too few.
async fn create_first_topic(broker: &Arc<Broker>, topic: NewTopic) -> Result<(), Refusal> {
    let mut changes = broker.cluster().map(|cluster| cluster.changes());
    let mut deadline = None;
    loop {
        let Err(refusal) = find_or_create(broker, topic.clone()).await else { return Ok(()) };
        let lacks_nodes = refusal.code() == ErrorCode::INVALID_REPLICATION_FACTOR;
        let Some(changes) = changes.as_mut().filter(|_| lacks_nodes) else { return Err(refusal) };
        let deadline = *deadline.get_or_insert_with(|| {
            tracing::info!("waiting for more nodes, to create topic {}", topic.name);
            Instant::now() + PATIENCE_FOR_NODES
        });
        if timeout_at(deadline, changes.changed()).await.is_err() {
            return Err(refusal);
        }
    }
}

/// Recovers the data directory, and joins the cluster if there is one.
#[cfg_attr(not(feature = "etcd"), expect(unused_variables, unused_mut))]
async fn open(
    config: &ServerConfig,
    ports: &Ports,
    mut listeners: Vec<Listener>,
) -> Result<(Arc<Broker>, Vec<Listener>), ServerError> {
    let own = config.broker.clone();
    #[cfg(feature = "etcd")]
    if let Some(cluster) = &config.cluster {
        let membership = cluster.membership(config, ports, &mut listeners).await;
        return Ok((Broker::join(own, membership).await?, listeners));
    }
    Ok((broker::blocking(|| Broker::open(own)).await?, listeners))
}
