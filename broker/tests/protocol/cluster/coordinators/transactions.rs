use std::time::Duration;

use kafka_proto::messages::ElectLeadersRequest;
use kafka_proto::record::Outcome::{self, Abort, Commit};
use platform::Op;

use super::*;
use crate::cluster::rig::some_ticks;
use crate::transactions::admin::abort;
use crate::transactions::offsets::stable_offset;
use crate::transactions::*;

/// A client that sends each request to the node that it is for, and retries as real ones do.
struct Roaming(Client);

impl Roaming {
    async fn started(cluster: &Cluster, dialect: Dialect) -> Self {
        let mut this = Self(Client::new(cluster.node(1), "a", dialect).await);
        retried(async || this.at(cluster, STATE, 0).await.init().await).await.unwrap();
        this
    }

    async fn at(&mut self, cluster: &Cluster, topic: &str, index: i32) -> &mut Client {
        self.0.connection = cluster.node(cluster.leader_of(topic, index).await).connect().await;
        &mut self.0
    }

    async fn add(&mut self, cluster: &Cluster, index: i32) -> Result<(), ErrorCode> {
        if self.0.dialect == NEW {
            return Ok(());
        }
        retried(async || self.at(cluster, STATE, 0).await.add(index).await).await
    }

    async fn write(
        &mut self,
        cluster: &Cluster,
        index: i32,
        value: &str,
    ) -> Result<i64, ErrorCode> {
        self.add(cluster, index).await?;
        retried(async || self.at(cluster, "t", index).await.produce(index, value).await).await
    }

    async fn write_offset(&mut self, cluster: &Cluster, offset: i64) {
        if self.0.dialect == OLD {
            retried(async || self.at(cluster, STATE, 0).await.add_offsets().await).await.unwrap();
        }
        let version = if self.0.dialect == OLD { 3 } else { 5 };
        let send = async || self.at(cluster, OFFSETS, 0).await.send_offset(version, offset).await;
        retried(send).await.unwrap();
    }

    async fn end(&mut self, cluster: &Cluster, outcome: Outcome) {
        retried(async || self.at(cluster, STATE, 0).await.end(outcome).await).await.unwrap();
    }
}

async fn committed(cluster: &Cluster, index: i32) -> Vec<String> {
    let leader = cluster.leader_of("t", index).await;
    let partition = cluster.partition_on(leader, "t", index).unwrap();
    eventually(async || partition.status().last_stable == partition.status().end).await;
    read_committed(cluster.node(leader), index).await
}

async fn committed_offset(cluster: &Cluster) -> i64 {
    let node = cluster.node(cluster.leader_of(OFFSETS, 0).await);
    retried(async || crate::groups::offset(&node.client, "a").await).await.unwrap();
    stable_offset(node, "a").await
}

#[tokio::test]
async fn a_transaction_spans_nodes_and_outlives_two_of_three() {
    for dialect in [OLD, NEW] {
        let mut cluster = three(&[]).await;
        place(&cluster, "t", &[&[3, 1, 2], &[2, 3, 1]]).await;
        place(&cluster, OFFSETS, &[&[1, 2, 3]]).await;
        place(&cluster, STATE, &[&[2, 1, 3]]).await;
        let mut client = Roaming::started(&cluster, dialect).await;
        for (value, offset, outcome) in [("kept", 1, Commit), ("dropped", 2, Abort)] {
            client.write(&cluster, 0, value).await.unwrap();
            client.write(&cluster, 1, value).await.unwrap();
            client.write_offset(&cluster, offset).await;
            client.end(&cluster, outcome).await;
            assert_eq!(committed_offset(&cluster).await, 1);
        }
        client.write(&cluster, 1, "before").await.unwrap();
        client.write_offset(&cluster, 3).await;

        cluster.crash(&[1, 2]).await;
        client.write(&cluster, 1, "after").await.unwrap();
        client.end(&cluster, Commit).await;
        assert_eq!(committed(&cluster, 0).await, ["kept"]);
        assert_eq!(committed(&cluster, 1).await, ["kept", "before", "after"]);
        assert_eq!(committed_offset(&cluster).await, 3);
    }
}

#[tokio::test]
async fn a_successor_finishes_a_commit_and_times_a_transaction_out_unprompted() {
    let mut cluster = start(&[]).await;
    let mut decided = Roaming::started(&cluster, NEW).await;
    decided.write(&cluster, 0, "decided").await.unwrap();
    let mut open = Client::started(cluster.node(2), "b", NEW).await;
    open.connection = cluster.node(1).connect().await;
    retried(async || open.write(1, "open").await).await.unwrap();
    cluster.set_reachable(3, false);
    decided.at(&cluster, STATE, 0).await.try_end(Commit).await.unwrap();

    cluster.crash(&[2]).await;
    cluster.set_reachable(3, true);
    assert_eq!(committed(&cluster, 0).await, ["decided"]);
    cluster.clock.advance(TIMEOUT);
    assert!(committed(&cluster, 1).await.is_empty());
}

#[tokio::test]
async fn a_marker_follows_its_partition_to_the_next_leader() {
    let mut cluster = start(&[]).await;
    let mut client = Roaming::started(&cluster, OLD).await;
    client.write(&cluster, 0, "a").await.unwrap();
    cluster.set_reachable(3, false);
    client.at(&cluster, STATE, 0).await.try_end(Commit).await.unwrap();
    cluster.crash(&[3]).await;
    assert_eq!(committed(&cluster, 0).await, ["a"]);
}

#[tokio::test]
async fn a_marker_that_went_astray_cannot_end_the_next_transaction() {
    let cluster = start(&[]).await;
    let mut client = Roaming::started(&cluster, OLD).await;
    client.write(&cluster, 0, "aborted").await.unwrap();
    let stalled = stall(cluster.node(3), Op::Write, "t-0");
    client.at(&cluster, STATE, 0).await.try_end(Abort).await.unwrap();
    until_hit(&stalled).await;
    cluster.set_reachable(3, false);
    some_ticks().await;
    cluster.set_reachable(3, true);
    drop(stalled);

    client.write(&cluster, 0, "first half").await.unwrap();
    let first_epoch = cluster.partition_on(2, STATE, 0).unwrap().placement().leader_epoch;
    let late = abort(cluster.node(3), "t", client.0.producer, first_epoch).await;
    assert_eq!(late, ErrorCode::TRANSACTION_COORDINATOR_FENCED);
    client.write(&cluster, 0, "second half").await.unwrap();
    client.end(&cluster, Commit).await;
    assert_eq!(committed(&cluster, 0).await, ["first half", "second half"]);
}

#[tokio::test]
async fn only_the_first_batch_in_a_partition_needs_the_coordinator() {
    for dialect in [OLD, NEW] {
        let cluster = start(&[]).await;
        let mut client = Roaming::started(&cluster, dialect).await;
        client.write(&cluster, 0, "a").await.unwrap();
        client.add(&cluster, 1).await.unwrap();
        cluster.set_reachable(2, false);
        assert_eq!(client.at(&cluster, "t", 0).await.produce(0, "b").await, Ok(1));
        let unvouched = client.at(&cluster, "t", 1).await.produce(1, "c").await;
        assert_eq!(unvouched, Err(ErrorCode::NOT_ENOUGH_REPLICAS));

        // The batch behind that one must not take its place.
        cluster.set_reachable(2, true);
        client.0.sequences.insert(1, 1);
        let overtaking = client.write(&cluster, 1, "d").await;
        assert_eq!(overtaking, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
        client.0.sequences.remove(&1);
        assert_eq!(client.write(&cluster, 1, "c").await, Ok(0));
    }
}

#[tokio::test]
async fn a_leader_that_returns_does_not_go_by_what_it_was_told_before() {
    let cluster = start(&[]).await;
    let mut client = Roaming::started(&cluster, OLD).await;
    client.write(&cluster, 0, "a").await.unwrap();
    cluster.cut_off(3);
    cluster.await_in_sync("t", 0, &[1, 2]).await;
    client.end(&cluster, Commit).await;

    cluster.link(3).set_cut(false);
    cluster.await_in_sync("t", 0, &[1, 2, 3]).await;
    cluster
        .node(3)
        .client
        .call(&ElectLeadersRequest::default().topic_partitions(None))
        .await
        .unwrap();
    eventually(async || cluster.leader_of("t", 0).await == 3).await;
    let late = retried(async || client.at(&cluster, "t", 0).await.produce(0, "late").await).await;
    assert_eq!(late, Err(ErrorCode::INVALID_TXN_STATE));
}

#[tokio::test]
async fn a_coordinator_that_has_not_heard_of_its_successor_neither_vouches_nor_fences() {
    let cluster = three(&[IMPATIENT]).await;
    place(&cluster, "t", &[&[2]]).await;
    place(&cluster, STATE, &[&[2, 3, 1]]).await;
    let mut client = Roaming::started(&cluster, OLD).await;
    client.add(&cluster, 0).await.unwrap();
    cluster.link(2).set_deaf(true);
    move_off_node_2(&cluster, STATE).await;
    client.end(&cluster, Abort).await;

    // Node 2 leads the partition, and asks itself.
    client.0.connection = cluster.node(2).connect().await;
    assert_eq!(client.0.produce(0, "late").await, Err(ErrorCode::NOT_ENOUGH_REPLICAS));
    retried(async || client.at(&cluster, STATE, 0).await.init().await).await.unwrap();
    client.0.connection = cluster.node(2).connect().await;
    assert_eq!(client.0.add(0).await, Err(ErrorCode::COORDINATOR_NOT_AVAILABLE));
}

#[tokio::test]
async fn a_node_that_restarts_leaves_an_open_transaction_to_its_coordinator() {
    let mut cluster = three(&[]).await;
    place(&cluster, "t", &[&[3]]).await;
    place(&cluster, STATE, &[&[2, 1]]).await;
    let mut client = Roaming::started(&cluster, NEW).await;
    client.write(&cluster, 0, "before").await.unwrap();
    cluster.stop(3).await;
    cluster.start(3).await;
    client.write(&cluster, 0, "after").await.unwrap();
    client.end(&cluster, Commit).await;
    assert_eq!(committed(&cluster, 0).await, ["before", "after"]);
}

#[tokio::test]
async fn transactions_go_on_while_the_store_is_down() {
    let cluster = start(&[]).await;
    (1..=3).for_each(|id| cluster.link(id).set_cut(true));
    let mut client = Client::new(cluster.node(2), "a", NEW).await;
    retried(async || client.init().await).await.unwrap();
    let coordinator = std::mem::replace(&mut client.connection, cluster.node(3).connect().await);
    retried(async || client.write(0, "a").await).await.unwrap();
    client.connection = coordinator;
    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(cluster.node(3), 0).await, ["a"]);
}

#[tokio::test]
async fn a_transaction_is_aborted_as_unknown_only_once_every_coordinator_has_said_so() {
    let mut cluster = three(&[]).await;
    place(&cluster, "t", &[&[3], &[3]]).await;
    place(&cluster, STATE, &[&[2]]).await;
    let mut known = Client::new(cluster.node(2), "a", NEW).await;
    let patient = known.init_request().transaction_timeout_ms(900_000);
    let mut known =
        Roaming(retried(async || known.init_by(&patient).await).await.map(|()| known).unwrap());
    known.write(&cluster, 0, "known").await.unwrap();
    let mut unknown = builder(&["unknown"]);
    // The producer has a transaction open, but not in this partition.
    unknown.set_producer(known.0.producer, 0).set_transactional();
    let held_up = cluster.partition_on(3, "t", 1).unwrap();
    held_up.appender().append(unknown.finish().unwrap()).await.unwrap();

    let pass_time = async |cluster: &Cluster| {
        cluster.clock.advance(Duration::from_secs(30));
        some_ticks().await;
    };
    cluster.stop(2).await;
    for _ in 0..2 {
        pass_time(&cluster).await;
    }
    assert_eq!(held_up.status().last_stable, 0);

    cluster.start(2).await;
    eventually(async || {
        pass_time(&cluster).await;
        held_up.status().last_stable > 0
    })
    .await;
    assert!(committed(&cluster, 1).await.is_empty());
    known.end(&cluster, Commit).await;
    assert_eq!(committed(&cluster, 0).await, ["known"]);
}
