//! Samples of version 1 of each stored format, which every later version must go on reading.
//! They were written down once: add samples for a new version, and never change these.

use std::path::Path;

use amps_proto::{Command, Field};
use amps_sim::{Config, QueueConfig, TopicConfig};
use bridge::partitions::Partitions;
use bridge::source::POSITIONS_TOPIC;
use kafka_proto::record::{BatchBuilder, Header, Producer};
use platform::FileSystem;

use crate::rig::{LOG_PATH, LOGGED, Rig, order, simulator};

const KEY: &str = r#"{"connector":"feed","task":0}"#;
const LOGGED_CHECKPOINT: &str = r#"{"version":1,"incarnation":255,"task":0,"mode":"logged",
    "share":{"topic":"orders","filter":null},
    "layout":{
        "routing":{"key":"none","transforms":[],"headers":[],"topics":{
            "orders":{"id":"AQAAAAAAAAAAAAAAAAAAAA","partitions":2,"max_batch_bytes":1048588,"compacted":false}}},
        "earlier":[{"through":{"77":12},"routing":{"key":{"fixed":"k"},"transforms":[["(.*)","$1"]],"headers":["length"],"topics":{
            "orders":{"id":"AQAAAAAAAAAAAAAAAAAAAA","partitions":1,"max_batch_bytes":1048588,"compacted":false}}}}],
        "marks":{"orders":{"0":{"77":11}}}},
    "writing":{"producer_id":900,"producer_epoch":3,"offsets":{"orders":[0,0]}},
    "position":{"origin":"0|1|","not_before_us":1735787000000000,"rewound":true,
        "point":{"server":"10.0.0.1:9007","bookmarks":["55|900|","77|10|"],"delivered":"77|10|","time_us":1735787445000006},
        "floors":{"77":{"sequence":10,"heard_s":1735787445},"91":{"sequence":3,"heard_s":0,"doubted":true}}}}"#;
const LOGGED_HEADER: &str = "1;ff.0;77:13,91:130";
const QUEUE_CHECKPOINT: &str = r#"{"version":1,"incarnation":255,"task":0,"mode":"queue",
    "share":{"topic":"orders","filter":null},
    "layout":{"routing":{"key":{"json_path":["id"]},"transforms":[],"headers":[],"topics":{
        "orders":{"id":"AQAAAAAAAAAAAAAAAAAAAA","partitions":2,"max_batch_bytes":1048588,"compacted":false}}}},
    "writing":{"producer_id":900,"producer_epoch":3,"offsets":{"orders":[0,0]}},
    "held":"@orders,77:1-3,91:8"}"#;
const QUEUE_HEADER: &str = "1;ff.0;@a%2Cb%20%C3%A9,5:6,@orders,77:5";
const MIRROR_CHECKPOINT: &str = r#"{"version":1,"incarnation":255,"task":0,"mode":"mirror",
    "share":{"topic":"orders","filter":null},
    "layout":{"routing":{"key":"sow_key","transforms":[],"headers":[],"topics":{
        "orders":{"id":"AQAAAAAAAAAAAAAAAAAAAA","partitions":2,"max_batch_bytes":1048588,"compacted":false}}}},
    "producers":[900]}"#;
const BOOKMARK_LOG: &str = concat!(
    "amphour bookmark log 1\n",
    r#"5e974386 [{"version":1,"incarnation":255,"task":0,"mode":"logged","share":{"topic":"orders","filter":null},"#,
    r#""layout":{"routing":{"key":{"tag":"55"},"transforms":[],"headers":[],"topics":{}}},"#,
    r#""position":{"origin":"0","point":{"server":"10.0.0.1:9007","bookmarks":["77|10|"],"delivered":"77|10|","#,
    r#""time_us":1735787445000006},"floors":{"77":{"sequence":10,"heard_s":1735787445}}}}]"#,
    "\n",
);

/// Stores a checkpoint, and in partition 0 a later record from its writer.
async fn plant(rig: &Rig, checkpoint: &str, header: &str) {
    let mut batch = BatchBuilder::new();
    batch.set_producer(Producer { id: 900, epoch: 3 }, 0);
    batch.push(
        0,
        Some(b"old"),
        Some(order(0).as_bytes()),
        &[Header::new("amphour.position", header.as_bytes())],
    );
    rig.model.with(|state| state.create("orders", 2).logs[0].push(&batch.finish().unwrap()));
    assert!(
        checkpoint.contains(&rig.model.describe("orders").await.unwrap().unwrap().id.to_string())
    );
    rig.produce(POSITIONS_TOPIC, Some(KEY), checkpoint, &[]);
}

#[tokio::test]
async fn a_logged_checkpoint_and_its_header_decide_where_each_message_goes() {
    let amps = simulator(Config::default());
    let mut rig = Rig::new(&amps.uri(), LOGGED);
    plant(&rig, LOGGED_CHECKPOINT, LOGGED_HEADER).await;
    rig.start();
    rig.until_connected().await;
    assert_eq!(crate::rig::subscribed_with(&amps, Field::Bookmark), ["20250102T030545Z"]);

    // Keyless runs are part of the format: publisher plus sequence over 128, modulo the count.
    let deliveries = [(77, 10), (77, 12), (77, 14), (91, 127), (91, 129), (91, 131)];
    for (publisher, sequence) in deliveries {
        amps.send_frame(format!(
            r#"{{"c":"p","t":"orders","bm":"{publisher}|{sequence}|"}}{}"#,
            order(sequence)
        ));
    }
    rig.until("the deliveries", |rig| {
        rig.status().counters.duplicates + rig.status().counters.messages == 6
    })
    .await;
    rig.stop().await;
    let placed: Vec<_> = rig.records("orders").iter().map(|it| (it.partition, it.id())).collect();
    assert_eq!(placed, [(0, 0), (0, 131), (1, 14), (1, 127)]);
}

#[tokio::test]
async fn a_queue_checkpoint_and_its_header_say_what_to_acknowledge() {
    let amps = simulator(
        Config::default().topic(TopicConfig::queue("orders", QueueConfig::at_least_once(1))),
    );
    let mut rig = Rig::new(&amps.uri(), &[("isQueue", "y")]);
    plant(&rig, QUEUE_CHECKPOINT, QUEUE_HEADER).await;
    rig.start();
    let acks = || {
        let acks = amps.commands().into_iter().filter(|it| it.command == Command::SowDelete);
        acks.map(|it| {
            [Field::Topic, Field::Bookmark].map(|field| it.get(field).unwrap().to_owned())
        })
        .collect::<Vec<_>>()
    };
    rig.until("the acks", |_| acks().len() >= 2).await;
    assert_eq!(acks()[..2], [["a,b é", "5|6|"], ["orders", "77|1|,77|2|,77|3|,77|5|,91|8|"]]);
}

#[tokio::test]
async fn a_mirror_checkpoint_says_whose_keys_to_delete() {
    let amps = simulator(Config::default().topic(TopicConfig::sow("orders", &["/id"])));
    let settings = [("command", "sow"), ("keyField", "sowKey"), ("oofAsTombstone", "true")];
    let mut rig = Rig::new(&amps.uri(), &settings);
    plant(&rig, MIRROR_CHECKPOINT, "").await;
    rig.start();
    rig.until_stored("orders", 2).await;
    let tombstone = rig.records("orders").remove(1);
    assert_eq!((tombstone.key.as_deref(), tombstone.value), (Some("old"), None));
}

#[tokio::test]
async fn a_bookmark_log_gives_its_position() {
    let rig = Rig::new("tcp://localhost:9007/amps/json", LOGGED);
    rig.files.create_dir_all(Path::new("/bookmarks")).unwrap();
    rig.files.write(Path::new(LOG_PATH), BOOKMARK_LOG.as_bytes()).unwrap();
    let offset = rig.context.read_offsets(&rig.config()).await.unwrap().remove(0);
    assert_eq!(
        (&*offset.bookmark, offset.time_ms, offset.sequences),
        ("77|10|", Some(1_735_787_445_000), [(77, 10)].into())
    );
}

#[tokio::test]
async fn a_checkpoint_from_a_later_version_fails_its_connector_until_it_is_reset() {
    let amps = simulator(Config::default());
    crate::rig::publish(&amps, 0..3);
    let mut rig = Rig::new(&amps.uri(), LOGGED);
    rig.produce(POSITIONS_TOPIC, Some(KEY), r#"{"version":2}"#, &[]);
    rig.context.recover().await;
    rig.start();
    assert!(rig.failure().await.contains("only a later amphour can read"));
    rig.context.reset_offsets(&rig.config()).await.unwrap();
    rig.start();
    rig.expect_exactly(0..3).await;
}
