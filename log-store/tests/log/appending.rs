//! Validation, appends and idempotent producers.

use bytes::Bytes;
use log_store::record::{Batch, BatchHeader, Marker, Outcome};
use log_store::{Error, Rejection, ValidBatch};
use platform::Op;

use crate::support::{Rig, producer};

/// A batch whose header has been changed and whose checksum fits again.
fn forged(batch: Batch, change: impl FnOnce(&mut BatchHeader)) -> Bytes {
    let mut header = *batch.header();
    change(&mut header);
    header.seal(batch.body());
    [&header.to_bytes(), batch.body()].concat().into()
}

fn rejection<T: std::fmt::Debug>(result: log_store::Result<T>) -> Rejection {
    match result {
        Err(Error::Rejected(rejection)) => rejection,
        other => panic!("expected a rejection, not {other:?}"),
    }
}

#[test]
fn a_batch_damaged_on_its_way_is_corrupt() {
    let rig = Rig::new(&[]);
    let good = rig.batch("k=v").finish().unwrap().into_bytes();
    let flipped = [&good[..good.len() - 1], &[0xff]].concat();
    let parse = |bytes| ValidBatch::parse(bytes, &rig.log.config(), rig.now());
    assert!(matches!(parse(flipped.into()), Err(Rejection::Corrupt(_))));
    // Clients send a corrupt batch again, which cannot help one that they cut short themselves.
    for short in [good.slice(..good.len() - 1), good.slice(..20)] {
        assert!(matches!(parse(short), Err(Rejection::Invalid { .. })));
    }
}

#[test]
fn a_batch_that_no_producer_may_send_is_invalid() {
    let rig = Rig::new(&[]);
    let two = || rig.batch("a=1 b=2").finish().unwrap();
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 0 };
    let mut anonymous = rig.batch("a=1");
    anonymous.set_transactional();
    let cases = [
        ("no record batch", Bytes::new()),
        ("follow the batch", two().as_bytes().repeat(2).into()),
        ("control batch", marker.to_batch(producer(1, 0), rig.now()).into_bytes()),
        ("base offset 0", forged(two(), |header| header.base_offset = 5)),
        ("disagrees", forged(two(), |header| header.last_offset_delta = 5)),
        ("must hold a record", forged(two(), |h| (h.record_count, h.last_offset_delta) = (0, -1))),
        ("3 records", forged(two(), |h| (h.record_count, h.last_offset_delta) = (3, 2))),
        ("sequence number", forged(two(), |header| header.producer = producer(1, 0))),
        ("producer id", anonymous.finish().unwrap().into_bytes()),
    ];
    for (expected, bytes) in cases {
        let refused = ValidBatch::parse(bytes, &rig.log.config(), rig.now()).unwrap_err();
        assert!(matches!(refused, Rejection::Invalid { .. }), "{refused:?}");
        assert!(refused.to_string().contains(expected), "{refused}");
    }
}

#[test]
fn a_wrong_latest_time_in_a_header_is_put_right() {
    let rig = Rig::new(&[]);
    let unset = forged(rig.batch("k=v").finish().unwrap(), |header| header.max_timestamp = -1);
    rig.log.append_batch(Batch::parse(unset).unwrap()).unwrap();
    assert_eq!(rig.headers()[0].max_timestamp, rig.now());
}

#[test]
fn several_batches_take_one_write_and_only_their_offset_and_epoch_change() {
    let rig = Rig::new(&[]);
    let sent = ["a=1 b=2", "c=3", "d=4"].map(|pairs| rig.batch(pairs).finish().unwrap());
    let valid = sent.clone().map(|batch| rig.log.validate(batch).unwrap());
    let writes = rig.fs.count(Op::Write);
    let results = rig.log.append_batches(&valid, 7);
    assert_eq!(rig.fs.count(Op::Write) - writes, 1);
    let offsets: Vec<_> =
        results.into_iter().flatten().map(|a| (a.base_offset, a.last_offset)).collect();
    assert_eq!(offsets, [(0, 1), (2, 2), (3, 3)]);

    let expected = sent.iter().zip([0_i64, 2, 3]).flat_map(|(batch, base)| {
        let bytes = batch.as_bytes();
        [&base.to_be_bytes(), &bytes[8..12], &7_i32.to_be_bytes(), &bytes[16..]].concat()
    });
    assert_eq!(rig.read(rig.file(0, "log")), expected.collect::<Vec<_>>());
}

#[test]
fn each_batch_of_one_append_is_judged_after_those_before_it() {
    let rig = Rig::new(&[]);
    let valid = [0, 0, 5, 1]
        .map(|sequence| rig.log.validate(rig.idempotent(producer(1, 0), sequence, "k=v")).unwrap());
    let results = rig.log.append_batches(&valid, 0).into_iter();
    let outcomes: Vec<_> = results.map(|r| r.ok().map(|a| (a.base_offset, a.duplicate))).collect();
    assert_eq!(outcomes, [Some((0, false)), Some((0, true)), None, Some((1, false))]);
}

#[test]
fn an_append_from_an_earlier_leader_is_refused() {
    let rig = Rig::new(&[]);
    rig.log.begin_epoch(3).unwrap();
    let batch = rig.log.validate(rig.batch("k=v").finish().unwrap()).unwrap();
    let refused = rig.log.append_batches(&[batch], 2).remove(0);
    assert!(matches!(refused, Err(Error::StaleLeaderEpoch { given: 2, latest: 3 })));
}

#[test]
fn the_last_five_batches_are_known_again_after_any_kind_of_restart() {
    let restarts: [fn(&mut Rig); 4] = [
        |_| {},
        Rig::restart,
        |rig| {
            rig.kill();
            rig.reopen();
        },
        |rig| {
            rig.store().checkpoint().unwrap();
            rig.lose_power();
        },
    ];
    for restart in restarts {
        let mut rig = Rig::new(&[("segment.bytes", "250")]);
        let send = |rig: &Rig, batch: i32| rig.send(producer(1, 0), 2 * batch, "a=1 b=2");
        for batch in 0..7 {
            send(&rig, batch).unwrap();
        }
        restart(&mut rig);
        for batch in 2..7 {
            let resent = send(&rig, batch).unwrap();
            assert_eq!((resent.base_offset, resent.duplicate), ((2 * batch).into(), true));
        }
        assert!(matches!(rejection(send(&rig, 1)), Rejection::OutOfOrderSequence { .. }));
        assert_eq!(send(&rig, 7).unwrap().base_offset, 14);
    }
}

#[test]
fn sequence_numbers_must_follow_on_within_an_epoch_and_restart_with_the_next() {
    let rig = Rig::new(&[]);
    rig.send(producer(1, 4), 9, "k=a_stranger_starts_anywhere").unwrap();
    let out_of_order =
        |given, expected| Rejection::OutOfOrderSequence { producer_id: 1, given, expected };
    assert_eq!(rejection(rig.send(producer(1, 4), 11, "k=v")), out_of_order(11, 10));
    assert_eq!(rejection(rig.send(producer(1, 5), 5, "k=v")), out_of_order(5, 0));
    let stale = Rejection::StaleProducerEpoch { producer_id: 1, given: 3, current: 4 };
    assert_eq!(rejection(rig.send(producer(1, 3), 10, "k=v")), stale);
    assert_eq!(rig.send(producer(1, 5), 0, "k=v").unwrap().base_offset, 1);
}

#[test]
fn sequence_zero_follows_the_largest() {
    let rig = Rig::new(&[]);
    rig.send(producer(1, 0), i32::MAX, "k=v").unwrap();
    assert!(!rig.send(producer(1, 0), 0, "k=v").unwrap().duplicate);
    rig.send(producer(2, 0), i32::MAX, "a=1 b=2").unwrap();
    assert!(rig.send(producer(2, 0), i32::MAX, "a=1 b=2").unwrap().duplicate);
    assert_eq!(rig.send(producer(2, 0), 1, "k=v").unwrap().base_offset, 4);
}

#[test]
fn an_unsequenced_batch_is_checked_only_for_its_epoch() {
    let rig = Rig::new(&[]);
    let valid = [1, 1, 0].map(|epoch| {
        rig.log.validate(rig.idempotent(producer(1, epoch), 0, "k=v")).unwrap().unsequenced()
    });
    let offsets =
        rig.log.append_batches(&valid, 0).into_iter().map(|r| r.ok().map(|a| a.base_offset));
    assert!(offsets.eq([Some(0), Some(1), None]));
}

#[test]
fn a_fence_shuts_out_earlier_epochs_and_uses_no_offset() {
    let rig = Rig::new(&[]);
    rig.send(producer(1, 0), 0, "k=v").unwrap();
    rig.send(producer(1, 0), 1, "k=v").unwrap();
    rig.log.fence(producer(1, 2)).unwrap();
    assert_eq!((rig.log.offsets().end, rig.log.producer_epoch(1)), (2, Some(2)));
    rig.log.truncate(1).unwrap();
    for refused in [rig.send(producer(1, 0), 1, "k=v").map(drop), rig.log.fence(producer(1, 1))] {
        assert!(matches!(rejection(refused), Rejection::StaleProducerEpoch { current: 2, .. }));
    }
    assert!(rig.send(producer(1, 2), 1, "k=v").is_err());
    assert_eq!(rig.send(producer(1, 2), 0, "k=v").unwrap().base_offset, 1);
}

#[test]
fn a_producer_is_forgotten_a_day_after_it_wrote_however_old_its_records_were() {
    let rig = Rig::new(&[("retention.ms", "-1")]);
    let old = rig.idempotent(producer(1, 0), 0, "k=v");
    rig.send_in_transaction(producer(2, 0), 0, "k=v");
    rig.wait_ms(10 * 86_400_000);
    rig.log.append_batch(old).unwrap();
    let remembered_after = |ms| {
        rig.wait_ms(ms);
        rig.store().clean().unwrap();
        rig.log.producers().iter().map(|active| active.producer.id).collect::<Vec<_>>()
    };
    assert_eq!(remembered_after(86_399_999), [1, 2]);
    assert_eq!(remembered_after(1), [2]);
}
