//! A server with one sink, which reads the topic `orders`.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amphour::{Durability, NewTopic, Server, ServerConfig, connector_environment};
use amps_sim::{Config, Simulator};
use bridge::config::{SINK_CLASS, Settings};
use bridge::source::{Counters, TaskStatus};
use broker::Partition;
use kafka_proto::record::{BatchBuilder, Batches};
use platform::{Clock, SimFileSystem, SystemClock};
use tokio::runtime::Runtime;

pub(crate) const PARTITIONS: usize = 3;

pub(crate) fn quick() -> Config {
    Config::default().persisted_interval(Duration::from_millis(10))
}

/// Each body is a number.
pub(crate) fn id(body: &[u8]) -> u64 {
    str::from_utf8(body).unwrap().parse().unwrap()
}

pub(crate) fn journal(amps: &Simulator) -> Vec<u64> {
    let orders = amps.journal().into_iter().filter(|it| it.topic == "orders");
    orders.map(|it| id(&it.body)).collect()
}

pub(crate) struct Rig {
    pub(crate) durability: Durability,
    disk: SimFileSystem,
    settings: BTreeMap<String, String>,
    /// Each process has a runtime of its own, so that nothing of it outlives a power cut.
    process: Option<(Server, Runtime)>,
}

impl Rig {
    pub(crate) fn started(uri: &str, settings: &[(&str, &str)]) -> Self {
        let (durability, disk) = (Durability::Disk, SimFileSystem::new(1));
        let mut rig = Self { durability, disk, settings: BTreeMap::new(), process: None };
        rig.set(&[("name", "out"), ("connector.class", SINK_CLASS), ("clientName", "sink")]);
        rig.set(&[("uri", uri), ("topics", "orders"), ("ampsTopic", "unused")]);
        rig.set(settings);
        rig.boot();
        let mut topic = NewTopic::new("orders");
        topic.partitions = Some(PARTITIONS as i32);
        rig.block_on(rig.server().broker().create_topic(topic)).unwrap();
        rig
    }

    /// Changes the settings for the next start.
    pub(crate) fn set(&mut self, settings: &[(&str, &str)]) {
        self.settings.extend(settings.iter().map(|&(key, value)| (key.into(), value.into())));
    }

    fn boot(&mut self) {
        let mut config = ServerConfig::new("/data");
        (config.broker.fs, config.broker.durability) =
            (Arc::new(self.disk.clone()), self.durability);
        let settings = Settings::from_pairs(self.settings.clone());
        config.connectors = vec![settings.check(&connector_environment("/data".as_ref())).unwrap()];
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.unwrap();
        self.process = Some((runtime.block_on(Server::start(config)).unwrap(), runtime));
    }

    pub(crate) fn cut_power_and_boot(&mut self) {
        self.disk = self.disk.power_cut();
        let (server, runtime) = self.process.take().unwrap();
        runtime.block_on(async { drop(server) });
        drop(runtime);
        self.boot();
    }

    pub(crate) fn server(&self) -> &Server {
        &self.process.as_ref().unwrap().0
    }

    pub(crate) fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.process.as_ref().unwrap().1.block_on(work)
    }

    fn partitions(&self) -> Vec<Partition> {
        self.server().broker().topic("orders").unwrap().partitions().to_vec()
    }

    /// Appends the ids as one batch, and waits until it is committed.
    pub(crate) fn produce_to(&self, partition: usize, ids: impl IntoIterator<Item = u64>) {
        let mut batch = BatchBuilder::new();
        for id in ids {
            batch.push(SystemClock.wall_ms(), None, Some(id.to_string().as_bytes()), &[]);
        }
        let appender = self.partitions()[partition].appender();
        self.block_on(async { appender.append(batch.finish().unwrap()).await }).unwrap();
    }

    /// Deals the ids out, so that each one's remainder is its partition.
    pub(crate) fn produce(&self, ids: Range<u64>) {
        for partition in 0..PARTITIONS {
            self.produce_to(
                partition,
                ids.clone().filter(|&id| id as usize % PARTITIONS == partition),
            );
        }
    }

    /// The ids in each partition.
    fn log(&self) -> Vec<Vec<u64>> {
        let ids = |partition: &Partition| {
            let (mut ids, mut scratch) = (Vec::new(), Vec::new());
            while let bytes = self.block_on(partition.read(ids.len() as i64, 1 << 20)).unwrap()
                && !bytes.is_empty()
            {
                for batch in Batches::new(bytes).map(Result::unwrap) {
                    let records = batch.records(&mut scratch).unwrap();
                    ids.extend(records.map(|record| id(record.unwrap().value.unwrap())));
                }
            }
            ids
        };
        self.partitions().iter().map(ids).collect()
    }

    pub(crate) fn tasks(&self) -> Vec<TaskStatus> {
        let tasks = self.server().worker().connector("out").unwrap().tasks;
        tasks.into_iter().map(|task| task.status).collect()
    }

    pub(crate) fn counters(&self) -> Counters {
        let mut counters = Counters::default();
        self.tasks().iter().for_each(|task| counters += task.counters);
        counters
    }

    /// The stored offsets of all partitions, added up.
    pub(crate) fn progress(&self) -> i64 {
        self.block_on(self.server().worker().sink_offsets("out")).unwrap().values().sum()
    }

    pub(crate) fn restart_task(&self) {
        self.block_on(self.server().worker().restart_task("out", 0)).unwrap();
    }

    pub(crate) fn until(&self, what: &str, mut holds: impl FnMut(&Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !holds(self) {
            assert!(Instant::now() < deadline, "no sign of {what}: {:#?}", self.tasks());
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for the first task to fail, and gives the reason.
    pub(crate) fn failure(&self) -> String {
        self.until("a failure", |rig| rig.tasks()[0].trace.is_some());
        self.tasks().remove(0).trace.unwrap()
    }

    pub(crate) fn until_done(&self) {
        let total = self.log().concat().len() as i64;
        self.until("the last offsets", |rig| {
            assert!(rig.tasks().iter().all(|it| it.trace.is_none()), "{:#?}", rig.tasks());
            rig.progress() == total
        });
    }

    /// Waits until all is published, and checks that AMPS has each record once, in the order of its
    /// partition, and nothing else.
    pub(crate) fn expect_exactly(&self, amps: &Simulator) {
        self.until_done();
        let (log, journal) = (self.log(), journal(amps));
        for ids in &log {
            let own: HashSet<_> = ids.iter().collect();
            let arrived: Vec<_> = journal.iter().copied().filter(|id| own.contains(id)).collect();
            assert_eq!(&arrived, ids);
        }
        assert_eq!(journal.len(), log.concat().len());
    }
}
