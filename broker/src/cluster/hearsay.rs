//! Learning of new leaders from the other nodes, while the store is out of reach.
//!
//! A leader that has been replaced behind its back can commit nothing, but it would go on telling
//! clients to come to it. Hearsay only ever deposes, and no swap can be built on it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use cluster::{Member, PartitionState};
use kafka_client::Connection;
use kafka_proto::messages::{MetadataRequest, MetadataResponse};

use super::Cluster;
use crate::Broker;
use crate::partition::Known;

const INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) async fn run(broker: Arc<Broker>, cluster: Arc<Cluster>) {
    let mut connections = HashMap::new();
    for turn in 0usize.. {
        tokio::time::sleep(INTERVAL).await;
        let mut peers = cluster.nodes();
        peers.retain(|node| node.id != cluster.own.id);
        if cluster.is_in_touch() || peers.is_empty() {
            connections.clear();
            continue;
        }
        let id = peers[turn % peers.len()].id;
        let asked = tokio::time::timeout(PATIENCE, ask(&cluster, id, connections.remove(&id)));
        if let Ok(Some((connection, answer))) = asked.await {
            connections.insert(id, connection);
            believe(&broker, answer);
        }
    }
}

async fn ask(
    cluster: &Cluster,
    id: i32,
    open: Option<Connection>,
) -> Option<(Connection, MetadataResponse)> {
    let connection = match open {
        Some(connection) => connection,
        None => cluster.connect(id).await.ok()?,
    };
    let answer = connection.call(&MetadataRequest::default().topics(None)).await.ok()?;
    Some((connection, answer))
}

fn believe(broker: &Broker, answer: MetadataResponse) {
    for told in answer.topics {
        let Ok(topic) = broker.topics.by_id(told.topic_id) else { continue };
        for told in told.partitions {
            let Ok(partition) = topic.any_partition(told.partition_index) else { continue };
            let Some(Known { state, revision }) = partition.known() else { continue };
            let is_news = told.leader_epoch > state.epoch && told.leader_id >= 0;
            if is_news && told.leader_id != broker.identity.node_id {
                let unknown_run = |node| Member { node, incarnation: -1 };
                let state = PartitionState {
                    leader: Some(told.leader_id),
                    epoch: told.leader_epoch,
                    isr: told.isr_nodes.into_iter().map(unknown_run).collect(),
                    ..PartitionState::clone(&state)
                };
                partition.learn(Known { state: Arc::new(state), revision });
            }
        }
    }
}
