//! A server with one connector, on a simulated disk.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amphour::{Durability, Server, ServerConfig, connector_environment};
use bridge::config::{SOURCE_CLASS, Settings};
use bridge::source::TaskStatus;
use broker::Partition;
use kafka_proto::record::{BatchBuilder, Batches};
use platform::SimFileSystem;
use tokio::runtime::Runtime;

use crate::audit::{Audit, Faults, TOPIC};

pub(crate) const DATA_DIR: &str = "/data";
pub(crate) const LOGGED: [(&str, &str); 4] = [
    ("bookmark", "EPOCH"),
    ("subscriptionId", "s1"),
    ("bookmarkStoreType", "logged"),
    ("bookmarkLog", "orders.log"),
];

pub(crate) struct Machine {
    pub(crate) disk: SimFileSystem,
    pub(crate) broker_settings: Vec<(&'static str, &'static str)>,
    durability: Durability,
    connector: BTreeMap<String, String>,
    /// Each process has a runtime of its own, so that nothing of it outlives a power cut.
    process: Option<(Server, Runtime)>,
}

impl Machine {
    pub(crate) fn new(
        seed: u64,
        durability: Durability,
        uri: &str,
        settings: &[(&str, &str)],
    ) -> Self {
        let basics = [
            ("name", "feed"),
            ("connector.class", SOURCE_CLASS),
            ("clientName", "bridge"),
            ("uri", uri),
            ("ampsTopic", TOPIC),
            ("keyField", "/key"),
            ("topic.creation.default.partitions", "6"),
        ];
        let connector =
            basics.iter().chain(settings).map(|&(key, value)| (key.into(), value.into()));
        let disk = SimFileSystem::new(seed);
        Self {
            disk,
            broker_settings: Vec::new(),
            durability,
            connector: connector.collect(),
            process: None,
        }
    }

    pub(crate) fn boot(&mut self) {
        let mut config = ServerConfig::new(DATA_DIR);
        config.broker.fs = Arc::new(self.disk.clone());
        config.broker.durability = self.durability;
        config.broker.settings =
            amphour::Settings::new(self.broker_settings.iter().copied()).unwrap();
        let environment = connector_environment(Path::new(DATA_DIR));
        config.connectors =
            vec![Settings::from_pairs(self.connector.clone()).check(&environment).unwrap()];
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .enable_all()
            .build()
            .unwrap();
        self.process = Some((runtime.block_on(Server::start(config)).unwrap(), runtime));
    }

    pub(crate) fn cut_power(&mut self) {
        self.crash(SimFileSystem::power_cut);
    }

    /// Ends the process at the moment when `end` is called.
    pub(crate) fn crash(&mut self, end: impl FnOnce(&SimFileSystem) -> SimFileSystem) {
        self.disk = end(&self.disk);
        let (server, runtime) = self.process.take().unwrap();
        runtime.block_on(async { drop(server) });
    }

    pub(crate) fn server(&self) -> &Server {
        &self.process.as_ref().unwrap().0
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.process.as_ref().unwrap().1.block_on(work)
    }

    pub(crate) fn task(&self) -> TaskStatus {
        self.server().worker().connector("feed").unwrap().tasks.remove(0).status
    }

    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !holds(self) {
            let task = self.task();
            assert!(
                task.trace.is_none() && Instant::now() < deadline,
                "no sign of {what}: {task:#?}"
            );
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Asking an offline partition starts its recovery, which needs the runtime.
    fn end(&self, partition: &Partition) -> i64 {
        self.block_on(async { partition.offsets().map_or(0, |offsets| offsets.end) })
    }

    /// How many records are committed.
    pub(crate) fn committed(&self) -> usize {
        let Some(topic) = self.server().broker().topic(TOPIC) else { return 0 };
        topic.partitions().iter().map(|partition| self.end(partition) as usize).sum()
    }

    /// Appends as an ordinary producer, without waiting for the outcome.
    pub(crate) fn produce(&self, partition: usize, batch: BatchBuilder) {
        if let Some(topic) = self.server().broker().topic(TOPIC) {
            self.block_on(async {
                drop(topic.partitions()[partition].appender().append(batch.finish().unwrap()))
            });
        }
    }

    /// Shows `audit` what has been committed since it last looked, as a consumer would see it.
    pub(crate) fn consume(&self, audit: &mut Audit) {
        let Some(topic) = self.server().broker().topic(TOPIC) else { return };
        audit.offsets.resize(topic.partitions().len(), 0);
        let mut scratch = Vec::new();
        for (index, partition) in topic.partitions().iter().enumerate() {
            let end = self.end(partition);
            while audit.offsets[index] < end {
                let Ok(bytes) = self.block_on(partition.read(audit.offsets[index], 1 << 20)) else {
                    break;
                };
                for batch in Batches::new(bytes).map(Result::unwrap) {
                    for record in batch.records(&mut scratch).unwrap() {
                        audit.saw(index, record.unwrap().value.unwrap());
                    }
                    audit.offsets[index] = batch.header().next_offset();
                }
            }
        }
    }

    /// Waits for `published` messages, stops the connector, and gives the verdict of `audit`.
    pub(crate) fn verdict(&self, mut audit: Audit, published: usize) -> Faults {
        self.until("every message", |machine| {
            machine.consume(&mut audit);
            audit.distinct == published
        });
        self.block_on(self.server().worker().shutdown());
        self.consume(&mut audit);
        audit.faults(published)
    }
}
