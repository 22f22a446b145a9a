//! From a publish in the simulator to a Kafka consumer, at 10,000 messages a second.

use amps_sim::{Config, Simulator};
use anyhow::{Result, ensure};

use super::{TOPIC, start};
use crate::figure::Figure;
use crate::load::{Fleet, message, verify_messages};
use crate::setup::Setup;
use crate::workloads::latency::{LEAD_IN, RATE, after, figures};

pub(in crate::workloads) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    setup.repeat(|| Ok([turn(setup, "os")?, turn(setup, "disk")?].concat()))
}

fn turn(setup: &Setup, durability: &str) -> Result<Vec<Figure>> {
    let (dir, amps) = (setup.scratch()?, Simulator::start(Config::default())?);
    setup.sync()?;
    amps.publish(TOPIC, message(0))?;
    let (_ours, topic) = start(setup, dir.path(), &amps, durability)?;
    let mut fleet = Fleet::connect(&topic, 0)?;
    fleet.follow(&topic)?;
    fleet.consume(1)?;

    let mut published = 1;
    let mut publish = |_: &mut Fleet, due: u64| {
        for number in published..published + due {
            amps.publish(TOPIC, message(number))?;
        }
        published += due;
        // The simulator's thread shares this core.
        std::thread::yield_now();
        Ok(due)
    };
    fleet.time(RATE, &mut publish, after(LEAD_IN))?;
    let latencies = fleet.time(RATE, &mut publish, after(setup.turn()))?;
    let stored = verify_messages(&topic)?;
    ensure!(stored == published, "{stored} records for {published} messages");
    Ok(figures(&format!("amps-latency-{durability}"), latencies))
}
