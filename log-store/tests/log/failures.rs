//! A disk that is full, fails or stalls under a running log.

use std::io::ErrorKind;
use std::thread;

use log_store::{Commit, Error, LogName};
use platform::{FileSystem, Op, Verdict};

use crate::support::{PATIENCE, Rig, producer};

#[test]
fn a_full_disk_makes_a_log_read_only_until_there_is_room() {
    let mut rig = Rig::new(&[("segment.bytes", "250"), ("index.interval.bytes", "0")]);
    rig.fs.write("/ballast".as_ref(), &[1; 10_000]).unwrap();
    rig.fill(3);
    rig.fs.set_capacity(rig.fs.used_bytes() + 90);
    let large = || rig.send(producer(1, 0), 0, &format!("k={}", "v".repeat(60)));
    assert!(matches!(large(), Err(Error::DiskFull(_))));
    assert!(matches!(rig.log.append(["would fit"]), Err(Error::DiskFull(_))));
    assert_eq!((rig.offsets_read(), rig.log.sync().unwrap()), (vec![0, 1, 2], 3));

    rig.fs.remove_file("/ballast".as_ref()).unwrap();
    let retried = large().unwrap();
    assert_eq!((retried.base_offset, retried.duplicate), (3, false));
    rig.restart();
    assert_eq!(rig.offsets_read(), [0, 1, 2, 3]);
}

#[test]
fn on_a_full_disk_a_store_opens_rebuilds_indexes_and_frees_space_by_retention() {
    let settings =
        [("segment.bytes", "500"), ("index.interval.bytes", "0"), ("retention.bytes", "700")];
    let mut rig = Rig::new(&[&settings[..], &[("file.delete.delay.ms", "0")]].concat());
    rig.fill(12);
    rig.store().checkpoint().unwrap();
    rig.fill(1);
    rig.kill();
    rig.fs.remove_file(&rig.file(5, "index")).unwrap();
    rig.fs.set_capacity(0);
    rig.reopen();
    assert_eq!(rig.offsets_read().len(), 13);

    rig.fs.set_capacity(rig.fs.used_bytes());
    assert_eq!(rig.log.apply_retention().unwrap(), 1);
    rig.fill(1);
    assert_eq!(rig.offsets_read(), (5..14).collect::<Vec<_>>());
}

#[test]
fn a_failed_write_leaves_nothing_of_its_batches() {
    let mut rig = Rig::new(&[]);
    rig.fill(1);
    let batch = rig.log.validate(rig.batch("k=v").finish().unwrap()).unwrap();
    rig.fs.fail_nth(Op::Write, 1, ErrorKind::Other);
    assert!(rig.log.append_batches(&vec![batch; 50], 0).iter().all(Result::is_err));
    rig.log.check().unwrap();
    rig.kill();
    rig.reopen();
    assert_eq!(rig.log.offsets().end, 1);
}

#[test]
fn a_failed_sync_is_never_retried_and_costs_what_followed_the_last_good_one() {
    for recover_by_restart in [false, true] {
        let mut rig =
            Rig::tuned(&[("segment.bytes", "300")], |options| options.commit = Commit::OnSync);
        rig.fill(2);
        rig.log.sync().unwrap();
        rig.fill(3);
        rig.fs.fail_nth(Op::Sync, 1, ErrorKind::Other);
        for result in
            [rig.log.sync().map(drop), rig.log.sync().map(drop), rig.log.append(["v"]).map(drop)]
        {
            assert!(matches!(result, Err(Error::Offline { .. })), "{result:?}");
        }
        assert_eq!(rig.log.offsets().high_watermark, 2);

        if recover_by_restart {
            rig.kill();
            rig.reopen();
        }
        rig.log.recover().unwrap();
        assert_eq!((rig.size_of(0, "200.0.cut"), rig.size_of(3, "0.0.cut")), (100, 200));
        assert_eq!(rig.log.append(["next"]).unwrap(), 2..3);
        rig.log.sync().unwrap();
        rig.lose_power();
        assert_eq!(rig.offsets_read(), [0, 1, 2]);
    }
}

#[test]
fn a_recovered_tail_whose_sync_fails_is_written_again_by_this_process_or_the_next() {
    // A long tail is synced while it is checked.
    for (recover_by_restart, len) in [(false, 1), (true, 1), (false, 1_500_000), (true, 1_500_000)]
    {
        let mut rig = Rig::new(&[("max.message.bytes", "2000000")]);
        (0..3).for_each(|_| _ = rig.log.append([&vec![b'v'; len]]).unwrap());
        rig.kill();
        rig.fs.fail_nth(Op::Sync, 1, ErrorKind::Other);
        rig.reopen();
        assert!(rig.log.check().is_err());
        if recover_by_restart {
            rig.restart();
        }
        rig.log.recover().unwrap();
        assert!(!rig.names_in(rig.log.path()).contains(&"io-failed".into()));
        rig.lose_power();
        assert_eq!(rig.offsets_read(), [0, 1, 2]);
    }
}

#[test]
fn running_out_of_descriptors_is_not_a_failed_sync() {
    let rig = Rig::new(&[("segment.bytes", "100")]);
    rig.fill(2);
    let other = rig.store().log("other").unwrap();
    rig.fs.set_descriptor_limit(0);
    assert!(rig.store().checkpoint().is_err());
    rig.fs.set_descriptor_limit(1024);
    assert!(rig.log.check().and(other.check()).is_ok());
    rig.store().checkpoint().unwrap();
}

#[test]
fn appends_and_rolls_go_on_during_a_sync_and_later_syncs_share_one() {
    let rig = Rig::tuned(&[("segment.bytes", "300")], |options| options.commit = Commit::OnSync);
    rig.fill(1);
    let stall = rig.fs.stall(|op, _| matches!(op, Op::Sync | Op::SyncDir));
    thread::scope(|scope| {
        let first = scope.spawn(|| rig.log.sync().unwrap());
        assert!(stall.wait_until_hit(PATIENCE));
        rig.fill(4);
        assert_eq!((rig.bases("log"), rig.log.offsets().high_watermark), (vec![0, 3], 0));

        let syncs = rig.fs.count(Op::Sync);
        let later = [(); 4].map(|()| scope.spawn(|| rig.log.sync().unwrap()));
        drop(stall);
        assert_eq!(first.join().unwrap(), 1);
        assert_eq!(later.map(|thread| thread.join().unwrap()), [5; 4]);
        // The first, and then one for each segment.
        assert_eq!(rig.fs.count(Op::Sync) - syncs, 3);
    });
}

#[test]
fn a_stalled_reader_does_not_hold_up_the_writer_nor_a_stalled_writer_anyone_else() {
    let rig = Rig::new(&[("segment.bytes", "300")]);
    let other = rig.store().log("other").unwrap();
    rig.fill(1);
    thread::scope(|scope| {
        let stall =
            rig.fs.stall(|op, _| op == Op::Read && thread::current().name() == Some("reader"));
        let named = thread::Builder::new().name("reader".into());
        let reader = named.spawn_scoped(scope, || rig.offsets_read()).unwrap();
        assert!(stall.wait_until_hit(PATIENCE));
        rig.fill(4);
        rig.store().checkpoint().unwrap();
        drop(stall);
        assert_eq!(reader.join().unwrap(), [0, 1, 2, 3, 4]);

        let stall = rig.fs.stall(|op, path| op == Op::Write && path.starts_with("/data/t-0"));
        scope.spawn(|| rig.fill(1));
        assert!(stall.wait_until_hit(PATIENCE));
        assert_eq!(rig.offsets_read().len(), 5);
        other.append(["v"]).and_then(|_| other.sync()).unwrap();
        assert!(rig.store().get(&LogName::new("t", 0).unwrap()).is_some());
    });
    assert_eq!(rig.log.offsets().end, 6);
}

#[test]
fn retention_frees_space_on_a_disk_too_full_for_a_new_segment() {
    let rig = Rig::new(&[("segment.bytes", "200"), ("retention.ms", "0")]);
    rig.fill(6);
    rig.wait_ms(1);
    rig.fs.intercept(|op, _| match op {
        Op::Create => Verdict::Fail(ErrorKind::StorageFull),
        _ => Verdict::Proceed,
    });
    assert_eq!((rig.log.apply_retention().unwrap(), rig.offsets_read()), (2, vec![4, 5]));
    rig.fs.stop_intercepting();
    assert_eq!((rig.log.apply_retention().unwrap(), rig.log.offsets().start), (1, 6));
}

#[test]
fn a_log_whose_index_cannot_be_synced_leaves_the_others_online_and_checkpointed() {
    let rig = Rig::new(&[]);
    let others = ["a", "z"].map(|topic| rig.store().log(topic).unwrap());
    rig.fill(1);
    for other in &others {
        other.append(["v"]).unwrap();
    }
    let index = rig.file(0, "index");
    rig.fs.intercept(move |op, path| match op == Op::Sync && path == index {
        true => Verdict::Fail(ErrorKind::Other),
        false => Verdict::Proceed,
    });
    assert!(rig.store().checkpoint().is_err() && rig.log.check().is_err());
    others.iter().for_each(|other| other.check().unwrap());
    assert_eq!(rig.text("recovery-point-offset-checkpoint"), "0\n2\na 0 1\nz 0 1\n");
}
