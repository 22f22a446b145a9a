//! One partition on two to five nodes, under faults that a seed chooses.
//!
//! Every decision is the crate's. The simulation supplies what the broker and etcd would: logs,
//! messages, leases and time. `SIM_SEEDS=0..1000000` runs a longer campaign, and a schedule that
//! fails is run again with its trace on.

/// Adds a line to the trace, if it is on.
macro_rules! trace {
    ($world:expr, $($text:tt)*) => {
        if $world.is_traced {
            println!("{:>6} {}", $world.now, format_args!($($text)*));
        }
    };
}

mod duties;
mod faults;
mod log;
mod node;
mod oracle;
mod replication;
mod store;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::oracle::{Event, Tally};
use self::world::World;

const SEEDS: Range<u64> = 0..10_000;

fn seeds() -> Range<u64> {
    let Ok(given) = std::env::var("SIM_SEEDS") else { return SEEDS };
    let parsed = given.split_once("..").and_then(|(a, b)| Some(a.parse().ok()?..b.parse().ok()?));
    parsed.expect("SIM_SEEDS should be like 0..100000")
}

#[test]
fn no_schedule_breaks_a_guarantee() {
    let mut tally = Tally::default();
    for seed in seeds() {
        let Ok(events) = catch_unwind(|| World::new(seed, false).run()) else {
            drop(catch_unwind(|| World::new(seed, true).run()));
            panic!("seed {seed} failed; SIM_SEEDS={seed}..{} runs it alone", seed + 1);
        };
        events.into_iter().for_each(|(event, count)| *tally.entry(event).or_default() += count);
    }
    println!("{tally:#?}");
    if seeds().count() >= SEEDS.count() {
        let missing: Vec<_> = Event::ALL.iter().filter(|it| !tally.contains_key(it)).collect();
        assert!(missing.is_empty(), "no schedule led to {missing:?}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_each_time() {
    assert_eq!(World::new(7, false).run(), World::new(7, false).run());
}
