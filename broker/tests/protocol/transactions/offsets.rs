//! A group's offsets as part of a transaction.

use kafka_proto::messages::{
    AddOffsetsToTxnRequest, OffsetFetchRequest, TxnOffsetCommitRequest, offset_fetch,
    txn_offset_commit,
};
use kafka_proto::record::Outcome::{Abort, Commit};

use super::*;

impl Client {
    /// Sends an offset in partition 0 of `t`, for a group with the name of the transactional id.
    pub(crate) async fn send_offset(&self, version: i16, offset: i64) -> Result<(), ErrorCode> {
        let partition = txn_offset_commit::RequestPartition::default().committed_offset(offset);
        let request = TxnOffsetCommitRequest::default()
            .transactional_id(&self.id)
            .group_id(&self.id)
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch)
            .topics([txn_offset_commit::RequestTopic::default().name("t").partitions([partition])]);
        let answer = self.connection.call_at(version, &request).await.unwrap();
        answer.topics[0].partitions[0].error_code.into_result()
    }

    /// Makes an offset part of the transaction.
    pub(crate) async fn write_offset(&self, offset: i64) -> Result<(), ErrorCode> {
        if self.dialect == NEW {
            return self.send_offset(5, offset).await;
        }
        self.add_offsets().await?;
        self.send_offset(3, offset).await
    }

    pub(crate) async fn add_offsets(&self) -> Result<(), ErrorCode> {
        let request = AddOffsetsToTxnRequest::default()
            .transactional_id(&self.id)
            .group_id(&self.id)
            .producer_id(self.producer.id)
            .producer_epoch(self.producer.epoch);
        self.connection.call(&request).await.unwrap().error_code.into_result()
    }
}

/// The group's offset, once no transaction could change it.
pub(crate) async fn stable_offset(node: &Node, group: &str) -> i64 {
    let topic = offset_fetch::RequestTopic::default().name("t").partition_indexes([0]);
    let request =
        OffsetFetchRequest::default().group_id(group).topics([topic]).require_stable(true);
    let mut offset = None;
    eventually(async || {
        let entry = &node.client.call_at(7, &request).await.unwrap().topics[0].partitions[0];
        offset = entry.error_code.into_result().ok().map(|()| entry.committed_offset);
        offset.is_some()
    })
    .await;
    offset.unwrap()
}

#[tokio::test]
async fn offsets_follow_their_transaction_through_a_commit_an_abort_and_a_timeout() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        for (offset, outcome) in [(1, Commit), (2, Abort)] {
            client.write_offset(offset).await.unwrap();
            client.end(outcome).await.unwrap();
            assert_eq!(stable_offset(&node, "a").await, 1);
        }
        client.write_offset(3).await.unwrap();
        node.setup.clock.advance(TIMEOUT);
        assert_eq!(stable_offset(&node, "a").await, 1);
        client.settled().await;
        assert_eq!(client.send_offset(5, 4).await, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    }
}

#[tokio::test]
async fn offsets_for_a_group_that_was_never_added_are_refused() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", OLD).await;
    client.write(0, "a").await.unwrap();
    assert_eq!(client.send_offset(3, 1).await, Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(client.send_offset(4, 1).await, Err(ErrorCode::TRANSACTION_ABORTABLE));
    client.end(Commit).await.unwrap();
    assert_eq!(stable_offset(&node, "a").await, -1);
}

#[tokio::test]
async fn the_cleaner_keeps_the_last_committed_offset_though_an_aborted_one_follows_it() {
    const DAY: Duration = Duration::from_secs(24 * 60 * 60);
    let setup = setup().set("log.initial.task.delay.ms", "0").set("log.cleaner.backoff.ms", "5");
    let node = start(setup.set("offsets.retention.minutes", "1000000")).await;
    let mut client = Client::started(&node, "a", NEW).await;
    for (offset, outcome) in [(1, Commit), (2, Commit), (3, Abort)] {
        client.write_offset(offset).await.unwrap();
        client.end(outcome).await.unwrap();
    }
    let log = node.broker.topic("__consumer_offsets").unwrap().partitions()[0].clone();
    let first_segment_bytes = async || log.read(0, 1 << 20).await.unwrap().len();
    let uncleaned = first_segment_bytes().await;

    // A write after so long starts another segment.
    node.setup.clock.advance(8 * DAY);
    let mut other = Client::started(&node, "b", NEW).await;
    other.write_offset(9).await.unwrap();
    other.end(Commit).await.unwrap();
    eventually(async || {
        node.setup.clock.advance(Duration::from_secs(1));
        first_segment_bytes().await < uncleaned
    })
    .await;

    let node = node.stop().await.start().await;
    assert_eq!((stable_offset(&node, "a").await, stable_offset(&node, "b").await), (2, 9));
}
