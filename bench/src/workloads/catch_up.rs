//! The `latency` workload while another consumer reads an old topic as fast as it can.
//!
//! That reader shares the load's thread and the broker's core. Having it read from the page cache
//! too shows how much of the delay is due to that, and how much to the disk. Having a bare
//! loop read the same files shows what the disk does to the machine, whoever reads it.

use std::fs::{self, File};
use std::io::Read;
use std::time::Instant;

use anyhow::{Result, ensure};
use rustix::fs::{Advice, fadvise};

use super::latency::{Feed, after, figures};
use super::produce::Traffic;
use crate::cores;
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

        evict(&old)?;
        let bare = beside_bare_reader(setup, &old)?;
        let [cold, cached, bare] = [cold, cached, bare].map(|it| pair(it, Some(alone.clone())));
        Ok([cold, cached, bare, pace].concat())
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

/// Times live records while a thread on the broker's core reads the old topic's files.
fn beside_bare_reader(setup: &Setup, old: &Topic) -> Result<Vec<Figure>> {
    let (core, files) = (setup.broker_core(), files(old)?);
    let read_all = || {
        let mut buffer = vec![0; 1 << 20];
        for mut file in &files {
            while file.read(&mut buffer)? > 0 {}
        }
        Ok(())
    };
    Topic::scoped(&old.broker, 1, |live| {
        let mut feed = Feed::start(live)?;
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| cores::on(core, read_all));
            let latencies = feed.time(|_| reader.is_finished())?;
            reader.join().expect("the reader does not panic")?;
            feed.verify().map(|()| figures("catch-up-bare", latencies))
        })
    })
}

fn evict(topic: &Topic) -> Result<()> {
    files(topic)?.iter().try_for_each(|file| Ok(fadvise(file, 0, None, Advice::DontNeed)?))
}

fn files(topic: &Topic) -> Result<Vec<File>> {
    let mut files = Vec::new();
    for dir in topic.directories()? {
        for entry in fs::read_dir(dir)? {
            files.push(File::open(entry?.path())?);
        }
    }
    Ok(files)
}
