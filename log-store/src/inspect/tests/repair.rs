use std::io::ErrorKind;
use std::sync::atomic::{AtomicU64, Ordering};

use platform::{Op, Verdict};

use super::*;
use crate::checkpoint::Mark;
use crate::log_dir::{EPOCHS_FILE, OFFSET_INDEX, SWAP_LOG};
use crate::{CleanupPolicy, Error};

const LEADER_EPOCH_BYTES: Range<usize> = 12..16;

#[test]
fn any_changed_byte_of_a_segment_costs_one_batch_and_no_offset_is_reused() {
    let sound = Disk::filled(0);
    // The first batch of the log, one inside a segment, and the last of a segment and of the log.
    for (base, number) in [(0, 0), (8, 1), (8, 3), (16, 3)] {
        let (bytes, offsets) = sound.batches(base).remove(number);
        for position in bytes.clone() {
            let disk = Disk::filled(0);
            disk.flip(&segment(base), position);
            let spoilt = disk.read(&segment(base))[bytes.clone()].to_vec();
            let findings = disk.repair();

            if LEADER_EPOCH_BYTES.contains(&(position - bytes.start)) {
                // Between two sound batches it is outvoted, and the epoch file stands.
                let is_outermost = offsets.start == 0 || offsets.end == END;
                assert_eq!(findings.len(), usize::from(is_outermost), "byte {position} of {base}");
                assert!(findings.iter().all(|finding| finding.file.ends_with(EPOCHS_FILE)));
                assert_eq!(disk.served(), all_but(&[]));
                continue;
            }
            let [finding] = &findings[..] else { panic!("byte {position} of {base}") };
            assert_eq!((&finding.file, finding.position), (&segment(base), bytes.start as u64));
            let lost = format!("give up offsets {} to {};", offsets.start, offsets.end - 1);
            assert!(finding.remedy.starts_with(&lost), "byte {position}: {finding:?}");
            assert_eq!(disk.cut(), [spoilt]);
            assert_eq!(disk.served(), all_but(std::slice::from_ref(&offsets)));
            assert_eq!(disk.open().unwrap().append(["next"]).unwrap().start, END);
        }
    }
}

#[test]
fn a_log_that_damage_took_offline_opens_again() {
    let disk = Disk::filled(0);
    disk.spoil(16, 22);
    assert!(matches!(disk.open(), Err(Error::Offline { .. })));
    disk.repair();
    assert_eq!(disk.served(), (0..22).collect::<Vec<_>>());
}

#[test]
fn batches_between_two_wiped_places_are_kept() {
    let disk = Disk::filled(0);
    let batches = disk.batches(8);
    disk.edit(&segment(8), |bytes| {
        bytes[..30].fill(0);
        bytes[batches[2].0.start..batches[3].0.start + 30].fill(0xff);
    });
    assert_eq!(disk.repair().len(), 2);
    assert_eq!(disk.served(), all_but(&[8..10, 12..16]));
}

#[test]
fn missing_bytes_and_segments_are_reported_and_their_offsets_stay_used() {
    let disk = Disk::filled(0);
    let batches = disk.batches(16);
    disk.0.remove_file(&segment(8)).unwrap();
    disk.edit(&segment(16), |bytes| bytes.truncate(batches[2].0.end));
    let remedies: Vec<_> = disk.repair().into_iter().map(|finding| finding.remedy).collect();
    assert_eq!(remedies, ["give up offsets 8 to 15", "give up offsets 22 to 23"]);
    assert_eq!(disk.served(), all_but(&[8..16, 22..24]));

    [0, 16].into_iter().for_each(|base| disk.0.remove_file(&segment(base)).unwrap());
    assert_eq!(disk.repair()[0].problem, "every segment is gone");
    assert_eq!(disk.open().unwrap().append(["next"]).unwrap().start, END);
}

#[test]
fn a_segment_cut_short_is_noticed_even_where_compaction_has_been() {
    let disk = Disk::filled(0);
    let cleaned = Path::new(ROOT).join(Mark::Cleaned.file_name());
    disk.edit(&cleaned, |bytes| *bytes = b"0\n1\norders 0 16\n".to_vec());
    let batches = disk.batches(0);
    disk.edit(&segment(0), |bytes| bytes.truncate(batches[2].0.end));
    assert_eq!(disk.repair()[0].remedy, "give up offsets 6 to 7");
    assert_eq!(disk.served().len(), 22);
}

#[test]
fn a_batch_inside_a_record_is_not_taken_for_the_logs_own() {
    let disk = Disk::empty(0);
    let log = disk.open().unwrap();
    let mut inner = BatchBuilder::new();
    inner.push(START_MS, None, Some(b"invented"), &[]);
    log.append([&inner.finish().unwrap().into_bytes()]).unwrap();
    append_pair(&log);
    drop(log);
    disk.edit(&segment(0), |bytes| bytes[..30].fill(0));
    disk.repair();
    assert_eq!(disk.served(), [1, 2]);
}

#[test]
fn when_either_of_two_batches_may_have_the_wrong_offsets_both_go() {
    let disk = Disk::filled(0);
    let batches = disk.batches(0);
    // As compaction could leave it: 0-1, 4-5, 6-7. Then the last turns into 5-6.
    disk.edit(&segment(0), |bytes| {
        bytes[batches[3].0.start + 7] = 5;
        bytes.drain(batches[1].0.clone());
    });
    disk.repair();
    assert_eq!(disk.served(), all_but(&[2..4, 4..8]));
}

#[test]
fn a_batch_after_a_gap_stays_when_the_one_that_vouched_for_it_is_cut() {
    let disk = Disk::filled(0);
    let batches = disk.batches(16);
    disk.spoil(16, 22);
    // As compaction could leave it: 20-21 and 22-23, with checkpoints that are behind.
    disk.edit(&segment(16), |bytes| drop(bytes.drain(..batches[2].0.start)));
    let path = |mark: Mark| Path::new(ROOT).join(mark.file_name());
    disk.0.remove_file(&path(Mark::RecoveryPoint)).unwrap();
    disk.edit(&path(Mark::HighWatermark), |bytes| *bytes = b"0\n1\norders 0 20\n".to_vec());
    disk.repair();
    assert_eq!(disk.served(), all_but(&[16..20, 22..24]));
}

#[test]
fn nothing_is_kept_after_a_tear_above_the_recovery_point() {
    let disk = Disk::filled(0);
    let log = disk.open().unwrap();
    (0..3).for_each(|_| append_pair(&log));
    let disk = Disk(disk.0.kill());
    disk.spoil(16, 26);
    let [finding] = &disk.repair()[..] else { panic!() };
    assert!(finding.remedy.starts_with("give up every offset from 26 on"), "{finding:?}");
    assert_eq!(disk.served(), (0..26).collect::<Vec<_>>());
    assert_eq!(disk.cut().len(), 1);
}

#[test]
fn a_batch_above_the_recovery_point_is_cut_though_only_its_records_are_bad() {
    let disk = Disk::filled(0);
    let log = disk.open().unwrap();
    (0..3).for_each(|_| append_pair(&log));
    let disk = Disk(disk.0.kill());
    disk.forge(16, 26, |header| header.record_count = 3);
    assert_eq!(disk.repair().len(), 1);
    assert_eq!(disk.served(), (0..26).collect::<Vec<_>>());
}

#[test]
fn an_epoch_that_later_batches_contradict_is_no_fault_of_the_epoch_file() {
    let disk = Disk::filled(0);
    disk.forge(8, 10, |header| header.leader_epoch = 128);
    (12..END).step_by(2).for_each(|at| disk.forge(at / 8 * 8, at, |it| it.leader_epoch = 1));
    assert!(disk.repair()[0].problem.starts_with("offset 12 is in leader epoch 1"));
    assert_eq!(disk.open().unwrap().epoch_at(12), Some(1));
}

#[test]
fn a_record_outside_its_batchs_offsets_is_neither_read_nor_compacted() {
    let disk = Disk::filled(0);
    disk.forge(0, 2, |header| header.last_offset_delta = 0);
    let log = disk.open().unwrap();
    assert!(log.reader(0).find_map(Result::err).is_some());
    let config = LogConfig { cleanup_policy: CleanupPolicy::COMPACT, ..LogConfig::default() };
    log.set_config(config).unwrap();
    assert!(log.compact().is_err());
    drop(log);
    disk.repair();
    assert_eq!(disk.served(), all_but(std::slice::from_ref(&(2..4))));
}

#[test]
fn a_transaction_keeps_its_outcome_when_its_marker_is_lost() {
    use Outcome::{Abort, Commit};
    let outcomes = [Commit, Abort, Commit, Commit, Abort, Abort, Commit];
    let markers = (1..14).step_by(2);
    for lost in markers.clone().map(|offset| vec![offset]).chain([markers.collect()]) {
        let disk = Disk::empty(0);
        let log = disk.open().unwrap();
        (0..).zip(outcomes).for_each(|(sequence, outcome)| transact(&log, sequence, outcome));
        drop(log);
        let batches = disk.batches(0);
        lost.iter().for_each(|&offset| disk.flip(&segment(0), batches[offset].0.end - 2));
        disk.repair();
        // Without the snapshot, the batches alone must show that no transaction is open.
        disk.0.remove_file(&file(14, crate::log_dir::SNAPSHOT)).unwrap();
        assert_eq!(disk.served(), [0, 4, 6, 12], "lost {lost:?}");
    }
}

#[test]
fn an_interrupted_compactions_damaged_output_is_mended() {
    let disk = Disk::filled(0);
    disk.spoil(8, 10);
    disk.0.rename(&segment(8), &file(8, SWAP_LOG)).unwrap();
    assert!(disk.open().is_err());
    assert_eq!(disk.verify()[0].file, file(8, SWAP_LOG));
    disk.at(ROOT).repair(|_| {}).unwrap();
    assert_eq!(disk.served(), all_but(std::slice::from_ref(&(10..12))));
}

#[test]
fn zeros_at_the_end_of_a_compactions_output_are_found_and_cut() {
    let disk = Disk::filled(0);
    disk.edit(&segment(8), |bytes| bytes.extend([0; 100]));
    disk.0.rename(&segment(8), &file(8, SWAP_LOG)).unwrap();
    assert!(disk.open().is_err());
    assert_eq!(disk.verify()[0].file, file(8, SWAP_LOG));
    disk.at(ROOT).repair(|_| {}).unwrap();
    assert_eq!(disk.served(), all_but(&[]));
}

#[test]
fn a_recovery_point_that_no_segment_could_reach_is_lowered() {
    let disk = Disk::filled(0);
    let path = Path::new(ROOT).join(Mark::RecoveryPoint.file_name());
    disk.edit(&path, |bytes| *bytes = b"0\n1\norders 0 900000000000\n".to_vec());
    disk.repair();
    assert_eq!(disk.served(), all_but(&[]));
}

#[test]
fn an_open_store_is_not_repaired() {
    let disk = Disk::filled(0);
    let _log = disk.open().unwrap();
    let refusal = disk.at(DIR).repair(|_| {}).unwrap_err().to_string();
    assert_eq!(
        refusal,
        "cannot repair /data: another process holds its lock; stop the broker first"
    );
}

#[test]
fn a_full_disk_stops_a_repair_and_costs_nothing() {
    let disk = Disk::filled(0);
    disk.spoil(8, 10);
    let before = disk.read(&segment(8));
    disk.0.set_capacity(disk.0.used_bytes());
    assert!(matches!(disk.at(ROOT).repair(|_| {}), Err(Error::DiskFull(_))));
    assert_eq!(disk.read(&segment(8)), before);
}

#[test]
fn a_repair_that_is_stopped_at_any_step_comes_to_the_same_end_when_run_again() {
    stop_a_repair_at_every_step(|_| {});
}

/// Opening such a log would cut it at the first damage, so no step may do that too early.
#[test]
fn a_stopped_repair_saves_as_much_where_there_is_no_recovery_point() {
    let path = Path::new(ROOT).join(Mark::RecoveryPoint.file_name());
    stop_a_repair_at_every_step(|disk| disk.0.remove_file(&path).unwrap());
}

fn stop_a_repair_at_every_step(prepare: impl Fn(&Disk)) {
    type Stop = (Verdict, fn(&SimFileSystem) -> SimFileSystem);
    let stops: [Stop; 4] = [
        (Verdict::Crash, SimFileSystem::kill),
        (Verdict::Crash, SimFileSystem::power_cut),
        (Verdict::Crash, SimFileSystem::power_cut_losing_all),
        (Verdict::Fail(ErrorKind::Other), SimFileSystem::power_cut),
    ];
    for (step, (verdict, restart)) in (1..).flat_map(|step| stops.map(|stop| (step, stop))) {
        let disk = Disk::filled(step);
        prepare(&disk);
        disk.0.sync_dir(Path::new(ROOT)).unwrap();
        let (first, last) = (disk.batches(0).remove(1).0, disk.batches(16).remove(3).0);
        disk.edit(&segment(0), |bytes| bytes[first.start..][..30].fill(0));
        disk.spoil(16, 22);
        disk.flip(&file(8, OFFSET_INDEX), 7);
        let spoilt =
            [&disk.read(&segment(0))[first], &disk.read(&segment(16))[last]].map(Vec::from);

        let steps = Arc::new(AtomicU64::new(0));
        let counted = Arc::clone(&steps);
        disk.0.intercept(move |op, _| {
            match op != Op::Read && counted.fetch_add(1, Ordering::Relaxed) + 1 == step {
                true => verdict,
                false => Verdict::Proceed,
            }
        });
        let outcome = disk.at(ROOT).repair(|_| {});
        let disk = Disk(restart(&disk.0));
        let is_past_the_end = steps.load(Ordering::Relaxed) < step;
        if is_past_the_end {
            outcome.unwrap();
            assert_eq!(disk.verify(), [], "a finished repair is durable");
        }

        disk.at(ROOT).repair(|_| {}).unwrap();
        assert_eq!(disk.verify(), [], "step {step}");
        assert_eq!(disk.served(), all_but(&[2..4, 22..24]), "step {step}");
        let mut cut = disk.cut();
        cut.dedup();
        assert_eq!(cut, spoilt, "step {step}");
        if is_past_the_end && verdict != Verdict::Crash {
            assert!(step > 30);
            break;
        }
    }
}
