//! Exactly once through power cuts that lose, keep or tear whatever was not synced.
//!
//! `AMPHOUR_CAMPAIGN_MESSAGES` sets the size of the main campaign.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use amphour::Durability;
use amps_sim::{Config, QueueConfig, Simulator, TopicConfig};
use fastrand::Rng;
use kafka_proto::record::{BatchBuilder, Header};
use platform::{FileSystem, Op, SimFileSystem, Verdict};

use crate::audit::{Audit, Faults, TOPIC, publish};
use crate::machine::{DATA_DIR, LOGGED, Machine};

const CUTS: usize = 50;

fn campaign_messages() -> usize {
    std::env::var("AMPHOUR_CAMPAIGN_MESSAGES").map_or(30_000, |count| count.parse().unwrap())
}

/// Runs until about `target` records are committed and then for a few more disk operations, so
/// that the cut falls between any two of them.
fn run_and_cut(
    machine: &mut Machine,
    random: &mut Rng,
    target: usize,
    consumer: Option<&mut Audit>,
) {
    machine.until("progress", |machine| machine.committed() >= target);
    if let Some(audit) = consumer {
        machine.consume(audit);
    }
    let left = AtomicUsize::new(random.usize(1..12));
    machine.disk.intercept(move |op, _| {
        match op != Op::Read && left.fetch_sub(1, Ordering::SeqCst) == 1 {
            true => Verdict::Crash,
            false => Verdict::Proceed,
        }
    });
    // A server that has caught up may never make that many.
    for _ in 0..20 {
        if !machine.disk.has_crashed() {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    }
    machine.cut_power();
}

/// An ordinary producer's record, with a header that claims every message for stored.
fn forgery(amps: &Simulator) -> BatchBuilder {
    let publisher = amps.publish_as("p0", "elsewhere", "").unwrap().publisher;
    let claim = format!("1;0.0;{publisher}:999999999");
    let mut batch = BatchBuilder::new();
    batch.push(0, None, Some(b"other"), &[Header::new("amphour.position", claim.as_bytes())]);
    batch
}

#[test]
fn each_message_is_seen_once_through_fifty_power_cuts_and_every_other_mishap() {
    let (seed, per_cut) = (1, campaign_messages().div_ceil(CUTS));
    let (mut random, mut live) = (Rng::with_seed(seed), Audit::default());
    let pair = Simulator::start_pair(Config::default()).unwrap();
    let uris = format!("{},{}", pair[0].uri(), pair[1].uri());
    let batch = (per_cut / 50).clamp(5, 1000).to_string();
    let settings =
        [&LOGGED[..], &[("maxBatch", &batch), ("topic.creation.default.segment.bytes", "1048576")]]
            .concat();
    let mut machine = Machine::new(seed, Durability::Disk, &uris, &settings);

    for cut in 0..CUTS {
        let amps = &pair[usize::from((20..40).contains(&cut))];
        publish(amps, cut * per_cut..(cut + 1) * per_cut, 0);
        if random.bool() {
            amps.drop_mid_frame_after(random.u64(..per_cut as u64));
        }
        match cut {
            20 => pair[0].stop(),
            27 => {
                machine.disk.remove_file(&Path::new(DATA_DIR).join("bookmarks/orders.log")).unwrap()
            }
            40 => pair[0].restart().map(|()| pair[1].stop()).unwrap(),
            _ => {}
        }
        machine.boot();
        machine.produce(cut % 6, forgery(amps));
        if let 12 | 33 = cut {
            let total = if cut == 12 { 8 } else { 9 };
            machine.block_on(machine.server().broker().create_partitions(TOPIC, total)).unwrap();
        }
        // Some cuts come while the task is still finding its position.
        let target = if cut > 0 && random.u8(..6) == 0 {
            0
        } else {
            cut * per_cut + random.usize(1..per_cut)
        };
        run_and_cut(&mut machine, &mut random, target, Some(&mut live));
    }

    machine.boot();
    assert_eq!(machine.verdict(live, CUTS * per_cut), Faults::default(), "a consumer that kept up");
    assert_eq!(machine.verdict(Audit::default(), CUTS * per_cut), Faults::default(), "a late one");
}

/// Consumers may have read what such a cut takes back, but the log itself ends up exact.
#[test]
fn without_syncs_on_commit_the_log_still_ends_with_each_message_once() {
    let (amps, mut random) = (Simulator::start(Config::default()).unwrap(), Rng::with_seed(2));
    let mut machine = Machine::new(
        2,
        Durability::Os,
        &amps.uri(),
        &[&LOGGED[..], &[("maxBatch", "20")]].concat(),
    );
    for cut in 0..10 {
        publish(&amps, cut * 500..(cut + 1) * 500, 0);
        machine.boot();
        if cut % 3 == 0 {
            // What a killed process left in the page cache must be synced before it counts.
            machine.until("progress", |machine| machine.committed() > cut * 500);
            machine.crash(SimFileSystem::kill);
            machine.boot();
        }
        let target = cut * 500 + random.usize(..500);
        run_and_cut(&mut machine, &mut random, target, None);
    }
    machine.boot();
    assert_eq!(machine.verdict(Audit::default(), 5000), Faults::default());
}

#[test]
fn a_queue_ends_empty_with_each_message_stored_once_under_either_durability() {
    for (seed, durability) in [(3, Durability::Disk), (4, Durability::Os)] {
        let queue = TopicConfig::queue(TOPIC, QueueConfig::at_least_once(100));
        let config =
            Config::default().topic(queue).persisted_interval(std::time::Duration::from_millis(10));
        let (amps, mut random) = (Simulator::start(config).unwrap(), Rng::with_seed(seed));
        let mut machine =
            Machine::new(seed, durability, &amps.uri(), &[("isQueue", "y"), ("maxBacklog", "100")]);
        for cut in 0..12 {
            publish(&amps, cut * 300..(cut + 1) * 300, 0);
            machine.boot();
            let target = cut * 300 + random.usize(..300);
            run_and_cut(&mut machine, &mut random, target, None);
        }
        machine.boot();
        machine.until("an empty queue", |_| amps.queue(TOPIC).unwrap().depth == 0);
        let faults = machine.verdict(Audit::default(), 3600);
        assert_eq!((faults.repeated, faults.lost), (0, 0), "{durability:?}");
    }
}

/// The campaigns would prove nothing if they passed on a disk that only pretends to sync.
#[test]
fn the_audit_catches_a_disk_that_does_not_sync_the_records() {
    let amps = Simulator::start(Config::default()).unwrap();
    let mut machine = Machine::new(5, Durability::Disk, &amps.uri(), &LOGGED);
    machine.boot();
    machine.disk.intercept(|op, path| {
        match op == Op::Sync && path.to_string_lossy().contains("/orders-") {
            true => Verdict::SkipSync,
            false => Verdict::Proceed,
        }
    });
    publish(&amps, 0..100, 0);
    machine.until("the records", |machine| machine.committed() == 100);
    machine.block_on(machine.server().worker().shutdown());
    machine.crash(SimFileSystem::power_cut_losing_all);

    publish(&amps, 100..200, 0);
    machine.boot();
    machine.until("the later records", |machine| machine.task().counters.messages == 100);
    machine.block_on(machine.server().worker().shutdown());
    let mut audit = Audit::default();
    machine.consume(&mut audit);
    assert_eq!(audit.faults(200), Faults { lost: 100, ..Faults::default() });
}
