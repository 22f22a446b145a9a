//! From launch, on an empty directory, to the first acknowledged produce; and the memory then.
//!
//! Formatting Kafka's directory is not timed.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;

use crate::figure::{Figure, pair};
use crate::load::{Template, Topic};
use crate::servers::{Amphour, Broker, Kafka, Process};
use crate::setup::Setup;

const IDLE: Duration = Duration::from_secs(1);

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let record = Template::of(1, 100)?;
    setup.repeat(|| {
        let dir = setup.scratch()?;
        setup.sync()?;
        let (command, args) = (Command::new(&setup.amphour), ["--durability=os"]);
        let mut ours = Amphour::launch(command, setup.broker_core(), dir.path(), &args)?;
        let figures = turn(&mut ours.process, &ours.broker, &record)?;
        drop(ours);

        let kafka = setup.java.as_ref().map(|java| {
            let mut kafka = Kafka::launch(setup, java, Kafka::STARTING)?;
            turn(&mut kafka.process, &kafka.broker, &record)
        });
        Ok(pair(figures, kafka.transpose()?))
    })
}

fn turn(process: &mut Process, broker: &Broker, record: &Template) -> Result<Vec<Figure>> {
    let topic = process.wait_for("the broker to start", || Topic::create(broker, 1))?;
    let written = topic.store(record)?;
    let time = process.launched.elapsed();
    std::thread::sleep(IDLE);
    let memory = broker.usage.resident_mib()?;
    topic.verify(&written)?;
    Ok(vec![Figure::millis("start", time), Figure::cost("memory", memory, "MiB resident")])
}
