//! Starting as a member of a cluster.

use std::sync::Arc;
use std::time::Duration;

use cluster::store::{Reply, Store, StoreError, Swap};
use kafka_proto::Str;
use log_store::Commit;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{
    Cluster, Membership, Node, controller, fetchers, founding, hearsay, keys, mirror, presence,
    settling, states, upkeep,
};
use crate::broker::Directory;
use crate::identity::Identity;
use crate::metadata::{self, MetadataStore};
use crate::topics::Topics;
use crate::{Broker, Config, OpenError, blocking};

const RETRY_PAUSE: Duration = Duration::from_millis(250);
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(5);
/// What etcd may take to notice that a lease has ended, and the least that it grants.
const LEASE_SLACK: Duration = Duration::from_secs(4);
const PEER_TIMEOUT: Duration = Duration::from_secs(10);

impl Broker {
    /// Like [`open`](Self::open), as node `node.id` of a cluster. It waits for as long as the store
    /// is out of reach. [Serve](Self::serve) without delay, since the others now count on it.
    pub async fn join(mut config: Config, membership: Membership) -> Result<Arc<Self>, OpenError> {
        config.settings.suit_cluster();
        let store = Arc::clone(&membership.store);
        let directory = blocking({
            let config = config.clone();
            move || open_directory(&config)
        });
        let directory = founding::settle(&config, directory.await?, &*store).await?;
        let incarnation = succeed_earlier_run(&config, &directory.identity, &*store).await?;

        let cluster = Arc::new(Cluster::new(&config, &directory.identity, membership, incarnation));
        let stop_on_failure = cluster.halted.clone().drop_guard();
        let snapshot = patiently(|| store.snapshot()).await?;
        let revision = snapshot.revision;
        let metadata = MetadataStore::shared(&cluster);
        metadata.absorb(&cluster.absorb(cluster.differences(snapshot)));
        let broker = blocking({
            let cluster = Arc::clone(&cluster);
            move || {
                let (directory, metrics) =
                    (Directory { metadata, ..directory }, Self::new_metrics(&config));
                let broker =
                    Self::assemble(config, directory, Topics::default(), metrics, Some(cluster))?;
                broker.open_replicas().map(|lost| (broker, lost))
            }
        });
        let (broker, lost) = broker.await?;
        states::disown(&cluster, &lost).await?;
        broker.blocking(|broker| broker.settle_all_topics()).await;
        cluster.applied.send_replace(revision);
        cluster.backlog.settled.send_replace(revision);

        cluster.spawn(mirror::follow(Arc::clone(&broker), Arc::clone(&cluster)));
        cluster.spawn(settling::run(Arc::clone(&broker), Arc::clone(&cluster)));
        let lease_time = broker.config.settings.lease_time();
        let registered = patiently(|| Box::pin(presence::register(&cluster, lease_time))).await?;
        let registered = registered.map_err(OpenError::Cluster)?;
        cluster.spawn(presence::keep(Arc::clone(&cluster), lease_time));
        let failed = |refusal: crate::Refusal| OpenError::Cluster(refusal.to_string());
        cluster.caught_up(registered).await.map_err(failed)?;

        cluster.spawn(controller::run(Arc::clone(&broker), Arc::clone(&cluster)));
        cluster.spawn(upkeep::run(Arc::clone(&broker), Arc::clone(&cluster)));
        cluster.spawn(fetchers::run(Arc::clone(&broker), Arc::clone(&cluster)));
        cluster.spawn(hearsay::run(Arc::clone(&broker), Arc::clone(&cluster)));
        // With a block of ids in hand, new producers can start while the store is down.
        if let Err(refusal) = broker.new_producer_id().await {
            tracing::warn!("cannot reserve producer ids yet: {refusal}");
        }
        tracing::info!("joined cluster {} as node {}", broker.cluster_id(), cluster.own.id);
        stop_on_failure.disarm();
        Ok(broker)
    }
}

impl Cluster {
    fn new(config: &Config, identity: &Identity, membership: Membership, incarnation: i64) -> Self {
        let Membership { store, endpoints, peer_listener, peer_security, http_url } = membership;
        let (id, settings) = (identity.node_id, &config.settings);
        let mut peer_config = kafka_client::Config::default();
        peer_config.client_id = Some(Str::from(format!("{}{id}", super::PEER_CLIENT_ID)));
        peer_config.security = peer_security;
        peer_config.connect_timeout = PEER_TIMEOUT;
        // The first batch of an answer comes whatever its size, and each partition has a header.
        peer_config.max_response_bytes =
            2 * settings.max_request_bytes + settings.replica_response_bytes;
        let own = Node {
            id,
            incarnation,
            endpoints,
            rack: settings.rack().map(str::to_owned),
            http_url,
            is_leaving: false,
            directory: identity.directory_id.clone(),
        };
        Self {
            store,
            own: Arc::new(own),
            peer_listener,
            peer_config,
            entries: Default::default(),
            nodes: Default::default(),
            applied: watch::Sender::new(0),
            backlog: Default::default(),
            lease: Default::default(),
            is_watching: Default::default(),
            questions: Default::default(),
            is_leaving: Default::default(),
            expulsion: Default::default(),
            halted: Default::default(),
        }
    }
}

/// A directory that is no member's yet is first made whole as a lone broker's.
fn open_directory(config: &Config) -> Result<Directory, OpenError> {
    let directory = Directory::open(config, Commit::Manual)?;
    if founding::refuse_if_member(config, &directory.metadata).is_ok() {
        directory.load_topics(config, &Broker::new_metrics(config))?;
    }
    Ok(directory)
}

/// Waits until no other process has the node id, and gives this run's incarnation.
async fn succeed_earlier_run(
    config: &Config,
    identity: &Identity,
    store: &dyn Store,
) -> Result<i64, OpenError> {
    let (id, key) = (identity.node_id, keys::node(identity.node_id));
    let mut deadline = None;
    loop {
        let Some(entry) = patiently(|| store.get(&key)).await? else {
            let swap = Swap::expecting(&key, 0).write(keys::incarnation(id), metadata::blank());
            match patiently(|| store.swap(swap.clone())).await? {
                Some(revision) => return Ok(revision),
                None => continue,
            }
        };
        let other: Node = metadata::decode(&key, &entry.value).map_err(OpenError::Cluster)?;
        let deadline =
            *deadline.get_or_insert(Instant::now() + config.settings.lease_time() + LEASE_SLACK);
        match entry.lease {
            // We hold that directory's lock, so its last process has ended.
            Some(lease)
                if other.directory.is_some() && other.directory == identity.directory_id =>
            {
                patiently(|| store.revoke(lease)).await?;
            }
            _ if Instant::now() < deadline => tokio::time::sleep(RETRY_PAUSE).await,
            _ => {
                let at = other
                    .endpoints
                    .first()
                    .map(|it| format!(" at {}", it.address))
                    .unwrap_or_default();
                return Err(OpenError::Cluster(format!(
                    "node {id} is running already{at}; stop it, or give this node another id"
                )));
            }
        }
    }
}

/// Repeats a call for as long as the store is unavailable, and says so now and then.
pub(super) async fn patiently<'a, T>(
    mut call: impl FnMut() -> Reply<'a, T>,
) -> Result<T, OpenError> {
    let mut next_complaint = Instant::now();
    loop {
        match call().await {
            Err(StoreError::Unavailable(cause)) => {
                if Instant::now() >= next_complaint {
                    tracing::warn!("waiting for etcd: {cause}");
                    next_complaint = Instant::now() + COMPLAINT_INTERVAL;
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            outcome => return outcome.map_err(|error| OpenError::Cluster(error.to_string())),
        }
    }
}
