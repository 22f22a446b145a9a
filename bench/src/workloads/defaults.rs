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
        let mut figures = vec![
            unbatched.turn(setup, broker)?.records_a_second("defaults-unbatched"),
            small.turn(setup, broker)?.records_a_second("defaults-small"),
        ];
        figures.extend(latency::turn("defaults-latency", broker, setup.turn())?);
        Ok(figures)
    })
}
