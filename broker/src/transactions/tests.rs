use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::ErrorCode;
use kafka_proto::record::Outcome::{self, Abort, Commit};
use kafka_proto::record::Producer;

use super::Protocol::{V1, V2};
use super::record::Record;
use super::*;
use crate::Settings;
use crate::coordinator::{Machine, Now};

const ID: &Str = &Str::from_static("a");
const TIMEOUT_MS: i32 = 60_000;
const WEEK_MS: i64 = 604_800_000;
const LAST_EPOCH: i16 = i16::MAX - 1;

/// A ledger that is rebuilt from its records after every step, so each test is one of recovery too.
struct Rig {
    ledger: Ledger,
    log: Vec<(Bytes, Option<Bytes>)>,
    now: Now,
    spare_id: i64,
    /// Whether the last step asked for markers.
    wants_markers: bool,
}

impl Rig {
    fn new() -> Self {
        let now = Now { instant: Instant::now(), wall_ms: 1_000_000 };
        let ledger = Ledger::new(&Settings::default());
        Self { ledger, log: Vec::new(), now, spare_id: 100, wants_markers: false }
    }

    /// With a producer that has started, and come as far as `epoch`.
    fn at_epoch(epoch: i16) -> (Self, Producer) {
        let mut rig = Self::new();
        let producer = Producer { epoch, ..rig.init(None).unwrap() };
        let aged = Transaction { producer, ..rig.known().clone() };
        rig.step(|ledger, step| ledger.set(step, ID, Some(aged)));
        (rig, producer)
    }

    fn step<T>(&mut self, operation: impl FnOnce(&mut Ledger, &mut Step<Ledger>) -> T) -> T {
        let mut step = Step::new(self.now);
        let result = operation(&mut self.ledger, &mut step);
        self.log.extend(step.records.into_iter().map(Result::unwrap));
        self.wants_markers = !step.effects.is_empty();

        let (mut replayed, mut resumed) = (Ledger::new(&Settings::default()), Step::new(self.now));
        for (key, value) in &self.log {
            replayed.apply(Ledger::decode(key, value.as_ref()).unwrap().unwrap(), None);
        }
        replayed.resume(Duration::ZERO, &mut resumed);
        assert_eq!(replayed.get(ID), self.ledger.get(ID));
        let is_decided = self.ledger.get(ID).and_then(Transaction::decision).is_some();
        assert_eq!(resumed.effects.len(), usize::from(is_decided));
        result
    }

    fn decide(
        &mut self,
        operation: impl Fn(&mut Ledger, &mut Step<Ledger>, Option<i64>) -> Result<Producer, Denied>,
    ) -> Result<Producer, ErrorCode> {
        let mut spare_id = None;
        loop {
            match self.step(|ledger, step| operation(ledger, step, spare_id)) {
                Ok(producer) => return Ok(producer),
                Err(Denied::With(code)) => return Err(code),
                Err(Denied::NeedsSpareId) => assert_eq!(spare_id.replace(self.spare_id), None),
            }
            self.spare_id += 1;
        }
    }

    fn init(&mut self, held: Option<Producer>) -> Result<Producer, ErrorCode> {
        let init = Init { timeout_ms: TIMEOUT_MS, held };
        self.decide(|ledger, step, spare_id| ledger.init(step, ID, init, spare_id))
    }

    fn add(&mut self, producer: Producer, index: i32) -> Result<bool, ErrorCode> {
        let partitions = Partitions::from_iter([("t".into(), index)]);
        self.step(|ledger, step| ledger.add(step, ID, producer, &partitions, V1))
    }

    fn end(
        &mut self,
        producer: Producer,
        outcome: Outcome,
        protocol: Protocol,
    ) -> Result<Producer, ErrorCode> {
        let end = End { producer, outcome, protocol };
        self.decide(|ledger, step, spare_id| ledger.end(step, ID, end, spare_id))
    }

    fn complete(&mut self) {
        self.step(|ledger, step| ledger.complete(step, ID));
    }

    /// Lets time pass, as the shell would.
    fn pass(&mut self, ms: i64) {
        self.now.instant += Duration::from_millis(ms.unsigned_abs());
        self.now.wall_ms += ms;
        if self.ledger.poll_timeout().is_some_and(|due| due <= self.now.instant) {
            self.step(Ledger::handle_timeout);
        }
        assert!(self.ledger.poll_timeout().is_none_or(|due| due > self.now.instant));
    }

    fn known(&self) -> &Transaction {
        self.ledger.get(ID).unwrap()
    }
}

fn next(producer: Producer) -> Producer {
    Producer { epoch: producer.epoch + 1, ..producer }
}

#[test]
fn the_timeout_runs_from_the_first_partition() {
    let (mut rig, producer) = Rig::at_epoch(0);
    rig.pass(10 * i64::from(TIMEOUT_MS));
    rig.add(producer, 0).unwrap();
    rig.pass(i64::from(TIMEOUT_MS) - 1);
    assert_eq!((rig.add(producer, 1), rig.add(producer, 1)), (Ok(true), Ok(false)));
    assert_eq!(rig.known().status, Status::Ongoing);

    rig.pass(1);
    assert!(rig.wants_markers);
    assert_eq!(
        (rig.known().status, rig.known().producer),
        (Status::Prepare(Abort), next(producer))
    );
    assert_eq!(rig.known().partitions.iter().count(), 2);
}

#[test]
fn a_wall_clock_that_is_set_back_delays_the_timeout_and_does_not_lose_it() {
    let (mut rig, producer) = Rig::at_epoch(0);
    rig.add(producer, 0).unwrap();
    rig.now.wall_ms -= 5_000;
    rig.pass(TIMEOUT_MS.into());
    assert_eq!(rig.known().status, Status::Ongoing);
    rig.pass(5_000);
    assert_eq!(rig.known().status, Status::Prepare(Abort));
}

#[test]
fn a_decided_transaction_neither_times_out_nor_expires() {
    let (mut rig, producer) = Rig::at_epoch(0);
    rig.add(producer, 0).unwrap();
    rig.end(producer, Commit, V1).unwrap();
    rig.pass(2 * WEEK_MS);
    assert_eq!(rig.known().status, Status::Prepare(Commit));

    rig.complete();
    rig.pass(WEEK_MS - 1);
    assert_eq!(rig.known().status, Status::Complete(Commit));
    rig.pass(1);
    assert_eq!(rig.add(producer, 0), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
    assert_eq!(rig.init(Some(producer)), Ok(Producer { id: producer.id + 1, epoch: 0 }));
}

#[test]
fn a_producer_that_asks_twice_for_its_next_epoch_gets_the_same_one() {
    let (mut rig, first) = Rig::at_epoch(0);
    assert_eq!(rig.init(Some(first)), Ok(next(first)));
    assert_eq!(rig.init(Some(first)), Ok(next(first)));

    assert_eq!(rig.init(None), Ok(next(next(first))));
    assert_eq!(rig.init(Some(first)), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(rig.init(Some(next(first))), Err(ErrorCode::PRODUCER_FENCED));
}

#[test]
fn a_producer_can_start_afresh_with_its_own_transaction_open() {
    let (mut rig, producer) = Rig::at_epoch(0);
    rig.add(producer, 0).unwrap();
    assert_eq!(rig.init(Some(producer)), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert!(rig.wants_markers);
    rig.complete();
    assert_eq!(rig.init(Some(producer)), Ok(next(producer)));
}

#[test]
fn a_producer_that_timed_out_recovers_only_until_another_takes_over() {
    let (mut rig, slow) = Rig::at_epoch(0);
    rig.add(slow, 0).unwrap();
    rig.pass(TIMEOUT_MS.into());
    rig.complete();
    assert_eq!(rig.end(slow, Commit, V1), Err(ErrorCode::PRODUCER_FENCED));
    assert_eq!(rig.end(slow, Abort, V2), Ok(next(slow)));

    let successor = rig.init(None).unwrap();
    rig.add(successor, 0).unwrap();
    for zombie in [slow, next(slow)] {
        assert_eq!(rig.end(zombie, Abort, V2), Err(ErrorCode::PRODUCER_FENCED));
        assert_eq!(rig.init(Some(zombie)), Err(ErrorCode::PRODUCER_FENCED));
    }
    assert_eq!(rig.known().status, Status::Ongoing);
}

#[test]
fn with_nothing_open_only_an_abort_under_v2_is_taken() {
    let (mut rig, mut producer) = Rig::at_epoch(0);
    assert_eq!(rig.end(producer, Abort, V1), Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(rig.end(producer, Commit, V1), Err(ErrorCode::INVALID_TXN_STATE));
    for _ in 0..2 {
        assert_eq!(rig.end(producer, Commit, V2), Err(ErrorCode::INVALID_TXN_STATE));
        assert_eq!(rig.end(producer, Abort, V2), Ok(next(producer)));
        producer = next(producer);
        assert_eq!(rig.end(producer, Abort, V2), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
        rig.complete();
    }
}

#[test]
fn an_id_that_is_out_of_epochs_is_replaced_when_a_producer_starts() {
    let (mut rig, worn) = Rig::at_epoch(LAST_EPOCH);
    let fresh = Producer { id: worn.id + 1, epoch: 0 };
    assert_eq!((rig.init(Some(worn)), rig.init(Some(worn))), (Ok(fresh), Ok(fresh)));
    assert_eq!(rig.add(worn, 0), Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[test]
fn a_commit_at_the_last_epoch_is_marked_under_the_old_id_and_hands_out_a_new_one() {
    let (mut rig, worn) = Rig::at_epoch(LAST_EPOCH);
    let fresh = Producer { id: worn.id + 1, epoch: 0 };
    rig.add(worn, 0).unwrap();
    assert_eq!(rig.end(worn, Commit, V2), Ok(fresh));
    assert_eq!(rig.known().producer, next(worn));
    assert_eq!(rig.add(fresh, 0), Err(ErrorCode::CONCURRENT_TRANSACTIONS));
    assert_eq!(rig.end(worn, Commit, V2), Err(ErrorCode::CONCURRENT_TRANSACTIONS));

    rig.complete();
    assert_eq!(rig.end(worn, Commit, V2), Ok(fresh));
    assert_eq!(rig.add(fresh, 0), Ok(true));
}

#[test]
fn the_epoch_that_is_kept_for_fencing_is_never_handed_out_or_taken() {
    let ways_back: [fn(&mut Rig, Producer) -> _; 3] = [
        |rig, _| rig.init(None),
        |rig, worn| rig.init(Some(worn)),
        |rig, worn| rig.end(worn, Abort, V2),
    ];
    for come_back in ways_back {
        let (mut rig, worn) = Rig::at_epoch(LAST_EPOCH);
        rig.add(worn, 0).unwrap();
        rig.pass(TIMEOUT_MS.into());
        rig.complete();
        assert_eq!(rig.add(next(worn), 0), Err(ErrorCode::PRODUCER_FENCED));
        assert_eq!(come_back(&mut rig, worn), Ok(Producer { id: worn.id + 1, epoch: 0 }));
    }
}

/// A value of Kafka's for producer 7 at epoch 3, whose transaction has partitions 0 and 2 of `t`.
fn kafka_value(version: u8, status: u8, tags: &[u8]) -> Bytes {
    let partitions: &[u8] = match version {
        0 => &[0, 0, 0, 1, 0, 1, b't', 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0, 2],
        _ => &[2, 2, b't', 3, 0, 0, 0, 0, 0, 0, 0, 2, 0],
    };
    let (id, timeout) = (7i64.to_be_bytes(), TIMEOUT_MS.to_be_bytes());
    let (updated, started) = (2000i64.to_be_bytes(), 1000i64.to_be_bytes());
    let fields = [&[0, version][..], &id, &[0, 3], &timeout, &[status], partitions];
    [&fields.concat()[..], &updated, &started, tags].concat().into()
}

#[test]
fn records_are_read_and_written_as_kafka_does() {
    let key = Bytes::from_static(&[0, 0, 0, 1, b'a']);
    let read = |value| Record::decode(&key, Some(&value)).unwrap().unwrap();
    let open = read(kafka_value(0, 1, &[]));
    assert_eq!(open.encode().unwrap(), (key.clone(), Some(kafka_value(1, 1, &[0]))));
    let open = open.transaction.unwrap();
    assert_eq!((open.status, open.started_ms, open.former), (Status::Ongoing, 1000, None));

    // Kafka does not store the epoch that a commit under V2 left behind.
    let decided = read(kafka_value(1, 2, &[1, 2, 2, 0, 2])).transaction.unwrap();
    assert_eq!(decided.status, Status::Prepare(Commit));
    assert_eq!(decided.former, Some(Producer { id: 7, epoch: 2 }));

    assert_eq!(read(kafka_value(0, 6, &[])).transaction, None);
    assert_eq!(Record::decode(&Bytes::from_static(&[0, 9]), None), Ok(None));
    assert!(Record::decode(&key, Some(&kafka_value(1, 1, &[]))).is_err());
}
