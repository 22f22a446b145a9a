//! Whether a record costs more with 1,000 partitions or connections than with 100.
//!
//! The load is the same on both sides: 5,000 requests a second, each with ten records for one
//! partition, from the connections in turn to the partitions in turn.

use anyhow::Result;
use tempfile::TempDir;

use crate::figure::Figure;
use crate::load::{Fleet, Template, Topic};
use crate::servers::Amphour;
use crate::setup::Setup;

const REQUESTS_A_SECOND: u32 = 5000;
/// Of whichever is not varied.
const FEW: usize = 10;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for (name, has_consumer) in [("growth-partitions", false), ("growth-partitions-consumer", true)]
    {
        figures.extend(compare(setup, name, |n| Side::start(setup, n, FEW, has_consumer))?);
    }
    figures.extend(compare(setup, "growth-connections", |n| Side::start(setup, FEW, n, false))?);
    Ok(figures)
}

fn compare(
    setup: &Setup,
    name: &str,
    start: impl Fn(usize) -> Result<Side>,
) -> Result<Vec<Figure>> {
    let (mut small, mut large) = (start(100)?, start(1000)?);
    setup.sync()?;
    let requests = (setup.turn() * REQUESTS_A_SECOND).as_secs();
    let figures = setup.repeat(|| {
        let figure = Figure::cost(name, large.turn(requests)?, "ns of broker CPU a record");
        Ok(vec![figure.against(small.turn(requests)?)])
    })?;
    small.verify().and(large.verify()).map(|()| figures)
}

/// A broker of its own, so that a cost which grows with all that a broker has would show.
struct Side {
    fleet: Fleet,
    batch: Template,
    topic: Topic,
    _home: (Amphour, TempDir),
}

impl Side {
    fn start(
        setup: &Setup,
        partitions: usize,
        connections: usize,
        has_consumer: bool,
    ) -> Result<Self> {
        let dir = setup.scratch()?;
        let ours = Amphour::start(setup, dir.path(), &["--durability=os"])?;
        let topic = Topic::create(&ours.broker, partitions.try_into()?)?;
        let mut fleet = Fleet::connect(&topic, connections)?;
        if has_consumer {
            fleet.follow(&topic)?;
        }
        let mut side = Self { fleet, batch: Template::of(10, 100)?, topic, _home: (ours, dir) };
        // The first use of a partition or a connection is not what is asked about.
        side.turn(2000)?;
        Ok(side)
    }

    fn turn(&mut self, requests: u64) -> Result<f64> {
        let pace = || self.fleet.pace(&self.batch, REQUESTS_A_SECOND, requests);
        let ((), cpu) = self.topic.broker.usage.during(pace)?;
        Ok(cpu.as_nanos() as f64 / (requests * self.batch.records()) as f64)
    }

    fn verify(&self) -> Result<()> {
        let written = &self.fleet.written;
        self.fleet.consumers.iter().try_for_each(|consumer| written.verify(&consumer.read))?;
        self.topic.verify(written)
    }
}
