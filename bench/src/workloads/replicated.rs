//! Producers that flood three brokers, each of which has a replica of every partition.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::produce::Traffic;
use crate::figure::{Figure, pair, per_second};
use crate::load::{Fleet, Ledger, Template, Topic};
use crate::servers::{CLUSTER_SIZE, Cluster, Kafka, KafkaCluster, OurCluster, Usage};
use crate::setup::Setup;
use crate::warm_up::until_steady;
use crate::{baseline, cores};

const NAME: &str = "replicated";
/// What each broker stores in a turn: enough to include the sync that we make every 512 MiB.
const TURN_BYTES: u64 = 600_000_000;

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let mut figures = contest(setup)?;
    let ours = OurCluster::start(setup, setup.broker_core(), &["--durability=disk"])?;
    let turn = || measured_turn(setup, &ours, "replicated-durable");
    figures.extend(setup.repeat(turn).with_context(|| ours.last_words())?);
    Ok(figures)
}

fn contest(setup: &Setup) -> Result<Vec<Figure>> {
    let start = |java| {
        let kafka = KafkaCluster::start(setup, java, setup.broker_core(), Kafka::REPLICATING)?;
        kafka.awake(|| warm_up(setup, &kafka))?;
        anyhow::Ok(kafka)
    };
    let kafka = setup.java.as_ref().map(start).transpose()?;
    let ours = OurCluster::start(setup, setup.broker_core(), &["--durability=os"])?;
    let our_turn = || measured_turn(setup, &ours, NAME).with_context(|| ours.last_words());
    our_turn()?;
    setup.repeat(|| {
        let figures = our_turn()?;
        let turn = |kafka: &KafkaCluster| kafka.awake(|| measured_turn(setup, kafka, NAME));
        Ok(pair(figures, kafka.as_ref().map(turn).transpose()?))
    })
}

/// Small requests come first, because a JVM compiles only what is called often. On a third of a
/// core each that would still take many minutes, so for now they have all the cores.
fn warm_up(setup: &Setup, kafka: &KafkaCluster) -> Result<()> {
    let jvms = kafka.usages();
    let pin = |cores| jvms.iter().try_for_each(|jvm| cores::pin_process(jvm.pid, cores));
    let few = Traffic { connections: 2, ..Traffic::unbatched()? };
    for (traffic, seconds) in [(few, setup.size(10, 45)), (Traffic::small()?, setup.size(10, 180))]
    {
        // The last warm-up is the one to judge it by.
        setup.jvm_was_warming.set(false);
        pin(&setup.cores)?;
        let turn = || Ok(turn(kafka, &traffic, 2 * setup.turn(), NAME)?.remove(0));
        until_steady(setup, &jvms, Duration::from_secs(seconds), turn)?;
    }
    pin(setup.broker_core())
}

fn measured_turn(setup: &Setup, cluster: &impl Cluster, name: &str) -> Result<Vec<Figure>> {
    setup.sync()?;
    baseline::touch_memory(setup, TURN_BYTES * CLUSTER_SIZE as u64)?;
    turn(cluster, &Traffic::small()?, setup.turn(), name)
}

/// Each broker leads a new topic, which gets `traffic`.
fn turn(
    cluster: &impl Cluster,
    traffic: &Traffic,
    time: Duration,
    name: &str,
) -> Result<Vec<Figure>> {
    let (nodes, mut topics, mut fleets) = (cluster.nodes(), Vec::new(), Vec::new());
    for leader in 0..CLUSTER_SIZE {
        let replicas: Vec<usize> = (leader..CLUSTER_SIZE).chain(0..leader).collect();
        let topic = nodes.create(&replicas, traffic.partitions)?;
        fleets.push(Fleet::connect(&topic, traffic.connections)?);
        topics.push(topic);
    }
    // Once this is acknowledged, the followers are fetching.
    let greet = |topic: &Topic| topic.store(&Template::of(1, 100)?);
    let greetings = topics.iter().map(greet).collect::<Result<Vec<_>>>()?;

    let usages = cluster.usages();
    let cpu = || usages.iter().copied().map(Usage::cpu).sum::<Result<Duration>>();
    let (cpu_before, started) = (cpu()?, Instant::now());
    let ledgers = flood(fleets, traffic, time)?;
    let (wall, cpu) = (started.elapsed(), cpu()?.saturating_sub(cpu_before));

    let records = ledgers.iter().map(|written| written.records).sum();
    for ((topic, greeting), written) in topics.iter().zip(greetings).zip(ledgers) {
        let written = written.merge(greeting);
        topic.verify_replicas(&written)?;
        topic.verify(&written)?;
        topic.delete()?;
    }
    Ok(vec![
        Figure::rate(name, per_second(records, cpu), "records per cluster CPU-second"),
        Figure::rate(format!("{name}-wall"), per_second(records, wall), "records a second"),
    ])
}

/// Each fleet has a thread, on the load's core.
fn flood(fleets: Vec<Fleet>, traffic: &Traffic, time: Duration) -> Result<Vec<Ledger>> {
    let bytes = TURN_BYTES / fleets.len() as u64;
    let flood = |mut fleet: Fleet| fleet.flood(&traffic.shape, time, bytes).map(|_| fleet.written);
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            fleets.into_iter().map(|fleet| scope.spawn(move || flood(fleet))).collect();
        threads.into_iter().map(|thread| thread.join().expect("it does not panic")).collect()
    })
}
