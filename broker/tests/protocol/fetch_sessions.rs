use std::pin::pin;

use kafka_proto::ErrorCode;
use kafka_proto::messages::fetch::ForgottenTopic;
use kafka_proto::messages::{
    DeleteRecordsRequest, DeleteTopicsRequest, FetchRequest, delete_records,
};

use crate::support::*;

/// The session's id, and each partition in the answer with its values.
async fn turn(node: &Node, request: FetchRequest) -> Result<(i32, Vec<String>), ErrorCode> {
    let response = node.client.call_at(BY_NAME, &request).await.unwrap();
    let (id, code) = (response.session_id, response.error_code);
    let entries = fetched(response)
        .into_iter()
        .map(|e| format!("{}:{}", e.partition_index, values(&e).concat()));
    code.into_result().map(|()| (id, entries.collect()))
}

fn changes<const N: usize>(id: i32, epoch: i32, from: [(i32, i64); N]) -> FetchRequest {
    fetch_request(from).session_id(id).session_epoch(epoch)
}

#[tokio::test]
async fn a_session_is_told_only_what_has_changed() {
    let node = Node::with_topic(&[]).await;
    let (id, first) = turn(&node, changes(0, 0, [(0, 0), (1, 0)])).await.unwrap();
    assert!(id != 0 && first == ["0:", "1:"]);
    assert_eq!(turn(&node, changes(id, 1, [])).await, Ok((id, vec![])));

    node.produce(1, batch(&["a"])).await.unwrap();
    assert_eq!(turn(&node, changes(id, 2, [])).await.unwrap().1, ["1:a"]);
    assert_eq!(turn(&node, changes(id, 3, [(1, 1)])).await.unwrap().1, [""; 0]);

    node.produce(0, batch(&["unwanted"])).await.unwrap();
    let forget = ForgottenTopic::default().topic("t").partitions([0]);
    assert_eq!(
        turn(&node, changes(id, 4, []).forgotten_topics_data([forget])).await.unwrap().1,
        [""; 0]
    );
    assert_eq!(turn(&node, changes(id, 5, [(0, 0)])).await.unwrap().1, ["0:unwanted"]);
}

#[tokio::test]
async fn partitions_take_turns_when_a_reply_holds_only_one() {
    let node = Node::with_topic(&[]).await;
    for partition in [0, 1] {
        node.produce(partition, batch(&["a"])).await.unwrap();
    }
    let (id, first) = turn(&node, changes(0, 0, [(0, 0), (1, 0)]).max_bytes(1)).await.unwrap();
    assert_eq!(first, ["0:a", "1:"]);
    assert_eq!(turn(&node, changes(id, 1, []).max_bytes(1)).await.unwrap().1, ["1:a"]);
    assert_eq!(turn(&node, changes(id, 2, []).max_bytes(1)).await.unwrap().1, ["0:a"]);
}

#[tokio::test]
async fn a_wrong_id_or_epoch_is_refused_and_a_closed_session_is_gone() {
    let node = Node::with_topic(&[]).await;
    let (id, _) = turn(&node, changes(0, 0, [(0, 0)])).await.unwrap();
    assert_eq!(turn(&node, changes(!id, 1, [])).await, Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
    assert_eq!(turn(&node, changes(id, 2, [])).await, Err(ErrorCode::INVALID_FETCH_SESSION_EPOCH));
    assert_eq!(turn(&node, changes(id, -1, [])).await, Ok((0, vec![])));
    assert_eq!(turn(&node, changes(id, 1, [])).await, Err(ErrorCode::FETCH_SESSION_ID_NOT_FOUND));
}

#[tokio::test]
async fn a_commit_wakes_a_session_whichever_turn_it_comes_in() {
    let node = Setup::new().start().await;
    node.create("t", 3, &[]).await;
    let (id, _) = turn(&node, changes(0, 0, [(0, 0), (1, 0)])).await.unwrap();
    let producer = node.connect().await;
    // The last one takes the place of a partition that the session has forgotten.
    let forget = ForgottenTopic::default().topic("t").partitions([0]);
    let turns = [
        (changes(id, 1, []), 1),
        (changes(id, 2, [(1, 1)]), 0),
        (changes(id, 3, []).forgotten_topics_data([forget]), 1),
        (changes(id, 4, [(1, 2), (2, 0)]), 2),
    ];
    for (request, partition) in turns {
        let mut waiting = pin!(turn(&node, request.max_wait_ms(i32::MAX)));
        assert_waits(&mut waiting).await;
        producer.call_at(BY_NAME, &produce_request([(partition, batch(&["a"]))])).await.unwrap();
        assert_eq!(waiting.await.unwrap().1, [format!("{partition}:a")]);
    }
}

#[tokio::test]
async fn a_session_learns_of_a_topic_that_comes_or_goes_and_of_deleted_records() {
    let node = Setup::new().start().await;
    let ask = async |request| fetched(node.client.call_at(BY_NAME, &request).await.unwrap());
    let (id, _) = turn(&node, changes(0, 0, [(0, 1)])).await.unwrap();
    let unknown = ErrorCode::UNKNOWN_TOPIC_OR_PARTITION;
    assert_eq!(ask(changes(id, 1, [])).await[0].error_code, unknown);

    node.create("t", 1, &[]).await;
    node.produce(0, batch(&["a"])).await.unwrap();
    assert_eq!(ask(changes(id, 2, [])).await[0].high_watermark, 1);
    assert_eq!(ask(changes(id, 3, [])).await, []);

    let partition = delete_records::RequestPartition::default().offset(1);
    let topic = delete_records::RequestTopic::default().name("t").partitions([partition]);
    node.client.call(&DeleteRecordsRequest::default().topics([topic])).await.unwrap();
    assert_eq!(ask(changes(id, 4, [])).await[0].log_start_offset, 1);

    let deletion = DeleteTopicsRequest::default().topic_names(["t"]);
    node.client.call_at(5, &deletion).await.unwrap();
    assert_eq!(ask(changes(id, 5, [])).await[0].error_code, unknown);
}

#[tokio::test]
async fn a_partition_that_is_named_twice_is_answered_once_as_it_was_last_asked() {
    let node = Node::with_topic(&[]).await;
    for value in ["a", "b"] {
        node.produce(0, batch(&[value])).await.unwrap();
    }
    for epoch in [-1, 0] {
        assert_eq!(turn(&node, changes(0, epoch, [(0, 0), (0, 1)])).await.unwrap().1, ["0:b"]);
    }
}
