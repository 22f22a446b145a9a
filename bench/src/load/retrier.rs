//! An idempotent producer that follows a topic from one leader to the next.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use kafka_proto::messages::produce::{ProduceResponse, RequestPartition};
use kafka_proto::record::{self, BatchHeader};

use super::link::{Link, check};
use super::producer::{identify, request};
use super::{Ledger, Nodes, Template, Topic};
use crate::retry::PATIENCE;

/// A quarter of `retry.backoff.ms` in Kafka's Java clients, so that it adds little to a time.
const BACKOFF: Duration = Duration::from_millis(25);

#[derive(Debug)]
pub(crate) struct Retrier {
    pub(crate) topic: Topic,
    identity: record::Producer,
    /// The next for every partition.
    sequence: i32,
    pub(crate) written: Ledger,
}

impl Retrier {
    pub(crate) fn new(topic: Topic) -> Result<Self> {
        let identity = identify(&mut Link::connect(topic.broker.address)?)?;
        Ok(Self { topic, identity, sequence: 0, written: Ledger::default() })
    }

    /// Sends the batch to every partition, and again until each has acknowledged it. It asks
    /// `witness` who leads them.
    pub(crate) fn store(&mut self, nodes: &Nodes, witness: usize, batch: &Template) -> Result<()> {
        let (header, bytes) = batch.stamped(self.identity, self.sequence)?;
        self.sequence += header.record_count;
        let mut waiting: BTreeSet<i32> = (0..self.topic.partitions).collect();
        let started = Instant::now();
        loop {
            let partitions = nodes.partitions(witness, &self.topic)?;
            for (id, broker) in (0..).zip(&nodes.0) {
                let led = partitions.iter().filter(|it| it.leader_id == id);
                let led = led.map(|it| it.partition_index).filter(|index| waiting.contains(index));
                let led: Vec<i32> = led.collect();
                // A dead leader refuses the connection.
                if !led.is_empty()
                    && let Ok(link) = Link::connect(broker.address)
                {
                    let response = self.send(link, &led, &bytes)?;
                    self.take_in(&response, header, &mut waiting)?;
                }
            }
            if waiting.is_empty() {
                return Ok(());
            }
            ensure!(started.elapsed() < PATIENCE, "{} partitions take no record", waiting.len());
            std::thread::sleep(BACKOFF);
        }
    }

    fn send(&self, mut link: Link, partitions: &[i32], batch: &Bytes) -> Result<ProduceResponse> {
        let place = |&index| RequestPartition::default().index(index).records(batch.clone());
        link.call(&request(self.topic.id, partitions.iter().map(place)))
    }

    fn take_in(
        &mut self,
        response: &ProduceResponse,
        mut header: BatchHeader,
        waiting: &mut BTreeSet<i32>,
    ) -> Result<()> {
        let answers = response.responses.iter().flat_map(|topic| &topic.partition_responses);
        for answer in answers.filter(|answer| !answer.error_code.is_retriable()) {
            check(answer.error_code, "Produce")?;
            header.base_offset = answer.base_offset;
            self.written.add(answer.index, &header);
            waiting.remove(&answer.index);
        }
        Ok(())
    }
}
