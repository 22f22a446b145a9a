//! The state of the world, and a compacted topic that mirrors it.

use std::collections::BTreeMap;
use std::time::Duration;

use amps_sim::{Config, Simulator, TopicConfig};
use bridge::source::{ConnectionState, Guarantee};

use crate::rig::{Rig, Settings, order, publish, simulator};

const MIRROR: Settings = &[
    ("command", "sow_and_subscribe"),
    ("keyField", "/id"),
    ("oofAsTombstone", "true"),
    ("topic.creation.default.partitions", "3"),
    ("topic.creation.default.cleanup.policy", "compact"),
];

fn sow(ids: std::ops::Range<u64>) -> Simulator {
    let amps = simulator(Config::default().topic(TopicConfig::sow("orders", &["/id"])));
    publish(&amps, ids);
    amps
}

/// What would be left of the topic after compaction, in order.
fn alive(rig: &Rig, topic: &str) -> Vec<u64> {
    let latest: BTreeMap<_, _> =
        rig.records(topic).into_iter().map(|it| ((it.key.clone(), it.partition), it)).collect();
    let mut ids: Vec<_> =
        latest.values().filter(|it| it.value.is_some()).map(|it| it.id()).collect();
    ids.sort_unstable();
    ids
}

async fn until_alive(rig: &Rig, ids: impl IntoIterator<Item = u64>) {
    let expected = Vec::from_iter(ids);
    rig.until(&format!("the keys {expected:?}"), |rig| alive(rig, "orders") == expected).await;
}

fn tombstones(rig: &Rig) -> usize {
    rig.records("orders").iter().filter(|record| record.value.is_none()).count()
}

#[tokio::test]
async fn a_snapshot_comes_again_after_a_reconnect_and_an_oof_is_an_ordinary_record() {
    let amps = sow(0..250);
    let settings: Settings =
        &[("command", "sow_and_subscribe"), ("options", "oof"), ("eventHeaders", "commandHeader")];
    let rig = Rig::started(&amps.uri(), settings);
    rig.until_stored("orders", 250).await;
    amps.delete("orders", "/id = 7").unwrap();
    rig.until_stored("orders", 251).await;
    let oof = rig.records("orders").remove(250);
    assert_eq!((oof.text(), oof.header("commandHeader")), (order(7), Some("oof")));

    amps.drop_connections();
    rig.until_stored("orders", 500).await;
    assert_eq!(
        (rig.status().guarantee, rig.status().counters.possible_gaps),
        (Guarantee::Snapshot, 0)
    );
}

#[tokio::test]
async fn the_command_filter_chooses_among_all_that_a_query_sends() {
    let amps = sow(0..2);
    let settings: Settings =
        &[("command", "sow"), ("cmdTypeFilter", "24576"), ("eventHeaders", "commandHeader")];
    let rig = Rig::started(&amps.uri(), settings);
    rig.until("the end", |rig| rig.status().connection == ConnectionState::Finished).await;
    let records = rig.records("orders");
    let commands: Vec<_> = records.iter().map(|it| it.header("commandHeader").unwrap()).collect();
    assert_eq!((commands, rig.status().counters.filtered), (vec!["group_begin", "group_end"], 2));
}

#[tokio::test]
async fn an_aggregation_is_passed_to_amps_and_its_groups_become_records() {
    let amps = sow(0..14);
    let options = "projection=[/desk,sum(/id) as /id],grouping=[/desk]";
    let rig = Rig::started(
        &amps.uri(),
        &[MIRROR, &[("options", options), ("keyField", "/desk")]].concat(),
    );
    until_alive(&rig, (0..7).map(|desk| desk + desk + 7)).await;
    amps.delete("orders", "/desk = 'd0'").unwrap();
    until_alive(&rig, (1..7).map(|desk| desk + desk + 7)).await;
}

#[tokio::test]
async fn keys_deleted_during_an_outage_get_tombstones_after_the_reconnect() {
    let amps = sow(0..20);
    let rig = Rig::started(&amps.uri(), MIRROR);
    until_alive(&rig, 0..20).await;
    amps.delete("orders", "/id = 0").unwrap();
    until_alive(&rig, 1..20).await;

    amps.stop();
    amps.delete("orders", "/id >= 10").unwrap();
    amps.restart().unwrap();
    until_alive(&rig, 1..10).await;
    assert_eq!((tombstones(&rig), rig.status().counters.tombstones), (11, 11));
}

#[tokio::test]
async fn after_a_restart_only_keys_that_the_connector_wrote_are_deleted() {
    let amps = sow(0..20);
    let mut rig = Rig::started(&amps.uri(), MIRROR);
    until_alive(&rig, 0..20).await;
    rig.produce("orders", Some("99"), &order(99), &[]);
    for (first_deleted, is_clean) in [(15, false), (10, true), (0, false)] {
        if is_clean {
            rig.stop().await;
        }
        rig.kill().await;
        amps.delete("orders", &format!("/id >= {first_deleted}")).unwrap();
        rig.start();
        until_alive(&rig, (0..first_deleted).chain([99])).await;
    }
    assert_eq!(tombstones(&rig), 20);
}

#[tokio::test]
async fn a_snapshot_that_is_cut_short_deletes_nothing() {
    let amps = sow(0..250);
    let rig = Rig::started(&amps.uri(), MIRROR);
    rig.until_stored("orders", 250).await;
    amps.drop_connections();
    amps.drop_after(1);
    rig.until_stored("orders", 600).await;
    rig.stop().await;
    assert_eq!(tombstones(&rig), 0);
}

#[tokio::test]
async fn a_tombstone_that_failed_to_be_stored_is_written_again() {
    let amps = sow(0..5);
    let rig = Rig::started(
        &amps.uri(),
        &[MIRROR, &[("topic.creation.default.partitions", "1")]].concat(),
    );
    until_alive(&rig, 0..5).await;
    rig.model.with(|state| state.log("orders", 0).next_fails = Some(false));
    amps.delete("orders", "/id = 4").unwrap();
    until_alive(&rig, 0..4).await;
}

#[tokio::test]
async fn keys_that_move_to_other_tasks_are_not_deleted() {
    let amps = sow(0..30);
    let mut rig = Rig::started(&amps.uri(), MIRROR);
    rig.until_stored("orders", 30).await;
    rig.stop().await;
    amps.delete("orders", "/id >= 25").unwrap();
    rig.set(&[("tasks.max", "3"), ("taskFilter", "/id MOD %d = %d")]).start();
    rig.until_stored("orders", 60).await;
    rig.stop().await;
    assert_eq!((alive(&rig, "orders"), tombstones(&rig)), (Vec::from_iter(0..25), 5));
}

#[tokio::test]
async fn keys_that_move_to_new_partitions_leave_no_stale_value_behind() {
    let amps = sow(0..30);
    let rig = Rig::started(&amps.uri(), MIRROR);
    rig.until_stored("orders", 30).await;
    rig.model.with(|state| _ = state.create("orders", 5));
    rig.pass(Duration::from_secs(10));
    rig.until("the old copies to go", |rig| tombstones(rig) > 0).await;
    until_alive(&rig, 0..30).await;
}

#[tokio::test]
async fn a_mirror_that_moves_to_another_topic_leaves_the_old_one_alone() {
    let amps = sow(0..5);
    let mut rig = Rig::started(&amps.uri(), MIRROR);
    rig.until_stored("orders", 5).await;
    rig.stop().await;
    rig.set(&[
        ("transforms", "r"),
        ("transforms.r.type", "org.apache.kafka.connect.transforms.RegexRouter"),
        ("transforms.r.regex", ".*"),
        ("transforms.r.replacement", "renamed"),
    ]);
    rig.start();
    rig.until_stored("renamed", 5).await;
    publish(&amps, 5..6);
    rig.until_stored("renamed", 6).await;
    assert_eq!(alive(&rig, "orders"), [0, 1, 2, 3, 4]);
}
