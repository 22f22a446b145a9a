//! From `kill -9` of a leader until every partition that it led has acknowledged a write again.
//!
//! Both sides have their default settings. What is timed is mostly waiting, so they have all the
//! cores, and the JVMs get no warm-up.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::figure::{Figure, pair};
use crate::load::{Retrier, Template};
use crate::retry::retry;
use crate::servers::{CLUSTER_SIZE, Cluster, Kafka, KafkaCluster, OurCluster};
use crate::setup::Setup;

struct Case {
    name: &'static str,
    partitions: i32,
    /// Whether the leader is also the active controller, which must then be replaced first.
    kills_controller: bool,
    rounds: u8,
}

pub(super) fn run(setup: &Setup) -> Result<Vec<Figure>> {
    let case =
        Case { name: "failover", partitions: 1, kills_controller: false, rounds: setup.rounds };
    let controller =
        Case { name: "failover-controller", kills_controller: true, rounds: 1, ..case };
    let wide = Case { name: "failover-1000", partitions: setup.size(100, 1000), ..case };
    let cases = [case, controller, wide];

    let ours = measure(OurCluster::start(setup, &setup.cores, &[])?, &cases)?;
    let start = |java| KafkaCluster::start(setup, java, &setup.cores, Kafka::AS_IT_COMES);
    let kafka = setup.java.as_ref().map(|java| measure(start(java)?, &cases));
    Ok(pair(ours, kafka.transpose()?))
}

fn measure(cluster: impl Cluster, cases: &[Case]) -> Result<Vec<Figure>> {
    let mut stage = Stage { cluster, producer: None, dead: None };
    let mut figures = Vec::new();
    for case in cases {
        for _ in 0..case.rounds {
            let time = stage.round(case).with_context(|| stage.cluster.last_words())?;
            figures.push(Figure::millis(case.name, time));
        }
    }
    Ok(figures)
}

/// A cluster, and what the last round has left of it.
struct Stage<C> {
    cluster: C,
    producer: Option<Retrier>,
    dead: Option<usize>,
}

impl<C: Cluster> Stage<C> {
    fn round(&mut self, case: &Case) -> Result<Duration> {
        if let Some(node) = self.dead.take() {
            self.cluster.relaunch(node)?;
        }
        let (mut producer, leader) = self.prepare(case)?;
        let (nodes, witness) = (self.cluster.nodes(), (leader + 1) % CLUSTER_SIZE);
        let record = Template::of(1, 100)?;
        producer.store(&nodes, witness, &record)?;

        let started = Instant::now();
        self.cluster.kill(leader);
        producer.store(&nodes, witness, &record)?;
        let time = started.elapsed();

        producer.topic.broker = nodes.0[nodes.leader(witness, &producer.topic)?].clone();
        producer.topic.verify(&producer.written)?;
        (self.producer, self.dead) = (Some(producer), Some(leader));
        Ok(time)
    }

    /// Gives a producer whose topic is in sync and fits the case, and the leader of that topic.
    fn prepare(&mut self, case: &Case) -> Result<(Retrier, usize)> {
        let nodes = self.cluster.nodes();
        let find_controller = || retry("a controller", || self.cluster.controller());
        // A thousand partitions take long to make, so the last round's are used if they will do.
        if let Some(mut producer) = self.producer.take() {
            nodes.wait_until_in_sync(&producer.topic)?;
            let leader = retry("a leader", || nodes.leader(0, &producer.topic))?;
            producer.topic.broker = nodes.0[leader].clone();
            if producer.topic.partitions == case.partitions
                && (leader == find_controller()?) == case.kills_controller
            {
                return Ok((producer, leader));
            }
            producer.topic.delete()?;
        }
        // With the controller last, the other two take turns to lead as each is killed.
        let first = find_controller()? + usize::from(!case.kills_controller);
        let replicas: Vec<usize> = (0..CLUSTER_SIZE).map(|n| (first + n) % CLUSTER_SIZE).collect();
        self.producer = Some(Retrier::new(nodes.create(&replicas, case.partitions)?)?);
        self.prepare(case)
    }
}
