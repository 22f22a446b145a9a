use std::io::ErrorKind;

use kafka_proto::record::BatchBuilder;
use platform::{Op, SimFileSystem, Stall, Verdict};

use super::*;

fn stall_syncs(node: &Node) -> Stall {
    node.setup.fs.stall(|op, path| op == Op::Sync && is_segment_of(OFFSETS_LOG, path))
}

#[tokio::test]
async fn members_and_offsets_outlive_a_kill_and_a_power_cut() {
    let mut node = Node::with_topic(&[]).await;
    let classic = lone_member(&node.client, "classic").await;
    let epoch = node.client.call(&joining("modern")).await.unwrap().member_epoch;
    let deaths =
        [SimFileSystem::kill, SimFileSystem::power_cut, SimFileSystem::power_cut_losing_all];
    for (how, committed) in deaths.into_iter().zip(1..) {
        commit(&node.client, "idle", committed).await.unwrap();
        node = node.crash(how).await.start().await;
        assert_eq!(offset(&node.client, "idle").await, Ok(committed));
        let beat = node.client.call(&heartbeat_request("classic", &classic)).await.unwrap();
        assert_eq!(beat.error_code, ErrorCode::NONE);
        let beat = node.client.call(&staying("modern", epoch)).await.unwrap();
        assert_eq!((beat.member_epoch, beat.assignment), (epoch, None));
    }
}

#[tokio::test]
async fn nobody_hears_of_an_offset_or_an_assignment_before_its_sync() {
    let node = Node::with_topic(&[]).await;
    let member = node.client.call_at(3, &join_request("classic")).await.unwrap();
    let (reader, leader, stall) = (node.connect().await, node.connect().await, stall_syncs(&node));
    let mut committing = node.client.send(9, &commit_request("g", &[("t", 0, 5)])).await.unwrap();
    eventually(async || stall.wait_until_hit(Duration::ZERO)).await;
    let mut reading = reader.send(7, &offset_request("g")).await.unwrap();
    let mut syncing = leader.send(5, &sync_request("classic", &member)).await.unwrap();
    tokio::join!(
        assert_waits(&mut committing),
        assert_waits(&mut reading),
        assert_waits(&mut syncing)
    );
    drop(stall);
    assert_eq!(reading.await.unwrap().topics[0].partitions[0].committed_offset, 5);
    assert_eq!(syncing.await.unwrap().assignment, "share");
}

#[tokio::test]
async fn commits_that_arrive_during_a_sync_share_the_next() {
    let node = Node::with_topic(&[]).await;
    commit(&node.client, "g", 0).await.unwrap();
    let (stall, syncs_before) = (stall_syncs(&node), node.setup.fs.count(Op::Sync));
    let (used_before, mut waiting) = (node.setup.fs.used_bytes(), Vec::new());
    for n in 0..20 {
        let (client, group) = (node.connect().await, format!("{n:20000}"));
        waiting
            .push((client.send(9, &commit_request(&group, &[("t", 0, n)])).await.unwrap(), client));
    }
    eventually(async || node.setup.fs.used_bytes() - used_before >= 20 * 20_000).await;
    drop(stall);
    for (answer, _client) in waiting {
        assert_eq!(answer.await.unwrap().topics[0].partitions[0].error_code, ErrorCode::NONE);
    }
    let syncs = node.setup.fs.count(Op::Sync) - syncs_before;
    assert!(syncs <= 3, "{syncs} syncs");
}

#[tokio::test]
async fn a_commit_that_cannot_be_stored_is_refused_and_forgotten() {
    for failing in [Op::Write, Op::Sync] {
        let node = Node::with_topic(&[]).await;
        let member = lone_member(&node.client, "classic").await;
        commit(&node.client, "g", 1).await.unwrap();
        node.setup.fs.intercept(move |op, path| {
            match op == failing && is_segment_of(OFFSETS_LOG, path) {
                true => Verdict::Fail(ErrorKind::Other),
                false => Verdict::Proceed,
            }
        });
        assert_eq!(commit(&node.client, "g", 2).await, Err(ErrorCode::NOT_COORDINATOR));

        node.setup.fs.stop_intercepting();
        // The partition tries to come back only every so often.
        node.setup.clock.advance(SESSION / 2);
        eventually(async || offset(&node.client, "g").await.is_ok()).await;
        assert_eq!(offset(&node.client, "g").await, Ok(1));
        assert_eq!(commit(&node.client, "g", 3).await, Ok(()));
        let beat = node.client.call(&heartbeat_request("classic", &member)).await.unwrap();
        assert_eq!(beat.error_code, ErrorCode::NONE);
    }
}

#[tokio::test]
async fn offsets_that_cannot_be_given_yet_are_refused_with_a_code_that_librdkafka_retries() {
    let node = Node::with_topic(&[]).await;
    commit(&node.client, "g", 1).await.unwrap();
    node.setup.fs.intercept(|op, path| match op == Op::Sync && is_segment_of(OFFSETS_LOG, path) {
        true => Verdict::Fail(ErrorKind::Other),
        false => Verdict::Proceed,
    });
    commit(&node.client, "g", 2).await.unwrap_err();
    assert_eq!(offset(&node.client, "g").await, Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
}

#[tokio::test]
async fn a_commit_larger_than_a_segment_is_stored_whole() {
    let node = Setup::new().set("offsets.topic.segment.bytes", "1048576").start().await;
    node.create("t", 200, &[]).await;
    let (group, offsets) =
        ("g".repeat(30_000), Vec::from_iter((0..200).rev().map(|i| ("t", i, 9))));
    node.client.call(&commit_request(&group, &offsets)).await.unwrap();
    let node = node.crash(SimFileSystem::power_cut).await.start().await;
    assert_eq!(offset(&node.client, &group).await, Ok(9));
}

#[tokio::test]
async fn a_classic_group_larger_than_a_segment_is_stored() {
    let node = Setup::new().set("offsets.topic.segment.bytes", "1048576").start().await;
    let wish = RequestProtocol::default().name("range").metadata(Bytes::from(vec![0; 2 << 20]));
    let member = node.client.call_at(3, &join_request("g").protocols([wish])).await.unwrap();
    assert_eq!(node.client.call(&sync_request("g", &member)).await.unwrap().assignment, "share");
    let node = node.crash(SimFileSystem::power_cut).await.start().await;
    let beat = node.client.call(&heartbeat_request("g", &member)).await.unwrap();
    assert_eq!(beat.error_code, ErrorCode::NONE);
}

#[tokio::test]
async fn a_shard_with_an_unreadable_offset_answers_nobody_rather_than_wrongly() {
    let node = Node::with_topic(&[]).await;
    commit(&node.client, "g", 1).await.unwrap();
    let mut from_the_future = BatchBuilder::new();
    from_the_future.push(NOW, Some(b"\0\x01\0\x01g\0\x01t\0\0\0\0"), Some(b"\0\x63"), &[]);
    let appender = node.broker.topic(OFFSETS).unwrap().partitions()[0].appender();
    appender.append(from_the_future.finish().unwrap()).await.unwrap();

    let node = node.stop().await.start().await;
    assert_eq!(offset(&node.client, "g").await, Err(ErrorCode::COORDINATOR_LOAD_IN_PROGRESS));
    let in_v1 = node.client.call_at(1, &offset_request("g")).await.unwrap();
    assert_eq!(in_v1.topics[0].partitions[0].error_code, ErrorCode::COORDINATOR_LOAD_IN_PROGRESS);
}

#[tokio::test]
async fn a_broker_that_has_had_groups_leaves_nothing_behind() {
    let node = Node::with_topic(&[]).await;
    lone_member(&node.client, "g").await;
    let (broker, tasks) =
        (std::sync::Arc::downgrade(&node.broker), tokio::runtime::Handle::current());
    node.crash(SimFileSystem::kill).await;
    eventually(async || broker.strong_count() == 0 && tasks.metrics().num_alive_tasks() == 0).await;
}

#[tokio::test]
async fn a_rotted_length_does_not_pass_an_old_offset_off_as_the_latest() {
    use platform::FileSystem;
    let node = Node::with_topic(&[]).await;
    let segment = std::path::Path::new("/data").join(OFFSETS_LOG).join(format!("{:020}.log", 0));
    commit(&node.client, "g", 0).await.unwrap();
    let second = node.setup.fs.metadata(&segment).unwrap().size as usize;
    // Enough that the damage lies before the last index entry, where a start does not look.
    for committed in 1..100 {
        commit(&node.client, "g", committed).await.unwrap();
    }
    let setup = node.stop().await;
    let mut bytes = setup.fs.read(&segment).unwrap();
    bytes[second + 9] ^= 1;
    setup.fs.write(&segment, &bytes).unwrap();
    let found = offset(&setup.start().await.client, "g").await;
    assert!(found.is_err(), "{found:?}");
}

#[tokio::test]
async fn time_before_the_broker_listens_does_not_count_against_a_session() {
    let node = Node::with_topic(&[]).await;
    let member = lone_member(&node.client, "g").await;
    let setup = node.stop().await;
    let broker = broker::Broker::open(setup.config()).unwrap();
    setup.clock.advance(2 * SESSION);

    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    let listener = broker::Listener::new(socket, None);
    tokio::spawn(broker.serve(listener, std::future::pending()).unwrap());
    let client = Connection::open(address).await.unwrap();
    let beat = client.call(&heartbeat_request("g", &member)).await.unwrap();
    assert_eq!(beat.error_code, ErrorCode::NONE);
}
