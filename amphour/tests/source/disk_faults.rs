//! A disk that stalls, fills up or fails under a running connector.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use amphour::Durability;
use amps_proto::Command;
use amps_sim::{Config, QueueConfig, Simulator, TopicConfig};
use bridge::source::TaskState;
use platform::{Op, SimFileSystem, Verdict};

use crate::audit::{Audit, Faults, TOPIC, publish};
use crate::machine::{LOGGED, Machine};

const PATIENCE: Duration = Duration::from_secs(90);
const QUICK_HEARTBEATS: (&str, &str) = ("heartbeatInterval", "1");

fn is_segment(path: &Path) -> bool {
    path.to_string_lossy().contains("/orders-") && path.extension().is_some_and(|it| it == "log")
}

fn running(durability: Durability, amps: &Simulator, settings: &[(&str, &str)]) -> Machine {
    let mut machine = Machine::new(1, durability, &amps.uri(), settings);
    machine.boot();
    publish(amps, 0..100, 0);
    machine.until("the first records", |machine| machine.committed() == 100);
    machine
}

#[test]
fn a_stalled_log_bounds_what_is_read_while_heartbeats_go_on() {
    let amps = Simulator::start(Config::default()).unwrap();
    let machine = running(Durability::Disk, &amps, &[&LOGGED[..], &[QUICK_HEARTBEATS]].concat());
    let stall = machine.disk.stall(|op, path| op == Op::Write && is_segment(path));
    publish(&amps, 100..1100, 50_000);
    assert!(stall.wait_until_hit(PATIENCE));

    let beats = amps.stats().beats;
    machine.until("three beats", |_| amps.stats().beats >= beats + 3);
    let taken = machine.task().counters.bytes;
    assert!(taken < 20 << 20, "{taken} of the 50 MB are in memory");
    assert_eq!(machine.committed(), 100);

    drop(stall);
    assert_eq!(machine.verdict(Audit::default(), 1100), Faults::default());
}

#[test]
fn no_queue_ack_leaves_before_the_sync_even_when_a_commit_does_not_need_one() {
    let queue = TopicConfig::queue(TOPIC, QueueConfig::at_least_once(1000));
    let amps = Simulator::start(
        Config::default().topic(queue).persisted_interval(Duration::from_millis(10)),
    )
    .unwrap();
    let settings =
        [("isQueue", "y"), ("maxBacklog", "1000"), ("ackTimeout", "1"), QUICK_HEARTBEATS];
    let machine = running(Durability::Os, &amps, &settings);
    machine.until("the first acks", |_| amps.queue(TOPIC).unwrap().acknowledged == 100);
    let acks = || amps.commands().iter().filter(|it| it.command == Command::SowDelete).count();
    let acks_before = acks();

    let stall = machine.disk.stall(|op, path| op == Op::Sync && is_segment(path));
    publish(&amps, 100..200, 0);
    machine.until("the commit", |machine| machine.committed() == 200);
    assert!(stall.wait_until_hit(PATIENCE));
    let beats = amps.stats().beats;
    machine.until("a beat, which an ack would precede", |_| amps.stats().beats > beats);
    assert_eq!(acks(), acks_before);

    drop(stall);
    machine.until("the acks", |_| amps.queue(TOPIC).unwrap().acknowledged == 200);
}

#[test]
fn the_task_waits_out_a_full_disk_and_leaves_no_hole() {
    let amps = Simulator::start(Config::default()).unwrap();
    let machine = running(Durability::Disk, &amps, &LOGGED);
    machine.disk.set_capacity(machine.disk.used_bytes() + 50_000);
    publish(&amps, 100..2000, 100);
    machine.until("the error", |machine| machine.task().last_error.is_some());
    assert_eq!(machine.task().state, TaskState::Running);
    machine.disk.set_capacity(u64::MAX);
    assert_eq!(machine.verdict(Audit::default(), 2000), Faults::default());
}

#[test]
fn the_records_that_a_failed_sync_took_back_are_fetched_again() {
    for store in [&LOGGED[..], &LOGGED[..2]] {
        let amps = Simulator::start(Config::default()).unwrap();
        let machine = running(Durability::Disk, &amps, store);
        machine.disk.intercept(|op, path| {
            match op == Op::Sync && path.to_string_lossy().contains("/orders-2/") {
                true => Verdict::Fail(ErrorKind::Other),
                false => Verdict::Proceed,
            }
        });
        publish(&amps, 100..2000, 0);
        machine.until("the error", |machine| machine.task().last_error.is_some());
        machine.disk.stop_intercepting();
        assert_eq!(machine.verdict(Audit::default(), 2000), Faults::default());
    }
}

#[test]
fn retention_waits_for_the_checkpoint_and_so_cannot_cause_a_repeat() {
    let amps = Simulator::start(Config::default()).unwrap();
    let eager = [
        ("topic.creation.default.partitions", "1"),
        ("topic.creation.default.segment.bytes", "2000"),
        ("topic.creation.default.retention.bytes", "1"),
    ];
    let mut machine =
        Machine::new(1, Durability::Disk, &amps.uri(), &[&LOGGED[..], &eager].concat());
    machine.broker_settings =
        vec![("log.retention.check.interval.ms", "5"), ("log.initial.task.delay.ms", "0")];
    let start = |machine: &Machine| {
        machine.server().broker().topic(TOPIC).unwrap().partitions()[0].offsets().unwrap().start
    };
    machine.boot();
    publish(&amps, 0..1, 0);
    machine.until("the first record", |machine| machine.committed() == 1);

    let stall = machine.disk.stall(|op, path| {
        op == Op::Write && path.to_string_lossy().contains("/__amphour_positions")
    });
    publish(&amps, 1..1000, 0);
    machine.until("the records", |machine| machine.committed() == 1000);
    assert!(stall.wait_until_hit(PATIENCE));
    assert!(start(&machine) <= 1, "only the first record can be behind a checkpoint");

    machine.crash(SimFileSystem::power_cut_losing_all);
    machine.boot();
    machine.until("retention", |machine| start(machine) > 0);
    publish(&amps, 1000..1001, 0);
    machine.until("the next message", |machine| machine.task().counters.messages > 0);
    machine.block_on(machine.server().worker().shutdown());
    assert_eq!(machine.committed(), 1001);
}
