//! A publish that AMPS refuses is never passed over in silence.

use amps_sim::{Command, Simulator, Verdict};

use crate::rig::{Rig, id, journal, quick};

fn judge(amps: &Simulator, mut verdict: impl FnMut(u64) -> Verdict + Send + 'static) {
    amps.on_command(move |command| match command.command() {
        Command::Publish => verdict(id(command.body())),
        _ => Verdict::Handle,
    });
}

fn refuse(amps: &Simulator, is_refused: impl Fn(u64) -> bool + Send + 'static) {
    judge(amps, move |id| match is_refused(id) {
        true => Verdict::Refuse("not entitled".into()),
        false => Verdict::Handle,
    });
}

#[test]
fn a_refused_record_holds_the_offset_and_is_the_only_one_sent_again() {
    let amps = Simulator::start(quick()).unwrap();
    refuse(&amps, |id| id == 3);
    let mut rig = Rig::started(&amps.uri(), &[]);
    rig.produce_to(0, 0..6);
    let failure = rig.failure();
    assert!(
        failure.contains("offset 3 of orders-0") && failure.contains("not entitled"),
        "{failure}"
    );
    assert_eq!((rig.progress(), journal(&amps)), (3, vec![0, 1, 2, 4, 5]));

    rig.produce_to(0, 6..9);
    rig.cut_power_and_boot();
    assert!(rig.failure().contains("offset 3 of orders-0"));
    assert_eq!((rig.progress(), journal(&amps).len()), (3, 5));

    refuse(&amps, |_| false);
    rig.restart_task();
    rig.until_done();
    assert_eq!(journal(&amps), [0, 1, 2, 4, 5, 3, 6, 7, 8]);
}

#[test]
fn records_that_were_all_refused_keep_their_order() {
    let amps = Simulator::start(quick()).unwrap();
    refuse(&amps, |_| true);
    let rig = Rig::started(&amps.uri(), &[]);
    (0..30).for_each(|batch| rig.produce(batch * 1000..(batch + 1) * 1000));
    rig.failure();
    assert_eq!(rig.progress(), 0);
    refuse(&amps, |_| false);
    rig.restart_task();
    rig.expect_exactly(&amps);
}

#[test]
fn a_refusal_that_was_lost_with_its_connection_is_heard_on_the_next() {
    let amps = Simulator::start(quick()).unwrap();
    amps.set_faults(|faults| faults.hold_persisted = true);
    judge(&amps, |id| if id == 3 { Verdict::Ignore } else { Verdict::Handle });
    let rig = Rig::started(&amps.uri(), &[]);
    rig.produce_to(0, 0..6);
    rig.until("the publishes", |_| amps.stats().published == 5);
    refuse(&amps, |id| id == 3);
    amps.drop_connections();
    amps.set_faults(|faults| faults.hold_persisted = false);
    assert!(rig.failure().contains("offset 3 of orders-0"));
    assert_eq!((rig.progress(), journal(&amps)), (3, vec![0, 1, 2, 4, 5]));
}

#[test]
fn a_refusal_that_names_no_record_fails_the_task_too() {
    let amps = Simulator::start(quick()).unwrap();
    let rig = Rig::started(&amps.uri(), &[]);
    rig.until("a logon", |rig| rig.counters().connections == 1);
    amps.send_frame(r#"{"c":"ack","a":"persisted","status":"failure","reason":"too big"}"#);
    assert!(rig.failure().contains("cannot be told: too big"));
}

#[test]
fn a_new_number_that_amps_calls_a_duplicate_is_a_refusal() {
    let amps = Simulator::start(quick()).unwrap();
    let rig = Rig::started(&amps.uri(), &[]);
    rig.until("a logon", |rig| rig.counters().connections == 1);
    (0..20).for_each(|_| _ = amps.publish_as("sink_0", "elsewhere", "x").unwrap());
    rig.produce_to(0, 0..10);
    assert!(rig.failure().contains("another client is using this client name"));
    rig.restart_task();
    rig.expect_exactly(&amps);
}

#[test]
fn with_tolerance_each_refusal_is_counted_and_the_rest_arrive_in_order() {
    let amps = Simulator::start(quick()).unwrap();
    refuse(&amps, |id| id % 2 == 1);
    let rig = Rig::started(&amps.uri(), &[("errors.tolerance", "all")]);
    rig.produce_to(0, 0..4000);
    rig.until_done();
    assert!(journal(&amps).into_iter().eq((0..4000).step_by(2)));
    assert_eq!(rig.counters().skipped, 2000);
}
