//! Brings a JVM up to its speed.

use std::time::{Duration, Instant};

use anyhow::Result;

use crate::cores;
use crate::figure::Figure;
use crate::load::Topic;
use crate::servers::{Kafka, Usage};
use crate::setup::Setup;
use crate::workloads::latency;

/// A JVM is warm once a turn beats the best before it by less than this...
const STEADY_GAIN: f64 = 1.05;
/// ...and its compilers take less than this part of its CPU in that turn.
const STEADY_COMPILING: f64 = 0.05;
/// For a 99th percentile, which compiling could otherwise set.
const STEADY_COMPILING_FOR_P99: f64 = 0.01;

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
    let limit = Duration::from_secs(setup.size(50, 90));
    let turn = || Ok(latency::turn("", &kafka.broker, Duration::from_secs(2))?.remove(0));
    kafka.awake(|| until_steady(setup, &[kafka.broker.usage], limit, turn))?;
    // Each workload has a warm-up of its own, and that is the one to judge it by.
    setup.jvm_was_warming.set(false);
    Ok(Some(setup.warm_kafka.get_or_init(|| kafka)))
}

/// Repeats `turn` until these JVMs get no faster at it. If `limit` comes first, that is noted.
pub(crate) fn until_steady(
    setup: &Setup,
    jvms: &[Usage],
    limit: Duration,
    mut turn: impl FnMut() -> Result<Figure>,
) -> Result<()> {
    let total = |of: fn(Usage) -> Result<Duration>| {
        jvms.iter().map(|&jvm| of(jvm)).sum::<Result<Duration>>()
    };
    // On a core that the load keeps full, the compilers would need minutes.
    pin_compilers(jvms, &setup.cores)?;
    let (started, mut best) = (Instant::now(), None);
    let (is_steady, share) = loop {
        let before = (total(Usage::compiler_cpu)?, total(Usage::cpu)?);
        let figure = turn()?.against(best);
        // A compiler thread that ends takes its time with it.
        let compiling = total(Usage::compiler_cpu)?.saturating_sub(before.0);
        let share = compiling.div_duration_f64(compiling + total(Usage::cpu)? - before.1);
        let gain = figure.ratio().unwrap_or(f64::INFINITY);
        if gain > 1.0 {
            best = Some(figure.ours);
        }
        let most = match figure.unit {
            latency::P99 => STEADY_COMPILING_FOR_P99,
            _ => STEADY_COMPILING,
        };
        let is_steady = gain < STEADY_GAIN && share < most;
        if is_steady || (gain.is_finite() && started.elapsed() > limit) {
            break (is_steady, share);
        }
    };
    eprintln!(
        "  the JVM is {} after {:.0?}, with {:.0}% of its CPU spent on compiling",
        if is_steady { "steady" } else { "still warming" },
        started.elapsed(),
        100.0 * share,
    );
    if !is_steady {
        setup.jvm_was_warming.set(true);
    }
    pin_compilers(jvms, setup.broker_core())
}

fn pin_compilers(jvms: &[Usage], cores: &[usize]) -> Result<()> {
    for jvm in jvms {
        jvm.compiler_threads()?.into_iter().try_for_each(|id| cores::pin_thread(id, cores))?;
    }
    Ok(())
}
