//! Opening a log whose files are not as a clean stop leaves them.

use std::path::{Path, PathBuf};

use log_store::record::Outcome;
use log_store::{Error, Upto};
use platform::{FileSystem, Op};

use crate::support::{ROOT, Rig, producer};

const SMALL: [(&str, &str); 2] = [("segment.bytes", "500"), ("index.interval.bytes", "150")];

type Harm = fn(&mut Vec<u8>);

/// Every file of the log, with its bytes.
fn files(rig: &Rig) -> Vec<(String, Vec<u8>)> {
    let read = |name: String| (name.clone(), rig.read(rig.log.path().join(name)));
    rig.names_in(rig.log.path()).into_iter().map(read).collect()
}

/// The file and byte that an offline log blames.
fn damage(rig: &Rig) -> (PathBuf, u64) {
    let Err(Error::Offline { cause, .. }) = rig.log.check() else { panic!("the log is online") };
    let Error::Damaged { file, position, .. } = &*cause else { panic!("{cause}") };
    (file.clone(), *position)
}

#[test]
fn a_torn_tail_is_cut_with_all_that_follows_and_set_aside() {
    let tears: [Harm; 4] = [
        |bytes| bytes.truncate(250),
        |bytes| bytes.truncate(210),
        |bytes| bytes[200..300].fill(0),
        |bytes| bytes[290] ^= 1,
    ];
    for (number, tear) in tears.into_iter().enumerate() {
        let mut rig = Rig::new(&SMALL);
        rig.fill(6);
        rig.store().checkpoint().unwrap();
        rig.fill(6);
        rig.kill();
        rig.tamper(&rig.file(5, "log"), tear);
        let (torn, later) = (rig.read(rig.file(5, "log")), rig.read(rig.file(10, "log")));
        rig.reopen();
        rig.lose_power();
        assert_eq!((rig.log.offsets().end, rig.bases("log")), (7, vec![0, 5]), "tear {number}");
        assert_eq!(rig.read(rig.file(5, "200.0.cut")), torn[200..]);
        assert_eq!(rig.read(rig.file(10, "0.0.cut")), later);
        assert_eq!(rig.log.append(["next"]).unwrap(), 7..8);
    }
}

#[test]
fn a_segment_after_a_lost_tail_is_cut_though_every_batch_is_whole() {
    let mut rig = Rig::new(&SMALL);
    rig.fill(7);
    rig.kill();
    rig.tamper(&rig.file(0, "log"), |bytes| bytes.truncate(300));
    rig.reopen();
    assert_eq!(rig.offsets_read(), [0, 1, 2]);
}

#[test]
fn a_gap_between_segments_that_were_copied_in_after_a_clean_stop_is_kept() {
    let source = Rig::new(&SMALL);
    source.fill(7);
    let mut rig = Rig::new(&SMALL);
    rig.stop();
    rig.fs.write(&rig.file(0, "log"), &source.read(source.file(0, "log"))[..300]).unwrap();
    rig.fs.write(&rig.file(5, "log"), &source.read(source.file(5, "log"))).unwrap();
    rig.reopen();
    rig.lose_power();
    assert_eq!(rig.offsets_read(), [0, 1, 2, 5, 6]);
}

#[test]
fn a_tail_that_survived_a_kill_is_synced_before_it_is_served() {
    let mut rig = Rig::new(&SMALL);
    rig.fill(7);
    rig.kill();
    rig.reopen();
    assert_eq!(rig.log.offsets().synced, 7);
    rig.lose_power();
    assert_eq!(rig.log.offsets().end, 7);
}

#[test]
fn a_power_cut_takes_what_was_not_synced() {
    let mut rig = Rig::new(&SMALL);
    rig.fill(7);
    assert_eq!(rig.log.sync().unwrap(), 7);
    rig.fill(7);
    rig.lose_power();
    assert_eq!(rig.log.offsets().end, 7);
}

#[test]
fn opening_reads_no_more_of_a_long_log_than_of_a_short_one() {
    let reads = |batches, crash| {
        let mut rig = Rig::new(&[("segment.bytes", "10000")]);
        rig.fill(batches);
        rig.store().checkpoint().unwrap();
        if crash {
            rig.kill()
        } else {
            rig.stop()
        }
        let before = rig.fs.count(Op::Read);
        rig.reopen();
        rig.fs.count(Op::Read) - before
    };
    for crash in [false, true] {
        assert_eq!(reads(5_050, crash), reads(150, crash));
    }
}

#[test]
fn damage_below_the_recovery_point_takes_the_log_offline_and_changes_nothing() {
    let faults: [Harm; 3] =
        [|bytes| bytes[190] ^= 1, |bytes| bytes.truncate(150), |bytes| bytes.truncate(100)];
    for fault in faults {
        let mut rig = Rig::new(&SMALL);
        rig.fill(7);
        rig.store().log("other").unwrap().append(["sound"]).unwrap();
        rig.stop();
        let sound = rig.read(rig.file(5, "log"));
        rig.tamper(&rig.file(5, "log"), fault);
        let before = files(&rig);
        for _ in 0..2 {
            rig.reopen();
            assert_eq!(damage(&rig), (rig.file(5, "log"), 100));
            assert!(rig.log.append(["v"]).is_err() && rig.log.recover().is_err());
            assert_eq!(rig.store().log("other").unwrap().reader(0).count(), 1);
            rig.stop();
            assert!(files(&rig) == before);
        }
        rig.reopen();
        rig.fs.write(&rig.file(5, "log"), &sound).unwrap();
        rig.log.recover().unwrap();
        assert_eq!(rig.offsets_read().len(), 7);
    }
}

#[test]
fn damage_in_an_old_segment_is_found_by_the_read_that_meets_it() {
    // A bad checksum, a bad length and a bad offset.
    for byte in [190, 108, 107] {
        let mut rig = Rig::new(&SMALL);
        rig.fill(12);
        rig.stop();
        rig.tamper(&rig.file(0, "log"), |bytes| bytes[byte] ^= 1);
        rig.reopen();
        let failure = rig.log.reader(0).find_map(Result::err).unwrap().to_string();
        assert!(failure.contains("00000000000000000000.log is damaged at byte 100"), "{failure}");
        assert!(rig.log.recover().is_err());
        assert_eq!(damage(&rig), (rig.file(0, "log"), 100));
    }
}

#[test]
fn an_old_segment_that_has_lost_whole_batches_is_given_away_by_its_index() {
    let mut rig = Rig::new(&SMALL);
    rig.fill(12);
    rig.stop();
    rig.tamper(&rig.file(0, "log"), |bytes| bytes.truncate(300));
    rig.reopen();
    for _ in 0..2 {
        assert!(rig.log.reader(0).next().unwrap().is_err());
        assert_eq!(damage(&rig), (rig.file(0, "log"), 300));
        rig.restart();
    }
}

#[test]
fn a_missing_or_damaged_index_is_made_again_as_it_was() {
    let faults: [Option<Harm>; 5] = [
        None,
        Some(|bytes| bytes.fill(0)),
        Some(|bytes| bytes.fill(0x11)),
        Some(|bytes| bytes.truncate(5)),
        Some(|bytes| *bytes.iter_mut().rfind(|byte| **byte != 0).unwrap() ^= 0x40),
    ];
    let targets =
        [0, 6].map(|base| ["index", "timeindex", "txnindex"].map(|extension| (base, extension)));
    for (base, extension) in targets.into_iter().flatten() {
        // A segment with no aborts has no transaction index, so its absence says nothing.
        for (number, fault) in faults.iter().enumerate().skip(usize::from(extension == "txnindex"))
        {
            let mut rig = Rig::new(&SMALL);
            for sequence in 0..2 {
                rig.send_in_transaction(producer(1, 0), sequence, "k=aborted");
                for _ in 0..4 {
                    rig.wait_ms(1);
                    rig.put("k=v");
                }
                rig.end_transaction(producer(1, 0), Outcome::Abort);
            }
            let records = rig.records();
            rig.stop();
            let before = files(&rig);
            match fault {
                Some(fault) => rig.tamper(&rig.file(base, extension), fault),
                None => rig.fs.remove_file(&rig.file(base, extension)).unwrap(),
            }
            rig.reopen();
            assert_eq!(rig.records(), records);
            rig.stop();
            assert!(files(&rig) == before, "fault {number} in {base}.{extension}");
        }
    }
}

#[test]
fn a_wrong_entry_in_the_middle_of_an_index_is_caught_by_the_lookup_that_uses_it() {
    let mut rig = Rig::new(&[("index.interval.bytes", "0")]);
    rig.fill(9);
    rig.stop();
    let (sound, log) = (rig.read(rig.file(0, "index")), rig.read(rig.file(0, "log")));
    rig.tamper(&rig.file(0, "index"), |bytes| bytes.copy_within(44..48, 20));
    rig.reopen();
    let fetched = rig.log.fetch(3, Upto::End, 1, true).unwrap();
    assert_eq!(fetched.range.unwrap().read().unwrap(), log[300..400]);
    rig.stop();
    assert_eq!(rig.read(rig.file(0, "index")), sound);
}

#[test]
fn a_snapshot_that_is_damaged_or_past_the_end_gives_way_to_an_older_one() {
    let mut rig = Rig::new(&SMALL);
    for sequence in 0..9 {
        rig.send(producer(1, 0), sequence, "k=v").unwrap();
    }
    rig.stop();
    assert_eq!(rig.bases("snapshot"), [7, 9]);
    rig.fs.write(&rig.file(50, "snapshot"), &rig.read(rig.file(7, "snapshot"))).unwrap();
    rig.tamper(&rig.file(9, "snapshot"), |bytes| bytes[20] ^= 1);
    rig.reopen();
    assert_eq!(rig.bases("snapshot"), [7, 9]);
    for sequence in 4..9 {
        assert!(rig.send(producer(1, 0), sequence, "k=v").unwrap().duplicate);
    }
}

#[test]
fn lost_checkpoints_and_epochs_are_made_again() {
    let mut rig = Rig::new(&SMALL);
    rig.fill(6);
    rig.log.begin_epoch(4).unwrap();
    rig.fill(6);
    rig.stop();
    rig.tamper(&Path::new(ROOT).join("recovery-point-offset-checkpoint"), |bytes| bytes.fill(b'?'));
    rig.fs.remove_file(&rig.log.path().join("leader-epoch-checkpoint")).unwrap();
    rig.reopen();
    assert_eq!(rig.text("recovery-point-offset-checkpoint"), "0\n1\nt 0 12\n");
    rig.stop();
    rig.fs.remove_file(&rig.log.path().join("leader-epoch-checkpoint")).unwrap();
    rig.reopen();
    assert_eq!(rig.text("t-0/leader-epoch-checkpoint"), "0\n2\n0 0\n4 6\n");
}

#[test]
fn an_interrupted_compaction_is_finished_if_its_output_is_complete_and_else_undone() {
    let settings = [("cleanup.policy", "compact"), ("segment.bytes", "150")];
    let done = Rig::new(&settings);
    done.put("k=0 k=1 k=2 k=3 k=4");
    done.log.set_config(crate::support::config(&settings[..1])).unwrap();
    done.log.compact().unwrap();
    let output = done.read(done.file(0, "log"));

    let (finished, undone) = ("3:k=3 4:k=4", "0:k=0 1:k=1 2:k=2 3:k=3 4:k=4");
    for (leftovers, records) in [
        (&["log.swap", "index.swap", "log.deleted"][..], finished),
        (&["log.cleaned", "index.cleaned"], undone),
        (&["log.swap", "timeindex.cleaned"], undone),
    ] {
        let mut rig = Rig::new(&settings);
        rig.put("k=0 k=1 k=2 k=3 k=4");
        rig.stop();
        for extension in leftovers {
            rig.fs.write(&rig.file(0, extension), &output).unwrap();
        }
        rig.fs.write(&rig.file(1, "index"), b"an orphan").unwrap();
        rig.reopen();
        assert_eq!(rig.records(), records);
        assert!(leftovers.iter().all(|extension| rig.bases(extension).is_empty()));
        assert_eq!(rig.bases("index"), rig.bases("log"));
    }
}

#[test]
fn an_offset_that_rots_in_the_active_segment_costs_no_later_batch() {
    for rotted in [66, 5] {
        let rig = Rig::new(&[("index.interval.bytes", "0")]);
        rig.fill(6);
        rig.store().checkpoint().unwrap();
        rig.tamper(&rig.file(0, "log"), |bytes| bytes[207] = rotted);
        assert!(rig.log.fetch(2, Upto::End, 1, true).is_err());
        assert_eq!(damage(&rig).0, rig.file(0, "log"));
        rig.stop();
        assert_eq!(rig.size_of(0, "log"), 600);
    }
}

#[test]
fn an_offset_that_rots_to_above_the_recovery_point_is_not_taken_for_a_torn_tail() {
    for position in [200, 500] {
        let mut rig = Rig::new(&[]);
        rig.fill(6);
        rig.stop();
        rig.tamper(&rig.file(0, "log"), |bytes| bytes[position + 7] ^= 64);
        let before = files(&rig);
        rig.reopen();
        assert_eq!(damage(&rig), (rig.file(0, "log"), position as u64));
        assert!(files(&rig) == before);
    }
}
