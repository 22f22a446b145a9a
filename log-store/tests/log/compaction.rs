//! Keeping the latest record of each key.

use std::io::ErrorKind;

use log_store::Upto;
use log_store::record::Outcome;
use platform::Op;

use crate::support::{PATIENCE, Rig, eventually, producer};

fn compacted(settings: &[(&str, &str)]) -> Rig {
    Rig::new(&[&[("cleanup.policy", "compact")], settings].concat())
}

/// Compacts every record, and returns those that are left.
fn compact_all(rig: &Rig) -> String {
    rig.log.roll().unwrap();
    rig.log.compact().unwrap();
    rig.records()
}

/// Each batch's base offset and how many records it has.
fn shape(rig: &Rig) -> Vec<(i64, i32)> {
    rig.headers().iter().map(|header| (header.base_offset, header.record_count)).collect()
}

#[test]
fn the_latest_record_of_each_key_stays_and_the_active_segment_is_left_alone() {
    let mut rig = compacted(&[("segment.bytes", "150")]);
    rig.put("a=1 b=1 a=2 b=2 c=1 a=3 c=2 c=3");
    let done = rig.log.compact().unwrap().unwrap();
    assert_eq!((done.end, done.records_removed), (6, 3));
    assert!(done.bytes_after < done.bytes_before);
    rig.lose_power();
    assert_eq!(rig.records(), "3:b=2 4:c=1 5:a=3 6:c=2 7:c=3");
    assert_eq!(rig.text("cleaner-offset-checkpoint"), "0\n1\nt 0 6\n");
}

#[test]
fn a_fetch_at_a_removed_offset_gets_the_next_batch_and_small_segments_merge() {
    let rig = compacted(&[("segment.bytes", "150")]);
    rig.put("k=0 k=1 k=2 k=3 k=4 k=5");
    compact_all(&rig);
    assert_eq!(rig.log.reader(0).next().unwrap().unwrap().offset, 5);
    assert_eq!(compact_all(&rig), "5:k=5");
    assert_eq!((rig.bases("log"), shape(&rig)), (vec![0, 4, 6], vec![(3, 0), (5, 1)]));
    assert_eq!(rig.log.fetch(1, Upto::End, 1, true).unwrap().next_offset, 4);
}

#[cfg(feature = "compression")]
#[test]
fn a_rewritten_batch_keeps_its_offsets_producer_and_codec() {
    use log_store::record::Compression;
    let rig = compacted(&[]);
    let mut builder = rig.batch("a=1 b=1 c=1");
    builder.set_producer(producer(1, 2), 30).set_compression(Compression::Lz4);
    rig.log.append_batch(builder.finish().unwrap()).unwrap();
    rig.put("a=2 c=2");
    assert_eq!(compact_all(&rig), "1:b=1 3:a=2 4:c=2");
    let header = rig.headers()[0];
    assert_eq!((header.base_offset, header.last_offset(), header.record_count), (0, 2, 1));
    assert_eq!((header.producer, header.last_sequence()), (producer(1, 2), 32));
    assert_eq!(header.attributes.compression(), Ok(Compression::Lz4));
}

#[test]
fn a_live_producers_last_batch_stays_though_it_is_empty() {
    let rig = compacted(&[]);
    rig.send(producer(1, 0), 0, "k=1").unwrap();
    rig.send(producer(1, 0), 1, "k=2").unwrap();
    rig.put("k=3");
    compact_all(&rig);
    assert_eq!(shape(&rig), [(1, 0), (2, 1)]);
    rig.wait_ms(86_400_000);
    rig.store().clean().unwrap();
    compact_all(&rig);
    assert_eq!(shape(&rig), [(2, 1)]);
}

#[test]
fn aborted_records_do_not_supersede_and_markers_outlive_their_data() {
    let mut rig = compacted(&[("delete.retention.ms", "100")]);
    let writer = producer(1, 0);
    let transactions =
        [("k=1", Outcome::Commit), ("k=2", Outcome::Abort), ("j=1", Outcome::Commit)];
    for (sequence, (pair, outcome)) in (0..).zip(transactions) {
        rig.send_in_transaction(writer, sequence, pair);
        rig.end_transaction(writer, outcome);
    }
    assert_eq!(compact_all(&rig), "0:k=1 4:j=1");
    assert_eq!(shape(&rig), [(0, 1), (1, 1), (3, 1), (4, 1), (5, 1)]);
    rig.wait_ms(100);
    compact_all(&rig);
    rig.restart();
    assert_eq!(
        (rig.records(), shape(&rig)),
        ("0:k=1 4:j=1".into(), vec![(0, 1), (1, 1), (4, 1), (5, 1)])
    );
    assert_eq!(rig.log.aborted_transactions(0..6).unwrap(), []);
}

#[test]
fn compaction_stops_at_an_open_transaction_and_at_a_hold() {
    let rig = compacted(&[("segment.bytes", "150")]);
    rig.put("k=0 k=1 k=2 k=3");
    rig.send_in_transaction(producer(1, 0), 0, "k=4");
    rig.put("k=5");
    let hold = rig.log.hold(3);
    assert_eq!(compact_all(&rig), "1:k=1 2:k=2 3:k=3");
    drop(hold);
    assert_eq!(compact_all(&rig), "3:k=3");
    rig.end_transaction(producer(1, 0), Outcome::Commit);
    assert_eq!(rig.records(), "3:k=3 4:k=4 5:k=5");
}

#[test]
fn delete_retention_ms_counts_from_the_pass_that_first_sees_a_tombstone() {
    let rig = compacted(&[("delete.retention.ms", "1000")]);
    let written_ms = rig.now();
    rig.put("k=1 k j=1");
    rig.wait_ms(1_000_000);
    assert_eq!(compact_all(&rig), "1:k 2:j=1");
    assert_eq!(rig.headers()[0].delete_horizon(), Some(rig.now() + 1_000));
    assert_eq!(rig.log.reader(0).next().unwrap().unwrap().timestamp, written_ms);
    rig.wait_ms(999);
    assert_eq!(compact_all(&rig), "1:k 2:j=1");
    rig.wait_ms(1);
    rig.log.compact_if_due().unwrap();
    assert_eq!(rig.records(), "2:j=1");
}

#[test]
fn min_cleanable_dirty_ratio_says_when_compaction_is_due() {
    let rig = compacted(&[("min.cleanable.dirty.ratio", "0.45")]);
    rig.put("a=1 b=1 c=1");
    compact_all(&rig);
    for due in [false, false, true, false] {
        rig.put("a=2");
        rig.log.roll().unwrap();
        assert_eq!(rig.log.compact_if_due().unwrap().is_some(), due);
    }
}

#[test]
fn min_compaction_lag_ms_spares_young_records() {
    let rig = compacted(&[("min.compaction.lag.ms", "1000")]);
    rig.put("k=1 k=2");
    rig.wait_ms(999);
    assert_eq!(compact_all(&rig), "0:k=1 1:k=2");
    rig.wait_ms(1);
    assert_eq!(compact_all(&rig), "1:k=2");
}

#[test]
fn max_compaction_lag_ms_compacts_a_quiet_log_whatever_the_ratio() {
    let rig = compacted(&[("max.compaction.lag.ms", "1000"), ("min.cleanable.dirty.ratio", "1")]);
    rig.put("k=1");
    compact_all(&rig);
    rig.put("k=2");
    for (wait_ms, left) in [(1_000, "0:k=1 1:k=2"), (1, "1:k=2")] {
        rig.wait_ms(wait_ms);
        rig.log.compact_if_due().unwrap();
        assert_eq!(rig.records(), left);
    }
}

#[test]
fn more_keys_than_fit_in_memory_take_several_passes_even_within_a_batch() {
    let rig = Rig::tuned(&[("cleanup.policy", "compact")], |options| {
        options.cleaner_dedupe_buffer_size = 1
    });
    let pairs: Vec<_> = (0..40).map(|number| format!("{}=v", number % 20)).collect();
    rig.log.append_batch(rig.batch(&pairs.join(" ")).finish().unwrap()).unwrap();
    rig.log.roll().unwrap();
    let ends: Vec<_> =
        std::iter::from_fn(|| rig.log.compact_if_due().unwrap()).map(|done| done.end).collect();
    assert_eq!(ends, [7, 14, 21, 28, 35, 40]);
    assert_eq!(rig.offsets_read(), (20..40).collect::<Vec<_>>());
}

#[test]
fn appends_and_reads_go_on_during_a_pass_and_a_new_hold_ends_it() {
    let rig = compacted(&[]);
    rig.put("k=1 k=2");
    rig.log.roll().unwrap();
    let stall = rig.fs.stall(|op, path| op == Op::Sync && path.extension().unwrap() == "cleaned");
    std::thread::scope(|scope| {
        let pass = scope.spawn(|| rig.log.compact());
        assert!(stall.wait_until_hit(PATIENCE));
        rig.put("k=3");
        rig.store().checkpoint().unwrap();
        let _hold = rig.log.hold(0);
        drop(stall);
        assert_eq!(pass.join().unwrap().unwrap(), None);
    });
    assert_eq!((rig.records(), rig.bases("log.cleaned")), ("0:k=1 1:k=2 2:k=3".into(), vec![]));
}

#[test]
fn a_failed_sync_after_compaction_cuts_only_the_new_records() {
    let rig = compacted(&[]);
    rig.put("k=1 k=2");
    rig.store().checkpoint().unwrap();
    compact_all(&rig);
    rig.put("k=3");
    rig.fs.fail_nth(Op::Sync, 1, ErrorKind::Other);
    rig.log.sync().unwrap_err();
    let compacted_bytes = rig.size_of(0, "log");
    rig.log.recover().unwrap();
    assert_eq!((rig.records(), rig.log.size().unwrap()), ("1:k=2".into(), compacted_bytes));
}

#[test]
fn maintenance_compacts_after_its_backoff() {
    let rig = compacted(&[]);
    rig.put("k=1 k=2");
    rig.log.roll().unwrap();
    let _maintenance = rig.store().start_maintenance().unwrap();
    rig.wait_ms(15_000);
    eventually("the log is compacted", || rig.records() == "1:k=2");
}

#[test]
fn a_batch_whose_offset_has_rotted_stops_a_pass_with_nothing_removed() {
    // No checksum covers it. It may now lie in the next segment, or seem to end this one.
    for rotted in [66, 5] {
        let mut rig = compacted(&[("index.interval.bytes", "0")]);
        for pairs in ["a=1 b=1 c=1 d=1 e=1 f=1", "g=1"] {
            rig.put(pairs);
            rig.log.roll().unwrap();
        }
        rig.stop();
        rig.tamper(&rig.file(0, "log"), |bytes| {
            let third = bytes.len() / 3;
            bytes[third + 7] = rotted;
        });
        let before = rig.read(rig.file(0, "log"));
        rig.reopen();
        let failure = rig.log.compact().unwrap_err().to_string();
        assert!(failure.contains("00000000000000000000.log is damaged at byte"), "{failure}");
        assert_eq!(rig.read(rig.file(0, "log")), before);
    }
}

#[test]
fn a_pass_does_not_cover_up_batches_that_a_segment_has_lost() {
    let mut rig = compacted(&[("index.interval.bytes", "0")]);
    for pairs in ["a=1 b=1 a=2 b=2", "c=1"] {
        rig.put(pairs);
        rig.log.roll().unwrap();
    }
    rig.stop();
    rig.tamper(&rig.file(0, "log"), |bytes| bytes.truncate(bytes.len() / 2));
    rig.reopen();
    let failure = rig.log.compact().unwrap_err().to_string();
    assert!(failure.contains("its index has offset 3"), "{failure}");
}
