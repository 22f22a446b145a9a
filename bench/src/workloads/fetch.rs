//! One consumer reads 2 GB of 256 KiB batches, in six partitions, from the page cache.

use std::time::Instant;

use anyhow::{Result, bail};

use super::produce::Traffic;
use crate::baseline;
use crate::contest::{Contest, Durability};
use crate::figure::{Figure, per_second};
use crate::load::{Consumer, Ledger, Topic};
use crate::servers::thread_cpu;
use crate::setup::Setup;

const PARTITIONS: i32 = 6;
const UNIT: &str = "bytes per broker CPU-second";

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let bytes = setup.size(1_000_000_000, 2_000_000_000);
    let contest = Contest::new(setup, Durability::Os)?;
    let stores = contest.each(&contest.brokers(), |broker| {
        let topic = Topic::create(broker, PARTITIONS)?;
        let written = Traffic::large()?.fill(&topic, bytes)?;
        Ok((topic, written))
    })?;
    let file = tempfile::tempfile_in(&setup.dir)?;
    baseline::fill(&file, bytes)?;
    setup.sync()?;

    contest.warm_up(&stores, turn)?;
    baseline::sendfile(setup, &file)?;
    let figures = setup.repeat(|| {
        let mut figures = contest.round(&stores, turn)?;
        let bare = per_second(bytes, baseline::sendfile(setup, &file)?);
        figures.push(Figure::rate("fetch-vs-bare", figures[0].ours, UNIT).against(bare));
        Ok(figures)
    })?;
    contest.each(&stores, |(topic, _)| topic.delete())?;
    Ok(figures)
}

/// A machine may drop its page cache at any time, and a turn that finds it so fills it again.
fn turn((topic, written): &(Topic, Ledger)) -> Result<Vec<Figure>> {
    for _ in 0..5 {
        let before = topic.broker.usage.bytes_read_from_disk()?;
        let figures = read_all(topic, written)?;
        if topic.broker.usage.bytes_read_from_disk()? - before < written.bytes / 1000 {
            return Ok(figures);
        }
    }
    bail!("the records do not stay in the page cache")
}

fn read_all(topic: &Topic, written: &Ledger) -> Result<Vec<Figure>> {
    let (ends, consumer) = (topic.end_offsets()?, Consumer::connect(topic)?);
    let ((read, wall, load_cpu), broker_cpu) = topic.broker.usage.during(|| {
        let (started, load_before) = (Instant::now(), thread_cpu());
        let read = consumer.read_to(&ends, |_| Ok(()))?;
        Ok((read, started.elapsed(), thread_cpu() - load_before))
    })?;
    written.verify(&read)?;
    Ok(vec![
        Figure::rate("fetch", per_second(read.bytes, broker_cpu), UNIT),
        Figure::rate("fetch-wall", per_second(read.bytes, wall), "bytes a second"),
        Figure::load("fetch", load_cpu, wall),
    ])
}
