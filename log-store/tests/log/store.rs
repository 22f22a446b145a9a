//! A data directory: its lock, its layout, and creating and deleting logs.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use log_store::record::Outcome;
use log_store::{Error, LogConfig, LogName, Store, TopicId, Upto};
use platform::{FileSystem, ManualClock, Op, SimFileSystem};

use crate::support::{ROOT, Rig, START_MS, options, producer};

const ID: TopicId = TopicId::from_bytes([0xff; 16]);

fn name(text: &str) -> LogName {
    text.parse().unwrap()
}

#[test]
fn a_new_log_has_kafkas_files_at_once_and_they_survive_a_power_cut() {
    let mut rig = Rig::new(&[]);
    let logs = rig.store().create("orders", [1, 0], Some(ID), LogConfig::kafka()).unwrap();
    assert_eq!(logs[0].name(), &name("orders-1"));
    let sizes = rig
        .names_in("/data/orders-1")
        .into_iter()
        .map(|file| (rig.fs.metadata(&logs[0].path().join(&file)).unwrap().size, file));
    let expected = [
        (10_485_760, "00000000000000000000.index"),
        (0, "00000000000000000000.log"),
        (10_485_756, "00000000000000000000.timeindex"),
        (8, "leader-epoch-checkpoint"),
        (43, "partition.metadata"),
    ];
    assert_eq!(sizes.collect::<Vec<_>>(), expected.map(|(size, file)| (size, file.to_owned())));
    rig.lose_power();
    assert_eq!(
        rig.text("orders-1/partition.metadata"),
        "version: 0\ntopic_id: _____________________w"
    );
    assert_eq!(rig.store().get(&name("orders-0")).unwrap().topic_id(), Some(ID));
}

#[test]
fn a_clean_stop_leaves_each_file_in_kafkas_format() {
    let rig = Rig::new(&[("index.interval.bytes", "150")]);
    rig.fill(2);
    rig.wait_ms(5);
    rig.send_in_transaction(producer(9, 1), 40, "a=1 b=2");
    rig.wait_ms(5);
    rig.end_transaction(producer(9, 1), Outcome::Abort);
    rig.log.delete_before(1).unwrap();
    rig.stop();

    let int = |value: i32| value.to_be_bytes().to_vec();
    let long = |value: i64| value.to_be_bytes().to_vec();
    // The last offset of the batch, and its first byte.
    assert_eq!(rig.read(rig.file(0, "index")), [int(3), int(200)].concat());
    let times = [long(START_MS + 5), int(3), long(START_MS + 10), int(4)];
    assert_eq!(rig.read(rig.file(0, "timeindex")), times.concat());
    assert_eq!(
        rig.read(rig.file(0, "txnindex")),
        [vec![0, 0], long(9), long(2), long(4), long(5)].concat()
    );
    let entry =
        [long(9), vec![0, 1], int(41), long(3), int(1), long(START_MS + 10), int(1), long(-1)];
    let checked = [int(1), entry.concat()].concat();
    let crc = crc32c::crc32c(&checked).to_be_bytes().to_vec();
    assert_eq!(rig.read(rig.file(5, "snapshot")), [vec![0, 1], crc, checked].concat());
    for (file, text) in [
        ("recovery-point-offset-checkpoint", "0\n1\nt 0 5\n"),
        ("replication-offset-checkpoint", "0\n1\nt 0 5\n"),
        ("log-start-offset-checkpoint", "0\n1\nt 0 1\n"),
        ("cleaner-offset-checkpoint", "0\n0\n"),
        ("t-0/leader-epoch-checkpoint", "0\n1\n0 1\n"),
        (".kafka_cleanshutdown", r#"{"version":0,"brokerEpoch":-1}"#),
    ] {
        assert_eq!(rig.text(file), text);
    }
}

#[test]
fn a_segment_rolls_before_an_offset_outgrows_its_index() {
    let mut rig = Rig::new(&[]);
    rig.fill(1);
    rig.stop();
    let far = i64::from(i32::MAX) - 1;
    rig.tamper(&rig.file(0, "log"), |bytes| {
        bytes.extend_from_within(..);
        bytes[100..108].copy_from_slice(&far.to_be_bytes());
    });
    rig.reopen();
    rig.fill(2);
    assert_eq!(
        (rig.bases("log"), rig.offsets_read()),
        (vec![0, far + 2], vec![0, far, far + 1, far + 2])
    );
}

#[test]
fn a_directory_has_one_store_at_a_time() {
    let dir = tempfile::tempdir().unwrap();
    let log = Store::open(&dir).unwrap().log("t").unwrap();
    let refused = Store::open(&dir).unwrap_err();
    assert!(
        matches!(refused, Error::Locked(_)) && refused.to_string().contains("stop that process")
    );
    log.store().close().unwrap();
    let _next = Store::open(&dir).unwrap();
    let store = log.store();
    for result in
        [log.append(["v"]).map(drop), log.truncate(0).map(drop), store.checkpoint(), store.clean()]
    {
        assert!(matches!(result, Err(Error::Closed)), "{result:?}");
    }
}

#[test]
fn other_directories_are_left_alone_and_deleted_ones_removed() {
    let rig = Rig::new(&[]);
    rig.fill(2);
    rig.store().log("settings").unwrap();
    rig.stop();
    let foreign = ["__cluster_metadata-0", "bookmarks", "do-not-delete", "t-1.0a1b-future"];
    for dir in foreign.into_iter().chain(["t-1.0a1b-delete"]) {
        rig.fs.create_dir(&Path::new(ROOT).join(dir)).unwrap();
    }
    let only_settings = |log: &LogName| (log.topic() != "t").then(|| rig.log.config());
    let store = Store::open_with(ROOT, options(&rig.fs, &rig.clock), only_settings).unwrap();
    assert_eq!(store.logs().len(), 1);
    assert!(foreign.iter().all(|dir| rig.names_in(Path::new(ROOT).join(dir)).is_empty()));
    assert!(
        !rig.names_in(ROOT)
            .iter()
            .any(|name| name.contains("b-delete") || name.contains("cleanshutdown"))
    );
    assert!(matches!(store.create("t", [0], None, LogConfig::kafka()), Err(Error::Exists(_))));
    store.checkpoint().unwrap();
    assert!(rig.text("recovery-point-offset-checkpoint").contains("t 0 2"));

    let later = store.open_logs(|_| Some(rig.log.config())).unwrap();
    assert_eq!((later.len(), later[0].offsets().end), (1, 2));
}

#[test]
fn a_log_without_a_topic_id_can_be_given_one() {
    let mut rig = Rig::new(&[]);
    assert_eq!(rig.log.topic_id(), None);
    rig.log.assign_topic_id(ID).unwrap();
    rig.lose_power();
    assert_eq!(rig.log.topic_id(), Some(ID));
}

#[test]
fn a_deleted_logs_name_is_free_at_once_and_its_files_go_later() {
    let mut rig = Rig::new(&[]);
    rig.fill(3);
    rig.store().checkpoint().unwrap();
    let range = rig.log.fetch(0, Upto::End, 1 << 20, true).unwrap().range.unwrap();
    rig.store().delete(std::slice::from_ref(&rig.log)).unwrap();
    assert!(matches!(rig.log.append(["v"]), Err(Error::Deleted(_))));

    let again = rig.store().log("t").unwrap();
    rig.store().delete(std::slice::from_ref(&rig.log)).unwrap();
    again.append(["new"]).and_then(|_| again.sync()).unwrap();
    for (wait_ms, lingering) in [(59_999, 1), (1, 0)] {
        rig.wait_ms(wait_ms);
        rig.store().clean().unwrap();
        assert_eq!(
            rig.names_in(ROOT).iter().filter(|name| name.ends_with("-delete")).count(),
            lingering
        );
    }
    assert_eq!(range.read().unwrap().len(), 300);
    rig.lose_power();
    assert_eq!(rig.records(), "0:=new");
}

#[test]
fn the_longest_topic_name_can_be_created_and_deleted() {
    let dir = tempfile::tempdir().unwrap();
    let store = Store::open(&dir).unwrap();
    store
        .delete(&store.create(&"n".repeat(249), [10], Some(ID), LogConfig::default()).unwrap())
        .unwrap();
    assert!(dir.path().read_dir().unwrap().all(|entry| !entry.unwrap().path().is_dir()));
    assert!(matches!(store.log("../out"), Err(Error::InvalidName(_))));
}

#[test]
fn a_creation_that_fails_leaves_no_partition() {
    let rig = Rig::new(&[]);
    let before = rig.names_in(ROOT);
    rig.fs.fail_nth(Op::Rename, 3, ErrorKind::StorageFull);
    assert!(matches!(
        rig.store().create("u", 0..4, Some(ID), LogConfig::kafka()),
        Err(Error::DiskFull(_))
    ));
    assert_eq!((rig.names_in(ROOT), rig.store().logs().len()), (before, 1));
}

#[test]
fn logs_far_outnumber_descriptors_and_idle_ones_cost_no_io() {
    let mut rig = Rig::new(&[]);
    rig.fs.set_descriptor_limit(64);
    rig.restart();
    for log in rig.store().create("wide", 0..300, Some(ID), LogConfig::kafka()).unwrap() {
        log.append([&log.name().to_string()]).unwrap();
    }
    rig.store().checkpoint().unwrap();
    rig.lose_power();
    let logs = &rig.store().logs()[1..];
    let fetch =
        |log: &log_store::Log| log.fetch(0, Upto::End, 1 << 20, true).unwrap().range.unwrap();
    let ranges: Vec<_> = logs.iter().map(fetch).collect();
    for (log, range) in logs.iter().zip(ranges) {
        assert!(range.read().unwrap().ends_with(format!("{}\0", log.name()).as_bytes()));
    }

    let operations =
        || [Op::Read, Op::Create, Op::Write, Op::Sync, Op::SyncDir].map(|op| rig.fs.count(op));
    let before = operations();
    rig.store().checkpoint().and_then(|()| rig.store().clean()).unwrap();
    assert_eq!((logs.len(), operations()), (300, before));
}

#[test]
fn many_logs_that_a_kill_left_unsynced_are_durable_once_open() {
    let (fs, clock) = (SimFileSystem::new(0), Arc::new(ManualClock::new(0)));
    let open = |fs: &SimFileSystem| {
        Store::open_with(ROOT, options(fs, &clock), |_| Some(Arc::default())).unwrap()
    };
    let killed = open(&fs);
    for log in killed.create("t", 0..100, None, LogConfig::default()).unwrap() {
        log.append(["old"]).unwrap();
        log.roll().unwrap();
        log.append(["new"]).unwrap();
    }
    let fs = fs.kill();
    let _served = open(&fs);

    let logs = open(&fs.power_cut_losing_all()).logs();
    assert_eq!(logs.iter().flat_map(|log| log.reader(0)).map(Result::unwrap).count(), 200);
}
