//! An epoch that shuts earlier producers out of partitions, for batches outside any transaction.
//!
//! A partition refuses an epoch once it has seen a later one of the same producer id. A
//! transactional id hands out such epochs, and the marker of an empty transaction shows one to a
//! partition before any record does.

use kafka_proto::ErrorCode;
use kafka_proto::messages::add_partitions_to_txn::{AddPartitionsToTxnRequest, RequestTopic};
use kafka_proto::messages::{EndTxnRequest, InitProducerIdRequest};
use kafka_proto::record::Producer;
use tokio::sync::Mutex;

use crate::{Client, Error, Result, Target, TopicPartition};

/// Later versions of AddPartitionsToTxn are for brokers, and those of EndTxn use the epoch up.
const LAST_VERSION: i16 = 3;
const TRANSACTION_TIMEOUT_MS: i32 = 60_000;

/// The latest epoch of a transactional id, until someone takes the next. Its calls retry.
#[derive(Debug)]
pub struct Epoch {
    client: Client,
    id: String,
    producer: Producer,
    /// An id has one transaction at a time.
    turn: Mutex<()>,
}

impl Epoch {
    /// Takes the next epoch of `transactional_id`. It is 0, with a new producer id, if the cluster
    /// does not know the id or has forgotten it.
    pub async fn take(client: &Client, transactional_id: &str) -> Result<Self> {
        let request = InitProducerIdRequest::default()
            .transactional_id(transactional_id)
            .transaction_timeout_ms(TRANSACTION_TIMEOUT_MS);
        let granted = client.ask(Target::Transactions(transactional_id), &request, |answer| {
            let subject = || format!("cannot take the transactional id {transactional_id}");
            Error::check(answer.error_code, None, subject)?;
            Ok(Producer { id: answer.producer_id, epoch: answer.producer_epoch })
        });
        let (producer, id) = (granted.await?, transactional_id.to_owned());
        Ok(Self { client: client.clone(), id, producer, turn: Mutex::default() })
    }

    /// What to stamp batches with. Each partition expects sequence 0 first.
    pub fn producer(&self) -> Producer {
        self.producer
    }

    /// Waits until each of these partitions has committed a marker with this epoch, and so refuses
    /// earlier ones. It does that until `producer.id.expiration.ms` after the id's last write there.
    pub async fn mark(&self, partitions: &[TopicPartition]) -> Result<()> {
        let _turn = self.turn.lock().await;
        self.begin(partitions).await?;
        self.commit().await?;
        // The first answer comes before the markers are written. A repeat is put off until they are.
        self.commit().await
    }

    /// Puts off `transactional.id.expiration.ms`, and writes to no partition.
    pub async fn renew(&self) -> Result<()> {
        self.mark(&[]).await
    }

    async fn begin(&self, partitions: &[TopicPartition]) -> Result<()> {
        let topics = TopicPartition::by_topic(partitions).into_iter();
        let request = AddPartitionsToTxnRequest::default()
            .v3_and_below_transactional_id(&self.id)
            .v3_and_below_producer_id(self.producer.id)
            .v3_and_below_producer_epoch(self.producer.epoch)
            .v3_and_below_topics(
                topics.map(|(name, all)| RequestTopic::default().name(name).partitions(all)),
            );
        let target = Target::Transactions(&self.id);
        let added = self.client.ask_up_to(LAST_VERSION, target, &request, |answer| {
            for topic in answer.results_by_topic_v3_and_below {
                let codes = topic.results_by_partition.iter().map(|it| it.partition_error_code);
                // That code only says that another partition has the reason.
                for code in codes.filter(|&code| code != ErrorCode::OPERATION_NOT_ATTEMPTED) {
                    let subject = || format!("cannot fence {} as {}", topic.name, self.id);
                    Error::check(code, None, subject)?;
                }
            }
            Ok(())
        });
        added.await
    }

    async fn commit(&self) -> Result<()> {
        let request = EndTxnRequest::default()
            .transactional_id(&self.id)
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch)
            .committed(true);
        let target = Target::Transactions(&self.id);
        let ended = self.client.ask_up_to(LAST_VERSION, target, &request, |answer| {
            let subject = || format!("cannot confirm the epoch of {}", self.id);
            Error::check(answer.error_code, None, subject)
        });
        ended.await
    }
}
