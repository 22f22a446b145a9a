//! Requests that are repeated, late, or from a producer that has been replaced.

use kafka_proto::record::Outcome::{Abort, Commit};

use super::*;

#[tokio::test]
async fn a_repeated_commit_never_reports_failure() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        client.write(0, "a").await.unwrap();

        let stalled = stall(&node, Op::Sync, "t-0");
        let next = client.try_end(Commit).await.unwrap();
        assert_eq!(client.try_end(Commit).await, Err(ErrorCode::CONCURRENT_TRANSACTIONS));
        assert_eq!(client.try_end(Abort).await, Err(ErrorCode::INVALID_TXN_STATE));
        drop(stalled);
        client.settled().await;
        assert_eq!(client.try_end(Commit).await, Ok(next));
        assert_eq!(client.try_end(Abort).await, Err(ErrorCode::INVALID_TXN_STATE));

        let node = node.stop().await.start().await;
        client.connection = node.connect().await;
        assert_eq!(client.try_end(Commit).await, Ok(next));
        assert_eq!(fetch_committed(&node, 0, 0).await.last_stable_offset, 2);
    }
}

#[tokio::test]
async fn a_new_producer_aborts_the_open_transaction_and_fences_the_old() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut old = Client::started(&node, "a", dialect).await;
        old.write(0, "old").await.unwrap();

        let mut new = Client::new(&node, "a", dialect).await;
        let stalled = stall(&node, Op::Sync, "t-0");
        assert_eq!(new.init().await, Err(ErrorCode::CONCURRENT_TRANSACTIONS));
        assert_eq!(new.init().await, Err(ErrorCode::CONCURRENT_TRANSACTIONS));
        drop(stalled);
        new.settled().await;
        assert_eq!(old.init().await, Err(ErrorCode::PRODUCER_FENCED));
        new.init().await.unwrap();
        assert_eq!(new.producer, Producer { epoch: 2, ..old.producer });

        new.write(0, "new").await.unwrap();
        assert_eq!(old.add(1).await, Err(ErrorCode::PRODUCER_FENCED));
        assert_eq!(old.produce(0, "late").await, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
        assert_eq!(old.try_end(Commit).await, Err(ErrorCode::PRODUCER_FENCED));
        assert_eq!(old.init().await, Err(ErrorCode::PRODUCER_FENCED));
        new.end(Commit).await.unwrap();
        assert_eq!(read_committed(&node, 0).await, ["new"]);
    }
}

#[tokio::test]
async fn clients_from_before_producer_fenced_get_the_code_that_they_know() {
    let node = start(setup()).await;
    let old = Client::started(&node, "a", OLD).await;
    Client::started(&node, "a", OLD).await;
    for (newer, code) in [(0, ErrorCode::INVALID_PRODUCER_EPOCH), (1, ErrorCode::PRODUCER_FENCED)] {
        let init = node.client.call_at(3 + newer, &old.init_request()).await.unwrap();
        let end = node.client.call_at(1 + newer, &old.end_request(Commit)).await.unwrap();
        let add = node.client.call_at(1 + newer, &old.add_request("t", &[0])).await.unwrap();
        let add = &add.results_by_topic_v3_and_below[0].results_by_partition[0];
        assert_eq!([init.error_code, end.error_code, add.partition_error_code], [code; 3]);
    }
}

#[tokio::test]
async fn a_producer_needs_an_id_and_a_timeout_within_the_limit() {
    let node = start(setup()).await;
    let request = Client::new(&node, "a", OLD).await.init_request();
    let cases = [
        (request.clone().transaction_timeout_ms(900_000), ErrorCode::NONE),
        (request.clone().transaction_timeout_ms(900_001), ErrorCode::INVALID_TRANSACTION_TIMEOUT),
        (request.clone().transaction_timeout_ms(0), ErrorCode::INVALID_TRANSACTION_TIMEOUT),
        (request.clone().transactional_id(""), ErrorCode::INVALID_REQUEST),
        (request.producer_epoch(3), ErrorCode::INVALID_REQUEST),
    ];
    for (request, code) in cases {
        assert_eq!(node.client.call(&request).await.unwrap().error_code, code, "{request:?}");
    }
}

#[tokio::test]
async fn a_batch_outside_an_open_transaction_is_refused() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", OLD).await;
    assert_eq!(client.produce(0, "before").await, Err(ErrorCode::INVALID_TXN_STATE));

    client.add(0).await.unwrap();
    let both = produce_request([(0, client.batch(0, "in")), (1, client.batch(0, "never added"))]);
    let nameless = produced(node.client.call_at(11, &both).await.unwrap());
    assert_eq!(nameless, [Err(ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED); 2]);
    let unknown = node.client.call_at(11, &both.clone().transactional_id("b")).await.unwrap();
    assert_eq!(produced(unknown), [Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING); 2]);
    let named = node.client.call_at(11, &both.transactional_id("a")).await.unwrap();
    assert_eq!(produced(named), [Ok(0), Err(ErrorCode::TRANSACTION_ABORTABLE)]);

    client.end(Abort).await.unwrap();
    client.sequences.insert(0, 1);
    assert_eq!(client.produce(0, "after").await, Err(ErrorCode::INVALID_TXN_STATE));
    assert_eq!(fetch_committed(&node, 0, 0).await.last_stable_offset, 2);
    assert_eq!(fetch_committed(&node, 1, 0).await.high_watermark, 0);
}

#[tokio::test]
async fn a_batch_cannot_ride_on_another_producers_transaction() {
    let node = start(setup()).await;
    let (a, b) = (Client::started(&node, "a", NEW).await, Client::started(&node, "b", NEW).await);
    let mixed = produce_request([(0, a.batch(0, "a")), (1, b.batch(0, "b"))]).transactional_id("a");
    let answer = node.client.call_at(NEW.produce, &mixed).await.unwrap();
    assert_eq!(produced(answer), [Err(ErrorCode::INVALID_PRODUCER_ID_MAPPING); 2]);
}

#[tokio::test]
async fn a_batch_that_races_with_the_marker_never_lands_after_it() {
    let node = start(setup()).await;
    let client = Client::started(&node, "a", NEW).await;
    // The batch waits for the record that adds its partition, and the abort joins that queue.
    let stalled = stall(&node, Op::Sync, STATE_LOG);
    let request = client.produce_request(0, "slow");
    let producing = client.connection.send(NEW.produce, &request).await.unwrap();
    until_hit(&stalled).await;
    let mut ending = node.client.send(NEW.end, &client.end_request(Abort)).await.unwrap();
    assert_waits(&mut ending).await;
    drop(stalled);

    let outcome = produced(producing.await.unwrap())[0];
    assert!(matches!(outcome, Ok(0) | Err(ErrorCode::CONCURRENT_TRANSACTIONS)), "{outcome:?}");
    assert_eq!(ending.await.unwrap().error_code, ErrorCode::NONE);
    assert!(read_committed(&node, 0).await.is_empty());
}

#[tokio::test]
async fn with_an_epoch_for_each_transaction_nothing_late_reaches_the_next() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", NEW).await;
    client.write(0, "first").await.unwrap();
    let mut delayed = client.clone();
    client.end(Abort).await.unwrap();
    assert_eq!(delayed.produce(1, "late").await, Err(ErrorCode::INVALID_PRODUCER_EPOCH));

    client.write(0, "second").await.unwrap();
    assert_eq!(delayed.produce(0, "late").await, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(delayed.try_end(Abort).await, Err(ErrorCode::PRODUCER_FENCED));
    client.end(Commit).await.unwrap();
    assert_eq!(read_committed(&node, 0).await, ["second"]);
}

#[tokio::test]
async fn a_batch_that_adds_its_partition_must_be_the_first_there() {
    let node = start(setup()).await;
    let mut client = Client::started(&node, "a", NEW).await;
    for overtaking in [1, 2] {
        client.sequences.insert(0, overtaking);
        assert_eq!(client.produce(0, "later").await, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    }
    client.sequences.clear();
    assert_eq!(client.produce(0, "first").await, Ok(0));
}

#[tokio::test]
async fn a_transaction_that_times_out_is_aborted_and_its_producer_can_recover() {
    for dialect in [OLD, NEW] {
        let node = start(setup()).await;
        let mut client = Client::started(&node, "a", dialect).await;
        client.write(0, "slow").await.unwrap();
        node.setup.clock.advance(TIMEOUT);
        assert!(read_committed(&node, 0).await.is_empty());
        client.settled().await;

        assert_eq!(
            client.write(1, "rest").await.map(drop),
            match dialect {
                OLD => Err(ErrorCode::PRODUCER_FENCED),
                _ => Err(ErrorCode::INVALID_PRODUCER_EPOCH),
            }
        );
        assert!(client.try_end(Commit).await.is_err());
        client.init().await.unwrap();
        client.write(0, "again").await.unwrap();
        client.end(Commit).await.unwrap();
        assert_eq!(read_committed(&node, 0).await, ["again"]);
    }
}
