//! What cannot work fails with its cause and its fix, and loses nothing.

use amps_sim::{Config, Simulator, TopicConfig, Verdict};
use bridge::source::{POSITIONS_TOPIC, TaskState};

use crate::rig::{LOGGED, MEMORY, Rig, Settings, order, publish, simulator};

const SMALL_BATCHES: Settings = &[("topic.creation.default.max.message.bytes", "1000")];
const DEAD_LETTERS: Settings =
    &[("errors.tolerance", "all"), ("errors.deadletterqueue.topic.name", "dead")];

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is not in {text:?}"));
}

/// Orders 0 to 9, of which order 5 is too large for `SMALL_BATCHES`. Gives that one's bookmark.
fn publish_one_oversized(amps: &Simulator) -> String {
    publish(amps, 0..5);
    let oversized = amps.publish_as("p2", "orders", order(5) + &" ".repeat(2000)).unwrap();
    publish(amps, 6..10);
    oversized.to_string()
}

#[tokio::test]
async fn a_refused_filter_fails_the_task_with_the_filter() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), &[("filter", "/qty >")]);
    assert_says(&rig.failure().await, &["bad filter", "correct filter", "/qty >"]);
    assert_eq!(amps.stats().logons, 1);
}

#[tokio::test]
async fn a_bookmark_on_a_topic_without_a_journal_fails_the_task() {
    let amps = simulator(Config::default().topic(TopicConfig::new("orders").without_journal()));
    let rig = Rig::started(&amps.uri(), MEMORY);
    assert_says(&rig.failure().await, &["invalid topic", "ampsTopic", "transaction log"]);
}

#[tokio::test]
async fn a_wrong_password_fails_the_task_at_the_first_try_and_is_not_shown() {
    let amps = simulator(Config::default().user("ann", "right"));
    let rig = Rig::started(&format!("tcp://ann:hunter2@{}/amps/json", amps.address()), &[]);
    assert_says(&rig.failure().await, &["auth failure", "password", &amps.address().to_string()]);
    assert!(!format!("{:?}", rig.status()).contains("hunter2"));
    assert_eq!(amps.stats().failed_logons, 1);
}

#[tokio::test]
async fn a_password_that_has_worked_is_still_tried_again_after_a_failed_write() {
    let amps = simulator(Config::default());
    publish(&amps, 0..1);
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_stored("orders", 1).await;
    amps.on_command(|it| match it.command() {
        amps_proto::Command::Logon => Verdict::Refuse("auth failure".into()),
        _ => Verdict::Handle,
    });
    rig.model.with(|state| state.log("orders", 0).next_fails = Some(false));
    publish(&amps, 1..2);
    rig.until("the refusal", |rig| {
        rig.hurry();
        rig.status().last_error.is_some_and(|error| error.contains("auth failure"))
    })
    .await;
    amps.on_command(|_| Verdict::Handle);
    rig.expect_exactly(0..2).await;
}

#[tokio::test]
async fn topic_settings_that_the_broker_refuses_fail_the_task() {
    let amps = simulator(Config::default());
    publish(&amps, 0..1);
    let rig = Rig::started(
        &amps.uri(),
        &[MEMORY, &[("topic.creation.default.replication.factor", "3")]].concat(),
    );
    assert_says(&rig.failure().await, &["orders", "only one broker", "topic.creation.default"]);
}

#[tokio::test]
async fn an_oversized_message_stops_the_task_there_until_the_limit_is_raised() {
    let amps = simulator(Config::default());
    let bookmark = publish_one_oversized(&amps);
    let rig = Rig::started(&amps.uri(), &[LOGGED, SMALL_BATCHES].concat());
    assert_says(
        &rig.failure().await,
        &[&bookmark, "max.message.bytes", "1000", "errors.tolerance"],
    );
    assert_eq!(rig.ids("orders"), [0, 1, 2, 3, 4]);

    rig.model.with(|state| state.create("orders", 1).settings.clear());
    assert!(rig.source().restart_task(0).await && !rig.source().restart_task(1).await);
    assert_eq!(rig.status().state, TaskState::Running);
    rig.expect_exactly(0..10).await;
}

#[tokio::test]
async fn a_limit_that_is_lowered_while_running_is_followed() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), LOGGED);
    rig.until_checkpointed(publish(&amps, 0..10)).await;
    rig.model.with(|state| {
        state.create("orders", 1).settings.insert("max.message.bytes".into(), "600".into())
    });
    publish(&amps, 10..500);
    rig.expect_exactly(0..500).await;
}

#[tokio::test]
async fn an_illegal_topic_name_is_refused_with_a_router_that_mends_it() {
    for (name, mended) in
        [("/eq/us/orders", "eq.us.orders"), ("orders/eu", "orders.eu"), ("orders: €", "orders")]
    {
        let amps = simulator(Config::default());
        amps.publish(name, order(0)).unwrap();
        let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("ampsTopic", ".*orders.*")]].concat());
        let failure = rig.failure().await;
        assert_says(&failure, &[name, "RegexRouter"]);

        let advice = failure.split([' ', ',', ';']).filter(|word| word.starts_with("transforms"));
        rig.set(&advice.map(|setting| setting.split_once('=').unwrap()).collect::<Vec<_>>())
            .start();
        rig.until_stored(mended, 1).await;
    }
}

#[tokio::test]
async fn no_message_can_reach_the_positions_topic() {
    let amps = simulator(Config::default());
    amps.publish(POSITIONS_TOPIC, "{}").unwrap();
    let rig = Rig::started(&amps.uri(), &[MEMORY, &[("ampsTopic", "^__.*")]].concat());
    assert_says(&rig.failure().await, &[POSITIONS_TOPIC]);
    assert_eq!(rig.count(POSITIONS_TOPIC), 0);
}

#[tokio::test]
async fn a_message_without_a_key_cannot_go_to_a_compacted_topic() {
    let amps = simulator(Config::default());
    publish(&amps, 0..1);
    let settings: Settings =
        &[("keyField", "/missing"), ("topic.creation.default.cleanup.policy", "compact")];
    let rig = Rig::started(&amps.uri(), &[MEMORY, settings].concat());
    assert_says(&rig.failure().await, &["no key", "keyField"]);
}

#[tokio::test]
async fn skipped_and_filtered_messages_are_counted_and_advance_the_position() {
    let amps = simulator(Config::default());
    publish_one_oversized(&amps);
    let mut rig = Rig::started(
        &amps.uri(),
        &[LOGGED, SMALL_BATCHES, &[("errors.tolerance", "all")]].concat(),
    );
    rig.expect_exactly((0..10).filter(|&id| id != 5)).await;
    assert_eq!(rig.status().counters.skipped, 1);
    assert_says(&rig.status().last_error.unwrap(), &["max.message.bytes"]);

    rig.set(&[("errors.tolerance", ""), ("cmdTypeFilter", "8")]).start();
    rig.until_checkpointed(publish(&amps, 10..20)).await;
    rig.stop().await;
    assert_eq!(rig.status().counters.filtered, 10);

    rig.set(&[("cmdTypeFilter", "")]).start();
    publish(&amps, 20..30);
    rig.expect_exactly((0..10).chain(20..30).filter(|&id| id != 5)).await;
}

#[tokio::test]
async fn a_dead_letter_has_the_whole_message_and_says_why() {
    let amps = simulator(Config::default());
    let bookmark = publish_one_oversized(&amps);
    amps.publish("orders/bad", "x").unwrap();
    let settings = [LOGGED, SMALL_BATCHES, DEAD_LETTERS, &[("ampsTopic", "^orders")]].concat();
    let rig = Rig::started(&amps.uri(), &settings);
    rig.until_stored("dead", 2).await;
    rig.expect_exactly((0..10).filter(|&id| id != 5)).await;

    let [large, misnamed] = &rig.records("dead")[..] else { panic!("more than two dead letters") };
    assert_eq!(large.text(), order(5) + &" ".repeat(2000));
    assert_eq!(large.header("amphour.error.bookmark"), Some(&*bookmark));
    assert_eq!(large.header("__connect.errors.connector.name"), Some("feed"));
    assert_says(
        large.header("__connect.errors.exception.message").unwrap(),
        &["max.message.bytes"],
    );
    assert_eq!(misnamed.header("__connect.errors.topic"), Some("orders/bad"));
    let counters = rig.status().counters;
    assert_eq!((counters.skipped, counters.dead_letters, counters.messages), (2, 2, 9));
}

#[tokio::test]
async fn a_dead_letter_too_large_for_its_own_topic_is_cut_and_says_how_long_it_was() {
    let amps = simulator(Config::default());
    publish_one_oversized(&amps);
    let mut rig = Rig::new(&amps.uri(), &[LOGGED, SMALL_BATCHES, DEAD_LETTERS].concat());
    rig.model.with(|state| {
        state.create("dead", 1).settings.insert("max.message.bytes".into(), "1500".into())
    });
    rig.start();
    rig.until_stored("dead", 1).await;
    let letter = rig.records("dead").remove(0);
    assert_eq!((letter.id(), letter.header("amphour.error.length")), (5, Some("2020")));
    assert!(letter.text().len() < 1500);
}

#[tokio::test]
async fn a_dead_letter_lost_in_a_crash_is_written_once_even_if_it_would_fit_by_now() {
    for is_stored in [false, true] {
        let amps = simulator(Config::default());
        let mut rig = Rig::started(&amps.uri(), &[LOGGED, SMALL_BATCHES, DEAD_LETTERS].concat());
        publish(&amps, 0..1);
        rig.until_checkpointed(amps.publish("orders", order(99) + &" ".repeat(2000)).unwrap())
            .await;
        rig.model.with(|state| {
            state.stalled_syncs.insert("orders".into());
            state.log("dead", 0).stalled = (!is_stored).then(Vec::new);
        });
        amps.publish_as("p0", "orders", order(3) + &" ".repeat(2000)).unwrap();
        publish(&amps, 6..7);
        rig.until_stored("orders", 2).await;
        rig.kill().await;

        rig.model.with(|state| state.create("orders", 1).settings.clear());
        rig.start();
        publish(&amps, 9..10);
        rig.expect_exactly([0, 6, 9]).await;
        assert_eq!(rig.ids("dead"), [99, 3]);
    }
}
