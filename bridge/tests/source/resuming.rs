//! Where a bookmark subscription starts, and where it starts again.

use std::path::Path;
use std::time::Duration;

use amps_proto::{Field, Timestamp};
use amps_sim::{Config, Simulator};
use bridge::source::{ConnectionState, Guarantee};
use platform::FileSystem;

use crate::rig::{LOG_PATH, LOGGED, Rig, Settings, order, publish, simulator, subscribed_with};

const MOST_RECENT: Settings = &[("bookmark", "MOST_RECENT")];

fn pair() -> ([Simulator; 2], String) {
    let [first, second] = Simulator::start_pair(Config::default()).unwrap();
    let uris = format!("{},{}", first.uri(), second.uri());
    ([first, second], uris)
}

#[tokio::test]
async fn a_failover_finds_an_unseen_publisher_that_precedes_all_our_bookmarks() {
    let ([first, second], uris) = pair();
    let rig = Rig::started(&uris, &[LOGGED, &[("failoverRewind", "60000")]].concat());
    publish(&first, 0..3);
    first.journal();
    first.advance(Duration::from_secs(3600));
    second.set_faults(|faults| faults.pause_replication = true);
    second.publish_as("unseen", "orders", order(12)).unwrap();
    first.advance(Duration::from_secs(30));
    rig.until_checkpointed(publish(&first, 3..12)).await;
    first.stop();

    rig.expect_exactly(0..13).await;
    let last_delivery = first.journal().last().unwrap().time.unix_micros();
    let expected = Timestamp::from_unix_micros(last_delivery - 60_000_000).to_bookmark();
    assert_eq!(subscribed_with(&second, Field::Bookmark), [expected]);
    assert_eq!(rig.status().counters.duplicates, 9);
}

#[tokio::test]
async fn a_failover_after_a_crash_goes_back_by_the_servers_time_not_ours() {
    let ([first, second], uris) = pair();
    first.advance(Duration::from_secs(86_400));
    let mut rig = Rig::new(&uris, &[LOGGED, &[("keyField", "/id")]].concat());
    rig.crash_with_a_hole(&first).await;
    first.stop();
    rig.start();
    rig.expect_exactly(0..1000).await;
    let asked = Timestamp::parse(subscribed_with(&second, Field::Bookmark)[0].as_bytes()).unwrap();
    assert!((300..400).contains(&((second.now().unix_millis() - asked.unix_millis()) / 1000)));
}

#[tokio::test]
async fn a_failover_brings_nothing_from_before_now() {
    let ([first, second], uris) = pair();
    first.publish_as("earlier", "orders", order(99)).unwrap();
    second.journal();
    tokio::time::sleep(Duration::from_millis(2)).await;
    let rig = Rig::started(&uris, &[LOGGED, &[("bookmark", "NOW")]].concat());
    rig.until_connected().await;
    publish(&first, 0..5);
    rig.until_stored("orders", 5).await;
    first.stop();
    publish(&second, 5..10);
    rig.expect_exactly(0..10).await;
}

#[tokio::test]
async fn now_is_pinned_so_that_a_restart_skips_nothing() {
    for has_history in [true, false] {
        let amps = simulator(Config::default());
        has_history.then(|| publish(&amps, 0..5));
        let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("bookmark", "NOW")]].concat());
        rig.until("the pin", |rig| {
            rig.status().bookmark.is_some_and(|it| it.contains('|') == has_history)
        })
        .await;
        rig.crash(|_| 0).await;
        publish(&amps, 5..10);
        rig.start();
        rig.expect_exactly(5..10).await;
    }
}

#[tokio::test]
async fn the_bookmark_setting_counts_only_while_no_position_is_stored() {
    let amps = simulator(Config::default());
    let start = publish(&amps, 0..5).to_string();
    publish(&amps, 5..10);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("bookmark", &start)]].concat());
    rig.expect_exactly(5..10).await;
    publish(&amps, 10..15);
    rig.set(&[("bookmark", "EPOCH")]).start();
    rig.expect_exactly(5..15).await;
}

#[tokio::test]
async fn a_range_keeps_its_end_across_a_reconnect_and_then_finishes() {
    let amps = simulator(Config::default());
    let (start, end) = (publish(&amps, 0..5), publish(&amps, 5..50));
    publish(&amps, 50..60);
    amps.drop_after(10);
    let rig =
        Rig::started(&amps.uri(), &[LOGGED, &[("bookmark", &format!("[{start}:{end})"))]].concat());
    rig.until("the end", |rig| rig.status().connection == ConnectionState::Finished).await;
    rig.expect_exactly(4..49).await;
    assert_eq!(amps.stats().logons, 2);
}

#[tokio::test]
async fn a_publisher_that_fell_silent_does_not_lengthen_later_replays() {
    let amps = simulator(Config::default());
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(amps.publish_as("once", "orders", order(0)).unwrap()).await;
    rig.until_checkpointed(publish(&amps, 1..500)).await;
    rig.until_checkpointed(publish(&amps, 500..501)).await;
    rig.kill().await;
    rig.start();
    publish(&amps, 501..502);
    rig.expect_exactly(0..502).await;
    assert!(rig.status().counters.duplicates <= 1);
}

#[tokio::test]
async fn a_position_that_left_the_journal_is_a_possible_gap_and_the_rest_is_taken() {
    let amps = simulator(Config::default());
    publish(&amps, 0..10);
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.expect_exactly(0..10).await;
    publish(&amps, 10..30);
    amps.trim_journal(10);
    rig.start();
    rig.expect_exactly((0..10).chain(20..30)).await;
    assert_eq!(rig.status().counters.possible_gaps, 1);
    assert!(rig.status().last_error.unwrap().contains("oldest message"));
}

#[tokio::test]
async fn a_rebuilt_journal_fails_the_task_until_its_offsets_are_reset() {
    let amps = simulator(Config::default());
    publish(&amps, 0..30);
    let mut rig = Rig::started(&amps.uri(), LOGGED);
    rig.expect_exactly(0..30).await;
    amps.rebuild_journal();

    // The doubt has to outlast a new publisher's messages, and a crash.
    rig.start();
    rig.until_checkpointed(amps.publish_as("new", "orders", order(30)).unwrap()).await;
    rig.kill().await;
    publish(&amps, 31..35);
    for _ in 0..2 {
        rig.start();
        let failure = rig.failure().await;
        assert!(
            failure.contains("rebuilt") && failure.contains("DELETE /connectors/NAME/offsets"),
            "{failure}"
        );
        assert_eq!((rig.count("orders"), rig.status().counters.duplicates), (31, 0));
    }

    rig.context.reset_offsets(&rig.config()).await.unwrap();
    rig.start();
    rig.until_stored("orders", 36).await;
    assert_eq!(rig.ids("orders")[31..], [30, 31, 32, 33, 34]);
}

#[tokio::test]
async fn most_recent_starts_a_new_connector_at_the_oldest_message() {
    let amps = simulator(Config::default());
    publish(&amps, 0..5);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, MOST_RECENT].concat());
    rig.expect_exactly(0..5).await;
    publish(&amps, 5..10);
    rig.start();
    rig.expect_exactly(0..10).await;
}

#[tokio::test]
async fn most_recent_is_refused_beside_a_foreign_log_as_the_user_named_it() {
    let amps = simulator(Config::default());
    let start = publish(&amps, 0..5).to_string();
    publish(&amps, 5..10);
    for path in ["orders.log", LOG_PATH] {
        let mut rig = Rig::new(&amps.uri(), &[LOGGED, MOST_RECENT].concat());
        let bridge::config::Subscription::Bookmark(settings) = rig.config().subscription else {
            panic!()
        };
        let bridge::config::BookmarkStore::Logged(log) = settings.store else { panic!() };
        let path = if path == LOG_PATH { log.path } else { log.written_path };
        rig.files.create_dir_all(path.parent().unwrap_or(Path::new("."))).unwrap();
        rig.files.write(&path, b"\x04java client").unwrap();
        rig.start();
        let failure = rig.failure().await;
        assert!(failure.contains("orders.log") && failure.contains("Set bookmark to"), "{failure}");

        rig.set(&[("bookmark", &start)]).start();
        rig.expect_exactly(5..10).await;
        assert_eq!(rig.files.read(&path).unwrap(), b"\x04java client");
    }
}

#[tokio::test]
async fn most_recent_is_refused_if_a_target_topic_already_holds_records() {
    let amps = simulator(Config::default());
    amps.publish("new_orders", order(0)).unwrap();
    let start = publish(&amps, 0..5).to_string();
    publish(&amps, 5..10);
    for topic in ["orders", "orders$"] {
        let mut rig =
            Rig::new(&amps.uri(), &[LOGGED, MOST_RECENT, &[("ampsTopic", topic)]].concat());
        rig.produce("orders", None, &order(4), &[]);
        rig.start();
        assert!(rig.failure().await.contains("the topic orders already holds records"));
        rig.set(&[("bookmark", &start)]).start();
        rig.expect_exactly(4..10).await;
    }
}

#[tokio::test]
async fn most_recent_is_refused_also_after_a_start_that_found_no_position() {
    let amps = simulator(Config::default());
    publish(&amps, 0..5);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("filter", "/id =")]].concat());
    rig.failure().await;
    rig.produce("orders", None, &order(4), &[]);
    rig.set(&[("filter", "")]).set(MOST_RECENT).start();
    rig.until("an outcome", |rig| rig.status().trace.is_some() || rig.count("orders") > 1).await;
    assert!(rig.status().trace.is_some_and(|it| it.contains("already holds records")));

    // A reset asks for the replay, and still does after a change of filter.
    rig.context.reset_offsets(&rig.config()).await.unwrap();
    rig.set(&[("filter", "/id =")]).start();
    assert!(rig.failure().await.contains("filter"));
    rig.set(&[("filter", "")]).start();
    rig.until_stored("orders", 6).await;
}

#[tokio::test]
async fn a_conflated_replay_is_at_least_once_and_misses_no_held_update() {
    let amps = simulator(Config::default());
    let settings: Settings = &[("options", "conflation=1h,conflation_key=[/id]")];
    let rig = Rig::started(&amps.uri(), &[LOGGED, settings].concat());
    assert_eq!(rig.status().guarantee, Guarantee::AtLeastOnce);
    let release_until = async |count| {
        rig.until("the held updates", |rig| {
            amps.advance(Duration::from_secs(3600));
            rig.count("orders") >= count
        })
        .await;
    };
    publish(&amps, 0..5);
    release_until(5).await;

    // Those deliveries are too fresh to vouch for what the server was holding back.
    amps.drop_connections();
    release_until(10).await;
    assert_eq!(subscribed_with(&amps, Field::Bookmark), ["0", "0"]);

    rig.until("a resume point", |rig| {
        rig.pass(
            Duration::from_secs(60)
                * u32::from(rig.status().connection == ConnectionState::Connected),
        );
        rig.status().bookmark.is_some_and(|bookmark| bookmark.contains('|'))
    })
    .await;
}
