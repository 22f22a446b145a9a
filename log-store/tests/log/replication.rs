//! A log that copies another.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use bytes::Bytes;
use log_store::inspect::Inspector;
use log_store::record::{Batch, Marker, Outcome};
use log_store::{Commit, EpochEnd, Error, Log, Offset, Rejection, Result, Upto, ValidBatch};
use platform::{Op, Verdict};

use crate::support::*;

const SMALL: [(&str, &str); 3] =
    [("segment.bytes", "400"), ("index.interval.bytes", "100"), ("cleanup.policy", "compact")];

fn follower(settings: &[(&str, &str)]) -> Rig {
    Rig::tuned(settings, |options| options.commit = Commit::Manual)
}

/// A log with gaps, empty batches, three epochs, and transactions that ended both ways or not yet.
fn seasoned_leader() -> Rig {
    let rig = Rig::new(&SMALL);
    let end_transaction = |id, outcome| {
        let marker = Marker { outcome, coordinator_epoch: 1 };
        let marker = ValidBatch::marker(marker, producer(id, 0), rig.now());
        rig.log.append_batches(&[marker], rig.log.latest_epoch().unwrap()).remove(0).unwrap();
    };
    rig.put("a=1 b=1 a=2");
    rig.send(producer(1, 0), 0, "a=3 b=2").unwrap();
    rig.log.begin_epoch(2).unwrap();
    rig.put("c=1 a=4 a=5 a=6 b=3 a=7");
    rig.log.roll().unwrap();
    assert!(rig.log.compact().unwrap().unwrap().records_removed > 0);
    rig.log.begin_epoch(5).unwrap();
    for (id, outcome) in [(2, Outcome::Abort), (3, Outcome::Commit)] {
        rig.send_in_transaction(producer(id, 0), 0, "d=1 e=1");
        end_transaction(id, outcome);
    }
    rig.send_in_transaction(producer(4, 0), 0, "f=1");
    rig.put("g=1 h=1");
    assert!(rig.headers().iter().any(|header| header.record_count == 0));
    rig
}

fn bytes_of(log: &Log) -> Vec<u8> {
    batches(log, 1 << 20).unwrap().iter().flat_map(Batch::as_bytes).copied().collect()
}

/// Copies one fetch, and says whether there was anything to copy.
fn fetch_once(leader: &Log, follower: &Log, max_bytes: usize) -> Result<bool> {
    let fetched = leader.fetch(follower.offsets().end, Upto::End, max_bytes, true)?;
    let Some(range) = fetched.range else { return Ok(false) };
    assert_eq!(follower.append_replicated(range.read()?)?, fetched.next_offset);
    follower.advance_high_watermark(fetched.offsets.high_watermark);
    Ok(true)
}

fn catch_up(leader: &Log, follower: &Log) {
    while fetch_once(leader, follower, 250).unwrap() {}
    follower.advance_high_watermark(leader.offsets().high_watermark);
}

fn assert_same(leader: &Rig, follower: &Rig) {
    let facts = |log: &Log| {
        let offsets = log.offsets();
        let epochs: Vec<_> =
            leader.headers().iter().map(|it| log.epoch_at(it.base_offset)).collect();
        let aborted = log.aborted_transactions(0..offsets.end).unwrap();
        let by_time = log.offset_for_time(START_MS, Upto::End).unwrap();
        (offsets.last_stable, offsets.end, log.producers(), aborted, epochs, by_time)
    };
    assert_eq!(facts(&follower.log), facts(&leader.log));
    assert!(bytes_of(&follower.log) == bytes_of(&leader.log));
}

fn assert_verifies(rig: &Rig) {
    let inspector = Inspector::on(Arc::new(rig.fs.clone()), ROOT).unwrap();
    inspector.verify(|finding| panic!("{finding}")).unwrap();
}

/// A batch of `pairs` as a leader would have stored it.
fn stored(rig: &Rig, offset: Offset, epoch: i32, pairs: &str) -> Bytes {
    let batch = rig.batch(pairs).finish().unwrap();
    let mut header = *batch.header();
    (header.base_offset, header.leader_epoch) = (offset, epoch);
    [&header.to_bytes(), batch.body()].concat().into()
}

fn marks(log: &Log) -> [Offset; 3] {
    let offsets = log.offsets();
    [offsets.start, offsets.high_watermark, offsets.end]
}

#[test]
fn a_follower_has_its_leaders_bytes_and_state_and_keeps_them() {
    let leader = seasoned_leader();
    for settings in [&SMALL[..], &[("segment.bytes", "100")], &[]] {
        let mut follower = follower(settings);
        catch_up(&leader.log, &follower.log);
        assert_same(&leader, &follower);

        follower.log.sync().unwrap();
        follower.lose_power();
        catch_up(&leader.log, &follower.log);
        assert_same(&leader, &follower);
        follower.stop();
        assert_verifies(&follower);
        follower.reopen();
        assert_same(&leader, &follower);

        follower.log.begin_epoch(6).unwrap();
        assert!(follower.send(producer(1, 0), 0, "a=3 b=2").unwrap().duplicate);
    }
}

#[test]
fn a_fetch_is_one_write_and_the_leaders_limits_do_not_apply() {
    let rig = follower(&[("max.message.bytes", "70"), ("cleanup.policy", "compact")]);
    let fetch: Vec<_> = (0..2000).map(|offset| stored(&rig, offset, 0, "key=value")).collect();
    let writes = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&writes);
    rig.fs.intercept(move |op, _| {
        counter.fetch_add(usize::from(op == Op::Write), Ordering::Relaxed);
        Verdict::Proceed
    });
    assert_eq!(rig.log.append_replicated(fetch.concat().into()).unwrap(), 2000);
    assert_eq!(writes.load(Ordering::Relaxed), 1);
}

#[test]
fn a_bad_fetch_writes_nothing_and_a_partial_batch_is_ignored() {
    let rig = follower(&[]);
    let append = |parts: &[&[u8]]| rig.log.append_replicated(parts.concat().into());
    let at = |offset| stored(&rig, offset, 0, "a=1 b=1");
    for cut in [0, 10, at(2).len() - 1] {
        assert_eq!(append(&[&at(0)[..cut]]).unwrap(), 0);
    }
    assert_eq!(append(&[&at(0), &at(2)[..70]]).unwrap(), 2);

    let mut damaged = at(4).to_vec();
    *damaged.last_mut().unwrap() ^= 1;
    assert!(matches!(append(&[&at(2), &damaged]), Err(Error::Rejected(Rejection::Corrupt(_)))));
    for offsets in [[0, 2], [1, 3], [2, 3], [-2, 2], [2, Offset::MAX - 1]] {
        let outcome = append(&[&at(offsets[0]), &at(offsets[1])]);
        assert!(matches!(outcome, Err(Error::OutOfOrder { .. })), "{offsets:?}: {outcome:?}");
    }
    assert_eq!(rig.read(rig.file(0, "log")), at(0));
}

#[test]
fn a_gap_too_wide_for_a_segment_survives_a_crash() {
    let mut rig = follower(&[]);
    let offsets = [0, 3 << 31, (3 << 31) + 5];
    let fetch = offsets.map(|offset| stored(&rig, offset, 0, "a=1")).concat();
    let end = rig.log.append_replicated(fetch.into()).unwrap();
    rig.log.sync().unwrap();
    rig.lose_power();
    rig.log.advance_high_watermark(end);
    assert_eq!(rig.offsets_read(), offsets);
}

#[test]
fn an_epoch_that_wrote_nothing_gives_way_to_an_earlier_one() {
    let mut rig = follower(&[]);
    rig.log.append_replicated(stored(&rig, 0, 2, "a=1")).unwrap();
    rig.log.begin_epoch(7).unwrap();
    rig.store().checkpoint().unwrap();
    for (offset, epoch) in [(3, 2), (4, 4)] {
        rig.log.append_replicated(stored(&rig, offset, epoch, "a=1")).unwrap();
    }
    rig.log.sync().unwrap();
    let epochs = |log: &Log| [0, 3, 4].map(|offset| log.epoch_at(offset).unwrap());
    assert_eq!(epochs(&rig.log), [2, 2, 4]);
    rig.lose_power();
    assert_eq!(epochs(&rig.log), [2, 2, 4]);

    rig.log.begin_epoch(8).unwrap();
    assert_eq!(rig.log.truncate_to_epoch(EpochEnd { epoch: 4, end: 9 }).unwrap(), 5);
    assert_eq!(rig.log.latest_epoch(), Some(4));
}

#[test]
fn an_empty_log_starts_with_the_batch_that_its_leader_starts_in() {
    let mut rig = follower(&[]);
    rig.log.restart_at(11).unwrap();
    let wholly_below = rig.log.append_replicated(stored(&rig, 9, 1, "a=1 b=1"));
    assert!(matches!(wholly_below, Err(Error::OutOfOrder { offset: 9, end: 11 })));
    assert_eq!(rig.log.append_replicated(stored(&rig, 10, 1, "a=1 b=1 c=1")).unwrap(), 13);
    rig.restart();
    assert_eq!(marks(&rig.log), [10, 10, 13]);
}

#[test]
fn a_restarted_log_has_nothing_of_the_old_one() {
    for offset in [0, 3, 15, 1000] {
        let mut rig = seasoned_leader();
        rig.log.delete_before(5).unwrap();
        rig.log.fence(producer(1, 9)).unwrap();
        rig.store().checkpoint().unwrap();
        let range = rig.log.fetch(5, Upto::End, 1000, true).unwrap().range.unwrap();
        assert!(rig.log.restart_at(-1).is_err());
        rig.log.restart_at(offset).unwrap();
        assert!(matches!(range.read(), Err(Error::Truncated)));
        for _ in 0..2 {
            assert_eq!((marks(&rig.log), rig.bases("log")), ([offset; 3], vec![offset]));
            assert_eq!(rig.log.offsets().last_stable, offset);
            assert_eq!((rig.log.producer_epoch(1), rig.log.latest_epoch()), (None, None));
            rig.lose_power();
        }
        rig.put("new=1");
        rig.stop();
        assert_verifies(&rig);
        rig.reopen();
        assert_eq!(rig.records(), format!("{offset}:new=1"));
    }
}

#[test]
fn cleaning_stops_at_the_high_watermark_which_outlasts_a_restart() {
    let settings = [("cleanup.policy", "compact,delete"), ("retention.ms", "1000")];
    let mut rig = follower(&settings);
    for offset in 0..4 {
        rig.log.append_replicated(stored(&rig, offset, 0, "a=1")).unwrap();
        rig.log.roll().unwrap();
    }
    rig.log.advance_high_watermark(2);
    assert_eq!(rig.log.compact().unwrap().unwrap().records_removed, 1);
    rig.wait_ms(2000);
    rig.log.apply_retention().unwrap();
    assert!(matches!(rig.log.delete_before(3), Err(Error::OffsetOutOfRange { .. })));
    assert_eq!(marks(&rig.log), [2, 2, 4]);
    rig.log.advance_high_watermark(3);
    rig.restart();
    assert_eq!(marks(&rig.log), [2, 3, 4]);
}

#[test]
fn an_unclean_leader_takes_back_committed_and_deleted_offsets() {
    let (leader, mut rig) = (seasoned_leader(), follower(&SMALL));
    catch_up(&leader.log, &rig.log);
    rig.store().checkpoint().unwrap();
    // Between the first transaction's records and its marker.
    assert_eq!(rig.log.truncate_to_epoch(EpochEnd { epoch: 5, end: 13 }).unwrap(), 13);
    rig.log.append_replicated(stored(&rig, 13, 6, "x=1 y=1")).unwrap();
    rig.log.sync().unwrap();
    for _ in 0..2 {
        assert_eq!((marks(&rig.log), rig.log.offsets().last_stable), ([0, 13, 15], 11));
        assert_eq!(rig.log.aborted_transactions(0..15).unwrap(), []);
        assert_eq!(rig.log.end_of_epoch(5), Some(EpochEnd { epoch: 5, end: 13 }));
        rig.lose_power();
    }

    rig.log.delete_before(11).unwrap();
    assert_eq!(rig.log.truncate_to_epoch(EpochEnd { epoch: 2, end: 7 }).unwrap(), 7);
    assert_eq!(marks(&rig.log), [7; 3]);
}

#[test]
fn a_log_that_is_set_aside_is_kept_and_never_opened() {
    let mut rig = Rig::new(&[("file.delete.delay.ms", "0")]);
    rig.put("a=1");
    rig.log.sync().unwrap();
    let bytes = rig.read(rig.file(0, "log"));
    rig.put("b=1");
    rig.fs.intercept(|op, _| match op {
        Op::Sync => Verdict::Fail(ErrorKind::Other),
        _ => Verdict::Proceed,
    });
    assert!(rig.log.sync().is_err() && rig.log.check().is_err());
    rig.fs.stop_intercepting();

    rig.store().set_aside(std::slice::from_ref(&rig.log)).unwrap();
    assert!(matches!(rig.log.check(), Err(Error::Deleted(_))));
    rig.store().log("t").unwrap();
    rig.lose_power();
    assert_eq!((rig.store().logs().len(), marks(&rig.log)), (1, [0; 3]));
    let stray = rig.names_in(ROOT).into_iter().find(|name| name.ends_with("-stray")).unwrap();
    assert!(stray.starts_with("t-0."));
    assert!(rig.read(format!("{ROOT}/{stray}/{:020}.log", 0)).starts_with(&bytes));
}

/// A follower's life. `durable` is kept at an offset that a crash must not take back.
fn follow(leader: &Log, log: &Log, durable: &mut Offset) -> Result<()> {
    let copy_all = |durable: &mut Offset| {
        for round in 0.. {
            match round % 3 {
                _ if !fetch_once(leader, log, 250)? => break,
                0 => *durable = log.sync()?,
                1 => log.store().checkpoint()?,
                _ => {}
            }
        }
        Result::<()>::Ok(())
    };
    copy_all(durable)?;
    *durable = 0;
    *durable = log.truncate(12)?;
    copy_all(durable)?;
    // The first is inside a batch.
    for offset in [12, 0] {
        *durable = 0;
        log.restart_at(offset)?;
        copy_all(durable)?;
    }
    Ok(())
}

#[test]
fn after_a_fault_at_any_step_a_follower_has_a_piece_of_its_leaders_log_and_goes_on() {
    let leader = seasoned_leader();
    for fails in [false, true] {
        let steps = (0..).find(|&point| {
            let mut rig = follower(&SMALL);
            let remaining = Arc::new(AtomicI64::new(point));
            let countdown = Arc::clone(&remaining);
            rig.fs.intercept(move |op, _| match fails {
                _ if op == Op::Read || countdown.fetch_sub(1, Ordering::Relaxed) != 0 => {
                    Verdict::Proceed
                }
                true => Verdict::Fail(ErrorKind::Other),
                false => Verdict::Crash,
            });
            let mut durable = 0;
            let outcome = follow(&leader.log, &rig.log, &mut durable);
            let has_struck = remaining.load(Ordering::Relaxed) < 0;
            assert!(has_struck || outcome.is_ok(), "{outcome:?}");
            rig.fs.stop_intercepting();
            if fails {
                rig.log.recover().unwrap();
            } else {
                rig.fs = rig.fs.power_cut();
                rig.reopen();
            }
            rig.log.check().unwrap_or_else(|error| panic!("step {point}: {error}"));
            let [start, _, end] = marks(&rig.log);
            assert!(end >= durable, "step {point}: it ends at {end}, below {durable}");

            catch_up(&leader.log, &rig.log);
            if start == 0 {
                assert_same(&leader, &rig);
            } else {
                assert!(bytes_of(&leader.log).ends_with(&bytes_of(&rig.log)), "step {point}");
                assert_eq!(rig.log.producer_epoch(1), None, "step {point}");
            }
            rig.stop();
            assert_verifies(&rig);
            !has_struck
        });
        assert!(steps > Some(200), "the script has shrunk to {steps:?} steps");
    }
}
