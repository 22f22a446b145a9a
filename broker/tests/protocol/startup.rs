use std::path::Path;

use broker::Broker;
use broker::access::AclFilter;
use kafka_proto::ErrorCode;
use platform::{FileSystem, OpenMode, SimFileSystem};

use crate::support::*;

fn refusal(setup: &Setup) -> String {
    Broker::open(setup.config()).unwrap_err().to_string()
}

/// A stopped broker's directory with a record in `t-0`, and no metadata log to explain it.
async fn foreign_directory() -> (Setup, kafka_proto::TopicId) {
    let node = Node::with_topic(&[("retention.ms", "1")]).await;
    node.produce(0, batch(&["inherited"])).await.unwrap();
    let id = node.broker.topic("t").unwrap().id();
    let setup = node.stop().await;
    setup.fs.remove_dir_all(Path::new("/data/__amphour_metadata-0")).unwrap();
    (setup, id)
}

#[tokio::test]
async fn a_directory_has_one_broker_and_keeps_its_ids() {
    let node = Setup::new().set("node.id", "7").start().await;
    assert!(refusal(&node.setup).contains("another process holds its lock"));
    let cluster_id = node.broker.cluster_id().to_owned();

    let setup = Setup { settings: Vec::new(), ..node.stop().await };
    let node = setup.start().await;
    let metadata =
        node.client.call(&kafka_proto::messages::MetadataRequest::default()).await.unwrap();
    assert_eq!((metadata.controller_id, metadata.cluster_id), (7, Some(cluster_id.into())));
    assert!(refusal(&node.stop().await.set("node.id", "8")).contains("belongs to node 7"));
}

#[tokio::test]
async fn a_topic_with_unknown_settings_is_served_and_never_cleaned() {
    let (setup, id) = foreign_directory().await;
    let node =
        setup.set("log.cleanup.policy", "compact").set("log.retention.bytes", "1").start().await;
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["inherited"]);
    let topic = node.broker.topic("t").unwrap();
    assert_eq!((topic.id(), topic.partitions().len()), (id, 2));
    let config = topic.config();
    assert_eq!(
        (config.retention_ms, config.retention_bytes, config.cleanup_policy.compact),
        (-1, -1, false)
    );
    assert!(
        node.broker.new_producer_id().await.unwrap() > 1 << 40,
        "clear of the old broker's ids"
    );
}

#[tokio::test]
async fn a_directory_from_before_topic_ids_gets_them() {
    let (setup, _) = foreign_directory().await;
    for partition in ["t-0", "t-1"] {
        setup.fs.remove_file(format!("/data/{partition}/partition.metadata").as_ref()).unwrap();
    }
    setup.fs.write(Path::new("/data/meta.properties"), b"version=0\nbroker.id=0\n").unwrap();
    let node = setup.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["inherited"]);
    let marked = node.setup.fs.read(Path::new("/data/t-1/partition.metadata")).unwrap();
    assert!(
        String::from_utf8(marked)
            .unwrap()
            .contains(&node.broker.topic("t").unwrap().id().to_string())
    );
}

#[tokio::test]
async fn directories_that_only_look_like_partitions_are_left_alone() {
    let setup = Setup::new();
    let strangers = ["/data/backup-20261225", "/data/__cluster_metadata-0"].map(Path::new);
    strangers.iter().for_each(|dir| setup.fs.create_dir_all(dir).unwrap());
    let node = setup.start().await;
    assert!(node.broker.topics().is_empty());
    assert!(strangers.iter().all(|dir| node.setup.fs.list(dir).unwrap().is_empty()));
}

#[tokio::test]
async fn a_partition_of_another_topic_is_not_passed_off_as_ours() {
    let setup = Node::with_topic(&[]).await.stop().await;
    let other = b"version: 0\ntopic_id: CQkJCQkJCQkJCQkJCQkJCQ";
    setup.fs.write(Path::new("/data/t-1/partition.metadata"), other).unwrap();
    assert!(
        refusal(&setup).starts_with("/data/t-1/partition.metadata: the directory is from another")
    );
}

#[tokio::test]
async fn a_damaged_partition_is_offline_and_untouched_while_the_rest_serve() {
    let node = Node::with_topic(&[]).await;
    for partition in [0, 1] {
        node.produce(partition, batch(&["synced"])).await.unwrap();
    }
    let setup = node.stop().await;
    let segment = Path::new("/data/t-0/00000000000000000000.log");
    setup.fs.open(segment, OpenMode::Write).unwrap().set_len(30).unwrap();
    let damaged = setup.fs.read(segment).unwrap();

    let node = setup.start().await;
    assert_eq!(node.fetch(0, 0).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!(node.produce(0, batch(&["new"])).await, Err(ErrorCode::KAFKA_STORAGE_ERROR));
    assert_eq!(node.fetch(1, 0).await.unwrap(), ["synced"]);
    assert_eq!(node.stop().await.fs.read(segment).unwrap(), damaged);
}

#[tokio::test]
async fn the_metadata_keeps_an_embedders_keys() {
    let node = Setup::new().start().await;
    let entry = |key: &str, value: Option<&'static str>| (key.to_owned(), value.map(Into::into));
    let store = node.broker.metadata();
    store
        .write(&[entry("own/a", Some("1")), entry("own/b", Some("2")), entry("owner", Some("3"))])
        .unwrap();
    store.write(&[entry("own/a", None)]).unwrap();
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.broker.metadata().list("own/"), [("b".to_owned(), "2".into())]);
}

/// Writes records to Kafka's metadata log or one of its snapshots, from `base_offset` on.
fn write_kraft(setup: &Setup, file: &str, base_offset: i64, values: &[Vec<u8>]) {
    let mut builder = builder(&[]);
    values.iter().for_each(|value| builder.push(NOW, None, Some(value), &[]));
    let mut bytes = builder.finish().unwrap().into_bytes().to_vec();
    bytes[..8].copy_from_slice(&base_offset.to_be_bytes());
    let dir = Path::new("/data/__cluster_metadata-0");
    setup.fs.create_dir_all(dir).unwrap();
    setup.fs.write(&dir.join(file), &bytes).unwrap();
}

fn topic_record(id: kafka_proto::TopicId) -> Vec<u8> {
    [&b"\x01\x02\0\x02t"[..], id.as_bytes(), &[0]].concat()
}

fn config_record(name: &str, value: Option<&str>) -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8 + 1], text.as_bytes()].concat();
    [b"\x01\x04\0\x02\x02t".to_vec(), text(name), value.map_or(vec![0], text), vec![0]].concat()
}

#[tokio::test]
async fn settings_are_learned_from_kafkas_snapshot_and_the_log_after_it() {
    let (setup, id) = foreign_directory().await;
    let snapshot = [
        topic_record(id),
        config_record("segment.ms", Some("7")),
        config_record("flush.ms", Some("7")),
    ];
    write_kraft(&setup, "00000000000000000010-0000000001.checkpoint", 0, &snapshot);
    let log = [
        config_record("segment.ms", Some("6")),
        config_record("flush.ms", None),
        config_record("retention.ms", Some("99999999999")),
        config_record("remote.storage.enable", Some("false")),
    ];
    write_kraft(&setup, "00000000000000000009.log", 9, &log);
    let node = setup.start().await;
    let topic = node.broker.topic("t").unwrap();
    let config = topic.config();
    assert_eq!(
        (config.segment_ms, config.flush_ms, config.retention_ms),
        (7, i64::MAX, 99_999_999_999)
    );
}

#[tokio::test]
async fn the_old_brokers_default_retention_is_never_guessed() {
    for (told, expected) in [(false, -1), (true, 3_600_000)] {
        let (setup, id) = foreign_directory().await;
        write_kraft(&setup, "00000000000000000000.log", 0, &[topic_record(id)]);
        let node = if told { setup.set("log.retention.hours", "1") } else { setup }.start().await;
        assert_eq!(node.broker.topic("t").unwrap().config().retention_ms, expected);
    }
}

#[tokio::test]
async fn settings_are_not_taken_from_a_log_with_a_gap_or_from_an_earlier_topic() {
    for (first_offset, same_topic) in [(5, true), (0, false)] {
        let (setup, id) = foreign_directory().await;
        let id = if same_topic { id } else { kafka_proto::TopicId::from_bytes([9; 16]) };
        let records = [topic_record(id), config_record("retention.ms", Some("1"))];
        write_kraft(&setup, &format!("{first_offset:020}.log"), first_offset, &records);
        assert_eq!(setup.start().await.broker.topic("t").unwrap().config().retention_ms, -1);
    }
}

/// Denies everybody everything on the topic of this one letter.
fn acl_record(topic: u8) -> Vec<u8> {
    [&b"\x01\x12\0"[..], &[topic; 16], &[2, 2, topic], b"\x03\x07User:*\x02*\x02\x02\0"].concat()
}

#[tokio::test]
async fn kafkas_acls_are_taken_over_once() {
    let (setup, _) = foreign_directory().await;
    let removal = [&b"\x01\x13\0"[..], &[b'u'; 16], &[0]].concat();
    let records = [acl_record(b't'), acl_record(b'u'), removal];
    write_kraft(&setup, "00000000000000000000.log", 0, &records);
    let node = setup.start().await;
    let removed = node.broker.remove_acls(&[AclFilter::default()]).unwrap().concat();
    let removed: Vec<_> = removed.iter().map(ToString::to_string).collect();
    assert_eq!(removed, ["DENY User:* from * to ALL TOPIC:LITERAL:t"]);
    assert_eq!(node.stop().await.start().await.broker.acls(&AclFilter::default()), []);
}

#[tokio::test]
async fn an_authorizer_does_not_start_on_some_of_kafkas_acls() {
    let (setup, _) = foreign_directory().await;
    write_kraft(&setup, "00000000000000000005.log", 5, &[acl_record(b't')]);
    let error = Broker::open(crate::access::with_authorizer(setup).config()).unwrap_err();
    assert!(error.to_string().contains("cannot learn Kafka's ACLs and users: offsets 0 to 5"));
}

#[tokio::test]
async fn a_refused_deletion_is_not_carried_out_by_the_next_start() {
    // After a kill, the first sync of a log has to open its directory.
    let node = Node::with_topic(&[]).await.stop().await.start().await;
    let node = node.crash(SimFileSystem::kill).await.start().await;
    node.setup.fs.set_descriptor_limit(0);
    node.broker.delete_topic(node.broker.topic("t").unwrap().id()).await.unwrap_err();
    node.setup.fs.set_descriptor_limit(1024);
    node.produce(0, batch(&["acknowledged"])).await.unwrap();
    let node = node.stop().await.start().await;
    assert_eq!(node.fetch(0, 0).await.unwrap(), ["acknowledged"]);
}

#[tokio::test]
async fn damage_in_the_metadata_stops_the_start_and_names_its_file() {
    let node = Setup::new().start().await;
    let segment = Path::new("/data/__amphour_metadata-0/00000000000000000000.log");
    let mut starts = Vec::new();
    for key in ["a", "b", "c", "d", "e", "f"] {
        starts.push(node.setup.fs.metadata(segment).unwrap().size as usize);
        node.broker.metadata().write(&[(key.into(), Some(vec![1; 5000].into()))]).unwrap();
    }
    let setup = node.stop().await;
    let sound = setup.fs.read(segment).unwrap();
    // A length that hides every later batch, and a value.
    for byte in [9, 100] {
        let mut damaged = sound.clone();
        damaged[starts[2] + byte] ^= 1;
        setup.fs.write(segment, &damaged).unwrap();
        let expected = format!("{} is damaged at byte {}", segment.display(), starts[2]);
        assert!(refusal(&setup).contains(&expected), "{}", refusal(&setup));
    }
}

#[tokio::test]
async fn an_internal_topic_is_known_to_be_compacted() {
    let node = Setup::new().start().await;
    node.create("__consumer_offsets", 1, &[]).await;
    let setup = node.stop().await;
    setup.fs.remove_dir_all(Path::new("/data/__amphour_metadata-0")).unwrap();
    let topic = setup.start().await.broker.topic("__consumer_offsets").unwrap();
    assert_eq!(topic.config().cleanup_policy, log_store::CleanupPolicy::COMPACT);
}
