use kafka_proto::messages::{
    AddOffsetsToTxnRequest, EndTxnRequest, InitProducerIdRequest, TxnOffsetCommitRequest,
    txn_offset_commit,
};
use kafka_proto::record::Producer;
use platform::SimFileSystem;

use super::*;

const TIMEOUT: Duration = Duration::from_secs(60);

async fn started() -> (Node, Producer) {
    let node = Setup::new().set("transaction.state.log.num.partitions", "1").start().await;
    node.create("t", 2, &[]).await;
    commit(&node.client, "g", 10).await.unwrap();
    let request = InitProducerIdRequest::default().transactional_id("x");
    let answer =
        node.client.call(&request.transaction_timeout_ms(TIMEOUT.as_millis() as i32)).await;
    let answer = answer.unwrap();
    (node, Producer { id: answer.producer_id, epoch: answer.producer_epoch })
}

async fn add_group(node: &Node, producer: Producer) {
    let request = AddOffsetsToTxnRequest::default().transactional_id("x").group_id("g");
    let request = request.producer_id(producer.id).producer_epoch(producer.epoch);
    // The last transaction's markers may still be on their way.
    eventually(async || !node.client.call(&request).await.unwrap().error_code.is_error()).await;
}

async fn send(node: &Node, version: i16, producer: Producer, offset: i64) -> Result<(), ErrorCode> {
    let entry = txn_offset_commit::RequestPartition::default().committed_offset(offset);
    let request = TxnOffsetCommitRequest::default()
        .transactional_id("x")
        .group_id("g")
        .producer_id(producer.id)
        .producer_epoch(producer.epoch)
        .topics([txn_offset_commit::RequestTopic::default().name("t").partitions([entry])]);
    let answer = node.client.call_at(version, &request).await.unwrap();
    answer.topics[0].partitions[0].error_code.into_result()
}

async fn end(node: &Node, version: i16, producer: Producer, commits: bool) {
    let request = EndTxnRequest::default().transactional_id("x").committed(commits);
    let request = request.producer_id(producer.id).producer_epoch(producer.epoch);
    assert_eq!(node.client.call_at(version, &request).await.unwrap().error_code, ErrorCode::NONE);
}

async fn stable(node: &Node) -> Result<i64, ErrorCode> {
    offset_by(&node.client, offset_request("g").require_stable(true)).await
}

async fn once_stable(node: &Node) -> i64 {
    eventually(async || stable(node).await.is_ok()).await;
    stable(node).await.unwrap()
}

#[tokio::test]
async fn an_offset_is_unstable_until_its_transaction_ends_whatever_power_cuts_come() {
    let (mut node, producer) = started().await;
    for (version, commits, before, after) in
        [(0, false, 10, 10), (3, true, 10, 42), (4, false, 42, 42)]
    {
        add_group(&node, producer).await;
        // Each is stored, though they have no sequence numbers to tell them apart.
        for offset in [41, if commits { 42 } else { 99 }] {
            assert_eq!(send(&node, version, producer, offset).await, Ok(()));
        }
        node = node.crash(SimFileSystem::power_cut).await.start().await;
        assert_eq!(stable(&node).await, Err(ErrorCode::UNSTABLE_OFFSET_COMMIT));
        assert_eq!(offset(&node.client, "g").await, Ok(before));

        end(&node, 3, producer, commits).await;
        assert_eq!(once_stable(&node).await, after);
        node = node.crash(SimFileSystem::power_cut).await.start().await;
        assert_eq!(once_stable(&node).await, after);
    }
}

#[tokio::test]
async fn only_from_version_5_does_the_commit_add_its_group_to_the_transaction() {
    let (node, producer) = started().await;
    assert_eq!(send(&node, 3, producer, 41).await, Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(stable(&node).await, Ok(10));
    assert_eq!(send(&node, 5, producer, 42).await, Ok(()));
    end(&node, 5, producer, true).await;
    assert_eq!(once_stable(&node).await, 42);
}

#[tokio::test]
async fn a_transaction_that_times_out_takes_its_offsets_with_it_and_can_add_no_more() {
    let (node, producer) = started().await;
    add_group(&node, producer).await;
    send(&node, 3, producer, 42).await.unwrap();
    node.setup.clock.advance(2 * TIMEOUT);
    assert_eq!(once_stable(&node).await, 10);
    assert!(send(&node, 3, producer, 43).await.is_err());
    assert_eq!(stable(&node).await, Ok(10));
}
