//! A broker with 10,000 partitions, all with records, that may have only 1,024 files open.

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::figure::Figure;
use crate::load::{Ledger, Template, Topic};
use crate::servers::Amphour;
use crate::setup::Setup;

const FILE_LIMIT: u32 = 1024;
const PARTITIONS_PER_TOPIC: i32 = 100;
/// Long enough for a checkpoint, a pass of retention and several of compaction.
const EVERY_CHORE: Duration = Duration::from_secs(65);

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let (dir, topic_count) = (setup.scratch()?, setup.size(20, 100));
    let launch = || {
        let mut shell = Command::new("sh");
        let script = format!(r#"ulimit -n {FILE_LIMIT} && exec "$0" "$@""#);
        shell.arg("-c").arg(script).arg(&setup.amphour);
        let mut ours = Amphour::launch(shell, setup.broker_core(), dir.path(), &[])?;
        ours.wait_until_ready().map(|time| (ours, time))
    };
    let (ours, _) = launch()?;
    let create = |_| Ok((Topic::create(&ours.broker, PARTITIONS_PER_TOPIC)?, Ledger::default()));
    let mut topics = (0..topic_count).map(create).collect::<Result<Vec<_>>>()?;
    let mut work = |ours: &Amphour| use_every_partition(ours, &mut topics);
    work(&ours)?;

    let mut running = Some(ours);
    let mut figures = setup.repeat(|| {
        let stopping = Instant::now();
        running.take().map(Amphour::stop).transpose()?;
        let stop = stopping.elapsed();

        let (ours, open) = launch()?;
        let pass = work(&ours)?;
        drop(ours);

        let (ours, open_after_kill) = launch()?;
        work(&ours)?;
        running = Some(ours);
        Ok(vec![
            Figure::millis("partitions-open", open),
            Figure::millis("partitions-open-after-kill", open_after_kill),
            Figure::millis("partitions-produce-and-fetch", pass),
            Figure::millis("partitions-stop", stop),
        ])
    })?;

    // After a clean stop, so that no work is left over from the writes.
    running.take().map(Amphour::stop).transpose()?;
    let (ours, _) = launch()?;
    let idle = setup.size(Duration::from_secs(4), EVERY_CHORE);
    let ((), cpu) = ours.broker.usage.during(|| {
        std::thread::sleep(idle);
        Ok(())
    })?;
    figures.push(Figure::cost(
        "partitions-idle",
        100.0 * cpu.div_duration_f64(idle),
        "% of a core",
    ));
    Ok(figures)
}

/// Appends a record to each partition, and reads back that one and those of earlier passes.
fn use_every_partition(ours: &Amphour, topics: &mut [(Topic, Ledger)]) -> Result<Duration> {
    let (record, started) = (Template::of(1, 100)?, Instant::now());
    for (topic, written) in topics {
        topic.broker = ours.broker.clone();
        let stored = topic.store(&record).with_context(|| ours.process.last_words())?;
        *written = std::mem::take(written).merge(stored);
        topic.verify(written)?;
    }
    Ok(started.elapsed())
}
