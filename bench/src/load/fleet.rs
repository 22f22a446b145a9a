//! Many connections on one thread, and the ways to drive them.

use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Token};

use super::link::Link;
use super::producer::Producer;
use super::schedule::Schedule;
use super::{Consumer, Latencies, Ledger, Template, Topic};
use crate::retry::PATIENCE;

/// What each Produce request carries.
#[derive(Debug, Clone)]
pub(crate) struct Shape {
    pub(crate) batch: Template,
    /// Each goes to another partition.
    pub(crate) batches: i32,
}

/// Producers to one topic, and consumers.
#[derive(Debug)]
pub(crate) struct Fleet {
    poll: Poll,
    events: Events,
    last_event: Instant,
    producers: Vec<Producer>,
    partitions: i32,
    /// They go to the partitions in turn.
    batches_sent: u64,
    pub(crate) consumers: Vec<Consumer>,
    pub(crate) written: Ledger,
}

impl Fleet {
    pub(crate) fn connect(topic: &Topic, producers: usize) -> Result<Self> {
        let mut fleet = Self {
            poll: Poll::new()?,
            events: Events::with_capacity(1024),
            last_event: Instant::now(),
            producers: Vec::new(),
            partitions: topic.partitions,
            batches_sent: 0,
            consumers: Vec::new(),
            written: Ledger::default(),
        };
        for _ in 0..producers {
            let mut producer = Producer::connect(topic)?;
            fleet.register(&mut producer.link)?;
            fleet.producers.push(producer);
        }
        Ok(fleet)
    }

    /// Adds a consumer that always has a fetch under way.
    pub(crate) fn follow(&mut self, topic: &Topic) -> Result<()> {
        let mut consumer = Consumer::connect(topic)?;
        self.register(&mut consumer.link)?;
        consumer.fetch()?;
        self.consumers.push(consumer);
        Ok(())
    }

    fn register(&self, link: &mut Link) -> Result<()> {
        link.stop_blocking()?;
        let token = Token(self.producers.len() + self.consumers.len());
        let (fd, both) = (link.stream.as_raw_fd(), Interest::READABLE | Interest::WRITABLE);
        Ok(self.poll.registry().register(&mut SourceFd(&fd), token, both)?)
    }

    /// Sends as fast as the broker answers, for `time` or up to `bytes`, and waits for the last
    /// answer. Gives the number of requests.
    pub(crate) fn flood(&mut self, shape: &Shape, time: Duration, bytes: u64) -> Result<u64> {
        let most = bytes.div_ceil(shape.batch.bytes() * shape.batches as u64);
        let (started, mut sent) = (Instant::now(), 0);
        while sent < most && started.elapsed() < time {
            for producer in 0..self.producers.len() {
                while sent < most && self.try_send(producer, &shape.batch, shape.batches)? {
                    sent += 1;
                }
            }
            self.handle_events(PATIENCE)?;
        }
        self.finish()?;
        Ok(sent)
    }

    /// Sends requests of one batch on a schedule, from the producers in turn.
    pub(crate) fn pace(&mut self, batch: &Template, per_second: u32, requests: u64) -> Result<()> {
        let (schedule, mut sent) = (Schedule::new(Instant::now(), per_second), 0);
        while sent < requests {
            let producer = self.batches_sent as usize % self.producers.len();
            if sent < schedule.due(Instant::now()) && self.try_send(producer, batch, 1)? {
                sent += 1;
            }
            self.handle_events(Duration::ZERO)?;
        }
        self.finish()
    }

    /// Has `send` send records on a schedule until `is_over`, and times their arrival at the first
    /// consumer. `send` is told how many are due, and says how many it took.
    ///
    /// The thread spins, because a sleep ends too late to keep to such a schedule.
    pub(crate) fn time(
        &mut self,
        per_second: u32,
        mut send: impl FnMut(&mut Self, u64) -> Result<u64>,
        is_over: impl Fn(&Self) -> bool,
    ) -> Result<Latencies> {
        let (schedule, before) =
            (Schedule::new(Instant::now(), per_second), self.consumers[0].read.records);
        let (mut due, mut sent, mut has_ended) = (0, 0, false);
        let mut latencies = Latencies::default();
        while !has_ended || latencies.len() < due {
            if !has_ended {
                (due, has_ended) = (schedule.due(Instant::now()), is_over(self));
            }
            sent += send(self, due - sent)?;
            self.handle_events(Duration::ZERO)?;
            let consumer = &self.consumers[0];
            latencies.arrived(&schedule, consumer.read.records - before, consumer.last_arrival);
            ensure!(consumer.last_arrival.elapsed() < PATIENCE, "records do not arrive");
        }
        self.finish()?;
        Ok(latencies)
    }

    /// Sends a request if this producer may have another in flight.
    pub(crate) fn try_send(
        &mut self,
        producer: usize,
        batch: &Template,
        batches: i32,
    ) -> Result<bool> {
        let producer = &mut self.producers[producer];
        if !producer.has_room() {
            return Ok(false);
        }
        let turns = self.batches_sent..self.batches_sent + batches as u64;
        self.batches_sent = turns.end;
        producer.send(batch, turns.map(|turn| (turn % self.partitions as u64) as i32))?;
        Ok(true)
    }

    /// Waits until all that was sent is acknowledged, and the first consumer has as much.
    pub(crate) fn finish(&mut self) -> Result<()> {
        while self.producers.iter().any(|producer| producer.link.in_flight() > 0) {
            self.handle_events(PATIENCE)?;
        }
        self.consume(self.written.records)
    }

    /// Waits until the first consumer, if there is one, has read this many records in all.
    pub(crate) fn consume(&mut self, records: u64) -> Result<()> {
        while let Some(consumer) = self.consumers.first()
            && consumer.read.records < records
        {
            ensure!(consumer.last_arrival.elapsed() < PATIENCE, "records do not arrive");
            self.handle_events(PATIENCE)?;
        }
        Ok(())
    }

    fn handle_events(&mut self, wait: Duration) -> Result<()> {
        self.poll.poll(&mut self.events, Some(wait))?;
        if self.events.is_empty() {
            ensure!(self.last_event.elapsed() < PATIENCE, "the broker does not answer");
            return Ok(());
        }
        self.last_event = Instant::now();
        for event in &self.events {
            let Token(index) = event.token();
            match index.checked_sub(self.producers.len()) {
                None => self.producers[index].on_event(&mut self.written)?,
                Some(consumer) => self.consumers[consumer].on_event()?,
            }
        }
        Ok(())
    }
}
