//! Workers that share two maps in memory, and whose tasks never get as far as AMPS.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use platform::{SimFileSystem, SystemClock};
use tokio::sync::watch;

use crate::config::{Environment, SOURCE_CLASS, Settings};
use crate::source::Context;
use crate::worker::tests::NoPartitions;
use crate::worker::{Answerer, Peer, Peers, StoreReply, Worker, WorkerError};

#[derive(Clone, Default)]
pub(super) struct Maps {
    pub(super) revision: i64,
    pub(super) present: Vec<Peer>,
    pub(super) configs: BTreeMap<String, Bytes>,
    pub(super) owners: BTreeMap<String, (Bytes, i64)>,
}

#[derive(Default)]
pub(super) struct Rig {
    pub(super) maps: Mutex<Maps>,
    changes: watch::Sender<i64>,
    answerers: Mutex<BTreeMap<i32, Answerer>>,
}

pub(super) struct Node {
    pub(super) worker: Worker,
    pub(super) partitions: Arc<NoPartitions>,
    link: Arc<Link>,
}

struct Link {
    rig: Arc<Rig>,
    own: Peer,
    /// The maps as they were when the node was cut off from them.
    frozen: Mutex<Option<Maps>>,
}

impl Rig {
    pub(super) async fn nodes(self: &Arc<Self>) -> [Node; 3] {
        [self.node(1, &[]).await, self.node(2, &[]).await, self.node(3, &[]).await]
    }

    pub(super) async fn node(self: &Arc<Self>, id: i32, files: &[Settings]) -> Node {
        self.join(id, files, Environment::new("/bookmarks")).await.unwrap()
    }

    pub(super) async fn join(
        self: &Arc<Self>,
        id: i32,
        files: &[Settings],
        environment: Environment,
    ) -> Result<Node, WorkerError> {
        let own = Peer::new(id, fastrand::i64(0..), format!("node{id}"));
        self.expire(id);
        self.change(|maps| maps.present.push(own.clone()));
        let link = Arc::new(Link { rig: Arc::clone(self), own, frozen: Mutex::default() });
        let (partitions, disk) = (Arc::new(NoPartitions::default()), SimFileSystem::new(1));
        let context = Context::new(partitions.clone(), Arc::new(disk), Arc::new(SystemClock));
        let as_file = |it: &Settings| it.clone().with_file(Some(format!("/{id}.json").into()));
        let files = files.iter().map(|it| as_file(it).check(&environment).unwrap()).collect();
        let worker = Worker::join(context, link.clone(), environment, files).await?;
        Ok(Node { worker, partitions, link })
    }

    /// Ends a node's lease.
    pub(super) fn expire(&self, id: i32) {
        self.change(|maps| maps.present.retain(|peer| peer.node != id));
    }

    fn change(&self, change: impl FnOnce(&mut Maps)) {
        let mut maps = self.maps.lock();
        maps.revision += 1;
        change(&mut maps);
        self.changes.send_replace(maps.revision);
    }
}

impl Node {
    pub(super) fn cut_off(&self) {
        *self.link.frozen.lock() = Some(self.link.rig.maps.lock().clone());
    }

    pub(super) fn reconnect(&self) {
        *self.link.frozen.lock() = None;
        self.link.rig.expire(self.link.own.node);
        self.link.rig.change(|maps| maps.present.push(self.link.own.clone()));
    }

    /// The connectors that have tasks here.
    pub(super) fn running(&self) -> Vec<String> {
        let connectors = self.worker.roster.connectors.read();
        let running = connectors.values().filter(|it| it.is_running() && it.tasks.is_some());
        running.map(|it| it.name().to_owned()).collect()
    }

    /// A connector's topic, its state and node, and the states of its tasks.
    pub(super) fn sees(&self, name: &str) -> String {
        let view = self.worker.connector(name).unwrap();
        let tasks = Vec::from_iter(view.tasks.iter().map(|task| task.state));
        let (topic, node) = (&view.settings.redacted()["ampsTopic"], view.worker_id);
        format!("{topic} {:?} {} {tasks:?}", view.state, node.as_deref().unwrap_or("nowhere"))
    }
}

impl Link {
    fn maps(&self) -> Maps {
        self.frozen.lock().clone().unwrap_or_else(|| self.rig.maps.lock().clone())
    }

    fn swap(&self, is_as_expected: bool, write: impl FnOnce(&mut Maps)) -> StoreReply<'_, bool> {
        let outcome = match self.is_in_touch() {
            true => Ok(is_as_expected.then(|| self.rig.change(write)).is_some()),
            false => Err("cut off".to_owned()),
        };
        Box::pin(async { outcome })
    }
}

impl Peers for Link {
    fn own(&self) -> Peer {
        self.own.clone()
    }

    fn present(&self) -> Vec<Peer> {
        self.maps().present
    }

    fn is_in_touch(&self) -> bool {
        self.frozen.lock().is_none()
    }

    fn changes(&self) -> watch::Receiver<i64> {
        self.rig.changes.subscribe()
    }

    fn catch_up(&self) -> StoreReply<'_, ()> {
        Box::pin(async { Ok(()) })
    }

    fn configs(&self) -> Vec<(String, Bytes)> {
        self.maps().configs.into_iter().collect()
    }

    fn swap_config<'a>(
        &'a self,
        name: &'a str,
        seen: Vec<(String, Bytes)>,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool> {
        self.swap(self.configs() == seen, |maps| {
            maps.configs.remove(name);
            maps.configs.extend(new.map(|new| (name.to_owned(), new)));
        })
    }

    fn owners(&self) -> Vec<(String, Bytes, i64)> {
        self.maps().owners.into_iter().map(|(name, (value, at))| (name, value, at)).collect()
    }

    fn swap_owner<'a>(
        &'a self,
        name: &'a str,
        revision: i64,
        new: Option<Bytes>,
    ) -> StoreReply<'a, bool> {
        self.swap(self.maps().owners.get(name).map_or(0, |it| it.1) == revision, |maps| {
            maps.owners.remove(name);
            maps.owners.extend(new.map(|new| (name.to_owned(), (new, maps.revision))));
        })
    }

    fn ask(&self, node: i32, question: Bytes) -> StoreReply<'_, Bytes> {
        self.rig.answerers.lock()[&node](question)
    }

    fn answer_with(&self, answerer: Answerer) {
        self.rig.answerers.lock().insert(self.own.node, answerer);
    }
}

/// A plain subscription to `topic`.
pub(super) fn source(name: &str, topic: &str) -> Settings {
    let own = [("name", name), ("clientName", name), ("ampsTopic", topic)];
    let common = [("connector.class", SOURCE_CLASS), ("uri", "tcp://127.0.0.1:1/amps/json")];
    Settings::from_pairs(common.into_iter().chain(own))
}

pub(super) async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}
