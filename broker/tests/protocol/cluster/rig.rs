//! Real brokers in one process, each on a simulated disk, with one store and one clock.
//!
//! No lease ends and no follower lags until a test makes it so.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use broker::cluster::{Endpoint, Membership};
use broker::{Broker, Durability, Listener, NewTopic, OpenError, Partition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::AlterPartitionReassignmentsRequest;
use kafka_proto::messages::alter_partition_reassignments::{RequestPartition, RequestTopic};
use platform::{FileSystem, ManualClock, SimFileSystem};
use tokio::net::TcpListener;

use super::relay::Relay;
use super::store::{Link, MemoryStore};
use crate::support::*;

const IDS: [&str; 5] = ["0", "1", "2", "3", "4"];
/// These go by real time, and not by the cluster's clock.
const TIMINGS: [(&str, &str); 3] = [
    ("broker.session.timeout.ms", "1000"),
    ("replica.fetch.wait.max.ms", "100"),
    ("replica.lag.time.max.ms", "600000"),
];

pub(crate) struct Cluster {
    pub(crate) store: MemoryStore,
    pub(crate) clock: Arc<ManualClock>,
    /// For the nodes that have yet to be set up.
    pub(crate) durability: Durability,
    settings: Vec<(&'static str, &'static str)>,
    running: BTreeMap<i32, Running>,
    stopped: BTreeMap<i32, Setup>,
}

struct Running {
    node: Node,
    link: Link,
    /// The way in for the other nodes.
    relay: Relay,
}

impl Cluster {
    /// With no node yet. Each will have these settings.
    pub(crate) fn empty(settings: &[(&'static str, &'static str)]) -> Self {
        let (store, running, stopped) = Default::default();
        let clock = Arc::new(ManualClock::new(NOW));
        let (durability, settings) = (Durability::Disk, [&TIMINGS, settings].concat());
        Self { store, clock, durability, settings, running, stopped }
    }

    /// Nodes 1, 2 and 3, once each knows of the others.
    pub(crate) async fn of_three(settings: &[(&'static str, &'static str)]) -> Self {
        let mut cluster = Self::empty(settings);
        cluster.start_all(&[1, 2, 3]).await;
        cluster
    }

    /// Starts nodes, and waits until each that is running knows of the others.
    pub(crate) async fn start_all(&mut self, ids: &[i32]) {
        for &id in ids {
            self.start(id).await;
        }
        let count = self.running.len();
        let knows_all = |node: &Node| node.broker.cluster().unwrap().nodes().len() == count;
        eventually(async || self.nodes().all(knows_all)).await;
    }

    /// Three nodes and the topic `t`, whose one partition is on all of them.
    pub(crate) async fn with_topic(settings: &[(&str, &str)]) -> Self {
        let cluster = Self::of_three(&[]).await;
        cluster.create("t", 1, 3, settings).await;
        cluster
    }

    /// Creates a topic, and waits until every running node knows a leader for each partition.
    pub(crate) async fn create(
        &self,
        name: &str,
        partitions: i32,
        replicas: i16,
        settings: &[(&str, &str)],
    ) {
        let mut new = NewTopic::new(name);
        (new.partitions, new.replication_factor) = (Some(partitions), Some(replicas));
        new.settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        self.nodes().next().unwrap().broker.create_topic(new).await.unwrap();
        for index in 0..partitions {
            self.leader_of(name, index).await;
        }
    }

    /// Has node 1 begin to move partition 0 of a topic.
    pub(crate) async fn reassign(&self, topic: &str, replicas: &[i32]) {
        let to = RequestPartition::default().replicas(Some(replicas.to_vec()));
        let topics = [RequestTopic::default().name(topic).partitions([to])];
        let request = AlterPartitionReassignmentsRequest::default().topics(topics);
        let answer = self.node(1).client.call(&request).await.unwrap();
        assert_eq!(answer.responses[0].partitions[0].error_code, ErrorCode::NONE);
    }

    pub(crate) fn node(&self, id: i32) -> &Node {
        &self.running[&id].node
    }

    /// Those that are running.
    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.running.values().map(|running| &running.node)
    }

    pub(crate) fn link(&self, id: i32) -> &Link {
        &self.running[&id].link
    }

    /// Stops the other nodes from reaching this one, or lets them again. Clients still can.
    pub(crate) fn set_reachable(&self, id: i32, is_reachable: bool) {
        self.running[&id].relay.set_open(is_reachable);
    }

    /// The disk and settings that a node that is not running will start with.
    pub(crate) fn setup(&mut self, id: i32) -> &mut Setup {
        self.stopped.entry(id).or_insert_with(|| {
            let fs = SimFileSystem::with_clock(id as u64, self.clock.clone());
            let (clock, settings) = (self.clock.clone(), self.settings.clone());
            let setup = Setup { fs, clock, settings, lanes: 1, durability: self.durability };
            setup.set("node.id", IDS[id as usize])
        })
    }

    /// Gives a node that is not running an empty disk.
    pub(crate) fn wipe(&mut self, id: i32) {
        self.stopped.remove(&id).unwrap();
    }

    pub(crate) async fn start(&mut self, id: i32) {
        self.try_start(id).await.unwrap();
    }

    pub(crate) async fn try_start(&mut self, id: i32) -> Result<(), OpenError> {
        let bind = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (for_clients, for_peers) = (bind().await, bind().await);
        let address = for_clients.local_addr().unwrap();
        let (link, relay) = (self.store.link(), Relay::to(for_peers.local_addr().unwrap()).await);
        let endpoints = vec![endpoint("PEERS", relay.address), endpoint("CLIENTS", address)];
        let membership = Membership::new(Arc::new(link.clone()), endpoints);
        let joining = Broker::join(self.setup(id).config(), membership);
        let broker = tokio::time::timeout(PATIENCE, joining).await.expect("it never joined")?;
        let listeners = vec![
            Listener::new(for_clients, None).named("CLIENTS"),
            Listener::new(for_peers, None).named("PEERS"),
        ];
        let node = self.stopped.remove(&id).unwrap().serve(broker, listeners, address).await;
        self.running.insert(id, Running { node, link, relay });
        Ok(())
    }

    /// Shuts a node down as SIGTERM does.
    pub(crate) async fn stop(&mut self, id: i32) {
        self.node(id).broker.hand_over().await;
        let Running { node, relay: _open_meanwhile, .. } = self.running.remove(&id).unwrap();
        self.stopped.insert(id, node.stop().await);
    }

    /// Cuts the power of some nodes at one moment. Then their leases end.
    pub(crate) async fn crash(&mut self, ids: &[i32]) {
        let doomed: Vec<_> = ids.iter().map(|id| self.running.remove(id).unwrap()).collect();
        for Running { node, link, relay } in &doomed {
            node.broker.cluster().unwrap().halt();
            link.set_cut(true);
            relay.set_open(false);
        }
        let mut links = Vec::new();
        for (&id, Running { node, link, .. }) in ids.iter().zip(doomed) {
            self.stopped.insert(id, node.crash(SimFileSystem::power_cut_losing_all).await);
            links.push(link);
        }
        links.iter().for_each(Link::end_leases);
    }

    /// Cuts a running node off from the store, and ends its lease. `link(id).set_cut(false)` mends it.
    pub(crate) fn cut_off(&self, id: i32) {
        self.link(id).set_cut(true);
        self.link(id).end_leases();
    }

    /// A partition as one node knows it.
    pub(crate) fn partition_on(&self, id: i32, topic: &str, index: i32) -> Option<Partition> {
        self.node(id).broker.topic(topic)?.partitions().get(index as usize).cloned()
    }

    /// Waits until the nodes that hear from the store agree on a leader among them that has taken
    /// up its duties, and gives its id.
    pub(crate) async fn leader_of(&self, topic: &str, index: i32) -> i32 {
        let mut found = None;
        eventually(async || {
            found = self.agreed_leader(topic, index);
            found.is_some()
        })
        .await;
        found.unwrap()
    }

    fn agreed_leader(&self, topic: &str, index: i32) -> Option<i32> {
        let on = |id| self.partition_on(id, topic, index);
        let leader = self.in_touch().find(|&id| on(id).is_some_and(|it| it.is_led_here()))?;
        let agrees = |id| on(id).is_some_and(|it| it.placement().leader == Some(leader));
        self.in_touch().all(agrees).then_some(leader)
    }

    /// Waits until the nodes that hear from the store agree on a partition's in-sync set.
    pub(crate) async fn await_in_sync(&self, topic: &str, index: i32, expected: &[i32]) {
        let agrees = |id| {
            let Some(partition) = self.partition_on(id, topic, index) else { return false };
            let in_sync = partition.placement().in_sync.clone();
            in_sync.len() == expected.len() && expected.iter().all(|id| in_sync.contains(id))
        };
        eventually(async || self.in_touch().all(agrees)).await;
    }

    fn in_touch(&self) -> impl Iterator<Item = i32> {
        self.running.iter().filter(|(_, it)| it.link.hears()).map(|(&id, _)| id)
    }

    /// The leader of partition 0 of `t`, and then its other replicas in order of preference.
    pub(crate) async fn roles(&self) -> [i32; 3] {
        let leader = self.leader_of("t", 0).await;
        let mut replicas = self.partition_on(leader, "t", 0).unwrap().placement().replicas.clone();
        replicas.sort_by_key(|&id| id != leader);
        replicas.try_into().unwrap()
    }

    /// Where a node's copy of partition 0 of `t` ends, committed or not, unless it is offline.
    pub(crate) fn end_on(&self, id: i32) -> Option<i64> {
        Some(self.partition_on(id, "t", 0)?.log_offsets().ok()?.end)
    }

    /// Waits until partition 0 of `t` has all three nodes in sync, with the same bytes in their
    /// segments, and gives what a consumer reads.
    pub(crate) async fn converged(&self) -> Vec<String> {
        self.await_in_sync("t", 0, &[1, 2, 3]).await;
        let leader = self.leader_of("t", 0).await;
        let partition = self.partition_on(leader, "t", 0).unwrap();
        eventually(async || {
            let (ours, committed) = (segments(self.node(leader)), partition.offsets().ok());
            committed.map(|offsets| offsets.end) == self.end_on(leader)
                && self.nodes().all(|node| ours.is_some() && segments(node) == ours)
        })
        .await;
        self.node(leader).fetch(0, partition.offsets().unwrap().start).await.unwrap()
    }

    /// Produces to partition 0 of `t` on its leader, with `acks=all`.
    pub(crate) async fn produce(&self, values: &[&str]) -> Result<i64, ErrorCode> {
        self.node(self.leader_of("t", 0).await).produce(0, batch(values)).await
    }
}

fn endpoint(listener: &str, address: SocketAddr) -> Endpoint {
    Endpoint { listener: listener.into(), address: address.to_string().parse().unwrap() }
}

fn segments(node: &Node) -> Option<Vec<u8>> {
    let (fs, dir) = (&node.setup.fs, Path::new("/data/t-0"));
    let mut paths: Vec<_> = fs.list(dir).ok()?.iter().map(|entry| dir.join(&entry.name)).collect();
    paths.retain(|path| is_segment_of("t-0", path));
    paths.sort();
    let contents: Option<Vec<_>> = paths.iter().map(|path| fs.read(path).ok()).collect();
    Some(contents?.concat())
}

/// Produces to partition 0 of `t` with `acks=1`.
pub(crate) async fn produce_to_leader_alone(node: &Node, value: &str) -> Result<i64, ErrorCode> {
    let request = produce_request([(0, batch(&[value]))]).acks(1);
    produced(node.client.call_at(BY_NAME, &request).await.unwrap()).remove(0)
}

/// Gives the nodes time for a few of their ticks, in which something must not happen.
pub(crate) async fn some_ticks() {
    tokio::time::sleep(std::time::Duration::from_millis(600)).await;
}
