//! The calls that retry, in a cluster of two brokers whose roles change.

use kafka_client::{Isolation, Producer, ProducerConfig, Reader, Target, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::fetch::{self, AbortedTransaction};
use kafka_proto::messages::find_coordinator::Coordinator;
use kafka_proto::messages::{
    FetchRequest, FindCoordinatorRequest, FindCoordinatorResponse, HeartbeatRequest,
    HeartbeatResponse, InitProducerIdRequest, InitProducerIdResponse, MetadataRequest,
    ProduceRequest,
};
use kafka_proto::record::{self, Batch, BatchBuilder, Marker, Outcome};
use tokio::join;
use tokio::net::TcpListener;

use crate::routing::{TOPIC_ID, accept, batch, connect, led_by, listen, produced};

fn only_batch(request: ProduceRequest) -> Batch {
    Batch::parse(request.topic_data[0].partition_data[0].records.clone().into_bytes()).unwrap()
}

/// The batches end to end, at consecutive offsets from 0.
fn fetched(batches: &[Batch]) -> fetch::ResponsePartition {
    let (mut bytes, mut offset) = (Vec::new(), 0_i64);
    for batch in batches {
        bytes.extend(offset.to_be_bytes());
        bytes.extend(&batch.as_bytes()[8..]);
        offset += i64::from(batch.header().record_count);
    }
    fetch::ResponsePartition::default().records(bytes::Bytes::from(bytes))
}

fn response(partition: fetch::ResponsePartition) -> fetch::FetchResponse {
    let topic = fetch::ResponseTopic::default().topic_id(TOPIC_ID).partitions([partition]);
    fetch::FetchResponse::default().responses([topic])
}

async fn next_values(reader: &mut Reader) -> Vec<String> {
    let mut values = Vec::new();
    let fetched = reader.next().await.1.unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    fetched.for_each_record(|record| values.push(text(record.value.unwrap()))).unwrap();
    values
}

#[tokio::test]
async fn batch_whose_answer_is_lost_goes_unchanged_to_the_new_leader() {
    let (old, new) = (listen().await, listen().await);
    let (client, mut first) = connect(&old).await;
    let producing = async {
        let producer = Producer::start(&client, "orders", ProducerConfig::default()).await.unwrap();
        for values in [&["a", "b"][..], &["c"]] {
            for value in values {
                producer.send(0, None, Some(value.as_bytes()), &[]).await.unwrap();
            }
            producer.flush().await.unwrap();
        }
        producer.progress().stored
    };
    let brokers = async {
        let mut both = led_by(&old);
        both.brokers.extend(led_by(&new).brokers);
        first.answer::<MetadataRequest>(&both).await;
        first
            .answer::<InitProducerIdRequest>(&InitProducerIdResponse::default().producer_id(9))
            .await;
        let unanswered = only_batch(first.expect().await.1);
        drop((first, old));

        let mut second = accept(&new).await;
        second.answer::<MetadataRequest>(&led_by(&new)).await;
        let again = only_batch(second.answer(&produced(ErrorCode::NONE, 0)).await);
        assert_eq!(again, unanswered);
        let next = only_batch(second.answer(&produced(ErrorCode::NONE, 2)).await);
        assert_eq!((next.header().producer.id, next.header().base_sequence), (9, 2));
    };
    assert_eq!(join!(producing, brokers).0, 3);
}

#[tokio::test]
async fn reader_goes_on_at_the_new_leader_from_where_it_was() {
    let (old, new) = (listen().await, listen().await);
    let (client, mut control) = connect(&old).await;
    let mut reader = Reader::new(&client, Isolation::ReadUncommitted);
    reader.seek(TopicPartition::new("orders", 0), 1);
    let log = [batch(&["a", "b"]), batch(&["c"])];
    let reading = async { [next_values(&mut reader).await, next_values(&mut reader).await] };
    let brokers = async {
        control.answer::<MetadataRequest>(&led_by(&old)).await;
        let mut first = accept(&old).await;
        first.answer::<FetchRequest>(&response(fetched(&log[..1]))).await;
        let moved = fetched(&[]).error_code(ErrorCode::NOT_LEADER_OR_FOLLOWER);
        first.answer::<FetchRequest>(&response(moved)).await;
        control.answer::<MetadataRequest>(&led_by(&new)).await;
        let request = accept(&new).await.answer::<FetchRequest>(&response(fetched(&log))).await;
        assert_eq!(request.topics[0].partitions[0].fetch_offset, 2);
    };
    assert_eq!(join!(reading, brokers).0, [["b"], ["c"]]);
}

#[tokio::test]
async fn aborted_transaction_is_dropped_up_to_its_marker_and_no_further() {
    let producer = |id| record::Producer { id, epoch: 0 };
    let by = |id, value: &str| {
        let mut builder = BatchBuilder::new();
        builder.set_producer(producer(id), 0).set_transactional();
        builder.push(0, None, Some(value.as_bytes()), &[]);
        builder.finish().unwrap()
    };
    let end = |id, outcome| Marker { outcome, coordinator_epoch: 0 }.to_batch(producer(id), 0);
    let log = [
        by(1, "before"),
        end(1, Outcome::Commit),
        by(1, "aborted"),
        by(2, "between"),
        by(1, "aborted"),
        end(1, Outcome::Abort),
        by(1, "after"),
    ];
    let aborted = AbortedTransaction::default().producer_id(1).first_offset(2);

    let broker = listen().await;
    let (client, mut control) = connect(&broker).await;
    let mut reader = Reader::new(&client, Isolation::ReadCommitted);
    reader.seek(TopicPartition::new("orders", 0), 0);
    let serving = async {
        control.answer::<MetadataRequest>(&led_by(&broker)).await;
        let answer = response(fetched(&log).aborted_transactions([aborted]));
        accept(&broker).await.answer::<FetchRequest>(&answer).await.isolation_level
    };
    let (values, isolation_level) = join!(next_values(&mut reader), serving);
    assert_eq!(values, ["before", "between", "after"]);
    assert_eq!(isolation_level, 1);
}

#[tokio::test]
async fn coordinator_is_looked_up_again_when_it_has_moved() {
    let at = |listener: &TcpListener| {
        let port = i32::from(listener.local_addr().unwrap().port());
        FindCoordinatorResponse::default()
            .coordinators([Coordinator::default().host("127.0.0.1").port(port)])
    };
    let (old, new) = (listen().await, listen().await);
    let (client, mut first) = connect(&old).await;
    let request = HeartbeatRequest::default();
    let asking = client.ask(Target::Coordinator("g"), &request, |answer| {
        kafka_client::Error::check(answer.error_code, None, String::new)
            .map(|()| answer.throttle_time_ms)
    });
    let brokers = async {
        first.answer::<FindCoordinatorRequest>(&at(&old)).await;
        let moved = HeartbeatResponse::default().error_code(ErrorCode::NOT_COORDINATOR);
        first.answer::<HeartbeatRequest>(&moved).await;
        first.answer::<FindCoordinatorRequest>(&at(&new)).await;
        let answer = HeartbeatResponse::default().throttle_time_ms(7);
        accept(&new).await.answer::<HeartbeatRequest>(&answer).await;
    };
    assert_eq!(join!(asking, brokers).0.unwrap(), 7);
}
