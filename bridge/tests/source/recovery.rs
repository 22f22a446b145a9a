//! Exactly once across a crash or a failed write.

use std::num::NonZeroU32;
use std::time::Duration;

use amps_sim::Config;
use bridge::source::{ConnectionState, Guarantee, POSITIONS_TOPIC, Source};
use kafka_proto::record::{Header, partition_for_key};

use crate::rig::{LOGGED, MEMORY, Rig, Settings, order, publish, simulator};

const KEYED: Settings = &[("keyField", "/id")];

#[tokio::test]
async fn only_the_last_record_of_a_batch_has_the_position_header() {
    let amps = simulator(Config::default());
    let bookmarks: Vec<_> = (0..4).map(|id| publish(&amps, id..id + 1)).collect();
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.expect_exactly(0..4).await;
    assert_eq!(rig.status().guarantee, Guarantee::ExactlyOnce);

    let (records, mut marks) = (rig.records("orders"), bookmarks[1..].to_vec());
    marks.sort();
    let marks: Vec<_> =
        marks.iter().map(|it| format!("{}:{}", it.publisher, it.sequence)).collect();
    let owner = rig.checkpoint()["incarnation"].as_u64().unwrap();
    let header = ("amphour.position".into(), Some(format!("1;{owner:x}.0;{}", marks.join(","))));
    assert_eq!(
        Vec::from_iter(records.into_iter().map(|it| it.headers)),
        [vec![], vec![], vec![], vec![header]]
    );
}

#[tokio::test]
async fn a_replay_fills_the_hole_in_one_partition_and_repeats_nothing_in_the_others() {
    for key in [KEYED, &[]] {
        let amps = simulator(Config::default());
        let mut rig = Rig::new(&amps.uri(), &[LOGGED, key].concat());
        rig.crash_with_a_hole(&amps).await;
        let survivors = rig.count("orders") as u64;
        assert!(survivors < 1000);
        rig.start();
        rig.expect_exactly(0..1000).await;
        assert_eq!(rig.status().counters.messages, 1000 - survivors);
    }
}

#[tokio::test]
async fn a_copy_of_the_header_on_another_producers_record_counts_for_nothing() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    let last = publish(&amps, 0..3);
    rig.until_checkpointed(last).await;
    let owner = rig.checkpoint()["incarnation"].as_u64().unwrap();
    let forged = format!("1;{owner:x}.0;{}:999", last.publisher);
    rig.produce("orders", None, &order(4), &[Header::new("amphour.position", forged.as_bytes())]);
    rig.kill().await;
    publish(&amps, 5..9);
    rig.start();
    rig.expect_exactly([0, 1, 2, 4, 5, 6, 7, 8]).await;
}

#[tokio::test]
async fn two_connectors_on_one_topic_ignore_each_others_headers() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..3)).await;
    rig.kill().await;
    publish(&amps, 3..6);
    rig.set(&[("name", "other"), ("clientName", "other"), ("bookmarkLog", "other.log")]).start();
    rig.until_stored("orders", 9).await;
    rig.kill().await;
    rig.set(&[("name", "feed"), ("clientName", "bridge")]).set(LOGGED).start();
    rig.until_stored("orders", 12).await;
    assert_eq!(rig.ids("orders"), [0, 1, 2, 0, 1, 2, 3, 4, 5, 3, 4, 5]);
}

#[tokio::test]
async fn nothing_is_appended_before_a_durable_checkpoint_names_its_partition() {
    let amps = simulator(Config::default());
    let rig = Rig::started(
        &amps.uri(),
        &[LOGGED, &[("ampsTopic", "orders$"), ("heartbeatInterval", "1000")]].concat(),
    );
    rig.until_checkpointed(amps.publish("other_orders", order(0)).unwrap()).await;
    rig.model.with(|state| state.stalled_syncs.insert(POSITIONS_TOPIC.into()));
    publish(&amps, 0..10);
    rig.until("a checkpoint under way", |rig| {
        rig.model
            .with(|state| state.log(POSITIONS_TOPIC, 0).durable < state.log(POSITIONS_TOPIC, 0).end)
    })
    .await;
    // By the time of a beat, the task has done all that it was going to.
    rig.pass(Duration::from_secs(1001));
    rig.until("a beat", |_| amps.stats().beats > 0).await;
    assert_eq!(rig.count("orders"), 0);
    rig.model.with(|state| state.stalled_syncs.clear());
    rig.expect_exactly(0..10).await;
}

#[tokio::test]
async fn a_floor_rises_only_over_records_that_are_synced() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    let floors = rig.checkpoint()["position"]["floors"].take();
    rig.model.with(|state| state.stalled_syncs.insert("orders".into()));
    publish(&amps, 10..20);
    rig.until_stored("orders", 20).await;
    rig.pass(Duration::from_secs(60));
    publish(&amps, 20..30);
    rig.until_stored("orders", 30).await;
    assert_eq!(rig.checkpoint()["position"]["floors"], floors);

    rig.crash(|_| 0).await;
    assert_eq!(rig.count("orders"), 10);
    rig.start();
    rig.expect_exactly(0..30).await;
}

#[tokio::test]
async fn a_successor_waits_for_the_appends_that_its_predecessor_left_queued() {
    for store in [LOGGED, MEMORY] {
        let amps = simulator(Config::default());
        let mut rig = Rig::started(&amps.uri(), store);
        publish(&amps, 0..10);
        rig.until_stored("orders", 10).await;
        rig.model.with(|state| state.log("orders", 0).stalled = Some(Vec::new()));
        publish(&amps, 10..20);
        rig.until("a queued batch", |rig| {
            rig.model.with(|it| !it.log("orders", 0).waiting_bytes().is_empty())
        })
        .await;

        rig.start();
        rig.until("the predecessor to go", |_| amps.clients().is_empty()).await;
        assert_eq!(amps.stats().logons, 1);
        rig.model.with(|state| state.log("orders", 0).release());
        publish(&amps, 20..30);
        rig.expect_exactly(0..30).await;
        assert_eq!(
            rig.model.with(|state| state.log("orders", 0).end),
            30,
            "a fence takes no offset"
        );
    }
}

#[tokio::test]
async fn a_second_instance_shuts_the_first_out() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    let second = Source::start(rig.set(&[("clientName", "second")]).config(), &rig.context);
    rig.until("the second instance", |_| amps.clients().len() == 2).await;
    publish(&amps, 10..20);
    assert!(rig.failure().await.contains("took over"));
    rig.until("the orders", |rig| rig.count("orders") == 20).await;
    second.stop().await;
    assert_eq!(rig.ids("orders"), Vec::from_iter(0..20));
}

#[tokio::test]
async fn replayed_messages_keep_their_routing_through_two_crashes_and_three_layouts() {
    let amps = simulator(Config::default());
    let mut rig = Rig::new(&amps.uri(), &[LOGGED, KEYED].concat());
    rig.crash_with_a_hole(&amps).await;

    // Partition 1 stays stalled, so the second crash still has the first one's hole.
    rig.model.with(|state| state.create("orders", 4).logs[1].stalled = Some(Vec::new()));
    rig.set(&[("keyField", "/desk")]).start();
    rig.leave_a_hole(&amps, 1000..2000).await;

    rig.model.with(|state| _ = state.create("orders", 7));
    rig.set(KEYED).start();
    publish(&amps, 2000..3000);
    rig.expect_exactly(0..3000).await;
    for record in rig.records("orders") {
        let (key, partitions) = match record.id() {
            ..900 => (record.id().to_string(), 3),
            1000..1900 => (format!("d{}", record.id() % 7), 4),
            2000.. => (record.id().to_string(), 7),
            // The last of each run may have been in no partition, and free to move.
            _ => continue,
        };
        let expected = partition_for_key(key.as_bytes(), NonZeroU32::new(partitions).unwrap());
        assert_eq!((record.key, record.partition as u32), (Some(key), expected));
    }
    assert!(rig.checkpoint()["layout"]["earlier"].is_null(), "{}", rig.checkpoint());
}

#[tokio::test]
async fn a_changed_router_applies_only_beyond_the_marks() {
    let amps = simulator(Config::default());
    let mut rig = Rig::new(&amps.uri(), &[LOGGED, KEYED].concat());
    rig.crash_with_a_hole(&amps).await;
    rig.set(&[
        ("transforms", "r"),
        ("transforms.r.type", "org.apache.kafka.connect.transforms.RegexRouter"),
        ("transforms.r.regex", ".*"),
        ("transforms.r.replacement", "renamed"),
    ]);
    rig.start();
    publish(&amps, 1000..1100);
    rig.until("every order", |rig| rig.count("orders") + rig.count("renamed") >= 1100).await;
    rig.stop().await;
    let (old, new) = (rig.ids("orders"), rig.ids("renamed"));
    assert!(old.iter().all(|&id| id < 1000) && new.iter().all(|&id| id > 900));
    let mut all = [old, new].concat();
    all.sort_unstable();
    assert_eq!(all, Vec::from_iter(0..1100));
}

#[tokio::test]
async fn partitions_added_while_running_are_used_after_a_checkpoint_that_has_them() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), &[LOGGED, KEYED].concat());
    rig.until_checkpointed(publish(&amps, 0..100)).await;
    rig.model.with(|state| _ = state.create("orders", 4));
    rig.until("the new count", |rig| {
        rig.hurry();
        rig.checkpoint()["layout"]["routing"]["topics"]["orders"]["partitions"] == 4
    })
    .await;
    publish(&amps, 100..200);
    rig.expect_exactly(0..200).await;
    assert!(rig.records("orders").iter().any(|record| record.partition == 3));
}

#[tokio::test]
async fn after_a_write_of_unknown_fate_the_task_finds_out_and_goes_on() {
    for (store, is_stored) in [(LOGGED, true), (LOGGED, false), (MEMORY, true), (MEMORY, false)] {
        let amps = simulator(Config::default());
        let settings: Settings = &[("topic.creation.default.partitions", "3"), ("maxBatch", "10")];
        let rig = Rig::started(&amps.uri(), &[store, KEYED, settings].concat());
        publish(&amps, 0..100);
        rig.until_stored("orders", 100).await;
        rig.model.with(|state| state.log("orders", 1).next_fails = Some(is_stored));
        publish(&amps, 100..1000);
        rig.expect_exactly(0..1000).await;
        assert!(rig.status().last_error.unwrap().contains("orders-1: the write timed out"));
    }
}

#[tokio::test]
async fn a_checkpoint_of_unknown_fate_does_no_harm() {
    for is_stored in [true, false] {
        let amps = simulator(Config::default());
        let rig = Rig::started(&amps.uri(), LOGGED);
        rig.until_checkpointed(publish(&amps, 0..10)).await;
        rig.model.with(|state| state.log(POSITIONS_TOPIC, 0).next_fails = Some(is_stored));
        rig.until_checkpointed(publish(&amps, 10..20)).await;
        publish(&amps, 20..30);
        rig.expect_exactly(0..30).await;
        assert!(rig.status().last_error.unwrap().contains(POSITIONS_TOPIC));
    }
}

#[tokio::test]
async fn cleaning_is_held_back_from_the_checkpoint_on_and_only_while_it_is_needed() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.until("the hold", |rig| {
        rig.model.with(|it| it.holds.values().flatten().any(|it| it.1 == 10))
    })
    .await;
    rig.model.with(|state| state.stalled_syncs.insert("orders".into()));
    publish(&amps, 10..20);
    rig.until_stored("orders", 20).await;
    rig.model.with(|state| state.clean("orders"));
    assert_eq!(rig.ids("orders"), Vec::from_iter(10..20));

    // The new process recovers before it cleans, even if the connector is not started.
    rig.kill().await;
    rig.model.with(|state| state.clean("orders"));
    assert_eq!(rig.count("orders"), 0);
    rig.start();
    publish(&amps, 20..30);
    rig.expect_exactly(20..30).await;
    assert!(rig.model.with(|state| state.holds.values().all(Vec::is_empty)));
}

#[tokio::test]
async fn a_task_that_is_stopped_between_retries_holds_nothing_back() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.model.with(|state| state.log("orders", 0).next_fails = Some(true));
    publish(&amps, 10..11);
    rig.until("the failed write", |rig| rig.status().last_error.is_some()).await;
    rig.stop().await;
    assert!(rig.model.with(|state| state.holds.values().all(Vec::is_empty)));
}

#[tokio::test]
async fn an_idle_task_does_not_hold_back_what_other_producers_write() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.produce("orders", None, "other", &[]);
    rig.until("the hold to move", |rig| {
        rig.hurry();
        rig.model.with(|state| state.clean("orders"));
        rig.count("orders") == 0
    })
    .await;
}

#[tokio::test]
async fn a_memory_position_outlasts_the_task_but_not_the_process() {
    let amps = simulator(Config::default());
    publish(&amps, 0..10);
    let mut rig = Rig::started(&amps.uri(), MEMORY);
    rig.expect_exactly(0..10).await;
    publish(&amps, 10..20);
    rig.start();
    rig.expect_exactly(0..20).await;
    assert_eq!(rig.status().guarantee, Guarantee::ExactlyOnceUntilRestart);
    assert_eq!(rig.count(POSITIONS_TOPIC), 0);

    rig.kill().await;
    rig.start();
    rig.until_stored("orders", 40).await;
    assert_eq!(rig.ids("orders"), Vec::from_iter((0..20).chain(0..20)));
}

#[tokio::test]
async fn records_deleted_in_spite_of_the_hold_are_stored_again_and_nothing_is_lost() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.model.with(|state| state.stalled_syncs.insert("orders".into()));
    publish(&amps, 10..20);
    rig.until_stored("orders", 20).await;
    rig.model.with(|state| {
        state.holds.clear();
        state.clean("orders");
    });
    rig.kill().await;
    rig.start();
    publish(&amps, 20..30);
    rig.expect_exactly(10..30).await;
}

#[tokio::test]
async fn recovery_makes_no_mark_of_a_record_that_a_power_cut_could_take_back() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.model.with(|state| {
        state.stalled_syncs.insert("orders".into());
        state.log("orders", 0).next_fails = Some(true);
    });
    publish(&amps, 10..20);
    rig.until("the recovery", |rig| {
        let status = rig.status();
        status.last_error.is_some() && status.connection == ConnectionState::Recovering
    })
    .await;
    rig.crash(|_| 0).await;
    rig.start();
    rig.expect_exactly(0..20).await;
}
