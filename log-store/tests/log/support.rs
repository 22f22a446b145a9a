//! A store on a simulated disk, with a clock that stands still.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use log_store::record::{Batch, BatchBuilder, BatchHeader, Batches, Marker, Outcome, Producer};
use log_store::{Appended, Log, LogConfig, Offset, Result, Store, StoreOptions, Upto, ValidBatch};
use platform::{Clock, FileSystem, ManualClock, OpenMode, SimFileSystem};

pub(crate) const ROOT: &str = "/data";
pub(crate) const START_MS: i64 = 1_700_000_000_000;
/// How long to wait for something that should happen at once.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Kafka's defaults with some changed.
pub(crate) fn config(settings: &[(&str, &str)]) -> LogConfig {
    let mut config = LogConfig::kafka();
    for (name, value) in settings {
        config.set(name, value).unwrap();
    }
    config
}

pub(crate) fn options(fs: &SimFileSystem, clock: &Arc<ManualClock>) -> StoreOptions {
    let mut options = StoreOptions::default();
    (options.fs, options.clock) = (Arc::new(fs.clone()), clock.clone());
    options
}

/// A store with the one log `t-0`.
pub(crate) struct Rig {
    pub(crate) fs: SimFileSystem,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) log: Log,
    tune: fn(&mut StoreOptions),
}

impl Rig {
    pub(crate) fn new(settings: &[(&str, &str)]) -> Self {
        Self::tuned(settings, |_| {})
    }

    pub(crate) fn tuned(settings: &[(&str, &str)], tune: fn(&mut StoreOptions)) -> Self {
        let clock = Arc::new(ManualClock::new(START_MS));
        let fs = SimFileSystem::with_clock(1, clock.clone());
        let mut options = options(&fs, &clock);
        tune(&mut options);
        let log =
            Store::open_with(ROOT, options, |_| None).unwrap().log_with("t", config(settings));
        Self { fs, clock, log: log.unwrap(), tune }
    }

    pub(crate) fn store(&self) -> &Store {
        self.log.store()
    }

    /// Opens the store again, after it has been closed or its process has ended.
    pub(crate) fn reopen(&mut self) {
        let mut options = options(&self.fs, &self.clock);
        (self.tune)(&mut options);
        let store = Store::open_with(ROOT, options, |_| Some(self.log.config())).unwrap();
        self.log = store.get(self.log.name()).unwrap();
    }

    pub(crate) fn stop(&self) {
        self.store().close().unwrap();
    }

    pub(crate) fn restart(&mut self) {
        self.stop();
        self.reopen();
    }

    pub(crate) fn kill(&mut self) {
        self.fs = self.fs.kill();
    }

    /// Loses all that is unsynced, and opens the store again.
    pub(crate) fn lose_power(&mut self) {
        self.fs = self.fs.power_cut_losing_all();
        self.reopen();
    }

    pub(crate) fn wait_ms(&self, ms: u64) {
        self.clock.advance(Duration::from_millis(ms));
    }

    pub(crate) fn now(&self) -> i64 {
        self.clock.wall_ms()
    }

    /// Appends batches of one record, each of `BATCH_BYTES`.
    pub(crate) fn fill(&self, batches: usize) {
        for _ in 0..batches {
            self.log.append([&[b'x'; 32]]).unwrap();
        }
    }

    /// Appends one batch for each of `pairs`, which are like `key=value`, or `key` for a tombstone.
    pub(crate) fn put(&self, pairs: &str) {
        for pair in pairs.split(' ') {
            self.log.append_batch(self.batch(pair).finish().unwrap()).unwrap();
        }
    }

    /// One batch of all of `pairs`.
    pub(crate) fn batch(&self, pairs: &str) -> BatchBuilder {
        let mut builder = BatchBuilder::new();
        for pair in pairs.split(' ') {
            let (key, value) = pair.split_once('=').map_or((pair, None), |(k, v)| (k, Some(v)));
            builder.push(self.now(), Some(key.as_bytes()), value.map(str::as_bytes), &[]);
        }
        builder
    }

    pub(crate) fn idempotent(&self, producer: Producer, sequence: i32, pairs: &str) -> Batch {
        let mut builder = self.batch(pairs);
        builder.set_producer(producer, sequence);
        builder.finish().unwrap()
    }

    pub(crate) fn send(&self, producer: Producer, sequence: i32, pairs: &str) -> Result<Appended> {
        self.log.append_batch(self.idempotent(producer, sequence, pairs))
    }

    pub(crate) fn send_in_transaction(&self, producer: Producer, sequence: i32, pairs: &str) {
        let mut builder = self.batch(pairs);
        builder.set_producer(producer, sequence).set_transactional();
        self.log.append_batch(builder.finish().unwrap()).unwrap();
    }

    pub(crate) fn end_transaction(&self, producer: Producer, outcome: Outcome) -> Offset {
        let marker =
            ValidBatch::marker(Marker { outcome, coordinator_epoch: 1 }, producer, self.now());
        self.log.append_batches(&[marker], 0).remove(0).unwrap().base_offset
    }

    /// The committed records, like `0:key=value 1:key`.
    pub(crate) fn records(&self) -> String {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let records = self.log.reader(self.log.offsets().start).map(Result::unwrap).map(|record| {
            let value = record.value.map_or(String::new(), |value| format!("={}", text(&value)));
            format!("{}:{}{value}", record.offset, text(&record.key.unwrap_or_default()))
        });
        records.collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn offsets_read(&self) -> Vec<Offset> {
        self.log.reader(self.log.offsets().start).map(|record| record.unwrap().offset).collect()
    }

    pub(crate) fn headers(&self) -> Vec<BatchHeader> {
        batches(&self.log, 1 << 20).unwrap().iter().map(|batch| *batch.header()).collect()
    }

    pub(crate) fn file(&self, base: Offset, extension: &str) -> PathBuf {
        self.log.path().join(format!("{base:020}.{extension}"))
    }

    pub(crate) fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        self.fs.read(path.as_ref()).unwrap()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(Path::new(ROOT).join(name))).unwrap()
    }

    pub(crate) fn size_of(&self, base: Offset, extension: &str) -> u64 {
        self.fs.metadata(&self.file(base, extension)).unwrap().size
    }

    /// The sorted names in a directory.
    pub(crate) fn names_in(&self, dir: impl AsRef<Path>) -> Vec<String> {
        let entries = self.fs.list(dir.as_ref()).unwrap().into_iter();
        let mut names: Vec<_> = entries.map(|entry| entry.name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The offsets in the names of the log's files that have this extension.
    pub(crate) fn bases(&self, extension: &str) -> Vec<Offset> {
        let base = |name: String| name.strip_suffix(extension)?.strip_suffix('.')?.parse().ok();
        self.names_in(self.log.path()).into_iter().filter_map(base).collect()
    }

    /// Changes a file behind the store's back.
    pub(crate) fn tamper(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(path);
        change(&mut bytes);
        let file = self.fs.open(path, OpenMode::Write).unwrap();
        file.write_all_at(&bytes, 0).unwrap();
        file.set_len(bytes.len() as u64).unwrap();
    }
}

/// The size of each batch that [`Rig::fill`] appends.
pub(crate) const BATCH_BYTES: usize = 100;

pub(crate) const fn producer(id: i64, epoch: i16) -> Producer {
    Producer { id, epoch }
}

/// Every batch of a log, fetched `max_bytes` at a time.
pub(crate) fn batches(log: &Log, max_bytes: usize) -> Result<Vec<Batch>> {
    let (mut batches, mut from) = (Vec::new(), log.offsets().start);
    loop {
        let fetched = log.fetch(from, Upto::End, max_bytes, true)?;
        let Some(range) = fetched.range else { return Ok(batches) };
        let mut found = Batches::new(range.read()?);
        let before = batches.len();
        batches.extend(found.by_ref().map(Result::unwrap));
        assert!(found.rest().is_empty(), "a fetch ends with a whole batch");
        assert!(
            range.len() <= max_bytes || batches.len() == before + 1,
            "a fetch keeps to its limit"
        );
        from = fetched.next_offset;
    }
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}
