//! The requests that operators and other brokers send.

use kafka_proto::messages::add_partitions_to_txn::RequestTransaction;
use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::messages::describe_producers::ProducerState;
use kafka_proto::messages::{
    DescribeProducersRequest, ListTransactionsRequest, WriteTxnMarkersRequest, describe_producers,
    write_txn_markers,
};
use kafka_proto::record::Outcome::Commit;

use super::*;

pub(crate) async fn list(
    node: &Node,
    request: ListTransactionsRequest,
) -> Result<Vec<String>, ErrorCode> {
    let answer = node.client.call(&request).await.unwrap();
    answer.error_code.into_result()?;
    Ok(answer.transaction_states.into_iter().map(|entry| entry.transactional_id.into()).collect())
}

async fn producers(node: &Node, topic: &str, index: i32) -> Result<Vec<ProducerState>, ErrorCode> {
    let topic = describe_producers::RequestTopic::default().name(topic).partition_indexes([index]);
    let answer = node.client.call(&DescribeProducersRequest::default().topics([topic])).await;
    let entry = answer.unwrap().topics.remove(0).partitions.remove(0);
    entry.error_code.into_result().map(|()| entry.active_producers)
}

pub(crate) async fn abort(
    node: &Node,
    topic: &str,
    producer: Producer,
    coordinator_epoch: i32,
) -> ErrorCode {
    let marker = write_txn_markers::RequestMarker::default()
        .producer_id(producer.id)
        .producer_epoch(producer.epoch)
        .coordinator_epoch(coordinator_epoch)
        .topics([write_txn_markers::RequestTopic::default().name(topic).partition_indexes([0])]);
    let answer = node.client.call(&WriteTxnMarkersRequest::default().markers([marker])).await;
    answer.unwrap().markers[0].topics[0].partitions[0].error_code
}

#[tokio::test]
async fn the_broker_announces_the_newer_protocol() {
    let node = setup().start().await;
    let features = &node.client.api_versions().finalized_features;
    let feature = features.iter().find(|feature| feature.name == "transaction.version");
    assert_eq!(feature.map(|feature| feature.max_version_level), Some(2));
    assert!(node.client.api_versions().finalized_features_epoch >= 0);
}

#[tokio::test]
async fn a_transaction_is_described_as_it_goes_until_its_id_expires() {
    let node = start(setup().set("transactional.id.expiration.ms", "1000")).await;
    let mut client = Client::started(&node, "a", OLD).await;
    assert_eq!(client.describe().await.transaction_state, "Empty");

    client.write(1, "a").await.unwrap();
    node.setup.clock.advance(Duration::from_secs(2));
    client.write(0, "a").await.unwrap();
    let expected = describe_transactions::ResponseTransaction::default()
        .transactional_id("a")
        .transaction_state("Ongoing")
        .transaction_timeout_ms(60_000)
        .transaction_start_time_ms(NOW)
        .producer_id(client.producer.id)
        .topics([TopicPartitions::default().topic("t").partitions([0, 1])]);
    assert_eq!(client.describe().await, expected);

    client.end(Commit).await.unwrap();
    let done = expected.transaction_state("CompleteCommit").topics(Vec::<TopicPartitions>::new());
    assert_eq!(client.describe().await, done);
    node.setup.clock.advance(Duration::from_secs(1));
    assert_eq!(client.describe().await.error_code, ErrorCode::TRANSACTIONAL_ID_NOT_FOUND);
    assert_eq!(client.add(0).await, Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING));
}

#[tokio::test]
async fn transactions_are_listed_by_state_producer_age_and_name() {
    let node = start(Setup::new().set("transaction.state.log.num.partitions", "3")).await;
    let all = ListTransactionsRequest::default;
    assert_eq!(list(&node, all()).await, Ok(Vec::new()));
    assert!(node.broker.topic("__transaction_state").is_none());

    let idle = Client::started(&node, "idle", OLD).await;
    for id in ["pay-1", "pay-2"] {
        Client::started(&node, id, OLD).await.add(0).await.unwrap();
        node.setup.clock.advance(Duration::from_secs(10));
    }
    let node = node.stop().await.start().await;
    let open = || all().state_filters(["Ongoing", "Nonsense"]);
    assert_eq!(list(&node, all()).await.unwrap(), ["idle", "pay-1", "pay-2"]);
    assert_eq!(list(&node, open()).await.unwrap(), ["pay-1", "pay-2"]);
    assert_eq!(list(&node, open().duration_filter(10_000)).await.unwrap(), ["pay-1"]);
    assert_eq!(list(&node, all().producer_id_filters([idle.producer.id])).await.unwrap(), ["idle"]);
    assert_eq!(list(&node, all().transactional_id_pattern("id|.*2")).await.unwrap(), ["pay-2"]);
    let unbalanced = all().transactional_id_pattern("a)(b");
    assert_eq!(list(&node, unbalanced).await, Err(ErrorCode::INVALID_REGULAR_EXPRESSION));
    assert_eq!(node.client.call(&open()).await.unwrap().unknown_state_filters, ["Nonsense"]);
}

#[tokio::test]
async fn partitions_are_added_all_or_none() {
    let node = start(setup()).await;
    let client = Client::started(&node, "a", OLD).await;
    let codes = [ErrorCode::OPERATION_NOT_ATTEMPTED, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION];
    assert_eq!(client.add_in("t", &[0, 2]).await, codes);
    let internal = client.add_in("__transaction_state", &[0]).await;
    assert_eq!(internal, [ErrorCode::TOPIC_AUTHORIZATION_FAILED]);
    assert_eq!(client.describe().await.transaction_state, "Empty");
}

#[tokio::test]
async fn a_broker_can_add_partitions_or_only_ask_about_them() {
    let node = start(setup()).await;
    let producer = Client::started(&node, "a", OLD).await.producer;
    let about = |partitions: &[i32]| {
        let topic = add_partitions_to_txn::RequestTopic::default().name("t");
        let asked = RequestTransaction::default().transactional_id("a").producer_id(producer.id);
        asked.topics([topic.partitions(partitions.to_vec())])
    };
    let request = AddPartitionsToTxnRequest::default();
    let request = request.transactions([about(&[0]), about(&[0, 1]).verify_only(true)]);
    let answer = node.client.call_at(5, &request).await.unwrap();
    let results = answer.results_by_transaction.iter().map(|entry| &entry.topic_results[0]);
    let results = results.flat_map(|topic| &topic.results_by_partition);
    let codes: Vec<_> = results.map(|result| result.partition_error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::NONE, ErrorCode::TRANSACTION_ABORTABLE]);
}

#[tokio::test]
async fn an_operator_can_find_an_open_transaction_and_abort_it() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", OLD).await;
    node.produce(0, batch(&["plain"])).await.unwrap();
    client.write(0, "open").await.unwrap();
    let state = ProducerState::default().producer_id(client.producer.id).last_sequence(0);
    let state = state.last_timestamp(NOW).coordinator_epoch(-1).current_txn_start_offset(1);
    assert_eq!(producers(&node, "t", 0).await, Ok(vec![state]));
    assert_eq!(producers(&node, "t", 2).await, Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION));
    assert_eq!(producers(&node, "a/b", 0).await, Err(ErrorCode::INVALID_TOPIC_EXCEPTION));

    assert_eq!(abort(&node, "t", client.producer, 7).await, ErrorCode::NONE);
    assert_eq!(read_committed(&node, 0).await, ["plain"]);
    let stale = abort(&node, "t", client.producer, 6).await;
    assert_eq!(stale, ErrorCode::TRANSACTION_COORDINATOR_FENCED);
    assert_eq!(abort(&node, "u", client.producer, 7).await, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    assert_eq!(abort(&node, "t", Producer::NONE, 7).await, ErrorCode::INVALID_REQUEST);

    // The operator's coordinator epoch must not shut the real coordinator out.
    client.write(0, "more").await.unwrap();
    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(&node, 0).await, ["plain", "more"]);
}

#[tokio::test]
async fn what_is_named_twice_is_described_once() {
    let node = start(setup()).await;
    Client::started(&node, "a", OLD).await.write(0, "a").await.unwrap();
    let request = DescribeTransactionsRequest::default().transactional_ids(["a", "b", "a"]);
    let states = node.client.call(&request).await.unwrap().transaction_states;
    let ids = Vec::from_iter(states.iter().map(|entry| entry.transactional_id.as_str()));

    let topic = describe_producers::RequestTopic::default().name("t").partition_indexes([0, 1, 0]);
    let request = DescribeProducersRequest::default().topics([topic.clone(), topic]);
    let topics = node.client.call(&request).await.unwrap().topics;
    let entries = topics.iter().flat_map(|topic| &topic.partitions);
    let indexes = Vec::from_iter(entries.map(|entry| entry.partition_index));
    assert_eq!((ids, indexes), (vec!["a", "b"], vec![0, 1]));
}
