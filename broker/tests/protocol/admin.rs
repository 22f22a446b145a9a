use std::sync::atomic::{AtomicU32, Ordering};

use kafka_proto::ErrorCode;
use kafka_proto::messages::list_offsets::EARLIEST;
use kafka_proto::messages::{
    DeleteRecordsRequest, DeleteTopicsRequest, DescribeClusterRequest, DescribeLogDirsRequest,
    DescribeTopicPartitionsRequest, OffsetForLeaderEpochRequest, delete_records, delete_topics,
    offset_for_leader_epoch,
};
use platform::{Op, SimFileSystem, Verdict};

use crate::support::*;

async fn delete(node: &Node, name: &str) -> ErrorCode {
    let request =
        DeleteTopicsRequest::default().topics([delete_topics::RequestTopic::default().name(name)]);
    node.client.call(&request).await.unwrap().responses[0].error_code
}

pub(crate) async fn delete_before(node: &Node, offset: i64) -> Result<i64, ErrorCode> {
    let asked = delete_records::RequestPartition::default().offset(offset);
    let topic = delete_records::RequestTopic::default().name("t").partitions([asked]);
    let response = node
        .client
        .call(&DeleteRecordsRequest::default().timeout_ms(PATIENCE_MS).topics([topic]))
        .await
        .unwrap();
    let entry = &response.topics[0].partitions[0];
    entry.error_code.into_result().map(|()| entry.low_watermark)
}

#[tokio::test]
async fn a_deleted_topic_ends_waiting_fetches_and_frees_its_name() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["old"])).await.unwrap();
    let consumer = node.connect().await;
    let mut waiting =
        consumer.send(BY_NAME, &fetch_request([(0, 1)]).max_wait_ms(600_000)).await.unwrap();
    assert_waits(&mut waiting).await;

    assert_eq!(delete(&node, "t").await, ErrorCode::NONE);
    assert_eq!(
        fetched(waiting.await.unwrap())[0].error_code,
        ErrorCode::UNKNOWN_TOPIC_OR_PARTITION
    );
    assert_eq!(delete(&node, "t").await, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION);
    node.create("t", 1, &[]).await;
    assert_eq!(node.produce(0, batch(&["new"])).await, Ok(0));
    let node = node.crash(SimFileSystem::power_cut).await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["new"]);
}

#[tokio::test]
async fn a_crash_at_any_step_of_a_deletion_leaves_the_whole_topic_or_none() {
    let mut outcomes = Vec::new();
    for step in 0.. {
        let node = Node::with_topic(&[]).await;
        for partition in [0, 1] {
            node.produce(partition, batch(&["record"])).await.unwrap();
        }
        let steps = AtomicU32::new(0);
        node.setup.fs.intercept(move |op, _| {
            match op != Op::Read && steps.fetch_add(1, Ordering::SeqCst) == step {
                true => Verdict::Crash,
                false => Verdict::Proceed,
            }
        });
        let acknowledged = delete(&node, "t").await == ErrorCode::NONE;
        let finished = !node.setup.fs.has_crashed();

        let node = node.crash(SimFileSystem::power_cut).await.start().await;
        let left = [node.fetch(0, 0).await.ok(), node.fetch(1, 0).await.ok()];
        let whole = Some(vec!["record".to_owned()]);
        assert!(
            left == [None, None] || (!acknowledged && left == [whole.clone(), whole]),
            "step {step}"
        );
        outcomes.push(left[0].is_some());
        if finished {
            break;
        }
    }
    assert!(outcomes.contains(&true) && outcomes.len() > 5, "{outcomes:?}");
}

#[tokio::test]
async fn deletion_can_be_switched_off_and_spares_internal_topics() {
    let node = Setup::new().set("delete.topic.enable", "false").start().await;
    node.create("t", 1, &[]).await;
    assert_eq!(delete(&node, "t").await, ErrorCode::TOPIC_DELETION_DISABLED);
    let node = Setup::new().start().await;
    node.create("__amphour_positions", 1, &[]).await;
    assert_eq!(delete(&node, "__amphour_positions").await, ErrorCode::INVALID_REQUEST);
}

#[tokio::test]
async fn deleted_records_stay_deleted() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["0", "1", "2"])).await.unwrap();
    assert_eq!(delete_before(&node, 4).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    assert_eq!(delete_before(&node, 2).await, Ok(2));
    assert_eq!(delete_before(&node, 1).await, Ok(2));
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.list_offset(EARLIEST).await, Ok((2, -1)));
    assert_eq!(node.fetch(0, 1).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    assert_eq!(delete_before(&node, -1).await, Ok(3));

    let compacted = Node::with_topic(&[("cleanup.policy", "compact")]).await;
    assert_eq!(delete_before(&compacted, 0).await, Err(ErrorCode::POLICY_VIOLATION));
}

#[tokio::test]
async fn pages_of_partitions_add_up_to_all_of_them() {
    let node = Setup::new().start().await;
    for (name, partitions) in [("c", 1), ("a", 4), ("b", 2)] {
        node.create(name, partitions, &[]).await;
    }
    let mut request = DescribeTopicPartitionsRequest::default().response_partition_limit(3);
    let mut pages = Vec::new();
    while pages.is_empty() || request.cursor.is_some() {
        let response = node.client.call(&request).await.unwrap();
        let listed = response.topics.iter().flat_map(|topic| {
            topic
                .partitions
                .iter()
                .map(|p| format!("{}{}", topic.name.as_ref().unwrap(), p.partition_index))
        });
        pages.push(listed.collect::<String>());
        request.cursor = response.next_cursor;
    }
    assert_eq!(pages, ["a0a1a2", "a3b0b1", "c0"]);
}

#[tokio::test]
async fn the_cluster_and_its_directory_are_described() {
    let node = Node::with_topic(&[]).await;
    let stored = batch(&["sized"]);
    node.produce(1, stored.clone()).await.unwrap();
    let cluster = node.client.call(&DescribeClusterRequest::default()).await.unwrap();
    assert_eq!(
        (&*cluster.cluster_id, cluster.brokers[0].port),
        (node.broker.cluster_id(), node.address.port().into())
    );
    let dir = node.client.call(&DescribeLogDirsRequest::default()).await.unwrap().results.remove(0);
    let sizes: Vec<_> =
        dir.topics.iter().flat_map(|t| &t.partitions).map(|p| p.partition_size).collect();
    assert_eq!((&*dir.log_dir, sizes), ("/data", vec![0, stored.len() as i64]));
}

#[tokio::test]
async fn the_current_epoch_ends_at_the_log_end() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["0", "1"])).await.unwrap();
    for (partition, epoch, expected) in
        [(0, 0, (0, 2)), (1, 0, (0, 0)), (0, 1, (-1, -1)), (0, -1, (-1, -1))]
    {
        let asked = offset_for_leader_epoch::RequestPartition::default()
            .partition(partition)
            .leader_epoch(epoch);
        let topic = offset_for_leader_epoch::RequestTopic::default().topic("t").partitions([asked]);
        let response = node
            .client
            .call(&OffsetForLeaderEpochRequest::default().topics([topic]))
            .await
            .unwrap();
        let entry = &response.topics[0].partitions[0];
        assert_eq!((entry.leader_epoch, entry.end_offset), expected);
    }
}
