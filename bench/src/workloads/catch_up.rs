//! The `latency` workload while another consumer reads an old topic as fast as it can.
//!
//! That reader shares the load's thread and the broker's core. Having it read from the page cache
//! too shows how much of the delay is due to that, and how much to the disk.

use std::fs::{self, File};
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::fs::{Advice, fadvise};

use super::latency::{Feed, after, figures};
use super::produce::Traffic;
use crate::figure::{Figure, pair, per_second};
use crate::load::{Ledger, Topic};
use crate::servers::Amphour;
use crate::setup::Setup;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let dir = setup.scratch()?;
    let ours = Amphour::start(setup, dir.path(), &["--durability=os"])?;
    let old = Topic::create(&ours.broker, 1)?;
    let written = Traffic::large()?.fill(&old, setup.size(1, 2) * 1_000_000_000)?;
    setup.sync()?;
    setup.repeat(|| {
        let alone = super::latency::turn("", &ours.broker, setup.turn())?;
        let (cached, _) = beside_reader("catch-up-cached", &old, &written)?;

        evict(&old)?;
        let before = ours.broker.usage.bytes_read_from_disk()?;
        let (cold, pace) = beside_reader("catch-up-cold", &old, &written)?;
        let from_disk = ours.broker.usage.bytes_read_from_disk()? - before;
        ensure!(from_disk > written.bytes / 2, "the data was not cold; is --dir on a disk?");
        let pace = vec![Figure::rate("catch-up-reader", pace, "bytes a second, cold")];
        Ok([pair(cold, Some(alone.clone())), pair(cached, Some(alone)), pace].concat())
    })
}

/// Times live records for as long as the reader needs. Also gives the reader's bytes a second.
fn beside_reader(name: &str, old: &Topic, written: &Ledger) -> Result<(Vec<Figure>, f64)> {
    Topic::scoped(&old.broker, 1, |live| {
        let mut feed = Feed::start(live)?;
        let (started, is_late) = (Instant::now(), after(crate::retry::PATIENCE));
        feed.fleet.follow(old)?;
        let latencies =
            feed.time(|fleet| fleet.consumers[1].read.bytes >= written.bytes || is_late(fleet))?;
        let pace = per_second(written.bytes, started.elapsed());
        feed.verify()?;
        written.verify(&feed.fleet.consumers[1].read)?;
        Ok((figures(name, latencies), pace))
    })
}

fn evict(topic: &Topic) -> Result<()> {
    for dir in topic.directories()? {
        for file in fs::read_dir(dir)? {
            fadvise(File::open(file?.path())?, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(())
}
