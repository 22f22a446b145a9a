//! What a message becomes, and where it goes.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use amps_sim::Config;
use kafka_proto::record::{BatchHeader, Compression, partition_for_key};

use crate::rig::{LOGGED, MEMORY, Rig, Settings, publish, simulator};

const SIX_PARTITIONS: Settings = &[("topic.creation.default.partitions", "6")];

async fn carry(count: u64, settings: &[Settings<'_>]) -> Rig {
    let amps = simulator(Config::default());
    publish(&amps, 0..count);
    let rig = Rig::started(&amps.uri(), &settings.concat());
    rig.expect_exactly(0..count).await;
    rig
}

fn batches(rig: &Rig) -> Vec<BatchHeader> {
    rig.model.with(|state| state.log("orders", 0).batches.iter().map(|it| *it.header()).collect())
}

#[tokio::test]
async fn a_key_from_the_body_goes_where_a_java_producer_would_put_it() {
    let rig = carry(100, &[MEMORY, SIX_PARTITIONS, &[("keyField", "/desk")]]).await;
    for record in rig.records("orders") {
        let key = record.key.as_ref().unwrap();
        assert_eq!(*key, format!("d{}", record.id() % 7));
        assert_eq!(
            record.partition as u32,
            partition_for_key(key.as_bytes(), NonZeroU32::new(6).unwrap())
        );
    }
}

#[tokio::test]
async fn a_fixed_key_gives_one_partition_and_one_order() {
    let rig = carry(1000, &[MEMORY, SIX_PARTITIONS, &[("key", "all")]]).await;
    assert_eq!(rig.ids("orders"), Vec::from_iter(0..1000));
    assert!(rig.records("orders").iter().all(|record| record.key.as_deref() == Some("all")));
}

#[tokio::test]
async fn a_fix_tag_is_a_key_and_a_message_without_it_has_none() {
    let mut config = Config::default();
    config.message_type = "fix".into();
    let amps = simulator(config);
    amps.publish("orders", "35=D\x0155=IBM\x0138=100\x01").unwrap();
    amps.publish("orders", "35=0\x01").unwrap();
    let rig = Rig::started(&amps.uri(), &[MEMORY, &[("keyField", "55")]].concat());
    rig.until_stored("orders", 2).await;
    let keys: Vec<_> = rig.records("orders").into_iter().map(|record| record.key).collect();
    assert_eq!(keys, [Some("IBM".into()), None]);
}

#[tokio::test]
async fn keyless_messages_spread_in_runs_that_follow_from_their_bookmarks() {
    let placement = async |settings| {
        let rig = carry(3000, &[settings, SIX_PARTITIONS]).await;
        rig.records("orders").iter().map(|it| (it.id(), it.partition)).collect::<BTreeSet<_>>()
    };
    let placed = placement(MEMORY).await;
    assert_eq!(placed, placement(&[LOGGED, &[("maxBatch", "7")]].concat()).await);
    let of_one_publisher: Vec<_> =
        placed.iter().filter(|it| it.0 % 3 == 0).map(|it| it.1).collect();
    assert_eq!(of_one_publisher.chunk_by(|a, b| a == b).count(), 8);
    assert_eq!(BTreeSet::from_iter(of_one_publisher).len(), 6);
}

#[tokio::test]
async fn event_headers_are_text_in_the_order_given_and_memory_adds_no_other() {
    let amps = simulator(Config::default());
    let bookmark = amps.publish("orders", "12345").unwrap();
    let names = "timestamp,commandHeader,topicHeader,sowKey,ampsTimestamp,bookmarkHeader,correlationId,subId,length";
    let rig = Rig::started(&amps.uri(), &[MEMORY, &[("eventHeaders", names)]].concat());
    rig.until_stored("orders", 1).await;

    let record = rig.records("orders").remove(0);
    let (arrival, time, bookmark) =
        (record.timestamp.to_string(), amps.journal()[0].time.to_string(), bookmark.to_string());
    let values = [
        Some(&*arrival),
        Some("publish"),
        Some("orders"),
        None,
        Some(&time),
        Some(&bookmark),
        None,
        Some("s1"),
        Some("5"),
    ];
    let expected: Vec<_> =
        names.split(',').map(String::from).zip(values.map(|it| it.map(String::from))).collect();
    assert_eq!(record.headers, expected);
}

#[tokio::test]
async fn a_record_has_the_time_of_arrival_or_on_request_that_of_amps() {
    let amps = simulator(Config::default());
    amps.advance(std::time::Duration::from_secs(86_400));
    publish(&amps, 0..1);
    let processed_ms = amps.journal()[0].time.unix_millis();
    for setting in ["amps", "arrival"] {
        let rig = Rig::started(&amps.uri(), &[MEMORY, &[("recordTimestamp", setting)]].concat());
        rig.expect_exactly(0..1).await;
        let expected =
            if setting == "amps" { processed_ms } else { rig.status().last_message_ms.unwrap() };
        assert_eq!(rig.records("orders")[0].timestamp, expected, "{setting}");
    }
}

#[tokio::test]
async fn a_pattern_feeds_many_topics_which_are_renamed_and_created_as_asked() {
    let amps = simulator(Config::default());
    for (id, topic) in
        ["/fx/eur", "/fx/usd", "other", "/fx/eur", "fx.plain"].into_iter().enumerate()
    {
        amps.publish(topic, format!(r#"{{"id":{id}}}"#)).unwrap();
    }
    let settings: Settings = &[
        ("ampsTopic", "fx.*"),
        ("transforms", "dots"),
        ("transforms.dots.type", "org.apache.kafka.connect.transforms.RegexRouter"),
        ("transforms.dots.regex", "/(.*)/(.*)"),
        ("transforms.dots.replacement", "$1.$2"),
        ("topic.creation.default.partitions", "2"),
        ("topic.creation.default.retention.ms", "1000"),
    ];
    let rig = Rig::started(&amps.uri(), &[LOGGED, settings].concat());
    rig.until_stored("fx.plain", 1).await;
    rig.stop().await;
    assert_eq!(rig.source().topics(), ["fx.eur", "fx.plain", "fx.usd"]);
    assert_eq!((rig.ids("fx.eur"), rig.ids("fx.usd")), (vec![0, 3], vec![1]));
    rig.model.with(|state| {
        let topic = &state.topics["fx.usd"];
        assert_eq!((topic.logs.len(), &*topic.settings["retention.ms"]), (2, "1000"));
    });
    rig.source().reset_topics();
    assert_eq!(rig.source().topics(), [""; 0]);
}

#[tokio::test]
async fn a_batch_closes_at_max_batch_or_at_the_topics_size_limit() {
    let rig = carry(1000, &[MEMORY, &[("maxBatch", "25")]]).await;
    assert_eq!(batches(&rig).iter().map(|batch| batch.record_count).max(), Some(25));

    let rig = carry(1000, &[LOGGED, &[("topic.creation.default.max.message.bytes", "2000")]]).await;
    let largest = batches(&rig).iter().map(|batch| batch.size).max().unwrap();
    assert!((1400..=2000).contains(&largest), "{largest}");
    assert_eq!(rig.status().last_error, None);
}

#[tokio::test]
async fn compressed_batches_keep_within_the_limit_even_when_nothing_shrinks() {
    for &codec in &Compression::ALL[1..] {
        let (amps, mut random) = (simulator(Config::default()), fastrand::Rng::with_seed(3));
        let sizes = [100; 200].into_iter().chain([3780]);
        sizes.for_each(|size| {
            drop(amps.publish("orders", Vec::from_iter((0..size).map(|_| random.u8(..)))))
        });
        let settings: Settings = &[
            ("producer.override.compression.type", codec.name()),
            ("topic.creation.default.max.message.bytes", "4096"),
        ];
        let rig = Rig::started(&amps.uri(), &[LOGGED, settings].concat());
        rig.until_stored("orders", 201).await;
        assert_eq!(batches(&rig)[0].attributes.compression(), Ok(codec));
        assert_eq!(rig.status().last_error, None);
    }
}

#[tokio::test]
async fn a_deleted_topic_is_created_again() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.model.with(|state| state.topics.remove("orders"));
    publish(&amps, 10..20);
    rig.expect_exactly(10..20).await;
}
