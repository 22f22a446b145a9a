//! One connector, with everything around it under the test's control.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amps_proto::{Bookmark, Command, Field};
use amps_sim::{Config, Simulator};
use bridge::config::SourceConfig;
use bridge::source::{ConnectionState, Context, POSITIONS_TOPIC, Source, TaskState, TaskStatus};
use kafka_proto::record::{BatchBuilder, Header};
use parking_lot::Mutex;
use platform::{Clock, SimFileSystem, SystemClock};

use crate::model::Model;

pub(crate) type Settings<'a> = &'a [(&'a str, &'a str)];

pub(crate) const LOGGED: Settings = &[
    ("bookmark", "EPOCH"),
    ("subscriptionId", "s1"),
    ("bookmarkStoreType", "logged"),
    ("bookmarkLog", "orders.log"),
];
pub(crate) const MEMORY: Settings =
    &[("bookmark", "EPOCH"), ("subscriptionId", "s1"), ("bookmarkStoreType", "memory")];
pub(crate) const LOG_PATH: &str = "/bookmarks/orders.log";

/// Real time, plus however far the test has moved it.
#[derive(Debug, Default)]
struct MovableClock(Mutex<Duration>);

impl Clock for MovableClock {
    fn wall_ms(&self) -> i64 {
        SystemClock.wall_ms()
    }

    fn monotonic(&self) -> Instant {
        Instant::now() + *self.0.lock()
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stored {
    pub(crate) partition: usize,
    pub(crate) timestamp: i64,
    pub(crate) key: Option<String>,
    pub(crate) value: Option<Vec<u8>>,
    pub(crate) headers: Vec<(String, Option<String>)>,
}

impl Stored {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0 == name)?.1.as_deref()
    }

    pub(crate) fn text(&self) -> String {
        text(self.value.as_deref().unwrap())
    }

    pub(crate) fn id(&self) -> u64 {
        serde_json::from_str::<serde_json::Value>(&self.text()).unwrap()["id"].as_u64().unwrap()
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

pub(crate) fn simulator(config: Config) -> Simulator {
    Simulator::start(config.persisted_interval(Duration::from_millis(10))).unwrap()
}

pub(crate) fn order(id: u64) -> String {
    format!(r#"{{"id":{id},"desk":"d{}"}}"#, id % 7)
}

/// Publishes to `orders` from three publishers in turn, and gives the last bookmark.
pub(crate) fn publish(amps: &Simulator, ids: std::ops::Range<u64>) -> Bookmark {
    let publish = |id| amps.publish_as(&format!("p{}", id % 3), "orders", order(id)).unwrap();
    ids.map(publish).fold(None, |_, last| Some(last)).unwrap()
}

/// A field of each `subscribe` that the server has received.
pub(crate) fn subscribed_with(amps: &Simulator, field: Field) -> Vec<String> {
    let subscribes = amps.commands().into_iter().filter(|it| it.command == Command::Subscribe);
    subscribes.map(|it| it.get(field).unwrap_or_default().to_owned()).collect()
}

pub(crate) struct Rig {
    pub(crate) model: Model,
    pub(crate) files: SimFileSystem,
    pub(crate) context: Context,
    settings: BTreeMap<String, String>,
    clock: Arc<MovableClock>,
    source: Option<Source>,
}

impl Rig {
    /// A connector for the AMPS topic `orders`, which has not started yet.
    pub(crate) fn new(uri: &str, settings: Settings) -> Self {
        let (model, files, clock) =
            (Model::default(), SimFileSystem::new(1), Arc::<MovableClock>::default());
        let context = Context::new(Arc::new(model.clone()), Arc::new(files.clone()), clock.clone());
        let mut rig =
            Self { model, files, context, settings: BTreeMap::new(), clock, source: None };
        rig.set(&[
            ("name", "feed"),
            ("clientName", "bridge"),
            ("ampsTopic", "orders"),
            ("uri", uri),
        ]);
        // Moving the clock must not look like a silent server.
        rig.set(&[("heartbeatInterval", "3600")]).set(settings);
        rig
    }

    pub(crate) fn started(uri: &str, settings: Settings) -> Self {
        let mut rig = Self::new(uri, settings);
        rig.start();
        rig
    }

    /// Changes the settings for the next start. An empty value removes one.
    pub(crate) fn set(&mut self, settings: Settings) -> &mut Self {
        self.settings.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
        self.settings.retain(|_, value| !value.is_empty());
        self
    }

    pub(crate) fn config(&self) -> SourceConfig {
        SourceConfig::from_pairs(self.settings.clone(), Path::new("/bookmarks")).unwrap()
    }

    pub(crate) fn start(&mut self) {
        self.source = Some(Source::start(self.config(), &self.context));
    }

    pub(crate) fn source(&self) -> &Source {
        self.source.as_ref().unwrap()
    }

    pub(crate) async fn stop(&self) {
        self.source().stop().await;
    }

    /// Ends the process, and begins a new one in which the connector has not started yet.
    pub(crate) async fn kill(&mut self) {
        self.crash(|unsynced| unsynced).await;
    }

    /// Like `kill`, but `keep` chooses how many unsynced batches of each partition survive.
    pub(crate) async fn crash(&mut self, keep: impl FnMut(usize) -> usize) {
        self.source = None;
        self.files = self.files.power_cut();
        self.model.with(|state| state.crash(keep));
        let (partitions, files) = (Arc::new(self.model.clone()), Arc::new(self.files.clone()));
        self.context = Context::new(partitions, files, self.clock.clone());
        self.context.recover().await;
    }

    pub(crate) fn pass(&self, time: Duration) {
        *self.clock.0.lock() += time;
    }

    /// Brings the next checkpoint nearer, unless that could make a logon time out.
    pub(crate) fn hurry(&self) {
        if self.status().connection == ConnectionState::Connected {
            self.pass(Duration::from_millis(200));
        }
    }

    pub(crate) fn status(&self) -> TaskStatus {
        self.source().status().remove(0)
    }

    pub(crate) async fn until(&self, what: &str, holds: impl Fn(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while !holds(self) {
            let status = self.source().status();
            assert!(Instant::now() < deadline, "gave up waiting for {what}: {status:#?}");
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }

    pub(crate) async fn until_connected(&self) {
        let is_connected = |task: &TaskStatus| task.connection == ConnectionState::Connected;
        self.until("a connection", |rig| rig.source().status().iter().all(is_connected)).await;
    }

    /// Waits for the first task to fail, and gives the reason.
    pub(crate) async fn failure(&self) -> String {
        self.until("a failure", |rig| rig.status().state == TaskState::Failed).await;
        self.status().trace.unwrap()
    }

    pub(crate) async fn until_stored(&self, topic: &str, count: usize) {
        self.until(&format!("{count} records in {topic}"), |rig| {
            assert_eq!(rig.status().trace, None);
            rig.count(topic) >= count
        })
        .await;
    }

    /// Waits for a checkpoint whose position lies after `bookmark`.
    pub(crate) async fn until_checkpointed(&self, Bookmark { publisher, sequence }: Bookmark) {
        self.until("a checkpoint", |rig| {
            rig.hurry();
            let floor = &rig.checkpoint()["position"]["floors"][publisher.to_string()];
            floor["sequence"].as_u64() >= Some(sequence)
        })
        .await;
    }

    /// The last checkpoint in the positions topic.
    pub(crate) fn checkpoint(&self) -> serde_json::Value {
        let last = self.records(POSITIONS_TOPIC).pop();
        last.map_or_else(Default::default, |it| serde_json::from_str(&it.text()).unwrap())
    }

    pub(crate) fn count(&self, topic: &str) -> usize {
        self.model.with(|state| {
            let logs = state.topics.get(topic).into_iter().flat_map(|topic| &topic.logs);
            logs.flat_map(|log| &log.batches).map(|it| it.header().record_count as usize).sum()
        })
    }

    /// Every record, partition by partition.
    pub(crate) fn records(&self, topic: &str) -> Vec<Stored> {
        let (mut stored, mut scratch) = (Vec::new(), Vec::new());
        self.model.with(|state| {
            let logs = state.topics.get(topic).into_iter().flat_map(|topic| &topic.logs);
            for (partition, log) in logs.enumerate() {
                for batch in &log.batches {
                    stored.extend(batch.records(&mut scratch).unwrap().map(Result::unwrap).map(
                        |it| {
                            Stored {
                                partition,
                                timestamp: it.timestamp,
                                key: it.key.map(text),
                                value: it.value.map(<[u8]>::to_vec),
                                headers: it
                                    .headers
                                    .iter()
                                    .map(|it| (text(it.key), it.value.map(text)))
                                    .collect(),
                            }
                        },
                    ));
                }
            }
        });
        stored
    }

    pub(crate) fn ids(&self, topic: &str) -> Vec<u64> {
        self.records(topic).iter().map(Stored::id).collect()
    }

    /// Appends a record as an ordinary producer.
    pub(crate) fn produce(
        &self,
        topic: &str,
        key: Option<&str>,
        value: &str,
        headers: &[Header<'_>],
    ) {
        let mut batch = BatchBuilder::new();
        batch.push(0, key.map(str::as_bytes), Some(value.as_bytes()), headers);
        self.model.with(|state| state.create(topic, 1).logs[0].push(&batch.finish().unwrap()));
    }

    /// Waits for these orders, stops, and checks that `orders` holds each once and nothing else,
    /// in its publisher's order within each partition.
    pub(crate) async fn expect_exactly(&self, ids: impl IntoIterator<Item = u64>) {
        let expected: Vec<_> = ids.into_iter().collect();
        self.until_stored("orders", expected.len()).await;
        self.stop().await;
        let mut last = BTreeMap::new();
        let is_parallel = self.settings.contains_key("taskFilter");
        for record in self.records("orders").iter().filter(|_| !is_parallel) {
            let before = last.insert((record.partition, record.id() % 3), record.id());
            assert!(before < Some(record.id()), "{} follows {before:?}", record.id());
        }
        let mut found = self.ids("orders");
        found.sort_unstable();
        assert_eq!(found, expected);
    }

    /// Starts with 100 orders checkpointed in three partitions, then crashes with orders up to
    /// 1,000 stored in all but partition 1.
    pub(crate) async fn crash_with_a_hole(&mut self, amps: &Simulator) {
        self.set(&[("topic.creation.default.partitions", "3"), ("maxBuffers", "1000")]).start();
        self.until_checkpointed(publish(amps, 0..100)).await;
        self.leave_a_hole(amps, 100..1000).await;
    }

    /// Crashes once every order up to the last of these is stored, or waits for partition 1.
    pub(crate) async fn leave_a_hole(&mut self, amps: &Simulator, ids: std::ops::Range<u64>) {
        self.model.with(|state| _ = state.log("orders", 1).stalled.get_or_insert_default());
        publish(amps, ids.clone());
        self.until("a hole", |rig| {
            let waiting: i32 = rig.model.with(|state| {
                let batches = state.log("orders", 1).stalled.iter().flatten();
                batches.map(|(batch, _)| batch.header().record_count).sum()
            });
            waiting > 0 && rig.count("orders") + waiting as usize == ids.end as usize
        })
        .await;
        self.kill().await;
    }
}
