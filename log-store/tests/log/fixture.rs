//! Data directories that released versions wrote, and that every later version must open.
//!
//! Never change one. If a format changes, add another: `WRITE_FIXTURE=DIR` keeps what
//! `what_this_version_writes_passes_the_same_checks` writes.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use log_store::record::{Batch, BatchBuilder, Compression, Header, Marker, Outcome};
use log_store::{Log, LogConfig, NewRecord, Store, StoreOptions, TopicId, Upto, ValidBatch};
use platform::ManualClock;

use crate::support::{START_MS, config, producer};

const ID: TopicId = TopicId::from_bytes([7; 16]);
const CODECS: [Compression; 4] =
    [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

fn settings(topic: &str) -> Arc<LogConfig> {
    let policy = if topic == "prices" { "compact" } else { "delete" };
    Arc::new(config(&[
        ("cleanup.policy", policy),
        ("segment.bytes", "400"),
        ("index.interval.bytes", "100"),
    ]))
}

fn open(dir: &Path) -> Store {
    let mut options = StoreOptions::default();
    options.clock = Arc::new(ManualClock::new(START_MS));
    Store::open_with(dir, options, |name| Some(settings(name.topic()))).unwrap()
}

fn order(number: i32) -> Batch {
    let mut builder = BatchBuilder::new();
    builder.set_producer(producer(1, 0), number).set_compression(CODECS[number as usize % 4]);
    let value = format!("order {number}");
    builder.push(
        START_MS + i64::from(number),
        None,
        Some(value.as_bytes()),
        &[Header::new("desk", b"7")],
    );
    builder.finish().unwrap()
}

fn write(dir: &Path) {
    let store = open(dir);
    let create = |topic| store.create(topic, [0], Some(ID), settings(topic)).unwrap().remove(0);

    let orders = create("orders");
    for number in 0..8 {
        orders.begin_epoch(number / 5).unwrap();
        orders.append_batch(order(number)).unwrap();
    }
    orders.delete_before(1).unwrap();

    let prices = create("prices");
    for (key, value) in [("IBM", "1"), ("XYZ", "2"), ("IBM", "3")] {
        prices.append([NewRecord::new(value).key(key)]).unwrap();
    }
    prices.append([NewRecord::tombstone("XYZ")]).unwrap();
    prices.roll().and_then(|()| prices.compact()).unwrap();

    let trades = create("trades");
    for (sequence, outcome) in (0..).zip([Some(Outcome::Abort), Some(Outcome::Commit), None]) {
        let mut builder = BatchBuilder::new();
        builder.set_producer(producer(2, 0), sequence).set_transactional();
        builder.push(START_MS, None, Some(format!("trade {sequence}").as_bytes()), &[]);
        trades.append_batch(builder.finish().unwrap()).unwrap();
        let marker = |outcome| {
            ValidBatch::marker(Marker { outcome, coordinator_epoch: 0 }, producer(2, 0), START_MS)
        };
        trades.append_batches(outcome.map(marker).as_slice(), 0);
    }
    store.close().unwrap();
}

fn check(dir: &Path) {
    let [orders, prices, trades] = open(dir).logs().try_into().unwrap();
    let read = |log: &Log| log.reader(log.offsets().start).map(Result::unwrap).collect::<Vec<_>>();
    let values =
        |log| read(log).into_iter().map(|record| (record.offset, record.value)).collect::<Vec<_>>();

    assert!(values(&orders).into_iter().eq((1..8).map(|n| (n, Some(format!("order {n}").into())))));
    assert_eq!(read(&orders)[0].headers, [("desk".into(), Some("7".into()))]);
    assert_eq!(orders.offset_for_time(START_MS + 6, Upto::End).unwrap().unwrap().offset, 6);
    assert_eq!((orders.topic_id(), orders.end_of_epoch(0).unwrap().end), (Some(ID), 5));
    let sent = [3, 8].map(|number| orders.append_batch(order(number)).unwrap());
    assert_eq!(sent.map(|sent| (sent.base_offset, sent.duplicate)), [(3, true), (8, false)]);

    assert_eq!(values(&prices), [(2, Some("3".into())), (3, None)]);
    assert_eq!(prices.compact_if_due().unwrap(), None);

    assert_eq!(values(&trades), [(2, Some("trade 1".into()))]);
    assert_eq!((trades.offsets().last_stable, trades.offsets().end), (4, 5));
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

#[test]
fn a_directory_written_by_version_0_1_opens() {
    let dir = tempfile::tempdir().unwrap();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/0.1"), dir.path());
    check(dir.path());
}

#[test]
fn what_this_version_writes_passes_the_same_checks() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path());
    if let Some(kept) = std::env::var_os("WRITE_FIXTURE") {
        copy(dir.path(), kept.as_ref());
    }
    check(dir.path());
}
