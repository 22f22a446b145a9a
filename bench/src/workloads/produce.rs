//! Producers that send as fast as the broker answers.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::baseline;
use crate::contest::{Contest, Durability};
use crate::figure::{Figure, per_second};
use crate::load::{Fleet, Ledger, Shape, Template, Topic};
use crate::servers::{Broker, thread_cpu};
use crate::setup::Setup;

/// Less than a segment, and less than the kernel lets pile up before it writes to the disk.
pub(super) const TURN_BYTES: u64 = 1_000_000_000;

/// Who sends what.
pub(super) struct Traffic {
    pub(super) shape: Shape,
    pub(super) connections: usize,
    pub(super) partitions: i32,
}

/// What one turn did, and what that took.
pub(super) struct Turn {
    requests: u64,
    written: Ledger,
    wall: Duration,
    broker_cpu: Duration,
    load_cpu: Duration,
}

impl Traffic {
    /// A busy producer has a batch ready for every partition, and sends them in one request.
    pub(super) fn small() -> Result<Self> {
        let shape = Shape { batch: Template::filling(16 << 10, 100)?, batches: 6 };
        Ok(Self { shape, connections: 4, partitions: 6 })
    }

    pub(super) fn large() -> Result<Self> {
        let shape = Shape { batch: Template::filling(256 << 10, 1024)?, batches: 1 };
        Ok(Self { shape, connections: 4, partitions: 1 })
    }

    pub(super) fn unbatched() -> Result<Self> {
        let shape = Shape { batch: Template::of(1, 100)?, batches: 1 };
        Ok(Self { shape, connections: 64, partitions: 6 })
    }

    /// Stores `bytes` in a topic, however long that takes.
    pub(super) fn fill(&self, topic: &Topic, bytes: u64) -> Result<Ledger> {
        let mut fleet = Fleet::connect(topic, self.connections)?;
        fleet.flood(&self.shape, Duration::MAX, bytes)?;
        Ok(fleet.written)
    }

    /// Floods a new topic, and reads it back.
    pub(super) fn turn(&self, setup: &Setup, broker: &Broker) -> Result<Turn> {
        Topic::scoped(broker, self.partitions, |topic| {
            let mut fleet = Fleet::connect(topic, self.connections)?;
            if self.shape.batch.records() > 1 {
                baseline::touch_memory(setup, TURN_BYTES)?;
            }
            let ((requests, wall, load_cpu), broker_cpu) = broker.usage.during(|| {
                let (started, load_before) = (Instant::now(), thread_cpu());
                let requests = fleet.flood(&self.shape, setup.turn(), TURN_BYTES)?;
                Ok((requests, started.elapsed(), thread_cpu() - load_before))
            })?;
            topic.verify(&fleet.written)?;
            Ok(Turn { requests, written: fleet.written, wall, broker_cpu, load_cpu })
        })
    }
}

impl Turn {
    pub(super) fn records_a_second(&self, name: impl Into<String>) -> Figure {
        Figure::rate(name, per_second(self.written.records, self.wall), "records a second")
    }

    /// The count for each CPU-second, and beside it the pace and how busy the generator was.
    fn per_cpu(&self, name: &str, count: u64, unit: &'static str) -> Vec<Figure> {
        vec![
            Figure::rate(name, per_second(count, self.broker_cpu), unit),
            self.records_a_second(format!("{name}-wall")),
            Figure::load(name, self.load_cpu, self.wall),
        ]
    }
}

pub(super) fn small(setup: &Setup) -> Result<Vec<Figure>> {
    let traffic = Traffic::small()?;
    Contest::new(setup, Durability::Os)?.run(|broker| {
        let turn = traffic.turn(setup, broker)?;
        Ok(turn.per_cpu("produce-small", turn.written.records, "records per broker CPU-second"))
    })
}

pub(super) fn large(setup: &Setup) -> Result<Vec<Figure>> {
    const UNIT: &str = "bytes per broker CPU-second";
    let (traffic, contest) = (Traffic::large()?, Contest::new(setup, Durability::Os)?);
    let turn = |broker: &Broker| {
        let turn = traffic.turn(setup, broker)?;
        Ok(turn.per_cpu("produce-large", turn.written.bytes, UNIT))
    };
    contest.warm_up(&contest.brokers(), turn)?;
    setup.repeat(|| {
        let mut figures = contest.round(&contest.brokers(), turn)?;
        let bare = per_second(TURN_BYTES, baseline::socket_to_file(setup, TURN_BYTES)?);
        figures.push(Figure::rate("produce-large-vs-bare", figures[0].ours, UNIT).against(bare));
        Ok(figures)
    })
}

pub(super) fn unbatched(setup: &Setup) -> Result<Vec<Figure>> {
    let traffic = Traffic::unbatched()?;
    Contest::new(setup, Durability::Os)?.run(|broker| {
        let turn = traffic.turn(setup, broker)?;
        Ok(turn.per_cpu("produce-unbatched", turn.requests, "requests per broker CPU-second"))
    })
}

pub(super) fn durable(setup: &Setup) -> Result<Vec<Figure>> {
    const NAME: &str = "produce-durable";
    let traffic = Traffic::unbatched()?;
    Contest::new(setup, Durability::Disk)?.run(|broker| {
        let turn = traffic.turn(setup, broker)?;
        Ok(vec![turn.records_a_second(NAME), Figure::load(NAME, turn.load_cpu, turn.wall)])
    })
}
