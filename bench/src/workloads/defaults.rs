//! Both brokers as they come: we sync before we acknowledge, and Kafka does not.

use anyhow::Result;

use super::latency;
use super::produce::Traffic;
use crate::contest::{Contest, Durability};
use crate::figure::Figure;
use crate::setup::Setup;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let (small, unbatched) = (Traffic::small()?, Traffic::unbatched()?);
    Contest::new(setup, Durability::Defaults)?.run(|broker| {
        let mut figures = Vec::new();
        for (traffic, name) in [(&unbatched, "defaults-unbatched"), (&small, "defaults-small")] {
            figures.push(traffic.turn(setup, broker)?.records_a_second(name));
            // Or the next turn's first sync would wait for this one's files to be removed.
            setup.sync()?;
        }
        figures.extend(latency::turn("defaults-latency", broker, setup.turn())?);
        Ok(figures)
    })
}
