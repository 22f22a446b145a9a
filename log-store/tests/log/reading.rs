//! Fetches, lookups by time, and what transactions do to them.

use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use log_store::record::{Marker, Outcome};
use log_store::{Commit, Error, NewRecord, Offset, Rejection, Upto, ValidBatch};
use platform::Op;

use crate::support::{BATCH_BYTES, Rig, producer};

/// How many batches of `Rig::fill` a fetch returns, and where the next would start.
fn fetch(
    rig: &Rig,
    from: Offset,
    upto: Upto,
    max_bytes: usize,
    at_least_one: bool,
) -> (usize, Offset) {
    let fetched = rig.log.fetch(from, upto, max_bytes, at_least_one).unwrap();
    (fetched.range.map_or(0, |range| range.len() / BATCH_BYTES), fetched.next_offset)
}

#[test]
fn a_fetch_starts_with_the_whole_batch_and_knows_the_ends_of_the_log() {
    let rig = Rig::new(&[]);
    rig.log.append(["a", "b"]).unwrap();
    rig.log.append(["c", "d"]).unwrap();
    rig.log.delete_before(1).unwrap();
    let all = rig.log.fetch(1, Upto::End, 1 << 20, true).unwrap().range.unwrap();
    assert_eq!(all.read().unwrap(), rig.read(rig.file(0, "log")));

    let reads = rig.fs.count(Op::Read);
    assert_eq!(fetch(&rig, 4, Upto::End, 1 << 20, true), (0, 4));
    assert_eq!(rig.fs.count(Op::Read), reads);
    for outside in [-1, 0, 5] {
        let refused = rig.log.fetch(outside, Upto::End, 1 << 20, true);
        assert!(matches!(refused, Err(Error::OffsetOutOfRange { start: 1, end: 4, .. })));
    }
}

#[test]
fn a_fetch_keeps_to_its_limits_wherever_the_index_entries_are() {
    let mut rig = Rig::new(&[("index.interval.bytes", "250")]);
    rig.fill(12);
    rig.restart();
    rig.fill(8);
    for (from, below) in (0..20).flat_map(|from| (from..=20).map(move |below| (from, below))) {
        for max_bytes in [0, 99, 100, 550, 700, usize::MAX] {
            let count = (max_bytes / BATCH_BYTES).min((below - from) as usize);
            let found = fetch(&rig, from, Upto::Offset(below), max_bytes, false);
            assert_eq!(found, (count, from + count as i64), "{from}..{below} in {max_bytes}");
        }
        let one = usize::from(from < below);
        assert_eq!(fetch(&rig, from, Upto::Offset(below), 0, true), (one, from + one as i64));
    }
}

#[test]
fn a_lookup_in_a_large_segment_reads_little_of_it() {
    let rig = Rig::new(&[]);
    let batch = rig.log.validate(rig.batch("k=v").finish().unwrap()).unwrap();
    rig.log.append_batches(&vec![batch; 30_000], 0);
    let reads = rig.fs.count(Op::Read);
    assert!(
        rig.log.fetch(12_345, Upto::End, 500_000, true).unwrap().range.unwrap().len() > 499_000
    );
    // Two binary searches of 500 entries, and a stretch of log after each.
    assert!(rig.fs.count(Op::Read) - reads < 32);
}

#[test]
fn the_high_watermark_follows_writes_or_syncs_or_its_owner() {
    let rigs = [
        (Rig::tuned(&[], |options| options.commit = Commit::OnWrite), [3, 3, 3]),
        (Rig::tuned(&[], |options| options.commit = Commit::OnSync), [0, 3, 3]),
        (Rig::tuned(&[], |options| options.commit = Commit::Manual), [0, 0, 2]),
    ];
    for (mut rig, expected) in rigs {
        let visible = |rig: &Rig| fetch(rig, 0, Upto::HighWatermark, 1 << 20, true).0;
        rig.fill(3);
        let written = visible(&rig);
        rig.log.sync().unwrap();
        let synced = visible(&rig);
        rig.log.advance_high_watermark(2);
        rig.restart();
        assert_eq!([written, synced, visible(&rig)], expected);
        assert_eq!([9, 1].map(|offset| rig.log.advance_high_watermark(offset)), [3, 3]);
    }
}

#[test]
fn a_range_can_be_sent_after_its_segment_is_gone_but_not_after_a_truncation() {
    let settings = [("retention.bytes", "0"), ("file.delete.delay.ms", "0")];
    let rig = Rig::tuned(&settings, |options| options.max_open_segments = Some(1));
    rig.fill(2);
    let stored = rig.read(rig.file(0, "log"));
    let range = rig.log.fetch(0, Upto::End, 1 << 20, true).unwrap().range.unwrap();
    assert_eq!(rig.log.apply_retention().unwrap(), 1);
    rig.fill(2);

    let (sender, mut receiver) = UnixStream::pair().unwrap();
    assert_eq!(range.send_to(sender.as_fd(), 50).unwrap(), 150);
    let mut received = [0; 150];
    receiver.read_exact(&mut received).unwrap();
    assert_eq!(received, stored[50..]);

    let range = rig.log.fetch(2, Upto::End, 1 << 20, true).unwrap().range.unwrap();
    rig.log.truncate(3).unwrap();
    rig.fill(1);
    assert!(matches!(range.read(), Err(Error::Truncated)));
    assert!(range.send_to(sender.as_fd(), 0).is_err());
}

#[test]
fn a_time_finds_the_first_record_at_or_after_it() {
    let rig = Rig::new(&[("index.interval.bytes", "0")]);
    let at =
        |time| rig.log.offset_for_time(time, Upto::End).unwrap().map(|f| (f.offset, f.timestamp));
    assert_eq!((at(0), rig.log.newest_record().unwrap()), (None, None));
    for times in [&[100, 200, 300][..], &[900], &[50, 400], &[900, 600]] {
        rig.log.append(times.iter().map(|&time| NewRecord::new("v").timestamp(time))).unwrap();
    }
    assert_eq!([0, 150, 301, 901].map(at), [Some((0, 100)), Some((1, 200)), Some((3, 900)), None]);
    assert_eq!(rig.log.offset_for_time(301, Upto::Offset(3)).unwrap(), None);
    assert_eq!(rig.log.newest_record().unwrap().unwrap().offset, 3);

    rig.log.delete_before(7).unwrap();
    assert_eq!((at(0), rig.log.newest_record().unwrap().unwrap().timestamp), (Some((7, 600)), 600));
}

#[test]
fn an_open_transaction_holds_back_committed_reads_until_its_marker_is_committed() {
    let mut rig = Rig::tuned(&[], |options| options.commit = Commit::OnSync);
    rig.fill(5);
    rig.send_in_transaction(producer(1, 0), 0, "k=v");
    rig.fill(4);
    rig.restart();
    assert_eq!((rig.log.offsets().last_stable, rig.log.offsets().high_watermark), (5, 10));
    assert_eq!(fetch(&rig, 0, Upto::LastStable, 1 << 20, true), (5, 5));
    assert_eq!(rig.log.producers()[0].open_transaction, Some(5));

    assert_eq!(rig.end_transaction(producer(1, 0), Outcome::Commit), 10);
    assert_eq!(rig.log.offsets().last_stable, 5);
    rig.log.sync().unwrap();
    assert_eq!(rig.offsets_read(), (0..10).collect::<Vec<_>>());
}

#[test]
fn a_fetch_lists_the_aborts_that_overlap_it_even_if_their_markers_are_segments_later() {
    let mut rig = Rig::new(&[("segment.bytes", "160")]);
    let (one, two) = (producer(1, 0), producer(2, 0));
    rig.send_in_transaction(one, 0, "a=aborted");
    rig.send_in_transaction(two, 0, "b=aborted");
    rig.send_in_transaction(one, 1, "c=aborted");
    rig.end_transaction(two, Outcome::Abort);
    rig.put("d=plain");
    rig.end_transaction(one, Outcome::Abort);
    rig.send_in_transaction(one, 2, "e=committed");
    rig.end_transaction(one, Outcome::Commit);
    for _ in 0..2 {
        let aborted = |from| {
            let fetched = rig.log.fetch(from, Upto::LastStable, 1, true).unwrap();
            fetched.aborted.iter().map(|a| (a.producer_id, a.first_offset)).collect::<Vec<_>>()
        };
        assert_eq!([0, 2, 4, 6].map(aborted), [&[(1, 0)][..], &[(2, 1), (1, 0)], &[(1, 0)], &[]]);
        assert_eq!(rig.records(), "4:d=plain 6:e=committed");
        rig.restart();
    }
}

#[test]
fn markers_fence_producers_and_coordinators() {
    let rig = Rig::new(&[]);
    rig.send_in_transaction(producer(1, 0), 0, "k=v");
    let outside = rig.send(producer(1, 0), 1, "k=v");
    assert!(matches!(outside, Err(Error::Rejected(Rejection::TransactionOpen { producer_id: 1 }))));

    rig.end_transaction(producer(1, 1), Outcome::Abort);
    let late = rig.send(producer(1, 0), 1, "k=v");
    assert!(matches!(late, Err(Error::Rejected(Rejection::StaleProducerEpoch { .. }))));
    let deposed = Marker { outcome: Outcome::Commit, coordinator_epoch: 0 };
    let refused =
        rig.log.append_batches(&[ValidBatch::marker(deposed, producer(1, 1), 0)], 0).remove(0);
    assert!(matches!(refused, Err(Error::Rejected(Rejection::StaleCoordinatorEpoch { .. }))));
}
