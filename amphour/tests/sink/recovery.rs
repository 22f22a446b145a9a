//! Exactly once, through whatever interrupts a sink.

use amphour::Durability;
use amps_sim::Simulator;
use bridge::source::Guarantee;

use crate::rig::{Rig, journal, quick};

fn hold_persisted(amps: &Simulator, is_held: bool) {
    amps.set_faults(|faults| faults.hold_persisted = is_held);
}

#[test]
fn offsets_wait_for_persisted_even_when_a_logon_shows_that_amps_has_the_numbers() {
    let amps = Simulator::start(quick()).unwrap();
    hold_persisted(&amps, true);
    let mut rig = Rig::started(&amps.uri(), &[]);
    rig.produce(0..300);
    rig.until("the publishes", |_| amps.stats().published == 300);
    rig.cut_power_and_boot();
    rig.until("the duplicates", |rig| rig.counters().duplicates == 300);
    // A stop stores whatever progress the task believes that it has made.
    rig.restart_task();
    assert_eq!(rig.progress(), 0);

    hold_persisted(&amps, false);
    rig.expect_exactly(&amps);
    assert!(rig.counters().in_doubt >= 300 && rig.counters().possible_gaps == 0);
}

#[test]
fn a_replica_that_is_behind_is_sent_what_it_lacks() {
    let [first, second] = Simulator::start_pair(quick()).unwrap();
    let rig = Rig::started(&format!("{},{}", first.uri(), second.uri()), &[]);
    rig.produce(0..100);
    rig.until_done();
    first.set_faults(|faults| faults.pause_replication = true);
    rig.produce(100..400);
    rig.until("the publishes", |_| first.stats().published == 400);
    first.stop();
    rig.produce(400..500);
    rig.expect_exactly(&second);
    first.set_faults(|faults| faults.pause_replication = false);
    rig.expect_exactly(&first);
    assert_eq!(rig.counters().possible_gaps, 0);
}

#[test]
fn a_server_that_persists_nothing_is_left_after_the_flush_timeout() {
    let [first, second] = Simulator::start_pair(quick()).unwrap();
    hold_persisted(&first, true);
    let uris = format!("{},{}", first.uri(), second.uri());
    let rig = Rig::started(&uris, &[("publishFlushTimeout", "1000")]);
    rig.produce(0..30);
    rig.expect_exactly(&second);
    assert!(rig.tasks()[0].last_error.as_ref().unwrap().contains("publishFlushTimeout"));
}

#[test]
fn power_cuts_and_new_task_counts_and_client_names_repeat_nothing() {
    for durability in [Durability::Disk, Durability::Os] {
        let (amps, mut rng) = (Simulator::start(quick()).unwrap(), fastrand::Rng::with_seed(5));
        let mut rig = Rig::started(&amps.uri(), &[("maxBatch", "2")]);
        rig.durability = durability;
        for round in 0..12 {
            let before = amps.stats().published;
            rig.produce(round * 1000..round * 1000 + 900);
            let goal = before + rng.u64(1..400);
            rig.until("progress", |_| amps.stats().published >= goal);
            // Under `os` the cut takes these back, and later records get their offsets.
            rig.produce(round * 1000 + 900..round * 1000 + 1000);
            let (tasks, name) = (rng.u32(1..=3).to_string(), ["sink", "other"][rng.usize(..2)]);
            rig.set(&[("tasks.max", &tasks), ("clientName", name)]);
            rig.cut_power_and_boot();
        }
        rig.expect_exactly(&amps);
        assert!(amps.stats().duplicates > 0, "no cut caught a publish on its way");
    }
}

#[test]
fn numbers_go_on_above_those_that_the_name_had_before() {
    let amps = Simulator::start(quick()).unwrap();
    (0..50).for_each(|_| _ = amps.publish_as("sink_0", "earlier", "x").unwrap());
    let rig = Rig::started(&amps.uri(), &[]);
    rig.produce(0..90);
    rig.expect_exactly(&amps);
}

#[test]
fn a_server_that_has_forgotten_what_it_persisted_is_a_possible_gap() {
    let amps = Simulator::start(quick()).unwrap();
    let rig = Rig::started(&amps.uri(), &[]);
    rig.produce_to(0, 0..10);
    rig.until_done();
    amps.rebuild_journal();
    rig.produce_to(0, 10..12);
    rig.until_done();
    assert_eq!(journal(&amps), [10, 11]);
    let task = rig.tasks().remove(0);
    assert_eq!((task.counters.possible_gaps, task.guarantee), (1, Guarantee::AtLeastOnce));
}
