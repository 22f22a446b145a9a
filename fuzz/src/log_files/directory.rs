//! Each part of the input is a file: a byte for its kind, one for its offset, and its contents.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kafka_proto::TopicId;
use kafka_proto::record::{BatchBuilder, BatchHeader, Compression, Marker, Outcome, Producer};
use log_store::inspect::{DumpOptions, Inspector};
use log_store::{
    CleanupPolicy, Log, LogConfig, NewRecord, Result, Store, StoreOptions, StoredRecord, Upto,
    ValidBatch,
};
use platform::{FileSystem, ManualClock, SimFileSystem};

use super::DIRECTORY;
use crate::input::{parts, seed};
use crate::record_batches::{NOW_MS, sealed};

const ROOT: &str = "/data";
const LOG_DIR: &str = "/data/t-0";
/// A `#` stands for the offset.
const KINDS: [&str; 15] = [
    "t-0/#.log",
    "t-0/#.index",
    "t-0/#.timeindex",
    "t-0/#.txnindex",
    "t-0/#.snapshot",
    "t-0/#.log.swap",
    "t-0/#.log.cleaned",
    "t-0/#.log.deleted",
    "t-0/leader-epoch-checkpoint",
    "t-0/partition.metadata",
    "recovery-point-offset-checkpoint",
    "log-start-offset-checkpoint",
    "replication-offset-checkpoint",
    "cleaner-offset-checkpoint",
    ".kafka_cleanshutdown",
];
/// In the byte for the kind: leave the checksums as they are.
const UNREPAIRED: u8 = 0x80;

pub(super) fn check(input: &[u8]) {
    let inspected = disk(input);
    let findings = inspector(&inspected).and_then(|inspector| {
        let mut everything = DumpOptions::default();
        everything.all_files = true;
        let _ = inspector.dump(&everything, io::sink());
        Ok(inspector.verify(|_| ())?.findings)
    });

    let served = serve(&disk(input));
    if let Ok(0) = findings {
        served.expect("a log with no findings can be served");
    } else if inspector(&inspected).and_then(|inspector| inspector.repair(|_| ())).is_ok() {
        let left = |finding: &_| panic!("a repair left this: {finding}");
        inspector(&inspected).unwrap().verify(left).unwrap();
        serve(&inspected).expect("a log that was repaired can be served");
    }
}

fn inspector(fs: &SimFileSystem) -> Result<Inspector> {
    Inspector::on(Arc::new(fs.clone()), ROOT)
}

/// Does all that a broker would. Damage may make that fail, but never give a wrong answer.
fn serve(fs: &SimFileSystem) -> Result<()> {
    let log = open(fs)?;
    let (offsets, before) = (log.offsets(), records(&log)?);
    assert!(offsets.start <= offsets.end, "{offsets:?}");
    assert!(before.is_sorted_by(|a, b| a.offset < b.offset), "{before:?}");
    assert!(before.iter().all(|record| (offsets.start..offsets.end).contains(&record.offset)));
    log.offset_for_time(NOW_MS, Upto::End)?;
    log.newest_record()?;
    log.end_of_epoch(1);
    log.producers();

    let appended = log.append([NewRecord::new("new").key("a")])?;
    assert_eq!(appended, offsets.end..offsets.end + 1);
    log.store().close()?;
    let log = open(fs)?;
    assert_eq!((log.offsets().start, log.offsets().end), (offsets.start, appended.end));

    log.roll()?;
    log.compact()?;
    log.apply_retention()?;
    assert_eq!(log.offsets().end, appended.end);
    records(&log).map(drop)
}

fn records(log: &Log) -> Result<Vec<StoredRecord>> {
    log.reader(log.offsets().start).collect()
}

fn open(fs: &SimFileSystem) -> Result<Log> {
    let mut config = LogConfig::default();
    (config.index_interval_bytes, config.segment_index_bytes) = (1, 600);
    config.cleanup_policy = CleanupPolicy::COMPACT;
    let mut options = StoreOptions::default();
    (options.fs, options.clock) = (Arc::new(fs.clone()), Arc::new(ManualClock::new(NOW_MS)));
    let log = Store::open_with(ROOT, options, |_| None)?.log_with("t", config)?;
    log.check().map(|()| log)
}

fn disk(input: &[u8]) -> SimFileSystem {
    let fs = SimFileSystem::with_clock(1, Arc::new(ManualClock::new(NOW_MS)));
    fs.create_dir_all(Path::new(LOG_DIR)).unwrap();
    for part in parts(input) {
        let [kind, offset, contents @ ..] = part else { continue };
        let Some(name) = KINDS.get(usize::from(kind & !UNREPAIRED)) else { continue };
        let mut contents = contents.to_vec();
        match *name {
            _ if kind & UNREPAIRED != 0 => {}
            "t-0/#.snapshot" => seal_snapshot(&mut contents),
            _ if name.contains(".log") => seal_batches(&mut contents),
            _ => {}
        }
        fs.write(&path(name, *offset), &contents).unwrap();
    }
    fs
}

fn path(kind: &str, offset: u8) -> PathBuf {
    Path::new(ROOT).join(kind.replace('#', &format!("{offset:020}")))
}

pub(super) fn seal_batches(mut rest: &mut [u8]) {
    while let Ok(header) = BatchHeader::parse(rest)
        && let Some(batch) = rest.split_off_mut(..header.size)
    {
        batch.copy_from_slice(sealed(batch).unwrap().as_bytes());
    }
}

fn seal_snapshot(bytes: &mut [u8]) {
    if let Some(([_, _, crc @ ..], checked)) = bytes.split_first_chunk_mut::<6>() {
        *crc = crc32c::crc32c(checked).to_be_bytes();
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let fs = disk(&[]);
    let (log, producer) = (open(&fs).unwrap(), Producer { id: 7, epoch: 1 });
    log.assign_topic_id(TopicId::from_bytes([7; 16])).unwrap();
    let mut seeds = Vec::new();
    for (epoch, outcome) in (0..).zip([Outcome::Abort, Outcome::Commit]) {
        let mut batch = BatchBuilder::new();
        batch.set_producer(producer, epoch).set_transactional();
        batch.set_compression([Compression::None, Compression::Snappy][epoch as usize]);
        batch.push(NOW_MS + i64::from(epoch), Some(b"a"), Some(b"1"), &[]);
        let batches = [
            log.validate(batch.finish().unwrap()).unwrap(),
            ValidBatch::marker(Marker { outcome, coordinator_epoch: 1 }, producer, NOW_MS),
        ];
        assert!(log.append_batches(&batches, epoch).iter().all(Result::is_ok));
        log.append([NewRecord::new("2").key("b"), NewRecord::tombstone("a")]).unwrap();
        seeds.push(files_of(&fs));
        log.roll().unwrap();
        log.store().checkpoint().unwrap();
    }
    log.compact().unwrap();
    seeds.push(files_of(&fs));
    log.store().close().unwrap();
    seeds.push(files_of(&fs));
    fs.rename(&path("t-0/#.log", 0), &path("t-0/#.log.swap", 0)).unwrap();
    seeds.push(files_of(&fs));
    seeds
}

fn files_of(fs: &SimFileSystem) -> Vec<u8> {
    let mut files = Vec::new();
    for (number, kind) in (0..).zip(KINDS) {
        for offset in 0..if kind.contains('#') { 10 } else { 1 } {
            if let Ok(contents) = fs.read(&path(kind, offset)) {
                files.push([vec![number, offset], contents].concat());
            }
        }
    }
    seed(DIRECTORY, &files)
}
