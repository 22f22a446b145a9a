//! What each topic setting does. Those of retention and compaction are in their own modules.

use std::collections::BTreeSet;

use log_store::record::TimestampType;
use log_store::{Error, LogConfig, NewRecord, Rejection};

use crate::support::{Rig, config, eventually};

#[test]
fn segment_bytes_bounds_a_segment_and_so_a_batch() {
    let rig = Rig::new(&[("segment.bytes", "300")]);
    rig.fill(7);
    assert_eq!(rig.bases("log"), [0, 3, 6]);
    let refused = rig.log.append([&[0; 300]]);
    assert!(matches!(refused, Err(Error::Rejected(Rejection::LargerThanSegment { .. }))));
}

#[test]
fn segment_ms_bounds_the_time_that_a_segment_spans_across_restarts() {
    let mut rig = Rig::new(&[("segment.ms", "1000")]);
    for _ in 0..7 {
        rig.fill(1);
        rig.wait_ms(500);
        rig.restart();
    }
    assert_eq!(rig.bases("log"), [0, 3, 6]);
}

#[test]
fn segment_ms_goes_by_the_clock_if_records_have_no_time() {
    let rig = Rig::new(&[("segment.ms", "1000")]);
    for _ in 0..4 {
        rig.log.append([NewRecord::new("v").timestamp(-1)]).unwrap();
        rig.wait_ms(500);
    }
    assert_eq!(rig.bases("log"), [0, 3]);
}

#[test]
fn segment_jitter_ms_rolls_segments_early_by_varying_amounts() {
    let rig = Rig::new(&[("segment.ms", "1000"), ("segment.jitter.ms", "500")]);
    for _ in 0..400 {
        rig.fill(1);
        rig.wait_ms(100);
    }
    let lengths: BTreeSet<_> = rig.bases("log").windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(lengths.len() > 1 && lengths.iter().all(|n| (6..=11).contains(n)), "{lengths:?}");
}

#[test]
fn segment_index_bytes_sizes_the_indexes_and_rolls_when_one_is_full() {
    let rig = Rig::new(&[("segment.index.bytes", "50"), ("index.interval.bytes", "0")]);
    assert_eq!([rig.size_of(0, "index"), rig.size_of(0, "timeindex")], [48, 48]);
    rig.fill(8);
    assert_eq!(rig.bases("log"), [0, 7]);
    for _ in 0..4 {
        rig.wait_ms(1);
        rig.fill(1);
    }
    assert_eq!(rig.bases("log"), [0, 7, 11]);
    assert_eq!([rig.size_of(0, "index"), rig.size_of(7, "timeindex")], [48, 36]);
}

#[test]
fn index_interval_bytes_spaces_the_entries() {
    for (interval, entries) in [("0", 12), ("250", 4), ("4096", 0)] {
        let rig = Rig::new(&[("index.interval.bytes", interval)]);
        rig.fill(13);
        rig.stop();
        assert_eq!(rig.size_of(0, "index"), entries * 8);
    }
}

#[test]
fn preallocate_gives_the_active_segment_its_full_size() {
    let mut rig = Rig::new(&[("preallocate", "true"), ("segment.bytes", "250")]);
    rig.fill(3);
    assert_eq!([rig.size_of(0, "log"), rig.size_of(2, "log")], [200, 250]);
    rig.kill();
    rig.reopen();
    assert_eq!((rig.offsets_read(), rig.size_of(2, "log")), (vec![0, 1, 2], 250));
    assert!(rig.names_in(rig.log.path()).iter().all(|name| !name.ends_with(".cut")));
    rig.stop();
    assert_eq!(rig.size_of(2, "log"), 100);
}

#[test]
fn max_message_bytes_bounds_a_batch() {
    let rig = Rig::new(&[("max.message.bytes", "100")]);
    rig.fill(1);
    let refused = rig.log.append([&[0; 33]]);
    assert!(matches!(refused, Err(Error::Rejected(Rejection::TooLarge { size: 101, limit: 100 }))));
    assert_eq!(rig.log.offsets().end, 1);
}

#[cfg(feature = "compression")]
#[test]
fn compression_type_repacks_batches_unless_it_is_producer() {
    use log_store::record::Compression;
    let stored_as = [
        ("producer", None),
        ("uncompressed", Some(Compression::None)),
        ("zstd", Some(Compression::Zstd)),
    ];
    for ((setting, stored), &sent) in
        stored_as.iter().flat_map(|s| Compression::ALL.iter().map(move |c| (s, c)))
    {
        let rig = Rig::new(&[("compression.type", setting)]);
        let mut builder = rig.batch("a=1 b");
        builder.set_compression(sent).set_producer(crate::support::producer(1, 2), 3);
        rig.log.append_batch(builder.finish().unwrap()).unwrap();
        let header = rig.headers()[0];
        assert_eq!(header.attributes.compression().unwrap(), stored.unwrap_or(sent));
        assert_eq!(
            (rig.records(), header.producer.id, header.base_sequence),
            ("0:a=1 1:b".into(), 1, 3)
        );
    }
}

#[test]
fn message_timestamp_type_can_replace_the_producers_times() {
    let rig = Rig::new(&[("message.timestamp.type", "LogAppendTime")]);
    let batch = rig.batch("a=1 b=2").finish().unwrap();
    rig.wait_ms(5_000);
    assert_eq!(rig.log.append_batch(batch).unwrap().log_append_time, Some(rig.now()));
    assert_eq!(rig.headers()[0].attributes.timestamp_type(), TimestampType::LogAppendTime);
    assert!(rig.log.reader(0).map(|record| record.unwrap().timestamp).eq([rig.now(); 2]));
}

#[test]
fn message_timestamp_before_and_after_max_ms_bound_a_records_time() {
    let rig = Rig::new(&[
        ("message.timestamp.before.max.ms", "10"),
        ("message.timestamp.after.max.ms", "20"),
    ]);
    let append = |time| rig.log.append([NewRecord::new("ok"), NewRecord::new("v").timestamp(time)]);
    for time in [rig.now() - 10, rig.now() + 20, -1] {
        append(time).unwrap();
    }
    for time in [rig.now() - 11, rig.now() + 21] {
        assert!(matches!(
            append(time),
            Err(Error::Rejected(Rejection::Timestamp { record: 1, .. }))
        ));
    }
}

#[test]
fn flush_messages_syncs_every_so_many_records() {
    let mut rig = Rig::new(&[("flush.messages", "3")]);
    rig.fill(8);
    rig.lose_power();
    assert_eq!(rig.log.offsets().end, 6);
}

#[test]
fn flush_ms_syncs_on_a_later_append_or_from_maintenance() {
    let mut rig = Rig::new(&[("flush.ms", "1000")]);
    for (wait_ms, synced) in [(0, 0), (999, 0), (1, 3), (0, 3)] {
        rig.wait_ms(wait_ms);
        rig.fill(1);
        assert_eq!(rig.log.offsets().synced, synced);
    }
    let maintenance = rig.store().start_maintenance().unwrap();
    rig.wait_ms(1_000);
    eventually("the last record is synced", || rig.log.offsets().synced == 4);
    drop(maintenance);
    rig.lose_power();
    assert_eq!(rig.log.offsets().end, 4);
}

#[test]
fn settings_change_on_a_live_log_unless_they_are_invalid() {
    let rig = Rig::new(&[]);
    rig.fill(2);
    rig.log.set_config(config(&[("segment.bytes", "200"), ("min.insync.replicas", "2")])).unwrap();
    let mut invalid = LogConfig::kafka();
    invalid.segment_ms = 0;
    assert!(matches!(rig.log.set_config(invalid), Err(Error::Config(_))));
    rig.fill(1);
    assert_eq!((rig.bases("log"), rig.log.config().min_insync_replicas), (vec![0, 2], 2));
}
