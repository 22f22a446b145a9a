//! One run of the broker and its connectors: starting and stopping them in the right order.

use std::sync::Arc;

use bridge::source::Context;
use bridge::worker::Worker;
use broker::{Broker, Listener};
use platform::Clock;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::connector_store::{self, ConnectorStore};
use crate::local_partitions::{LocalPartitions, find_or_create};
use crate::ports::Ports;
use crate::{ServerConfig, ServerError};

pub(crate) struct Node {
    pub(crate) broker: Arc<Broker>,
    pub(crate) worker: Worker,
    serving: Option<(DropGuard, JoinHandle<()>)>,
}

impl Node {
    pub(crate) async fn start(
        config: ServerConfig,
        ports: &Ports,
        listeners: Vec<Listener>,
        connector_clock: Arc<dyn Clock>,
    ) -> Result<Self, ServerError> {
        let (broker, listeners) = open(&config, ports, listeners).await?;
        for topic in config.topics {
            let name = topic.name.clone();
            let found = find_or_create(&broker, topic).await;
            found.map_err(|cause| ServerError::Topic { name, cause })?;
        }

        // The connectors read records that retention could remove, so they start before `serve`.
        let broker::Config { data_dir, fs, .. } = broker.config();
        let partitions = Arc::new(LocalPartitions::new(Arc::clone(&broker)));
        let context = Context::new(partitions, Arc::clone(fs), connector_clock);
        let store = Arc::new(ConnectorStore::new(Arc::clone(&broker)));
        let mut environment = connector_store::environment(data_dir);
        environment.providers = config.providers;
        let worker = Worker::start(context, store, environment, config.connectors).await?;

        let closing = CancellationToken::new();
        let serving = tokio::spawn(broker.serve_all(listeners, closing.clone().cancelled_owned())?);
        Ok(Self { broker, worker, serving: Some((closing.drop_guard(), serving)) })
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
        #[cfg(feature = "etcd")]
        self.broker.hand_over().await;
        self.stop_serving().await;
        self.broker.close().await.map_err(ServerError::Close)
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
