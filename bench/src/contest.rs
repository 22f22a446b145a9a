//! Runs the same work against us and against a warm Kafka, in turns.

use std::time::Duration;

use anyhow::{Context, Result};

use crate::figure::{Figure, pair};
use crate::servers::{Amphour, Broker, Kafka};
use crate::setup::Setup;
use crate::warm_up::{until_steady, warm_kafka};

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
            let limit = Duration::from_secs(self.setup.size(12, 90));
            let turn = || Ok(turn(side)?.remove(0));
            kafka.awake(|| until_steady(self.setup, &[broker.usage], limit, turn))?;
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
