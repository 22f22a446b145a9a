use std::time::Duration;

use kafka_proto::messages::create_topics::{RequestAssignment, RequestConfig, RequestTopic};
use kafka_proto::messages::{
    CreatePartitionsRequest, CreateTopicsRequest, MetadataRequest, create_partitions, metadata,
};
use kafka_proto::{ErrorCode, Str, Uuid};
use platform::{FileSystem, Op, SimFileSystem, Verdict};

use crate::support::*;

fn topic(name: &str) -> RequestTopic {
    RequestTopic::default().name(name).num_partitions(-1).replication_factor(-1)
}

fn setting(name: &str, value: &str) -> [RequestConfig; 1] {
    [RequestConfig::default().name(name).value(value)]
}

fn asking_for(names: &[&str]) -> MetadataRequest {
    let mut request = MetadataRequest::default();
    request.topics =
        Some(names.iter().map(|&name| metadata::RequestTopic::default().name(name)).collect());
    request
}

async fn create(node: &Node, topic: RequestTopic) -> ErrorCode {
    node.client.call(&CreateTopicsRequest::default().topics([topic])).await.unwrap().topics[0]
        .error_code
}

fn names(node: &Node) -> Vec<String> {
    node.broker.topics().iter().map(|topic| topic.name().to_owned()).collect()
}

#[tokio::test]
async fn creation_is_refused_with_kafkas_codes() {
    let node = Setup::new().start().await;
    assert_eq!(create(&node, topic("a_b")).await, ErrorCode::NONE);
    let on = |index, node| RequestAssignment::default().partition_index(index).broker_ids([node]);
    for (bad, code) in [
        (topic("a_b"), ErrorCode::TOPIC_ALREADY_EXISTS),
        (topic("a.b"), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic(&"x".repeat(250)), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic(&"x".repeat(32_000)), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("../x"), ErrorCode::INVALID_TOPIC_EXCEPTION),
        (topic("__amphour_metadata"), ErrorCode::INVALID_REQUEST),
        (topic("x").num_partitions(0), ErrorCode::INVALID_PARTITIONS),
        (topic("x").num_partitions(i32::MAX), ErrorCode::POLICY_VIOLATION),
        (topic("x").replication_factor(2), ErrorCode::INVALID_REPLICATION_FACTOR),
        (topic("x").configs(setting("no.such", "1")), ErrorCode::INVALID_CONFIG),
        (topic("x").configs(setting("retention.ms", "soon")), ErrorCode::INVALID_CONFIG),
        (topic("x").assignments([on(0, 2)]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (topic("x").assignments([on(1, 1)]), ErrorCode::INVALID_REPLICA_ASSIGNMENT),
        (topic("x").assignments([on(0, 1)]).num_partitions(1), ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(create(&node, bad.clone()).await, code, "{bad:?}");
    }
    let twice = CreateTopicsRequest::default().topics([topic("x"), topic("x")]);
    assert_eq!(
        node.client.call(&twice).await.unwrap().topics[0].error_code,
        ErrorCode::INVALID_REQUEST
    );
    let trial = CreateTopicsRequest::default().topics([topic("x")]).validate_only(true);
    assert_eq!(node.client.call(&trial).await.unwrap().topics[0].error_code, ErrorCode::NONE);
    assert_eq!(names(&node), ["a_b"]);
}

#[tokio::test]
async fn a_created_topic_survives_a_power_cut_with_its_id_and_settings() {
    let node =
        Setup::new().set("num.partitions", "3").set("log.segment.bytes", "9999").start().await;
    let request =
        CreateTopicsRequest::default().topics([topic("t").configs(setting("retention.ms", "5"))]);
    let created = node.client.call(&request).await.unwrap().topics.remove(0);
    let configs = created.configs.unwrap();
    let source = |name| configs.iter().find(|config| config.name == name).unwrap().config_source;
    assert_eq!(["retention.ms", "segment.bytes", "segment.ms"].map(source), [1, 4, 5]);
    for file in ["00000000000000000000.log", "00000000000000000000.index", "partition.metadata"] {
        node.setup.fs.metadata(format!("/data/t-2/{file}").as_ref()).unwrap();
    }

    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    let topic = node.broker.topic("t").unwrap();
    assert_eq!((topic.id(), topic.partitions().len()), (created.topic_id, 3));
    assert_eq!((topic.config().retention_ms, topic.config().segment_bytes), (5, 9999));
}

#[tokio::test]
async fn a_topic_whose_files_cannot_be_made_does_not_exist() {
    let node = Setup::new().start().await;
    node.setup.fs.intercept(|op, path| match op == Op::Create && path.starts_with("/data/t-1") {
        true => Verdict::Fail(std::io::ErrorKind::StorageFull),
        false => Verdict::Proceed,
    });
    assert_eq!(create(&node, topic("t").num_partitions(2)).await, ErrorCode::KAFKA_STORAGE_ERROR);
    let node = node.crash(SimFileSystem::kill).await.start().await;
    assert_eq!(names(&node), [""; 0]);
    assert_eq!(create(&node, topic("t").num_partitions(2)).await, ErrorCode::NONE);
}

#[tokio::test]
async fn partitions_can_only_be_added() {
    let node = Node::with_topic(&[]).await;
    node.produce(1, batch(&["old"])).await.unwrap();
    for (name, count, code) in [
        ("t", 1, ErrorCode::INVALID_PARTITIONS),
        ("t", 2, ErrorCode::INVALID_PARTITIONS),
        ("u", 3, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        ("t", 4, ErrorCode::NONE),
    ] {
        let asked = create_partitions::RequestTopic::default().name(name).count(count);
        let response =
            node.client.call(&CreatePartitionsRequest::default().topics([asked])).await.unwrap();
        assert_eq!(response.results[0].error_code, code);
    }
    node.produce(3, batch(&["new"])).await.unwrap();
    let node = node.stop().await.start().await;
    assert_eq!(
        [node.fetch(1, 0).await.unwrap(), node.fetch(3, 0).await.unwrap()],
        [["old"], ["new"]]
    );
}

#[tokio::test]
async fn an_empty_list_means_all_topics_only_in_v0() {
    let node = Node::with_topic(&[]).await;
    let count = async |version, request: MetadataRequest| {
        node.client.call_at(version, &request).await.unwrap().topics.len()
    };
    assert_eq!(count(0, asking_for(&[])).await, 1);
    assert_eq!(count(1, asking_for(&[])).await, 0);
    assert_eq!(count(1, MetadataRequest::default()).await, 1);
}

#[tokio::test]
async fn a_missing_topic_is_created_only_if_client_and_broker_agree() {
    for (broker_allows, client_allows) in [("true", true), ("true", false), ("false", true)] {
        let node = Setup::new().set("auto.create.topics.enable", broker_allows).start().await;
        let request = asking_for(&["new", "bad/name"]).allow_auto_topic_creation(client_allows);
        let topics = node.client.call(&request).await.unwrap().topics;
        let expected = match (broker_allows, client_allows) {
            ("true", true) => (ErrorCode::NONE, 1),
            _ => (ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, 0),
        };
        assert_eq!((topics[0].error_code, topics[0].partitions.len()), expected);
        assert_eq!(topics[1].error_code, ErrorCode::INVALID_TOPIC_EXCEPTION);
    }
}

#[tokio::test]
async fn topics_are_found_by_id() {
    let node = Node::with_topic(&[]).await;
    let ids = [node.broker.topic("t").unwrap().id(), Uuid::from_bytes([9; 16])];
    let mut request = MetadataRequest::default();
    request.topics = Some(ids.map(|id| metadata::RequestTopic::default().topic_id(id)).into());
    let topics = node.client.call(&request).await.unwrap().topics;
    assert_eq!(topics[0].name, Some(Str::from("t")));
    assert_eq!((topics[1].error_code, topics[1].topic_id), (ErrorCode::UNKNOWN_TOPIC_ID, ids[1]));
}

#[tokio::test]
async fn clients_cannot_write_to_an_internal_topic() {
    let node = Setup::new().start().await;
    node.create("__amphour_positions", 1, &[]).await;
    let mut request = produce_request([(0, batch(&["forged"]))]);
    request.topic_data[0].name = "__amphour_positions".into();
    let answers = produced(node.client.call_at(BY_NAME, &request).await.unwrap());
    assert_eq!(answers, [Err(ErrorCode::INVALID_TOPIC_EXCEPTION)]);
    assert!(node.client.call(&MetadataRequest::default()).await.unwrap().topics[0].is_internal);
}

#[tokio::test]
async fn retention_runs_at_the_brokers_pace_and_stops_at_a_hold() {
    let setup = Setup::new()
        .set("log.initial.task.delay.ms", "0")
        .set("log.retention.check.interval.ms", "5");
    let node = setup.start().await;
    node.create("t", 1, &[("retention.ms", "1000"), ("segment.bytes", "100")]).await;
    for value in ["0", "1", "2"] {
        node.produce(0, batch(&[value])).await.unwrap();
    }
    let partition = node.broker.topic("t").unwrap().partitions()[0].clone();
    let start_becomes = async |offset| {
        eventually(async || {
            node.setup.clock.advance(Duration::from_secs(1));
            partition.offsets() == Ok(offset..3)
        })
        .await
    };
    let hold = partition.hold(1);
    start_becomes(1).await;
    assert_eq!(node.fetch(0, 0).await, Err(ErrorCode::OFFSET_OUT_OF_RANGE));
    drop(hold);
    start_becomes(3).await;
}
