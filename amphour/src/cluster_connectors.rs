//! Connectors on a node of a cluster: the other nodes and etcd, as the worker sees them.

use std::sync::Arc;

use bridge::worker::{Answerer, Peer, Peers, StoreReply};
use broker::cluster::store::Swap;
use broker::cluster::{Cluster, Node};
use broker::{Broker, MetadataStore, Refusal};
use bytes::Bytes;
use tokio::sync::watch;

use crate::connector_store::KEY_PREFIX;

/// Among the shared keys. An owner's entry has no lease, so a node that loses its own for a moment
/// keeps its connectors unless another has taken them.
const OWNERS: &str = "connector-owners/";
const SUBJECT: &str = "connectors";

pub(crate) struct ClusterPeers {
    broker: Arc<Broker>,
    cluster: Arc<Cluster>,
}

impl ClusterPeers {
    pub(crate) fn new(broker: Arc<Broker>, cluster: Arc<Cluster>) -> Self {
        Self { broker, cluster }
    }

    /// Connect names a worker by its HTTP port. A node that has none goes by its first listener.
    fn peer(node: &Node) -> Peer {
        let http = node.http_url.as_ref().and_then(|url| Some(url.split_once("://")?.1.to_owned()));
        let worker_id = http.or_else(|| Some(node.endpoints.first()?.address.to_string()));
        let mut peer = Peer::new(node.id, node.incarnation, worker_id.unwrap_or_default());
        peer.is_leaving = node.is_leaving;
        peer
    }

    fn with_metadata<T: Send + 'static>(
        &self,
        call: impl FnOnce(&MetadataStore) -> Result<T, Refusal> + Send + 'static,
    ) -> StoreReply<'static, T> {
        let broker = Arc::clone(&self.broker);
        Box::pin(broker::blocking(move || call(broker.metadata()).map_err(|why| why.to_string())))
    }
}

impl Peers for ClusterPeers {
    fn own(&self) -> Peer {
        Self::peer(self.cluster.own())
    }

    fn present(&self) -> Vec<Peer> {
        self.cluster.nodes().iter().map(|node| Self::peer(node)).collect()
    }

    fn is_in_touch(&self) -> bool {
        self.cluster.is_in_touch()
    }

    fn changes(&self) -> watch::Receiver<i64> {
        self.cluster.changes()
    }

    fn catch_up(&self) -> StoreReply<'_, ()> {
        self.with_metadata(MetadataStore::catch_up)
    }

    fn configs(&self) -> Vec<(String, Bytes)> {
        self.broker.metadata().list(KEY_PREFIX)
    }

    fn swap_config<'a>(
        &'a self,
        name: &'a str,
        seen: Vec<(String, Bytes)>,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool> {
        let change = [(format!("{KEY_PREFIX}{name}"), new)];
        self.with_metadata(move |it| it.write_if(|now| now.list(KEY_PREFIX) == seen, &change))
    }

    fn owners(&self) -> Vec<(String, Bytes, i64)> {
        let entries = self.cluster.shared(OWNERS).into_iter();
        entries.map(|it| (it.key[OWNERS.len()..].to_owned(), it.value, it.revision)).collect()
    }

    fn swap_owner<'a>(
        &'a self,
        name: &'a str,
        revision: i64,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool> {
        let key = format!("{OWNERS}{name}");
        let swap = Swap::expecting(&key, revision).write(key, new);
        Box::pin(async { self.cluster.share(swap).await.map_err(|why| why.to_string()) })
    }

    fn ask(&self, node: i32, question: Bytes) -> StoreReply<'_, Bytes> {
        Box::pin(async move {
            self.cluster.ask(node, SUBJECT, question).await.map_err(|why| why.to_string())
        })
    }

    fn answer_with(&self, answerer: Answerer) {
        self.cluster.answer_with(SUBJECT, move |_, question| answerer(question));
    }
}
