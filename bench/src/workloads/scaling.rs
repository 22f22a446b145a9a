//! Records a second with the broker on half of the machine's cores, against one core. The other
//! half run a load generator each, in both cases.

use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::produce::{TURN_BYTES, Traffic};
use crate::figure::{Figure, per_second};
use crate::load::{Fleet, Ledger, Topic};
use crate::servers::Amphour;
use crate::setup::Setup;
use crate::{baseline, cores};

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let Some((load, broker)) = halves(&setup.cores) else {
        eprintln!("  skipped: it needs four cores, and has {}", setup.cores.len());
        return Ok(Vec::new());
    };
    eprintln!("  the broker has {} cores", broker.len());
    let kinds =
        [("scaling-small", Traffic::small()?), ("scaling-unbatched", Traffic::unbatched()?)];
    let compare = |(name, traffic): &(&str, Traffic)| {
        let [one, all] = [&broker[..1], broker].map(|cores| rate(setup, traffic, load, cores));
        Ok(Figure::rate(*name, all?, "records a second").against(one?))
    };
    setup.repeat(|| kinds.iter().map(compare).collect())
}

/// The load's cores and the broker's. An odd one goes to the load.
fn halves(cores: &[usize]) -> Option<(&[usize], &[usize])> {
    (cores.len() >= 4).then(|| cores.split_at(cores.len().div_ceil(2)))
}

fn rate(setup: &Setup, traffic: &Traffic, load: &[usize], broker: &[usize]) -> Result<f64> {
    let (dir, command) = (setup.scratch()?, Command::new(&setup.amphour));
    let mut ours = Amphour::launch(command, broker, dir.path(), &["--durability=os"])?;
    ours.wait_until_ready()?;
    let topic = Topic::create(&ours.broker, traffic.partitions * load.len() as i32)?;
    let fleets = load.iter().map(|_| Fleet::connect(&topic, traffic.connections));
    let fleets = fleets.collect::<Result<Vec<_>>>()?;
    baseline::touch_memory(setup, TURN_BYTES)?;

    let (time, bytes, started) = (setup.turn(), TURN_BYTES / load.len() as u64, Instant::now());
    let flood = |mut fleet: Fleet, core: usize| {
        cores::pin(&[core])?;
        fleet.flood(&traffic.shape, time, bytes).map(|_| fleet.written)
    };
    let ledgers = std::thread::scope(|scope| {
        let spawn = |(fleet, &core)| scope.spawn(move || flood(fleet, core));
        let threads: Vec<_> = fleets.into_iter().zip(load).map(spawn).collect();
        let joined = threads.into_iter().map(|thread| thread.join().expect("it does not panic"));
        joined.collect::<Result<Vec<_>>>()
    })?;
    let wall = started.elapsed();
    let written = ledgers.into_iter().fold(Ledger::default(), Ledger::merge);
    topic.verify(&written)?;
    Ok(per_second(written.records, wall))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_cores_or_more_are_shared_out() {
        assert_eq!(halves(&[0, 1, 2]), None);
        assert_eq!(halves(&[0, 1, 2, 3]), Some((&[0, 1][..], &[2, 3][..])));
        assert_eq!(halves(&[2, 3, 5, 6, 7]), Some((&[2, 3, 5][..], &[6, 7][..])));
    }
}
