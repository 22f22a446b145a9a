//! A consumer of all the partitions of a topic, in a fetch session.

use std::time::Instant;

use anyhow::{Result, ensure};
use kafka_proto::TopicId;
use kafka_proto::messages::fetch::{FetchRequest, FetchResponse, RequestPartition, RequestTopic};
use kafka_proto::record::{Batch, Batches};

use super::link::{Link, check};
use super::{Ledger, Topic};
use crate::retry::PATIENCE;

// The defaults of Kafka's Java consumer.
const MAX_WAIT_MS: i32 = 500;
const MAX_BYTES: i32 = 50 << 20;
const PARTITION_MAX_BYTES: i32 = 1 << 20;

/// It starts at offset 0.
#[derive(Debug)]
pub(crate) struct Consumer {
    pub(super) link: Link,
    topic: TopicId,
    /// Where to fetch next, by partition.
    pub(crate) positions: Vec<i64>,
    /// The partitions whose position the broker's session does not know.
    moved: Vec<i32>,
    session_id: i32,
    session_epoch: i32,
    pub(crate) read: Ledger,
    /// When the last batch was in hand.
    pub(super) last_arrival: Instant,
}

impl Consumer {
    pub(crate) fn connect(topic: &Topic) -> Result<Self> {
        Ok(Self {
            link: Link::connect(topic.broker.address)?,
            topic: topic.id,
            positions: vec![0; topic.partitions as usize],
            moved: Vec::new(),
            session_id: 0,
            session_epoch: 0,
            read: Ledger::default(),
            last_arrival: Instant::now(),
        })
    }

    /// Fetches, and waits, until every partition is read up to its place in `ends`.
    pub(crate) fn read_to(
        mut self,
        ends: &[i64],
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<Ledger> {
        while self.positions.iter().zip(ends).any(|(position, end)| position < end) {
            ensure!(self.last_arrival.elapsed() < PATIENCE, "fetches bring nothing");
            self.fetch()?;
            let response = self.link.wait()?;
            self.take_in(response, &mut visit)?;
        }
        Ok(self.read)
    }

    /// Takes in what has arrived, and asks for more.
    pub(super) fn on_event(&mut self) -> Result<()> {
        self.link.flush()?;
        while let Some(response) = self.link.receive()? {
            self.take_in(response, |_| Ok(()))?;
            self.fetch()?;
        }
        Ok(())
    }

    pub(super) fn fetch(&mut self) -> Result<()> {
        if self.session_id == 0 {
            (self.moved, self.session_epoch) = ((0..self.positions.len() as i32).collect(), 0);
        }
        let mut request = FetchRequest::default()
            .max_wait_ms(MAX_WAIT_MS)
            .min_bytes(1)
            .max_bytes(MAX_BYTES)
            .session_id(self.session_id)
            .session_epoch(self.session_epoch);
        if !self.moved.is_empty() {
            let places = self.moved.drain(..).map(|partition| {
                RequestPartition::default()
                    .partition(partition)
                    .fetch_offset(self.positions[partition as usize])
                    .partition_max_bytes(PARTITION_MAX_BYTES)
            });
            request.topics.push(RequestTopic::default().topic_id(self.topic).partitions(places));
        }
        self.link.send(&request)
    }

    fn take_in(
        &mut self,
        response: FetchResponse,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        check(response.error_code, "Fetch")?;
        (self.session_id, self.session_epoch) = (response.session_id, self.session_epoch + 1);
        for answer in response.responses.into_iter().flat_map(|topic| topic.partitions) {
            check(answer.error_code, "Fetch")?;
            let partition = answer.partition_index;
            let before = self.positions[partition as usize];
            for batch in Batches::new(answer.records.into_bytes()) {
                let batch = batch?;
                self.read.add(partition, batch.header());
                self.positions[partition as usize] = batch.header().next_offset();
                visit(&batch)?;
            }
            if self.positions[partition as usize] != before {
                self.moved.push(partition);
                self.last_arrival = Instant::now();
            }
        }
        Ok(())
    }
}
