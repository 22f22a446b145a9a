//! Deleting from the front of a log, and cutting its end.

use log_store::{Commit, EpochEnd, Error, NewRecord};

use crate::support::{Rig, eventually};

/// Segments of two records, a second apart, at 0, 2, 4 and 6.
fn four_segments(settings: &[(&str, &str)]) -> Rig {
    let rig = Rig::new(&[settings, &[("segment.bytes", "200")]].concat());
    for _ in 0..4 {
        rig.wait_ms(1_000);
        rig.fill(2);
    }
    rig
}

#[test]
fn retention_ms_deletes_segments_whose_newest_record_is_older() {
    let rig = four_segments(&[("retention.ms", "2000")]);
    assert_eq!(rig.log.apply_retention().unwrap(), 1);
    rig.wait_ms(1);
    assert_eq!(rig.log.apply_retention().unwrap(), 1);
    assert_eq!((rig.bases("log"), rig.bases("index")), (vec![4, 6], vec![4, 6]));
    assert_eq!(rig.offsets_read(), [4, 5, 6, 7]);
}

#[test]
fn retention_bytes_deletes_segments_while_the_rest_are_as_large() {
    for (limit, start) in [("801", 0), ("401", 2), ("400", 4), ("0", 8), ("-1", 0)] {
        let rig = four_segments(&[("retention.bytes", limit)]);
        rig.log.apply_retention().unwrap();
        assert_eq!(
            (rig.log.offsets().start, rig.log.size().unwrap()),
            (start, 800 - 100 * start as u64)
        );
    }
}

#[test]
fn a_log_that_loses_every_record_keeps_its_end() {
    let mut rig = four_segments(&[("retention.ms", "0")]);
    rig.wait_ms(1);
    assert_eq!([(); 2].map(|()| rig.log.apply_retention().unwrap()), [4, 0]);
    rig.lose_power();
    assert_eq!((rig.log.offsets().start, rig.log.offsets().end), (8, 8));
    assert_eq!(rig.log.append(["next"]).unwrap(), 8..9);
}

#[test]
fn records_without_a_time_are_as_old_as_their_file() {
    let rig = Rig::new(&[("retention.ms", "1000")]);
    rig.log.append([NewRecord::new("v").timestamp(-1)]).unwrap();
    for (wait_ms, deleted) in [(1_000, 0), (1, 1)] {
        rig.wait_ms(wait_ms);
        assert_eq!(rig.log.apply_retention().unwrap(), deleted);
    }
}

#[test]
fn cleanup_policy_says_whether_retention_and_compaction_apply() {
    for (policy, left) in
        [("delete", "1:k=1 2:k=2"), ("compact", "0:old=0 2:k=2"), ("compact,delete", "2:k=2")]
    {
        let rig =
            Rig::new(&[("cleanup.policy", policy), ("retention.ms", "10"), ("segment.ms", "10")]);
        rig.put("old=0");
        rig.wait_ms(11);
        rig.put("k=1 k=2");
        rig.log.roll().unwrap();
        rig.store().clean().unwrap();
        assert_eq!(rig.records(), left);
        assert_eq!(rig.log.append(["keyless"]).is_ok(), policy == "delete");
    }
}

#[test]
fn file_delete_delay_ms_keeps_a_deleted_segment_on_disk_for_a_while() {
    let rig = four_segments(&[("retention.bytes", "600"), ("file.delete.delay.ms", "500")]);
    for (wait_ms, lingering) in [(0, &[0][..]), (499, &[0]), (1, &[])] {
        rig.wait_ms(wait_ms);
        rig.store().clean().unwrap();
        assert_eq!(rig.bases("log.deleted"), lingering);
    }
}

#[test]
fn retention_stops_at_a_hold_and_at_the_high_watermark() {
    let settings = [("retention.bytes", "0"), ("segment.bytes", "200")];
    let rig = Rig::tuned(&settings, |options| options.commit = Commit::Manual);
    rig.fill(8);
    rig.log.advance_high_watermark(7);
    let start = || rig.log.apply_retention().map(|_| rig.log.offsets().start).unwrap();
    let mut hold = rig.log.hold(3);
    assert_eq!(start(), 2);
    hold.move_to(4);
    assert_eq!(start(), 4);
    drop(hold);
    assert_eq!(start(), 6);
}

#[test]
fn deleting_before_an_offset_is_durable_and_frees_whole_segments() {
    let mut rig = four_segments(&[("retention.ms", "-1")]);
    assert!(matches!(rig.log.delete_before(9), Err(Error::OffsetOutOfRange { .. })));
    assert_eq!([5, 3].map(|offset| rig.log.delete_before(offset).unwrap()), [5, 5]);
    rig.lose_power();
    assert_eq!(rig.offsets_read(), [5, 6, 7]);
    rig.log.apply_retention().unwrap();
    assert_eq!((rig.bases("log"), rig.log.offsets().start), (vec![4, 6], 5));
}

#[test]
fn maintenance_applies_retention_once_its_delay_is_over() {
    let rig = Rig::tuned(&[("retention.bytes", "0")], |options| {
        let given = |name: &str| name.contains("delay").then(|| "7000".to_owned());
        options.apply_broker_settings(given).unwrap();
        options.checkpoint_bytes = 100;
    });
    let _maintenance = rig.store().start_maintenance().unwrap();
    rig.wait_ms(6_999);
    // The second of two checkpoints shows that the round which made the first is over.
    for end in 1..=2 {
        rig.fill(1);
        let expected = format!("0\n1\nt 0 {end}\n");
        eventually("a checkpoint", || rig.text("recovery-point-offset-checkpoint") == expected);
    }
    assert_eq!(rig.log.offsets().start, 0);
    rig.wait_ms(1);
    eventually("retention has run", || rig.log.offsets().start == 2);
}

#[test]
fn truncation_removes_whole_batches_durably() {
    let mut rig = four_segments(&[]);
    rig.log.append(["a", "b"]).unwrap();
    rig.store().checkpoint().unwrap();
    assert_eq!([11, 9, 3].map(|offset| rig.log.truncate(offset).unwrap()), [10, 8, 3]);
    assert_eq!((rig.log.offsets().high_watermark, rig.bases("log")), (3, vec![0, 2]));
    rig.lose_power();
    assert_eq!(rig.log.append(["again"]).unwrap(), 3..4);
    rig.log.delete_before(2).unwrap();
    assert!(matches!(rig.log.truncate(1), Err(Error::OffsetOutOfRange { .. })));
}

#[test]
fn a_former_leader_is_cut_back_to_where_the_epochs_part() {
    let replica = |epochs: &[(i32, usize)]| {
        let rig = Rig::new(&[]);
        for &(epoch, records) in epochs {
            rig.log.begin_epoch(epoch).unwrap();
            rig.fill(records);
        }
        rig
    };
    let leader = replica(&[(0, 3), (2, 4), (4, 2)]);
    let mut follower = replica(&[(0, 4), (1, 2), (3, 5)]);
    let mut round = || {
        let answer = leader.log.end_of_epoch(follower.log.latest_epoch().unwrap()).unwrap();
        let end = follower.log.truncate_to_epoch(answer).unwrap();
        follower.restart();
        (answer, end)
    };
    assert_eq!(round(), (EpochEnd { epoch: 2, end: 7 }, 6));
    assert_eq!(round(), (EpochEnd { epoch: 0, end: 3 }, 3));
    assert_eq!(follower.text("t-0/leader-epoch-checkpoint"), "0\n1\n0 0\n");
}
