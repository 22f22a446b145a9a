//! The bridge's rival: Kafka Connect and Kafka, fed by a task that makes up its records.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::UNIT;
use crate::baseline;
use crate::figure::{Figure, per_second};
use crate::load::{Topic, http, message, verify_messages};
use crate::servers::{Broker, Connect};
use crate::setup::Setup;
use crate::warm_up::{until_steady, warm_kafka};

/// Larger batches, and a transaction a second instead of one for each poll. Consumers wait longer
/// for their records, and the servers have less to do.
const TUNED: &[(&str, &str)] = &[
    ("transaction.boundary", "interval"),
    ("transaction.boundary.interval.ms", "1000"),
    ("producer.override.batch.size", "262144"),
    ("producer.override.linger.ms", "100"),
];
/// More than is written in a turn.
const TOUCHED_BYTES: u64 = 600_000_000;

/// Whose CPU counts.
#[derive(Debug, Clone, Copy)]
pub(super) enum Counted {
    BothJvms,
    Worker,
}

/// Messages per CPU-second, for each round. Empty if Kafka is left out.
#[derive(Debug, Default)]
pub(super) struct Rates {
    pub(super) default: Vec<f64>,
    pub(super) tuned: Vec<f64>,
}

pub(super) fn measure(setup: &Setup, counted: Counted) -> Result<Rates> {
    let Some((java, kafka)) = setup.java.as_ref().zip(warm_kafka(setup)?) else {
        return Ok(Rates::default());
    };
    kafka.awake(|| {
        let mut connect = Connect::start(setup, java, &kafka.broker)?;
        let mut run = |settings, warm_up_s| {
            let warm_up = Duration::from_secs(warm_up_s);
            rates(setup, &mut connect, &kafka.broker, counted, settings, warm_up)
                .with_context(|| connect.process.last_words())
        };
        Ok(Rates { default: run(&[], setup.size(30, 60))?, tuned: run(TUNED, setup.size(10, 25))? })
    })
}

/// One task runs throughout, so that neither its start nor its end is counted.
fn rates(
    setup: &Setup,
    connect: &mut Connect,
    kafka: &Broker,
    counted: Counted,
    settings: &[(&str, &str)],
    warm_up: Duration,
) -> Result<Vec<f64>> {
    Topic::scoped(kafka, 1, |topic| {
        let mut config = json!({
            "connector.class": "MadeUpSource",
            "exactly.once.support": "required",
            "topic": topic.name,
            "message": str::from_utf8(&message(0))?,
        });
        settings.iter().for_each(|&(key, value)| config[key] = value.into());
        let path = format!("/connectors/{}", topic.name);
        http(connect.rest, "PUT", &format!("{path}/config"), &config.to_string())?;
        connect.process.wait_for("the first record", || {
            ensure!(topic.len()? > 0, "the topic is empty");
            Ok(())
        })?;

        let jvms = [kafka.usage, connect.process.usage()];
        let cpu = || match counted {
            Counted::BothJvms => anyhow::Ok(jvms[0].cpu()? + jvms[1].cpu()?),
            Counted::Worker => jvms[1].cpu(),
        };
        let look = || anyhow::Ok((topic.len()?, cpu()?));
        let turn = || {
            let before = look()?;
            std::thread::sleep(setup.turn());
            let after = look()?;
            anyhow::Ok(per_second(after.0 - before.0, after.1 - before.1))
        };
        until_steady(setup, &jvms, warm_up, || Ok(Figure::rate("", turn()?, UNIT)))?;
        let rates = (0..setup.rounds)
            .map(|_| baseline::touch_memory(setup, TOUCHED_BYTES).and_then(|()| turn()))
            .collect::<Result<_>>()?;

        let offsets = topic.len()?;
        http(connect.rest, "DELETE", &path, "")?;
        // Commit markers take offsets too, and have been counted in Kafka's favour.
        let messages = verify_messages(topic)?;
        ensure!(messages > offsets - offsets / 100, "{messages} messages in {offsets} offsets");
        Ok(rates)
    })
}
