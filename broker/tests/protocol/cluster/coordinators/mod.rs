//! Groups and transactions, whose coordinators move with the leaders of their topics.

mod groups;
mod transactions;

use broker::NewTopic;
use kafka_client::Connection;
use kafka_proto::ErrorCode;
use kafka_proto::messages::FindCoordinatorRequest;

use super::rig::Cluster;
use crate::groups::OFFSETS;
use crate::support::*;

const STATE: &str = "__transaction_state";
/// For tests that wait for a commit to fail.
const IMPATIENT: (&str, &str) = ("offsets.commit.timeout.ms", "1500");

/// Three nodes that leave the internal topics where a test puts them.
async fn three(settings: &[(&'static str, &'static str)]) -> Cluster {
    let factors = ["offsets.topic.replication.factor", "transaction.state.log.replication.factor"];
    Cluster::of_three(&[&factors.map(|name| (name, "1"))[..], settings].concat()).await
}

/// Node 2 coordinates everything. Node 3 leads partition 0 of `t`, and node 1 partition 1.
async fn start(settings: &[(&'static str, &'static str)]) -> Cluster {
    let cluster = three(settings).await;
    place(&cluster, "t", &[&[3, 1, 2], &[1, 3, 2]]).await;
    place(&cluster, OFFSETS, &[&[2, 1, 3]]).await;
    place(&cluster, STATE, &[&[2, 3, 1]]).await;
    cluster
}

async fn place(cluster: &Cluster, topic: &str, replicas: &[&[i32]]) {
    let mut new = NewTopic::new(topic);
    new.replicas = replicas.iter().map(|nodes| nodes.to_vec()).collect();
    cluster.node(1).broker.create_topic(new).await.unwrap();
    for (nodes, index) in replicas.iter().zip(0..) {
        assert_eq!(cluster.leader_of(topic, index).await, nodes[0]);
    }
}

/// Moves partition 0 of a topic to nodes 1 and 3, and waits until one of them leads.
async fn move_off_node_2(cluster: &Cluster, topic: &str) -> i32 {
    cluster.reassign(topic, &[1, 3]).await;
    cluster.await_in_sync(topic, 0, &[1, 3]).await;
    cluster.leader_of(topic, 0).await
}

/// The id and the port of the coordinator of a key.
async fn find(client: &Connection, key_type: i8, key: &str) -> Result<(i32, u16), ErrorCode> {
    let request = FindCoordinatorRequest::default().key_type(key_type).coordinator_keys([key]);
    let found = client.call(&request).await.unwrap().coordinators.remove(0);
    found.error_code.into_result().map(|()| (found.node_id, found.port as u16))
}

/// Asks again after the codes that a client would, and gives the first other answer.
async fn retried<T>(mut ask: impl AsyncFnMut() -> Result<T, ErrorCode>) -> Result<T, ErrorCode> {
    let passing = [
        ErrorCode::COORDINATOR_LOAD_IN_PROGRESS,
        ErrorCode::COORDINATOR_NOT_AVAILABLE,
        ErrorCode::NOT_COORDINATOR,
        ErrorCode::CONCURRENT_TRANSACTIONS,
        ErrorCode::NOT_ENOUGH_REPLICAS,
    ];
    let mut answer = None;
    eventually(async || {
        !answer.insert(ask().await).as_ref().is_err_and(|code| passing.contains(code))
    })
    .await;
    answer.unwrap()
}
