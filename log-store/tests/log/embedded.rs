//! The log as a program embeds it, on the real file system.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use log_store::record::{BatchBuilder, Compression, Header};
use log_store::{CleanupPolicy, Error, LogConfig, NewRecord, Store};

use crate::support::PATIENCE;

#[test]
fn records_come_back_whole_after_the_store_is_dropped_and_nothing_expires() {
    let dir = tempfile::tempdir().unwrap();
    let headers = [Header::new("desk", b"7"), Header { key: b"null", value: None }];
    let log = Store::open(&dir).unwrap().log("orders").unwrap();
    let full = NewRecord::new(&[0, 255]).key("k").headers(&headers).timestamp(1_000);
    assert_eq!(log.append([full, NewRecord::new("").timestamp(2_000)]).unwrap(), 0..2);
    assert_eq!(log.append(None::<NewRecord>).unwrap(), 2..2);
    log.roll().unwrap();
    log.append([NewRecord::tombstone("k")]).unwrap();
    drop(log);

    let log = Store::open(&dir).unwrap().log("orders").unwrap();
    log.store().clean().unwrap();
    let read: Vec<_> = log.reader(0).map(Result::unwrap).collect();
    let values: Vec<_> = read.iter().map(|record| record.value.as_deref()).collect();
    assert_eq!(values, [Some(&[0, 255][..]), Some(&[]), None]);
    assert_eq!((read[0].key.as_deref(), read[0].timestamp), (Some(&b"k"[..]), 1_000));
    assert_eq!(read[0].headers, [("desk".into(), Some("7".into())), ("null".into(), None)]);
    assert_eq!([1_001, i64::MAX].map(|time| log.reader_since(time).unwrap().offset()), [1, 3]);
}

#[test]
fn a_reader_says_where_to_resume_and_goes_on_after_reaching_the_end() {
    let dir = tempfile::tempdir().unwrap();
    let log = Store::open(&dir).unwrap().log("t").unwrap();
    log.append(["a", "b"]).unwrap();
    let mut reader = log.reader(0);
    reader.next().unwrap().unwrap();
    assert_eq!(log.reader(reader.offset()).next().unwrap().unwrap().value.unwrap(), "b");
    assert_eq!((reader.by_ref().count(), reader.offset()), (1, 2));
    assert_eq!(reader.next_within(Duration::ZERO).unwrap(), None);
    log.append(["c"]).unwrap();
    assert_eq!(reader.next().unwrap().unwrap().offset, 2);
    assert!(matches!(log.reader(4).collect::<Vec<_>>()[..], [Err(Error::OffsetOutOfRange { .. })]));
}

#[test]
fn closing_the_store_wakes_a_follower() {
    let dir = tempfile::tempdir().unwrap();
    let log = Store::open(&dir).unwrap().log("t").unwrap();
    let mut reader = log.reader(0);
    let follower = thread::spawn(move || reader.next_within(Duration::MAX));
    log.store().close().unwrap();
    assert!(matches!(follower.join().unwrap(), Err(Error::Closed)));
}

#[test]
fn readers_see_the_right_records_beside_appends_syncs_checkpoints_and_compaction() {
    const RECORDS: i64 = 3_000;
    let dir = tempfile::tempdir().unwrap();
    let mut config = LogConfig::default();
    (config.cleanup_policy, config.segment_bytes, config.index_interval_bytes) =
        (CleanupPolicy::COMPACT, 20_000, 200);
    let log = Store::open(&dir).unwrap().log_with("t", config).unwrap();
    let read_to_the_end = || {
        let (mut reader, mut latest) = (log.reader(0), [-1; 10]);
        while reader.offset() < RECORDS {
            let record = reader.next_within(PATIENCE).unwrap().unwrap();
            assert_eq!(record.value.unwrap(), record.offset.to_string());
            assert!(latest.iter().all(|&earlier| earlier < record.offset));
            latest[usize::from(record.key.unwrap()[0])] = record.offset;
        }
        assert!(latest.into_iter().eq(RECORDS - 10..RECORDS));
    };
    let done = AtomicBool::new(false);
    let until_done = |work: &dyn Fn()| {
        while !done.load(Ordering::Relaxed) {
            work();
        }
    };
    thread::scope(|scope| {
        scope.spawn(read_to_the_end);
        scope.spawn(|| until_done(&|| assert!(log.reader(0).all(|record| record.is_ok()))));
        scope.spawn(|| until_done(&|| log.compact().map(drop).unwrap()));
        scope.spawn(|| until_done(&|| log.store().checkpoint().unwrap()));
        let written = (0..RECORDS).try_for_each(|offset| {
            log.append([NewRecord::new(&offset.to_string()).key(&[(offset % 10) as u8])])?;
            if offset % 50 == 0 { log.sync().map(drop) } else { Ok(()) }
        });
        done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
    log.compact().unwrap();
    read_to_the_end();
    assert!(log.reader(0).count() < 300);
}

#[test]
fn reader_gives_every_record_once_though_it_unpacks_only_a_part_of_a_fetch() {
    let dir = tempfile::tempdir().unwrap();
    let log = Store::open(&dir).unwrap().log("orders").unwrap();
    let mut builder = BatchBuilder::new();
    builder.set_compression(Compression::Zstd).push(1, None, Some(&vec![0; 3 << 20]), &[]);
    let batch = builder.finish().unwrap();
    for _ in 0..5 {
        log.append_batch(batch.clone()).unwrap();
    }
    let offsets: Vec<_> = log.reader(0).map(|record| record.unwrap().offset).collect();
    assert_eq!(offsets, [0, 1, 2, 3, 4]);
}
