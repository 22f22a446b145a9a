use kafka_proto::Message;
use kafka_proto::messages::common::TopicPartitions;
use kafka_proto::messages::consumer_protocol::Assignment;
use platform::Op;
use tokio::time::timeout;

use super::*;

/// Each group's name and lag.
async fn lags(node: &Node) -> Vec<String> {
    let groups = timeout(PATIENCE, node.broker.groups()).await.unwrap();
    groups.iter().map(|group| format!("{} {}", group.name, group.lag())).collect()
}

#[tokio::test]
async fn a_group_shows_what_its_members_hold_and_how_far_behind_it_is() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["a", "b", "c"])).await.unwrap();
    commit(&node.client, "new", 1).await.unwrap();
    commit(&node.client, "ahead", 99).await.unwrap();
    node.client.call(&joining("new")).await.unwrap();

    let member = node.client.call_at(3, &join_request("classic")).await.unwrap();
    let share = TopicPartitions::default().topic("t").partitions([1, 1, 7]);
    let mut sync = sync_request("classic", &member);
    sync.assignments[0].assignment =
        Assignment::default().assigned_partitions([share]).to_versioned_bytes(0).unwrap();
    node.client.call(&sync).await.unwrap();

    assert_eq!(lags(&node).await, ["ahead 0", "classic 0", "new 2"]);
    let new = node.broker.group("new").await.unwrap();
    let rows: Vec<_> = new.offsets.iter().map(|o| (o.partition, o.committed, o.end)).collect();
    assert_eq!(rows, [(0, Some(1), 3), (1, None, 0)]);
    assert_eq!((new.protocol, new.state, new.members[0].assigned.len()), ("consumer", "Stable", 2));
    let classic = node.broker.group("classic").await.unwrap();
    assert_eq!(classic.members[0].assigned, [("t".into(), 1)]);
    assert!(node.broker.group("none").await.is_none());
}

#[tokio::test]
async fn lag_waits_neither_for_a_commit_nor_for_the_first_load() {
    let node = Node::with_topic(&[]).await;
    node.produce(0, batch(&["a", "b", "c"])).await.unwrap();
    commit(&node.client, "g", 1).await.unwrap();
    let stall = stall(&node, Op::Sync, OFFSETS_LOG);
    let committing = node.client.send(8, &commit_request("g", &[("t", 0, 2)])).await.unwrap();
    eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
    assert_eq!(lags(&node).await, ["g 1"]);
    drop(stall);
    committing.await.unwrap();

    // No client asks about the group after the restart.
    let node = node.stop().await.start().await;
    let stall = node.setup.fs.stall(|_, _| true);
    assert_eq!(lags(&node).await, [""; 0]);
    drop(stall);
    eventually(async || lags(&node).await == ["g 1"]).await;
}
