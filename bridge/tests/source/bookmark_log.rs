//! The file that keeps a copy of the position.

use std::path::Path;
use std::time::Duration;

use amps_sim::Config;
use bridge::source::POSITIONS_TOPIC;
use platform::FileSystem;

use crate::rig::{LOG_PATH, LOGGED, Rig, publish, simulator};

fn log(rig: &Rig) -> String {
    String::from_utf8(rig.files.read(Path::new(LOG_PATH)).unwrap_or_default()).unwrap()
}

fn overwrite(rig: &Rig, contents: &str) {
    rig.files.write_atomic(Path::new(LOG_PATH), contents.as_bytes()).unwrap();
}

#[tokio::test]
async fn the_log_gives_the_position_when_the_topic_has_none() {
    let amps = simulator(Config::default());
    let mut rig = Rig::new(&amps.uri(), &[LOGGED, &[("keyField", "/id")]].concat());
    rig.start();
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.until("the copy", |rig| log(rig).contains(r#""offsets":{"orders":[10]}"#)).await;
    rig.model.with(|state| state.stalled_syncs.insert("orders".into()));
    publish(&amps, 10..20);
    rig.until_stored("orders", 20).await;
    rig.model.with(|state| state.topics.remove(POSITIONS_TOPIC));
    rig.kill().await;
    rig.start();
    publish(&amps, 20..30);
    rig.expect_exactly(0..30).await;

    // With a new data directory, the log is all that is left.
    rig.model.with(|state| state.topics.clear());
    rig.kill().await;
    publish(&amps, 30..40);
    rig.start();
    rig.expect_exactly(30..40).await;
}

#[tokio::test]
async fn a_lost_or_damaged_log_is_written_afresh_and_causes_no_replay() {
    let amps = simulator(Config::default());
    publish(&amps, 0..10);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("pruneTimeThreshold", "0")]].concat());
    rig.expect_exactly(0..10).await;
    let sound = log(&rig);
    let damaged = [
        None,
        Some(&*sound.replace("amphour", "\0\0\0")),
        Some(""),
        Some(&sound[..10]),
        Some(&sound[..sound.len() - 9]),
        Some(&sound.replace("feed", "x").replace("orders", "0rders")),
    ];
    for (contents, id) in damaged.into_iter().zip(10..) {
        match contents {
            Some(contents) => overwrite(&rig, contents),
            None => rig.files.remove_file(Path::new(LOG_PATH)).unwrap(),
        }
        publish(&amps, id..id + 1);
        rig.start();
        rig.expect_exactly(0..=id).await;
        for line in log(&rig).strip_prefix("amphour bookmark log 1\n").unwrap().lines() {
            let (checksum, json) = line.split_once(' ').unwrap();
            assert_eq!(checksum, format!("{:08x}", crc32c::crc32c(json.as_bytes())));
        }
    }
}

#[tokio::test]
async fn a_torn_last_line_gives_way_to_the_one_before() {
    let amps = simulator(Config::default());
    publish(&amps, 0..10);
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.expect_exactly(0..10).await;
    overwrite(&rig, &(log(&rig) + "0badc0de [{\"version\":1,"));
    rig.model.with(|state| state.topics.remove(POSITIONS_TOPIC));
    publish(&amps, 10..20);
    rig.start();
    rig.expect_exactly(0..20).await;
}

#[tokio::test]
async fn a_log_deleted_under_an_idle_task_comes_back_but_a_foreign_file_stays() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    let holds_the_position = |rig: &Rig| {
        rig.hurry();
        log(rig).contains(r#""offsets":{"orders":[10]}"#)
    };
    rig.until("the copy", holds_the_position).await;
    rig.files.remove_file(Path::new(LOG_PATH)).unwrap();
    rig.until("a new copy", holds_the_position).await;

    overwrite(&rig, "someone else's");
    rig.until_checkpointed(publish(&amps, 10..20)).await;
    rig.expect_exactly(0..20).await;
    assert_eq!(log(&rig), "someone else's");
}

#[tokio::test]
async fn pruning_leaves_one_copy_on_time_and_at_a_stop_unless_it_is_off() {
    for (threshold, is_pruned) in [("3000000", true), ("0", false)] {
        let amps = simulator(Config::default());
        let settings = [("pruneTimeThreshold", threshold), ("heartbeatInterval", "3600")];
        let rig = Rig::started(&amps.uri(), &[LOGGED, &settings].concat());
        for id in 0..6 {
            rig.until_checkpointed(publish(&amps, id..id + 1)).await;
        }
        let copies = |rig: &Rig| log(rig).lines().count() - 1;
        assert!(copies(&rig) >= 6);

        rig.pass(Duration::from_secs(3000));
        for id in 6..8 {
            rig.until_checkpointed(publish(&amps, id..id + 1)).await;
        }
        assert_eq!(copies(&rig) < 6, is_pruned, "{}", log(&rig));
        rig.stop().await;
        assert_eq!(copies(&rig) == 1, is_pruned);
    }
}

#[tokio::test]
async fn the_log_of_another_amps_topic_gives_no_position() {
    let amps = simulator(Config::default());
    publish(&amps, 0..10);
    amps.publish_as("p0", "fills", "{}").unwrap();
    let mut rig =
        Rig::started(&amps.uri(), &[LOGGED, &[("name", "old"), ("ampsTopic", "fills")]].concat());
    rig.until_stored("fills", 1).await;
    rig.stop().await;
    rig.set(&[("name", "feed"), ("ampsTopic", "orders")]).start();
    rig.expect_exactly(0..10).await;
}
