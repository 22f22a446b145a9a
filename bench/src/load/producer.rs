//! An idempotent producer of prebuilt batches.

use std::collections::VecDeque;
use std::time::SystemTime;

use anyhow::{Context, Result};
use bytes::{Bytes, BytesMut};
use kafka_proto::messages::InitProducerIdRequest;
use kafka_proto::messages::produce::{
    ACKS_ALL, ProduceRequest, ProduceResponse, RequestPartition, RequestTopic,
};
use kafka_proto::record::{self, Batch, BatchBuilder, BatchHeader};
use kafka_proto::{Records, TopicId};

use super::link::{Link, check};
use super::{Ledger, Topic};
use crate::retry::retry;

const MAX_IN_FLIGHT: i32 = 5;
const TIMEOUT_MS: i32 = 30_000;

/// A batch whose records are encoded once. Only its header changes from one use to the next.
#[derive(Debug, Clone)]
pub(crate) struct Template(Batch);

impl Template {
    /// This many records with no key.
    pub(crate) fn of(records: usize, value_bytes: usize) -> Result<Self> {
        Self::build(value_bytes, |builder, _| builder.len() < records)
    }

    /// As many records as fit.
    pub(crate) fn filling(batch_bytes: usize, value_bytes: usize) -> Result<Self> {
        Self::build(value_bytes, |builder, value| {
            builder.size_with(0, None, Some(value), &[]) <= batch_bytes
        })
    }

    fn build(value_bytes: usize, has_room: impl Fn(&BatchBuilder, &[u8]) -> bool) -> Result<Self> {
        let value: Vec<u8> = (b'A'..=b'Z').cycle().take(value_bytes).collect();
        let mut builder = BatchBuilder::new();
        while has_room(&builder, &value) {
            builder.push(0, None, Some(&value), &[]);
        }
        Ok(Self(builder.finish()?))
    }

    pub(crate) fn records(&self) -> u64 {
        self.0.header().record_count as u64
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.0.header().size as u64
    }

    /// The whole batch as a producer would send it now, and its header.
    pub(super) fn stamped(
        &self,
        producer: record::Producer,
        sequence: i32,
    ) -> Result<(BatchHeader, Bytes)> {
        let mut header = self.header_of(producer)?;
        header.base_sequence = sequence;
        header.seal(self.0.body());
        Ok((header, [&header.to_bytes()[..], self.0.body()].concat().into()))
    }

    fn header_of(&self, producer: record::Producer) -> Result<BatchHeader> {
        let mut header = *self.0.header();
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_millis() as i64;
        (header.producer, header.base_timestamp, header.max_timestamp) = (producer, now, now);
        Ok(header)
    }
}

#[derive(Debug)]
pub(super) struct Producer {
    pub(super) link: Link,
    topic: TopicId,
    identity: record::Producer,
    /// The next for each partition.
    sequences: Vec<i32>,
    unacknowledged: VecDeque<(i32, BatchHeader)>,
    /// A request without its batches.
    outline: BytesMut,
}

impl Producer {
    pub(super) fn connect(topic: &Topic) -> Result<Self> {
        let mut link = Link::connect(topic.broker.address)?;
        let identity = identify(&mut link)?;
        Ok(Self {
            link,
            topic: topic.id,
            identity,
            sequences: vec![0; topic.partitions as usize],
            unacknowledged: VecDeque::new(),
            outline: BytesMut::new(),
        })
    }

    pub(super) fn has_room(&self) -> bool {
        self.link.in_flight() < MAX_IN_FLIGHT && self.link.output.is_empty()
    }

    /// Sends one request, with the batch for each of `partitions`.
    pub(super) fn send(
        &mut self,
        template @ Template(batch): &Template,
        partitions: impl Iterator<Item = i32> + Clone,
    ) -> Result<()> {
        let records = Records::External(batch.header().size);
        let place = |index| RequestPartition::default().index(index).records(records.clone());
        let request = request(self.topic, partitions.clone().map(place));
        self.outline.clear();
        let holes = self.link.encode(&mut self.outline, &request)?;

        let mut header = template.header_of(self.identity)?;
        let mut copied = 0;
        for (partition, hole) in partitions.zip(holes) {
            header.base_sequence = self.sequences[partition as usize];
            self.sequences[partition as usize] += header.record_count;
            header.seal(batch.body());
            for part in [&self.outline[copied..hole.position], &header.to_bytes(), batch.body()] {
                self.link.output.extend_from_slice(part);
            }
            copied = hole.position;
            self.unacknowledged.push_back((partition, header));
        }
        self.link.output.extend_from_slice(&self.outline[copied..]);
        self.link.flush()
    }

    /// Enters the acknowledgements that have arrived.
    pub(super) fn on_event(&mut self, written: &mut Ledger) -> Result<()> {
        self.link.flush()?;
        while let Some(response) = self.link.receive::<ProduceResponse>()? {
            for answer in response.responses.iter().flat_map(|topic| &topic.partition_responses) {
                check(answer.error_code, "Produce")?;
                // Kafka does not keep the order of a request's partitions.
                let oldest = self.unacknowledged.iter().position(|sent| sent.0 == answer.index);
                let sent = oldest.and_then(|at| self.unacknowledged.remove(at));
                let (partition, mut header) = sent.context("an answer to nothing that was sent")?;
                header.base_offset = answer.base_offset;
                written.add(partition, &header);
            }
        }
        Ok(())
    }
}

/// Gets a new producer id.
pub(super) fn identify(link: &mut Link) -> Result<record::Producer> {
    retry("a producer id", || {
        let response = link.call(&InitProducerIdRequest::default())?;
        check(response.error_code, "InitProducerId")?;
        Ok(record::Producer { id: response.producer_id, epoch: response.producer_epoch })
    })
}

pub(super) fn request(
    topic: TopicId,
    partitions: impl Iterator<Item = RequestPartition>,
) -> ProduceRequest {
    let topic = RequestTopic::default().topic_id(topic).partition_data(partitions);
    ProduceRequest::default().acks(ACKS_ALL).timeout_ms(TIMEOUT_MS).topic_data([topic])
}
