//! What no test from outside can arrange: a store that fails or stalls.

use std::collections::BTreeMap;
use std::future::pending;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use amps_sim::Simulator;
use bytes::Bytes;
use parking_lot::Mutex;
use platform::{SimFileSystem, SystemClock};

use super::*;
use crate::config::{SOURCE_CLASS, TopicCreation};
use crate::partitions::{Consumer, PartitionId, Partitions, Reply, Standing, Topic, Writer};

/// Has no topic and never answers otherwise, which keeps tasks running and idle.
#[derive(Default)]
pub(super) struct NoPartitions {
    /// The latest view's, which only a test sets.
    pub(super) is_succeeded: Mutex<Arc<AtomicBool>>,
    pub(super) holds: Mutex<BTreeMap<String, Vec<(PartitionId, i64)>>>,
}

impl Partitions for NoPartitions {
    fn describe(&self, _: &str) -> Reply<Option<Topic>> {
        Box::pin(async { Ok(None) })
    }

    fn create(&self, _: &str, _: &TopicCreation) -> Reply<Topic> {
        Box::pin(pending())
    }

    fn offsets(&self, _: &PartitionId) -> Reply<Range<i64>> {
        Box::pin(pending())
    }

    fn read(&self, _: &PartitionId, _: i64, _: usize) -> Reply<Bytes> {
        Box::pin(pending())
    }

    fn durable(&self, _: &PartitionId, _: i64) -> Reply<()> {
        Box::pin(pending())
    }

    fn hold(&self, holder: &str, from: &[(PartitionId, i64)]) {
        self.holds.lock().insert(holder.to_owned(), from.to_vec());
    }

    fn for_connector(&self, _: &str) -> Option<Arc<dyn Partitions>> {
        let view = Self::default();
        *self.is_succeeded.lock() = Arc::clone(&view.is_succeeded.lock());
        Some(Arc::new(view))
    }

    fn standing(&self) -> Standing {
        let is_succeeded = self.is_succeeded.lock().load(Ordering::Relaxed);
        if is_succeeded { Standing::Succeeded } else { Standing::Latest }
    }

    fn writer(&self, _: &str) -> Reply<Arc<dyn Writer>> {
        Box::pin(pending())
    }

    fn consumer(&self, _: &str) -> Arc<dyn Consumer> {
        unreachable!("these tests have no sink")
    }
}

#[derive(Default)]
struct MemoryStore {
    values: Mutex<BTreeMap<String, Bytes>>,
    is_full: AtomicBool,
    /// Saves wait while a test holds this.
    gate: tokio::sync::Mutex<()>,
}

impl Store for MemoryStore {
    fn load(&self) -> StoreReply<'_, Vec<(String, Bytes)>> {
        Box::pin(async { Ok(self.values.lock().clone().into_iter().collect()) })
    }

    fn save<'a>(&'a self, name: &'a str, value: Option<Bytes>) -> StoreReply<'a, ()> {
        Box::pin(async move {
            let _open = self.gate.lock().await;
            if self.is_full.load(Ordering::Relaxed) {
                return Err("the disk is full".to_owned());
            }
            match value {
                Some(value) => self.values.lock().insert(name.to_owned(), value),
                None => self.values.lock().remove(name),
            };
            Ok(())
        })
    }
}

struct Rig {
    amps: Simulator,
    store: Arc<MemoryStore>,
}

impl Rig {
    fn new() -> Self {
        Self { amps: Simulator::start(amps_sim::Config::default()).unwrap(), store: Arc::default() }
    }

    async fn start(&self) -> Result<Worker, WorkerError> {
        let context = Context::new(
            Arc::new(NoPartitions::default()),
            Arc::new(SimFileSystem::new(1)),
            Arc::new(SystemClock),
        );
        Worker::start(context, self.store.clone(), Environment::new("/bookmarks"), Vec::new()).await
    }

    fn settings(&self, name: &str, topic: &str) -> Settings {
        let uri = self.amps.uri();
        let own = [("name", name), ("clientName", name), ("ampsTopic", topic)];
        Settings::from_pairs(
            [("connector.class", SOURCE_CLASS), ("uri", &uri)].into_iter().chain(own),
        )
    }
}

/// Each connector's name, topic and state, and the states of its tasks.
fn summary(worker: &Worker) -> Vec<String> {
    let line = |view: ConnectorView| {
        let tasks: Vec<_> = view.tasks.iter().map(|task| task.status.state).collect();
        format!(
            "{} {} {:?} {tasks:?}",
            view.settings.name(),
            view.settings.redacted()["ampsTopic"],
            view.state
        )
    };
    worker.connectors().into_iter().map(line).collect()
}

#[tokio::test(start_paused = true)]
async fn change_that_cannot_be_stored_is_not_made() {
    let rig = Rig::new();
    let worker = rig.start().await.unwrap();
    worker.create(rig.settings("a", "old")).await.unwrap();

    rig.store.is_full.store(true, Ordering::Relaxed);
    for outcome in [
        worker.create(rig.settings("b", "new")).await.map(drop),
        worker.put(rig.settings("a", "new")).await.map(drop),
        worker.set_target("a", TargetState::Stopped).await,
        worker.delete("a").await,
    ] {
        assert!(outcome.unwrap_err().to_string().ends_with("the disk is full"));
    }
    assert_eq!(summary(&worker), ["a old Running [Running]"]);
}

#[tokio::test(start_paused = true)]
async fn change_is_finished_after_its_caller_has_gone_and_blocks_no_reader() {
    let rig = Rig::new();
    let worker = rig.start().await.unwrap();
    worker.create(rig.settings("a", "old")).await.unwrap();

    let stall = rig.store.gate.lock().await;
    tokio::time::timeout(Duration::from_secs(1), worker.put(rig.settings("a", "new")))
        .await
        .unwrap_err();
    assert_eq!(summary(&worker), ["a old Running [Running]"]);
    drop(stall);

    // This change has to wait its turn.
    worker.reset_topics("a").await.unwrap();
    assert_eq!(summary(&worker), ["a new Running [Running]"]);
}

#[tokio::test(start_paused = true)]
async fn shutdown_stops_the_tasks_but_not_for_the_next_start() {
    let rig = Rig::new();
    let worker = rig.start().await.unwrap();
    worker.create(rig.settings("a", "t")).await.unwrap();

    worker.shutdown().await;
    assert_eq!(summary(&worker), ["a t Running [Stopped]"]);
    assert!(matches!(worker.create(rig.settings("b", "t")).await, Err(WorkerError::ShuttingDown)));
    assert_eq!(summary(&rig.start().await.unwrap()), ["a t Running [Running]"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_creations_that_conflict_only_one_succeeds() {
    let rig = Rig::new();
    let worker = rig.start().await.unwrap();
    let mut rival = rig.settings("b", "t");
    rival.set("clientName", "a");

    let (first, second) = tokio::join!(worker.create(rig.settings("a", "t")), worker.create(rival));
    assert!(first.is_ok() && matches!(second, Err(WorkerError::Invalid(_))), "{second:?}");
    assert_eq!(rig.store.values.lock().keys().collect::<Vec<_>>(), ["a"]);
}

#[tokio::test(start_paused = true)]
async fn store_of_a_later_version_is_refused_and_left_alone() {
    let rig = Rig::new();
    rig.store.values.lock().insert("a".to_owned(), Bytes::from_static(b"\x02"));
    assert!(rig.start().await.unwrap_err().to_string().contains("from a later amphour"));
    assert_eq!(rig.store.values.lock()["a"], b"\x02"[..]);
}
