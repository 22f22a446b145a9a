//! The time to start after a clean stop, with 2 MB stored and with 2 GB.

use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use tempfile::TempDir;

use super::produce::Traffic;
use crate::figure::Figure;
use crate::load::{Consumer, Topic};
use crate::servers::{Amphour, Broker};
use crate::setup::Setup;

/// Small enough that there are closed segments as well as a large active one.
const SETTINGS: &[(&str, &str)] = &[("segment.bytes", "268435456")];
const STARTS_A_ROUND: usize = 5;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let mut small = Store::fill(setup, 2_000_000)?;
    let mut large = Store::fill(setup, setup.size(500_000_000, 2_000_000_000))?;
    let mut turn = || {
        let small_ms = small.restart(setup)?.as_secs_f64() * 1e3;
        Ok(Figure::millis("restart-large-vs-small", large.restart(setup)?).against(small_ms))
    };
    setup.repeat(|| (0..STARTS_A_ROUND).map(|_| turn()).collect())
}

struct Store {
    dir: TempDir,
    topic: Topic,
    end: i64,
}

impl Store {
    fn fill(setup: &Setup, bytes: u64) -> Result<Self> {
        let dir = setup.scratch()?;
        let ours = Amphour::start(setup, dir.path(), &[])?;
        let topic = Topic::create(&Broker { topic_settings: SETTINGS, ..ours.broker.clone() }, 1)?;
        let written = Traffic::large()?.fill(&topic, bytes)?;
        topic.verify(&written)?;
        ours.stop()?;
        Ok(Self { dir, topic, end: written.records.try_into()? })
    }

    /// Also shows that the broker which was ready so soon can serve its last record.
    fn restart(&mut self, setup: &Setup) -> Result<Duration> {
        let command = Command::new(&setup.amphour);
        let mut ours = Amphour::launch(command, setup.broker_core(), self.dir.path(), &[])?;
        let time = ours.wait_until_ready()?;
        self.topic.broker = ours.broker.clone();
        let mut consumer = Consumer::connect(&self.topic)?;
        consumer.positions = vec![self.end - 1];
        consumer.read_to(&[self.end], |_| Ok(()))?;
        ours.stop().map(|()| time)
    }
}
