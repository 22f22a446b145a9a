//! From a launch after `kill -9`, with 5 GB stored, to the first fetch.
//!
//! The kill comes right after the last acknowledgement, and the page cache is left as it is.
//! Kafka checks every segment that has not rolled. In six partitions none has, and in one most have.

use std::process::Command;

use anyhow::Result;

use super::produce::Traffic;
use crate::figure::{Figure, pair};
use crate::load::{Consumer, Ledger, Topic};
use crate::servers::{Amphour, Broker, Kafka, Process};
use crate::setup::Setup;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let mut figures = rounds(setup, "recovery", 6)?;
    // A quick run stores too little for a segment to roll.
    if !setup.is_quick {
        figures.extend(rounds(setup, "recovery-one-partition", 1)?);
    }
    Ok(figures)
}

fn rounds(setup: &Setup, name: &str, partitions: i32) -> Result<Vec<Figure>> {
    setup.repeat(|| {
        let figures = {
            let dir = setup.scratch()?;
            let launch = || {
                let command = Command::new(&setup.amphour);
                Amphour::launch(command, setup.broker_core(), dir.path(), &["--durability=os"])
            };
            let mut ours = launch()?;
            let stored = Stored::fill(setup, &mut ours.process, &ours.broker, partitions)?;
            drop(ours);
            let mut ours = launch()?;
            stored.recover(name, &mut ours.process, &ours.broker)?
        };
        let kafka = setup.java.as_ref().map(|java| {
            let mut kafka = Kafka::launch(setup, java, Kafka::FILLING)?;
            let stored = Stored::fill(setup, &mut kafka.process, &kafka.broker, partitions)?;
            let mut kafka = kafka.kill_and_launch(setup, java)?;
            stored.recover(name, &mut kafka.process, &kafka.broker)
        });
        Ok(pair(figures, kafka.transpose()?))
    })
}

struct Stored {
    topic: Topic,
    written: Ledger,
    ends: Vec<i64>,
}

impl Stored {
    fn fill(
        setup: &Setup,
        process: &mut Process,
        broker: &Broker,
        partitions: i32,
    ) -> Result<Self> {
        let topic =
            process.wait_for("the broker to start", || Topic::create(broker, partitions))?;
        setup.sync()?;
        let written = Traffic::large()?.fill(&topic, setup.size(1, 5) * 1_000_000_000)?;
        Ok(Self { ends: topic.end_offsets()?, topic, written })
    }

    /// The fetch that counts brings the last record of every partition.
    fn recover(
        mut self,
        name: &str,
        process: &mut Process,
        broker: &Broker,
    ) -> Result<Vec<Figure>> {
        self.topic.broker = broker.clone();
        process.wait_for("the first fetch", || {
            let mut consumer = Consumer::connect(&self.topic)?;
            consumer.positions = self.ends.iter().map(|end| end - 1).collect();
            consumer.read_to(&self.ends, |_| Ok(()))
        })?;
        let time = process.launched.elapsed();
        self.topic.verify(&self.written)?;
        Ok(vec![Figure::millis(name, time)])
    }
}
