//! A small store on a simulated disk, and ways to damage it.

mod dump;
mod repair;
mod verify;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_proto::record::{BatchBuilder, BatchHeader, Batches, Marker, Outcome, Producer};
use platform::{FileSystem, ManualClock, SimFileSystem};

use super::{Finding, Inspector};
use crate::log_dir::{LOG, file_name};
use crate::{Log, LogConfig, NewRecord, Offset, Result, Store, StoreOptions, TopicId, ValidBatch};

const ROOT: &str = "/data";
const DIR: &str = "/data/orders-0";
const START_MS: i64 = 1_700_000_000_000;
/// Of [`Disk::filled`].
const END: Offset = 24;

struct Disk(SimFileSystem);

impl Disk {
    fn empty(seed: u64) -> Self {
        Self(SimFileSystem::new(seed))
    }

    /// Segments at 0, 8 and 16, each of four batches of two records, after a clean stop.
    fn filled(seed: u64) -> Self {
        let disk = Self::empty(seed);
        let log = disk.open().unwrap();
        for offset in (0..END).step_by(2) {
            if offset % 8 == 0 {
                log.roll().unwrap();
            }
            append_pair(&log);
        }
        disk
    }

    fn open(&self) -> Result<Log> {
        let options = StoreOptions {
            fs: Arc::new(self.0.clone()),
            clock: Arc::new(ManualClock::new(START_MS)),
            ..StoreOptions::default()
        };
        let config = LogConfig {
            index_interval_bytes: 1,
            segment_index_bytes: 1200,
            ..LogConfig::default()
        };
        let config = Arc::new(config);
        let store = Store::open_with(ROOT, options, |_| Some(Arc::clone(&config)))?;
        match store.logs().pop() {
            Some(log) => log.check().map(|()| log),
            None => Ok(store
                .create("orders", [0], Some(TopicId::generate(|| [7; 16])), config)?
                .remove(0)),
        }
    }

    fn at(&self, path: impl AsRef<Path>) -> Inspector {
        Inspector::on(Arc::new(self.0.clone()), path).unwrap()
    }

    fn verify(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.at(ROOT).verify(|finding| findings.push(finding.clone())).unwrap();
        findings
    }

    /// Also requires that a dry run says the same, and that nothing is left to repair.
    fn repair(&self) -> Vec<Finding> {
        let (foretold, mut findings) = (self.verify(), Vec::new());
        self.at(ROOT).repair(|finding| findings.push(finding.clone())).unwrap();
        assert_eq!(findings, foretold);
        assert_eq!(self.verify(), [], "after repairing {findings:?}");
        findings
    }

    fn read(&self, path: &Path) -> Vec<u8> {
        self.0.read(path).unwrap()
    }

    fn edit(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.read(path);
        change(&mut bytes);
        self.0.write_atomic(path, &bytes).unwrap();
    }

    fn flip(&self, path: &Path, position: usize) {
        self.edit(path, |bytes| bytes[position] ^= 1);
    }

    /// The bytes and the offsets of each batch in a segment.
    fn batches(&self, base: Offset) -> Vec<(Range<usize>, Range<Offset>)> {
        let mut end = 0;
        let headers = Batches::new(self.read(&segment(base)).into()).map(|b| *b.unwrap().header());
        let place = headers.map(|header| {
            end += header.size;
            (end - header.size..end, header.base_offset..header.next_offset())
        });
        place.collect()
    }

    /// Damages the records of the batch that starts at `offset`.
    fn spoil(&self, base: Offset, offset: Offset) {
        let batches = self.batches(base);
        let (bytes, _) = batches.iter().find(|(_, offsets)| offsets.start == offset).unwrap();
        self.flip(&segment(base), bytes.end - 2);
    }

    /// Changes the batch that starts at `offset`, and gives it the right checksum again.
    fn forge(&self, base: Offset, offset: Offset, change: impl FnOnce(&mut BatchHeader)) {
        let batches = self.batches(base);
        let (bytes, _) = batches.iter().find(|(_, offsets)| offsets.start == offset).unwrap();
        self.edit(&segment(base), |file| {
            let (front, body) = file[bytes.clone()].split_at_mut(BatchHeader::LEN);
            let mut header = BatchHeader::parse(front).unwrap();
            change(&mut header);
            header.seal(body);
            front.copy_from_slice(&header.to_bytes());
        });
    }

    /// The offsets that a reader gets, each with the value that was written there.
    fn served(&self) -> Vec<Offset> {
        let log = self.open().unwrap();
        let records = log.reader(log.offsets().start).map(|record| {
            let record = record.unwrap();
            assert!(record.value.unwrap().starts_with(value(record.offset).as_bytes()));
            record.offset
        });
        records.collect()
    }

    /// The contents of the `.cut` files, in order of name.
    fn cut(&self) -> Vec<Vec<u8>> {
        let names = self.0.list(Path::new(DIR)).unwrap().into_iter();
        let mut paths: Vec<_> = names.map(|entry| Path::new(DIR).join(entry.name)).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "cut"));
        paths.sort();
        paths.iter().map(|path| self.read(path)).collect()
    }
}

fn file(offset: Offset, extension: &str) -> PathBuf {
    Path::new(DIR).join(file_name(offset, extension))
}

fn segment(base: Offset) -> PathBuf {
    file(base, LOG)
}

fn value(offset: Offset) -> String {
    format!("order {offset:02};")
}

fn all_but(lost: &[Range<Offset>]) -> Vec<Offset> {
    (0..END).filter(|offset| !lost.iter().any(|lost| lost.contains(offset))).collect()
}

fn append_pair(log: &Log) {
    let first = log.offsets().end;
    let values = [value(first), value(first + 1)];
    log.append(values.iter().map(|v| NewRecord::new(v).key("IBM").timestamp(START_MS + first)))
        .unwrap();
}

/// Appends a transaction of one record, and its marker.
fn transact(log: &Log, sequence: i32, outcome: Outcome) {
    let producer = Producer { id: 7, epoch: 3 };
    let mut builder = BatchBuilder::new();
    builder.set_producer(producer, sequence).set_transactional();
    builder.push(START_MS, None, Some(value(log.offsets().end).as_bytes()), &[]);
    log.append_batch(builder.finish().unwrap()).unwrap();
    let marker = ValidBatch::marker(Marker { outcome, coordinator_epoch: 1 }, producer, START_MS);
    log.append_batches(&[marker], 0).remove(0).unwrap();
}
