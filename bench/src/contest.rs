//! Runs the same work against us and against a warm Kafka, in turns.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::figure::{Figure, pair};
use crate::load::Topic;
use crate::servers::{Amphour, Broker, Kafka, Usage};
use crate::setup::Setup;
use crate::workloads::latency;

/// A JVM is warm once a turn beats the best before it by less than this...
const STEADY_GAIN: f64 = 1.05;
/// ...and its compilers take less than this part of the turn's time.
const STEADY_COMPILING: f64 = 0.05;

/// When each side acknowledges a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durability {
    /// Once the operating system has it.
    Os,
    /// Once it is synced.
    Disk,
    /// What each does unless told: we sync, and Kafka does not.
    Defaults,
}

/// The two sides of one workload.
pub(crate) struct Contest<'a> {
    setup: &'a Setup,
    ours: Amphour,
    kafka: Option<(&'a Kafka, Broker)>,
    _dir: tempfile::TempDir,
}

/// Something of each side's.
pub(crate) struct Sides<T> {
    ours: T,
    kafka: Option<T>,
}

impl<'a> Contest<'a> {
    pub(crate) fn new(setup: &'a Setup, durability: Durability) -> Result<Self> {
        let kafka = warm_kafka(setup)?.map(|kafka| {
            let mut broker = kafka.broker.clone();
            if durability == Durability::Disk {
                broker.topic_settings = &[("flush.messages", "1")];
            }
            (kafka, broker)
        });
        let flag =
            if durability == Durability::Os { "--durability=os" } else { "--durability=disk" };
        let dir = setup.scratch()?;
        Ok(Self { setup, ours: Amphour::start(setup, dir.path(), &[flag])?, kafka, _dir: dir })
    }

    pub(crate) fn brokers(&self) -> Sides<Broker> {
        let kafka = self.kafka.as_ref().map(|(_, broker)| broker.clone());
        Sides { ours: self.ours.broker.clone(), kafka }
    }

    /// Does `work` for us, and then for Kafka.
    pub(crate) fn each<S, T>(
        &self,
        sides: &Sides<S>,
        work: impl Fn(&S) -> Result<T>,
    ) -> Result<Sides<T>> {
        let ours = work(&sides.ours).with_context(|| self.ours.process.last_words())?;
        let both = self.kafka.as_ref().zip(sides.kafka.as_ref());
        let kafka = both.map(|((kafka, _), side)| kafka.awake(|| work(side))).transpose()?;
        Ok(Sides { ours, kafka })
    }

    /// Gives us one turn that does not count, and Kafka as many as it needs.
    pub(crate) fn warm_up<S>(
        &self,
        sides: &Sides<S>,
        turn: impl Fn(&S) -> Result<Vec<Figure>>,
    ) -> Result<()> {
        turn(&sides.ours).with_context(|| self.ours.process.last_words())?;
        if let Some(((kafka, broker), side)) = self.kafka.as_ref().zip(sides.kafka.as_ref()) {
            let limit = Duration::from_secs(self.setup.size(8, 20));
            kafka.awake(|| until_steady(&[broker.usage], limit, || Ok(turn(side)?.remove(0))))?;
        }
        Ok(())
    }

    /// One turn each, with our figures set against Kafka's.
    pub(crate) fn round<S>(
        &self,
        sides: &Sides<S>,
        turn: impl Fn(&S) -> Result<Vec<Figure>>,
    ) -> Result<Vec<Figure>> {
        let figures = self.each(sides, |side| {
            self.setup.sync()?;
            turn(side)
        })?;
        Ok(pair(figures.ours, figures.kafka))
    }

    /// Warms up, and runs all the rounds.
    pub(crate) fn run(&self, turn: impl Fn(&Broker) -> Result<Vec<Figure>>) -> Result<Vec<Figure>> {
        let brokers = self.brokers();
        self.warm_up(&brokers, &turn)?;
        self.setup.repeat(|| self.round(&brokers, &turn))
    }
}

/// The Kafka that workloads share, unless it is left out. It is frozen.
///
/// Its first load is many small produces and fetches, because a JVM compiles only what is called
/// often, and large requests alone are too few.
pub(crate) fn warm_kafka(setup: &Setup) -> Result<Option<&Kafka>> {
    let Some(java) = &setup.java else { return Ok(None) };
    if let Some(kafka) = setup.warm_kafka.get() {
        return Ok(Some(kafka));
    }
    eprintln!("  starting Kafka");
    let mut kafka = Kafka::launch(setup, java, Kafka::LOADED)?;
    kafka.process.wait_for("Kafka to start", || Topic::create(&kafka.broker, 1))?.delete()?;
    let limit = Duration::from_secs(setup.size(45, 70));
    let turn = || Ok(latency::turn(setup, "", &kafka.broker)?.remove(0));
    kafka.awake(|| until_steady(&[kafka.broker.usage], limit, turn))?;
    Ok(Some(setup.warm_kafka.get_or_init(|| kafka)))
}

/// Repeats `turn` until these JVMs get no faster at it, and says so if `limit` came first.
pub(crate) fn until_steady(
    jvms: &[Usage],
    limit: Duration,
    mut turn: impl FnMut() -> Result<Figure>,
) -> Result<()> {
    let compiling = || jvms.iter().map(|jvm| jvm.compiler_cpu()).sum::<Result<Duration>>();
    let (started, mut best) = (Instant::now(), None);
    loop {
        let (turn_started, compiled) = (Instant::now(), compiling()?);
        let figure = turn()?.against(best);
        let share = (compiling()? - compiled).div_duration_f64(turn_started.elapsed());
        let gain = figure.ratio().unwrap_or(f64::INFINITY);
        if gain > 1.0 {
            best = Some(figure.ours);
        }
        let is_steady = gain < STEADY_GAIN && share < STEADY_COMPILING;
        if is_steady || started.elapsed() > limit {
            eprintln!(
                "  the JVM is {} after {:.0?}: its last turn was {gain:.2} of its best, {:.0}% compiling",
                if is_steady { "steady" } else { "NOT YET STEADY" },
                started.elapsed(),
                100.0 * share,
            );
            return Ok(());
        }
    }
}
