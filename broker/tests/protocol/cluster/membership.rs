//! Founding a cluster, and joining one.

use std::path::Path;
use std::time::Duration;

use broker::Broker;
use cluster::store::{Store, Swap};
use platform::FileSystem;

use super::rig::*;
use crate::support::*;

/// Runs a node alone on its disk, and leaves a record in `t`. It gives a producer id of that time.
async fn live_alone(cluster: &mut Cluster, id: i32) -> i64 {
    let setup = cluster.setup(id);
    let node = std::mem::replace(setup, Setup::new()).start().await;
    node.create("t", 1, &[("retention.ms", "123456789")]).await;
    node.produce(0, batch(&["alone"])).await.unwrap();
    let producer_id = node.broker.new_producer_id().await.unwrap();
    *setup = node.stop().await;
    producer_id
}

async fn one_member_with_a_record() -> Cluster {
    let mut cluster = Cluster::empty(&[]);
    cluster.start(1).await;
    cluster.create("t", 1, 1, &[]).await;
    cluster.produce(&["a"]).await.unwrap();
    cluster
}

async fn refusal(cluster: &mut Cluster, id: i32) -> String {
    cluster.try_start(id).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_lone_node_founds_a_cluster_with_all_that_it_had() {
    let mut cluster = Cluster::empty(&[]);
    let old_producer_id = live_alone(&mut cluster, 1).await;
    cluster.start_all(&[1, 2]).await;
    assert_eq!(cluster.produce(&["together"]).await, Ok(1));
    assert_eq!(cluster.node(1).fetch(0, 0).await.unwrap(), ["alone", "together"]);

    let newcomer = &cluster.node(2).broker;
    assert_eq!(newcomer.cluster_id(), cluster.node(1).broker.cluster_id());
    assert_eq!(newcomer.topic("t").unwrap().config().retention_ms, 123_456_789);
    assert!(newcomer.new_producer_id().await.unwrap() > old_producer_id);

    cluster.stop(1).await;
    let refusal = Broker::open(cluster.setup(1).config()).unwrap_err().to_string();
    assert!(refusal.contains("start it with --node-id and --etcd"), "{refusal}");
}

#[tokio::test]
async fn only_the_first_node_brings_topics_and_another_keeps_its_own() {
    let mut cluster = Cluster::empty(&[]);
    cluster.start(1).await;
    live_alone(&mut cluster, 2).await;
    assert!(refusal(&mut cluster, 2).await.contains("has topics of its own"));
    let node = std::mem::replace(cluster.setup(2), Setup::new()).start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["alone"]);
}

#[tokio::test]
async fn a_member_refuses_a_store_that_is_empty_or_another_cluster_s() {
    let mut cluster = one_member_with_a_record().await;
    cluster.stop(1).await;

    let own = std::mem::take(&mut cluster.store);
    assert!(refusal(&mut cluster, 1).await.contains("of which etcd has no record"));
    cluster.start(2).await;
    assert!(refusal(&mut cluster, 1).await.contains("but etcd has cluster"));
    cluster.stop(2).await;

    cluster.store = own;
    cluster.start(1).await;
    assert_eq!(cluster.produce(&["b"]).await, Ok(1));
}

#[tokio::test]
async fn a_node_whose_store_is_emptied_is_expelled_and_keeps_its_logs() {
    let cluster = one_member_with_a_record().await;
    let keys = cluster.store.entries("").into_iter().map(|entry| entry.key);
    let emptying = keys.fold(Swap::default(), |swap, key| swap.write(key, None));
    cluster.store.link().swap(emptying).await.unwrap();

    let expelled = cluster.node(1).broker.cluster().unwrap().expelled();
    assert!(tokio::time::timeout(PATIENCE, expelled).await.unwrap().contains("etcd"));
    assert_eq!(cluster.end_on(1), Some(1));
}

#[tokio::test]
async fn a_store_that_is_restored_costs_no_log_and_gives_no_producer_id_again() {
    let mut cluster = one_member_with_a_record().await;
    let backup = cluster.store.backup();

    cluster.start_all(&[2]).await;
    let given = cluster.node(2).broker.new_producer_id().await.unwrap();
    cluster.reassign("t", &[2]).await;
    eventually(async || !cluster.partition_on(1, "t", 0).unwrap().is_held_here()).await;
    cluster.crash(&[1, 2]).await;

    cluster.store = backup;
    cluster.clock.advance(Duration::from_secs(60));
    cluster.start(2).await;
    assert!(cluster.node(2).broker.new_producer_id().await.unwrap() > given);
    let fs = &cluster.node(2).setup.fs;
    let mut names = fs.list(Path::new("/data")).unwrap().into_iter().map(|entry| entry.name);
    let stray = names.find(|name| name.to_string_lossy().ends_with("-stray")).unwrap();
    let segment = Path::new("/data").join(stray).join("00000000000000000000.log");
    assert!(fs.metadata(&segment).unwrap().size > 0);
}
