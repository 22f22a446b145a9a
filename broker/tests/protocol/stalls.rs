//! One partition's disk stalls, and nobody else notices.

use std::time::Duration;

use broker::Durability;
use kafka_client::Connection;
use platform::Op;

use crate::support::*;

/// With one lane every connection shares it, and with none they share the test's only thread.
async fn nodes() -> Vec<Node> {
    let mut nodes = Vec::new();
    for (lanes, durability) in [(1, Durability::Os), (1, Durability::Disk), (0, Durability::Os)] {
        let node = Setup { lanes, durability, ..Setup::new() }.start().await;
        node.create("t", 4, &[]).await;
        nodes.push(node);
    }
    nodes
}

async fn produce(client: &Connection, partition: i32, value: &str) -> i64 {
    let request = produce_request([(partition, batch(&[value]))]);
    produced(client.call_at(BY_NAME, &request).await.unwrap()).remove(0).unwrap()
}

#[tokio::test]
async fn stalled_writes_hold_up_no_other_partition_and_not_their_own_readers() {
    for node in nodes().await {
        node.produce(0, batch(&["early"])).await.unwrap();
        // More of them than a lane has threads.
        let mut stuck = Vec::new();
        for (name, partition) in ["t-0", "t-1", "t-2"].into_iter().zip(0..) {
            let (stall, producer) = (stall(&node, Op::Write, name), node.connect().await);
            let write = tokio::spawn(async move { produce(&producer, partition, "stuck").await });
            eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
            stuck.push((stall, write));
        }
        assert_eq!(node.produce(3, batch(&["free"])).await, Ok(0));
        assert_eq!(node.fetch(3, 0).await.unwrap(), ["free"]);
        assert_eq!(node.fetch(0, 0).await.unwrap(), ["early"]);
        for ((stall, write), offset) in stuck.into_iter().zip([1, 0, 0]) {
            drop(stall);
            assert_eq!(write.await.unwrap(), offset);
        }
    }
}

#[tokio::test]
async fn a_reader_that_waits_for_the_disk_holds_up_no_producer_of_its_partition() {
    for node in nodes().await {
        let old = "x".repeat(100_000);
        produce(&node.client, 0, &old).await;
        let mut node = node;
        // First the records are fresh, and after the restart they may be cold.
        for next_offset in [1, 2] {
            let (stall, reader) = (stall(&node, Op::Read, "t-0"), node.connect().await);
            let read = tokio::spawn(async move {
                fetched(reader.call_at(BY_NAME, &fetch_request([(0, 0)])).await.unwrap())
            });
            eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
            assert_eq!(produce(&node.client, 0, "live").await, next_offset);
            drop(stall);
            assert!(values(&read.await.unwrap()[0])[0] == old);
            node = node.stop().await.start().await;
        }
    }
}

#[test]
fn more_stalled_readers_than_the_pool_has_threads_hold_up_no_other_partition() {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.max_blocking_threads(20).enable_all().build().unwrap().block_on(async {
        let node = Setup::new().start().await;
        node.create("t", 2, &[]).await;
        for partition in [0, 1] {
            produce(&node.client, partition, "old").await;
        }
        let node = node.stop().await.start().await;
        let stall = stall(&node, Op::Read, "t-0");
        let mut reads = Vec::new();
        for _ in 0..40 {
            let reader = node.connect().await;
            reads.push(tokio::spawn(async move {
                let request = fetch_request([(1, 0), (0, 0)]);
                fetched(reader.call_at(BY_NAME, &request).await.unwrap())
            }));
        }
        assert_waits(&mut reads[39]).await;

        let healthy = async { (node.fetch(1, 0).await, produce(&node.client, 1, "new").await) };
        let (read, offset) = tokio::time::timeout(PATIENCE, healthy).await.unwrap();
        assert_eq!((read.unwrap(), offset), (vec!["old".to_owned()], 1));
        drop(stall);
        for read in reads {
            assert_eq!(values(&read.await.unwrap()[1]), ["old"]);
        }
    });
}
