//! `amphour bridge` against a Connect worker, both writing to the same Kafka.

use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::connect::{self, Counted};
use super::{Journal, LOOK_EVERY, source};
use crate::baseline;
use crate::figure::{Figure, per_second};
use crate::load::{MESSAGE_BYTES, Topic, verify_messages};
use crate::retry::PATIENCE;
use crate::servers::Process;
use crate::setup::Setup;
use crate::warm_up::warm_kafka;

const UNIT: &str = "messages per bridge CPU-second";

pub(in crate::workloads) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let Some(kafka) = warm_kafka(setup)? else {
        eprintln!("  left out, since it writes to Kafka");
        return Ok(Vec::new());
    };
    let connect = connect::measure(setup, Counted::Worker)?;
    let (mut default, mut tuned) = (connect.default.into_iter(), connect.tuned.into_iter());
    let journal = Journal::publish(setup)?;
    setup.repeat(|| {
        let replay = || Topic::scoped(&kafka.broker, 1, |topic| replay(setup, &journal, topic));
        let mut figures = kafka.awake(replay)?;
        figures[0].peer = default.next();
        let ours = figures[0].ours;
        figures.push(Figure::rate("bridge-remote-vs-tuned", ours, UNIT).against(tuned.next()));
        Ok(figures)
    })
}

fn replay(setup: &Setup, journal: &Journal, topic: &Topic) -> Result<Vec<Figure>> {
    let (dir, mut config) = (setup.scratch()?, source(&journal.amps));
    // The cluster keeps the position of each name.
    config["name"] = topic.name.as_str().into();
    config["transforms"] = "to".into();
    config["transforms.to.type"] = "org.apache.kafka.connect.transforms.RegexRouter".into();
    config["transforms.to.regex"] = ".+".into();
    config["transforms.to.replacement"] = topic.name.as_str().into();
    let connector = dir.path().join("source.json");
    std::fs::write(&connector, config.to_string())?;
    baseline::touch_memory(setup, journal.messages * MESSAGE_BYTES as u64)?;

    let mut command = Command::new(&setup.amphour);
    command.args(["bridge", "--http=127.0.0.1:0", "-b", &topic.broker.address.to_string()]);
    command.arg("--data-dir").arg(dir.path()).arg(connector);
    let ours = Process::spawn(&mut command, setup.broker_core(), dir.path().join("bridge.log"))?;
    // The marker of the bridge's epoch takes the first offset.
    while topic.len()? <= journal.messages {
        let is_late = ours.launched.elapsed() > PATIENCE;
        ensure!(!is_late, "the replay has stalled; {}", ours.last_words());
        std::thread::sleep(LOOK_EVERY);
    }
    let (usage, wall) = (ours.usage(), ours.launched.elapsed());
    let (cpu, resident_mib) = (usage.cpu()?, usage.peak_resident_mib()?);
    let stored = verify_messages(topic).with_context(|| ours.last_words())?;
    ensure!(stored == journal.messages, "{stored} records for {} messages", journal.messages);

    let per = |time| per_second(journal.messages, time);
    Ok(vec![
        Figure::rate("bridge-remote", per(cpu), UNIT),
        Figure::rate("bridge-remote-wall", per(wall), "messages a second"),
        Figure::cost("bridge-remote-resident", resident_mib, "MiB at the peak"),
    ])
}
