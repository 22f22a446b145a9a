use bytes::Bytes;
use kafka_proto::ErrorCode;
use kafka_proto::messages::InitProducerIdRequest;
use kafka_proto::record::{Batch, BatchHeader, Compression, Marker, Outcome, Producer};
use platform::SimFileSystem;

use crate::support::*;

const PRODUCER: Producer = Producer { id: 7, epoch: 3 };

fn edited(edit: impl FnOnce(&mut BatchHeader)) -> Bytes {
    let good = Batch::parse(batch(&["a", "b"])).unwrap();
    let mut header = *good.header();
    edit(&mut header);
    header.seal(good.body());
    [&header.to_bytes()[..], good.body()].concat().into()
}

#[tokio::test]
async fn every_version_appends() {
    let node = Node::with_topic(&[]).await;
    let mut request = produce_request([(0, batch(&["a"]))]);
    request.topic_data[0].topic_id = node.broker.topic("t").unwrap().id();
    for (version, offset) in kafka_proto::ApiKey::Produce.versions().zip(0..) {
        assert_eq!(produced(node.client.call_at(version, &request).await.unwrap()), [Ok(offset)]);
    }
}

#[tokio::test]
async fn a_bad_batch_is_refused_whole_and_its_neighbour_is_stored() {
    let node = Node::with_topic(&[("max.message.bytes", "200")]).await;
    let mut corrupt = batch(&["a"]).to_vec();
    *corrupt.last_mut().unwrap() ^= 1;
    let marker = Marker { outcome: Outcome::Commit, coordinator_epoch: 0 }.to_batch(PRODUCER, NOW);
    let cases = [
        (corrupt.into(), ErrorCode::CORRUPT_MESSAGE),
        (batch(&[&"x".repeat(200)]), ErrorCode::MESSAGE_TOO_LARGE),
        (Bytes::new(), ErrorCode::INVALID_RECORD),
        ([batch(&["a"]), batch(&["b"])].concat().into(), ErrorCode::INVALID_RECORD),
        (marker.into_bytes(), ErrorCode::INVALID_RECORD),
        (edited(|header| header.base_offset = 5), ErrorCode::INVALID_RECORD),
        (edited(|header| header.last_offset_delta = 5), ErrorCode::INVALID_RECORD),
        (edited(|header| header.base_timestamp += 7_200_000), ErrorCode::INVALID_TIMESTAMP),
    ];
    for ((bad, code), offset) in cases.into_iter().zip(0..) {
        let request = produce_request([(0, bad), (1, batch(&["good"])), (2, batch(&["lost"]))]);
        let answers = produced(node.client.call_at(BY_NAME, &request).await.unwrap());
        assert_eq!(answers, [Err(code), Ok(offset), Err(ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)]);
    }
    assert_eq!(node.list_offset(-1).await, Ok((0, -1)));
}

/// Sends each list of times and keys to a partition of a compacted topic, in one request, and
/// gives each partition's code and the records that it names.
async fn blamed(batches: &[&[(i64, Option<&str>)]]) -> Vec<(ErrorCode, Vec<i32>)> {
    let node = Node::with_topic(&[("cleanup.policy", "compact")]).await;
    let request = produce_request(batches.iter().zip(0..).map(|(records, partition)| {
        let mut builder = builder(&[]);
        for (time, key) in *records {
            builder.push(*time, key.map(str::as_bytes), Some(b"v"), &[]);
        }
        (partition, builder.finish().unwrap().into_bytes())
    }));
    let response = node.client.call_at(BY_NAME, &request).await.unwrap();
    assert_eq!(node.fetch(0, 0).await, Ok(vec![]));
    let entries = response.responses[0].partition_responses.iter();
    entries
        .map(|e| (e.error_code, e.record_errors.iter().map(|r| r.batch_index).collect()))
        .collect()
}

#[tokio::test]
async fn a_refusal_names_every_record_at_fault() {
    let (fine, keyless, future) = ((NOW, Some("k")), (NOW, None), (2 * NOW, Some("k")));
    assert_eq!(
        blamed(&[&[fine, keyless], &[keyless, fine, keyless]]).await,
        [(ErrorCode::INVALID_RECORD, vec![1]), (ErrorCode::INVALID_RECORD, vec![0, 2])]
    );
    assert_eq!(
        blamed(&[&[future, fine], &[keyless, future, fine]]).await,
        [(ErrorCode::INVALID_TIMESTAMP, vec![0]), (ErrorCode::INVALID_TIMESTAMP, vec![0, 1])]
    );
}

#[tokio::test]
async fn a_response_names_ten_thousand_records_and_then_one_for_each_batch() {
    let keyless = vec![(NOW, None); 10_001];
    let named = blamed(&[&keyless, &keyless]).await;
    assert_eq!((named[0].1.len(), named[1].1.len()), (10_000, 1));
}

#[tokio::test]
async fn acks_2_and_early_zstd_append_nothing() {
    let node = Node::with_topic(&[]).await;
    let two = produce_request([(0, batch(&["a"]))]).acks(2);
    let answers = produced(node.client.call_at(BY_NAME, &two).await.unwrap());
    assert_eq!(answers, [Err(ErrorCode::INVALID_REQUIRED_ACKS)]);

    let mut builder = builder(&["a"]);
    builder.set_compression(Compression::Zstd);
    let zstd = produce_request([(0, builder.finish().unwrap().into_bytes())]);
    let answers = produced(node.client.call_at(6, &zstd).await.unwrap());
    assert_eq!(answers, [Err(ErrorCode::UNSUPPORTED_COMPRESSION_TYPE)]);
    assert_eq!(produced(node.client.call_at(7, &zstd).await.unwrap()), [Ok(0)]);
}

#[tokio::test]
async fn a_resent_batch_gets_its_first_offset_again_across_restarts() {
    let mut node = Node::with_topic(&[]).await;
    let nth = |n: i32| sequenced(PRODUCER, 2 * n, &["a", "b"]).into_bytes();
    for round in 0..3 {
        for n in 0..5 {
            assert_eq!(node.produce(0, nth(n)).await, Ok(2 * i64::from(n)));
        }
        assert_eq!(node.list_offset(-1).await, Ok((10, -1)));
        let setup =
            if round == 0 { node.crash(SimFileSystem::kill).await } else { node.stop().await };
        node = setup.start().await;
    }
}

#[tokio::test]
async fn sequence_numbers_and_epochs_are_checked() {
    let node = Node::with_topic(&[]).await;
    let send = async |epoch, sequence| {
        node.produce(0, sequenced(Producer { epoch, ..PRODUCER }, sequence, &["a"]).into_bytes())
            .await
    };
    assert_eq!(send(3, 9).await, Ok(0), "its earlier state may have expired");
    assert_eq!(send(3, 11).await, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(send(2, 10).await, Err(ErrorCode::INVALID_PRODUCER_EPOCH));
    assert_eq!(send(4, 5).await, Err(ErrorCode::OUT_OF_ORDER_SEQUENCE_NUMBER));
    assert_eq!(send(4, 0).await, Ok(1));
}

#[tokio::test]
async fn no_producer_id_is_given_twice_through_power_cuts() {
    let mut setup = Setup::new();
    let mut ids = Vec::new();
    for _ in 0..3 {
        let node = setup.start().await;
        for _ in 0..2 {
            ids.push(
                node.client.call(&InitProducerIdRequest::default()).await.unwrap().producer_id,
            );
        }
        setup = node.crash(SimFileSystem::power_cut_losing_all).await;
    }
    assert!(ids[0] >= 0 && ids.is_sorted_by(|a, b| a < b), "{ids:?}");
}

#[tokio::test]
async fn an_appender_stores_nothing_after_a_refused_batch() {
    let node = Node::with_topic(&[("max.message.bytes", "200")]).await;
    let appender = node.broker.topic("t").unwrap().partitions()[0].appender();
    let large = "x".repeat(200);
    let queued = ["before", &large, "after"]
        .map(|value| appender.append(builder(&[value]).finish().unwrap()));
    let mut stored = Vec::new();
    for pending in queued {
        stored.push(pending.await.is_ok());
    }
    assert_eq!(stored, [true, false, false]);
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["before"]);
}

#[tokio::test]
async fn a_fence_uses_no_offset_and_shuts_out_the_old_epoch() {
    let node = Node::with_topic(&[]).await;
    let topic = node.broker.topic("t").unwrap();
    let (old, new) = (topic.partitions()[0].appender(), topic.partitions()[0].appender());
    let queued = old.append(sequenced(PRODUCER, 0, &["old"]));
    assert_eq!(new.fence(Producer { epoch: 4, ..PRODUCER }).await.unwrap().next_offset, 1);
    assert_eq!(topic.partitions()[0].offsets(), Ok(0..1));
    queued.await.unwrap();
    let late = old.append(sequenced(PRODUCER, 1, &["late"])).await;
    assert_eq!(late.unwrap_err().code(), ErrorCode::INVALID_PRODUCER_EPOCH);
}
