//! The broker: a data directory, opened.

use std::sync::Arc;

use log_store::{Commit, LogName, Store};

use crate::access::{self, Acls, Users};
use crate::cluster::{self, Cluster};
use crate::connection::Memory;
use crate::coordinator::Coordinator;
use crate::groups::Groups;
use crate::identity::Identity;
use crate::metadata::{self, MetadataStore};
use crate::metrics::Metrics;
use crate::producer_ids::ProducerIds;
use crate::reserve::Reserve;
use crate::status::Surveys;
use crate::topics::{self, Topics};
use crate::transactions::Transactions;
use crate::{Config, Durability, OpenError, Refusal, blocking};

/// A broker with its data directory open.
#[derive(Debug)]
pub struct Broker {
    pub(crate) config: Config,
    pub(crate) identity: Identity,
    pub(crate) store: Store,
    pub(crate) metadata: MetadataStore,
    pub(crate) users: Users,
    pub(crate) acls: Acls,
    pub(crate) topics: Topics,
    pub(crate) groups: Coordinator<Groups>,
    pub(crate) transactions: Transactions,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) memory: Arc<Memory>,
    pub(crate) strangers_memory: Arc<Memory>,
    pub(crate) surveys: Surveys,
    pub(crate) reserve: Option<Arc<Reserve>>,
    pub(crate) cluster: Option<Arc<Cluster>>,
    pub(crate) producer_ids: ProducerIds,
    change_turn: Arc<tokio::sync::Mutex<()>>,
}

/// A data directory that is locked, with only its metadata log open.
pub(crate) struct Directory {
    pub(crate) identity: Identity,
    pub(crate) store: Store,
    pub(crate) metadata: MetadataStore,
}

impl Directory {
    pub(crate) fn open(config: &Config, commit: Commit) -> Result<Self, OpenError> {
        let mut options = config.settings.store.clone();
        options.fs = Arc::clone(&config.fs);
        options.clock = Arc::clone(&config.clock);
        options.commit = commit;

        // The other logs cannot be opened until this one has told us their settings.
        let name = LogName::new(metadata::TOPIC, 0)?;
        let store = Store::open_with(&config.data_dir, options, |found| {
            (*found == name).then(MetadataStore::log_config)
        })?;
        let identity = Identity::load(config)?;
        let log = match store.get(&name) {
            Some(log) => log,
            None => {
                store.create(metadata::TOPIC, [0], None, MetadataStore::log_config())?.remove(0)
            }
        };
        Ok(Self { identity, store, metadata: MetadataStore::load(log, Arc::clone(&config.clock))? })
    }

    /// Opens the topics of a lone node, and takes in those that another broker has left.
    pub(crate) fn load_topics(
        &self,
        config: &Config,
        metrics: &Arc<Metrics>,
    ) -> Result<Topics, OpenError> {
        let node_id = self.identity.node_id;
        access::adopt(config, node_id, &self.metadata)?;
        topics::load(config, node_id, &self.store, &self.metadata, metrics)
    }
}

impl Broker {
    /// Locks the data directory and recovers every partition in it. It waits for the disk.
    ///
    /// Partitions can be used at once. Retention and compaction start only with
    /// [`serve`](Self::serve), so that [holds](crate::Partition::hold) can be placed first.
    pub fn open(config: Config) -> Result<Arc<Self>, OpenError> {
        let commit = match config.durability {
            Durability::Disk => Commit::OnSync,
            Durability::Os => Commit::OnWrite,
        };
        let (directory, metrics) = (Directory::open(&config, commit)?, Self::new_metrics(&config));
        cluster::refuse_if_member(&config, &directory.metadata)?;
        let topics = directory.load_topics(&config, &metrics)?;
        Self::assemble(config, directory, topics, metrics, None)
    }

    pub(crate) fn new_metrics(config: &Config) -> Arc<Metrics> {
        Arc::new(Metrics::new(config.clock.wall_ms()))
    }

    pub(crate) fn assemble(
        config: Config,
        Directory { identity, store, metadata }: Directory,
        topics: Topics,
        metrics: Arc<Metrics>,
        cluster: Option<Arc<Cluster>>,
    ) -> Result<Arc<Self>, OpenError> {
        let in_metadata = |reason| match cluster {
            Some(_) => OpenError::Cluster(format!("in etcd, {reason}")),
            None => OpenError::file(config.data_dir.join(format!("{}-0", metadata::TOPIC)), reason),
        };
        let producer_ids = ProducerIds::load(&metadata, cluster.is_some()).map_err(in_metadata)?;
        let users = Users::load(&metadata).map_err(in_metadata)?;
        let acls = Acls::load(&metadata).map_err(in_metadata)?;
        let (groups, transactions) = (Coordinator::new(&config), Transactions::new(&config));
        let reserve = config.reserve_room.then(|| Reserve::take(&config));
        Ok(Arc::new(Self {
            memory: Memory::new(&config.settings),
            strangers_memory: Memory::for_strangers(),
            config,
            identity,
            store,
            metadata,
            users,
            acls,
            topics,
            groups,
            transactions,
            metrics,
            surveys: Surveys::default(),
            reserve,
            cluster,
            producer_ids,
            change_turn: Arc::default(),
        }))
    }

    /// Syncs everything, marks the stop as clean and unlocks the directory. Appends that are still
    /// queued are refused.
    pub async fn close(self: &Arc<Self>) -> Result<(), log_store::Error> {
        self.transactions.stop();
        self.groups.stop();
        if let Some(cluster) = &self.cluster {
            cluster.leave().await;
        }
        self.blocking(|broker| broker.store.close()).await
    }

    /// What the broker was opened with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The id that clients know the cluster by.
    pub fn cluster_id(&self) -> &str {
        &self.identity.cluster_id
    }

    /// The durable map that holds the topics, and has room for an embedder's keys.
    pub fn metadata(&self) -> &MetadataStore {
        &self.metadata
    }

    /// A producer id that has never been given out.
    pub async fn new_producer_id(self: &Arc<Self>) -> Result<i64, Refusal> {
        self.blocking(|broker| {
            broker.producer_ids.next(&broker.metadata, broker.config.clock.wall_ms())
        })
        .await
    }

    /// Like [`blocking`](Self::blocking), for a change to the metadata. Those take turns, and may
    /// wait long for etcd, so they queue here and not on threads that partitions need.
    pub(crate) async fn changing<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let turn = Arc::clone(&self.change_turn).lock_owned().await;
        self.blocking(move |broker| {
            let _until_it_ends = turn;
            work(broker)
        })
        .await
    }

    pub(crate) async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let broker = Arc::clone(self);
        blocking(move || work(&broker)).await
    }
}
