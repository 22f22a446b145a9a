//! Transactions, and a client that takes them one request at a time.

pub(crate) mod admin;
mod crashes;
mod fencing;
pub(crate) mod offsets;
mod reading;
mod recovery;

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use bytes::Bytes;
use kafka_client::Connection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::common::READ_COMMITTED;
use kafka_proto::messages::{
    AddPartitionsToTxnRequest, DescribeTransactionsRequest, EndTxnRequest, FetchRequest,
    InitProducerIdRequest, ProduceRequest, add_partitions_to_txn, describe_transactions, fetch,
};
use kafka_proto::record::{Batches, Outcome, Producer};
use platform::{Op, Stall};

use crate::support::*;

pub(crate) const TIMEOUT: Duration = Duration::from_secs(60);
const STATE_LOG: &str = "__transaction_state-0";

/// The versions of Produce and of EndTxn that a client sends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Dialect {
    produce: i16,
    end: i16,
}

/// It adds partitions itself, and keeps its epoch.
pub(crate) const OLD: Dialect = Dialect { produce: 9, end: 3 };
/// KIP-890.
pub(crate) const NEW: Dialect = Dialect { produce: 12, end: 5 };

#[derive(Clone)]
pub(crate) struct Client {
    pub(crate) connection: Connection,
    id: String,
    pub(crate) dialect: Dialect,
    pub(crate) producer: Producer,
    pub(crate) sequences: HashMap<i32, i32>,
}

impl Client {
    pub(crate) async fn new(node: &Node, id: &str, dialect: Dialect) -> Self {
        let (connection, id) = (node.connect().await, id.to_owned());
        Self { connection, id, dialect, producer: Producer::NONE, sequences: HashMap::new() }
    }

    pub(crate) async fn started(node: &Node, id: &str, dialect: Dialect) -> Self {
        let mut client = Self::new(node, id, dialect).await;
        client.init().await.unwrap();
        client
    }

    pub(crate) fn init_request(&self) -> InitProducerIdRequest {
        InitProducerIdRequest::default()
            .transactional_id(&self.id)
            .transaction_timeout_ms(TIMEOUT.as_millis() as i32)
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch)
    }

    pub(crate) async fn init(&mut self) -> Result<(), ErrorCode> {
        self.init_by(&self.init_request()).await
    }

    pub(crate) async fn init_by(
        &mut self,
        request: &InitProducerIdRequest,
    ) -> Result<(), ErrorCode> {
        let answer = self.connection.call(request).await.unwrap();
        answer.error_code.into_result()?;
        self.adopt(Producer { id: answer.producer_id, epoch: answer.producer_epoch });
        Ok(())
    }

    fn adopt(&mut self, producer: Producer) {
        self.producer = producer;
        self.sequences.clear();
    }

    fn add_request(&self, topic: &str, partitions: &[i32]) -> AddPartitionsToTxnRequest {
        let topic = add_partitions_to_txn::RequestTopic::default().name(topic);
        AddPartitionsToTxnRequest::default()
            .v3_and_below_transactional_id(&self.id)
            .v3_and_below_producer_id(self.producer.id)
            .v3_and_below_producer_epoch(self.producer.epoch)
            .v3_and_below_topics([topic.partitions(partitions.to_vec())])
    }

    async fn add_in(&self, topic: &str, partitions: &[i32]) -> Vec<ErrorCode> {
        let answer = self.connection.call_at(3, &self.add_request(topic, partitions)).await;
        let results = &answer.unwrap().results_by_topic_v3_and_below[0].results_by_partition;
        results.iter().map(|result| result.partition_error_code).collect()
    }

    pub(crate) async fn add(&self, partition: i32) -> Result<(), ErrorCode> {
        self.add_in("t", &[partition]).await[0].into_result()
    }

    fn batch(&self, sequence: i32, value: &str) -> Bytes {
        let mut builder = builder(&[value]);
        builder.set_producer(self.producer, sequence).set_transactional();
        builder.finish().unwrap().into_bytes()
    }

    fn produce_request(&self, partition: i32, value: &str) -> ProduceRequest {
        let sequence = self.sequences.get(&partition).copied().unwrap_or(0);
        produce_request([(partition, self.batch(sequence, value))]).transactional_id(&self.id)
    }

    /// Sends a batch, and nothing else.
    pub(crate) async fn produce(&mut self, partition: i32, value: &str) -> Result<i64, ErrorCode> {
        let request = self.produce_request(partition, value);
        let answer = self.connection.call_at(self.dialect.produce, &request).await.unwrap();
        let offset = produced(answer).remove(0)?;
        *self.sequences.entry(partition).or_default() += 1;
        Ok(offset)
    }

    /// Writes a record as part of the transaction.
    pub(crate) async fn write(&mut self, partition: i32, value: &str) -> Result<i64, ErrorCode> {
        if self.dialect == OLD {
            self.add(partition).await?;
        }
        self.produce(partition, value).await
    }

    fn end_request(&self, outcome: Outcome) -> EndTxnRequest {
        EndTxnRequest::default()
            .transactional_id(&self.id)
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch)
            .committed(outcome == Outcome::Commit)
    }

    /// Sends EndTxn, and learns nothing from the answer.
    pub(crate) async fn try_end(&self, outcome: Outcome) -> Result<Producer, ErrorCode> {
        let request = self.end_request(outcome);
        let answer = self.connection.call_at(self.dialect.end, &request).await.unwrap();
        answer.error_code.into_result()?;
        Ok(Producer { id: answer.producer_id, epoch: answer.producer_epoch })
    }

    /// Ends the transaction, and waits for its markers however slow the machine is.
    pub(crate) async fn end(&mut self, outcome: Outcome) -> Result<(), ErrorCode> {
        let next = self.try_end(outcome).await?;
        if next.is_some() {
            self.adopt(next);
        }
        self.settled().await;
        Ok(())
    }

    pub(crate) async fn describe(&self) -> describe_transactions::ResponseTransaction {
        let request = DescribeTransactionsRequest::default().transactional_ids([&self.id]);
        self.connection.call(&request).await.unwrap().transaction_states.remove(0)
    }

    pub(crate) async fn settled(&self) {
        eventually(async || !self.describe().await.transaction_state.starts_with("Prepare")).await;
    }
}

fn setup() -> Setup {
    let setup = Setup::new().set("offsets.topic.num.partitions", "1");
    setup.set("transaction.state.log.num.partitions", "1")
}

/// A node with the topic `t`, of two partitions.
async fn start(setup: Setup) -> Node {
    let node = setup.start().await;
    node.create("t", 2, &[]).await;
    node
}

pub(crate) async fn until_hit(stall: &Stall) {
    eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
}

fn committed_request(partition: i32, offset: i64) -> FetchRequest {
    fetch_request([(partition, offset)]).isolation_level(READ_COMMITTED)
}

pub(crate) async fn fetch_committed(
    node: &Node,
    partition: i32,
    offset: i64,
) -> fetch::ResponsePartition {
    let request = committed_request(partition, offset);
    let entry = fetched(node.client.call_at(BY_NAME, &request).await.unwrap()).remove(0);
    assert_eq!(entry.error_code, ErrorCode::NONE);
    entry
}

/// What a `read_committed` consumer gives its application, once nothing in the partition is open.
pub(crate) async fn read_committed(node: &Node, partition: i32) -> Vec<String> {
    eventually(async || {
        let entry = fetch_committed(node, partition, 0).await;
        entry.last_stable_offset == entry.high_watermark
    })
    .await;
    let (mut offset, mut values) = (0, Vec::new());
    loop {
        let entry = fetch_committed(node, partition, offset).await;
        if offset >= entry.last_stable_offset {
            return values;
        }
        let (mut aborted, mut skipping) = (aborted(&entry), HashSet::new());
        for batch in Batches::new(entry.records.into_bytes()).map(Result::unwrap) {
            let header = batch.header();
            let begun = aborted.extract_if(.., |(_, first)| *first <= header.last_offset());
            skipping.extend(begun.map(|(producer_id, _)| producer_id));
            if let Some(marker) = batch.marker().unwrap() {
                if marker.outcome == Outcome::Abort {
                    skipping.remove(&header.producer.id);
                }
            } else if !skipping.contains(&header.producer.id) {
                for record in batch.records(&mut Vec::new()).unwrap() {
                    values.push(String::from_utf8_lossy(record.unwrap().value.unwrap()).into());
                }
            }
            offset = header.next_offset();
        }
    }
}

/// Each aborted transaction's producer id and first offset.
fn aborted(entry: &fetch::ResponsePartition) -> Vec<(i64, i64)> {
    entry.aborted_transactions.iter().flatten().map(|a| (a.producer_id, a.first_offset)).collect()
}
