//! Queues: acknowledged only once durable, promptly, and never stored twice.

use std::time::Duration;

use amps_proto::{Command, Field};
use amps_sim::{Config, QueueConfig, Simulator, TopicConfig, Verdict};
use bridge::source::Guarantee;

use crate::peer::{ACCEPTED, Peer, listen};
use crate::rig::{Rig, Settings, order, publish, simulator};

const QUEUE: Settings = &[("isQueue", "y"), ("maxBacklog", "1000")];
const TWO_TASKS: Settings = &[("tasks.max", "2"), ("taskFilter", "%d > %d")];
const LEASE: Duration = Duration::from_secs(600);

fn queue(config: QueueConfig) -> Simulator {
    simulator(Config::default().topic(TopicConfig::queue("orders", config)))
}

/// How many bookmarks each ack had.
fn acks(amps: &Simulator) -> Vec<usize> {
    let acks = amps.commands().into_iter().filter(|it| it.command == Command::SowDelete);
    acks.map(|ack| ack.get(Field::Bookmark).unwrap().split(',').count()).collect()
}

/// Waits for the queue to empty, stops, and checks that each order is stored once.
async fn expect_drained(rig: &Rig, amps: &Simulator, ids: impl IntoIterator<Item = u64>) {
    let is_empty =
        |_: &Rig| amps.queue("orders").is_some_and(|it| it.depth + it.unacknowledged == 0);
    rig.until("the queue to drain", is_empty).await;
    rig.stop().await;
    let mut found = rig.ids("orders");
    found.sort_unstable();
    assert_eq!(found, Vec::from_iter(ids));
}

/// Starts a connector that has stored order 0 and can make nothing more durable.
async fn with_stalled_syncs(amps: &Simulator, settings: &[Settings<'_>]) -> Rig {
    let rig = Rig::started(&amps.uri(), &settings.concat());
    rig.until_connected().await;
    publish(amps, 0..1);
    rig.until("the first ack", |_| amps.queue("orders").unwrap().acknowledged == 1).await;
    rig.model.with(|state| state.stalled_syncs.insert("orders".into()));
    rig
}

#[tokio::test]
async fn no_ack_leaves_before_the_sync_however_long_it_takes() {
    let amps = queue(QueueConfig::at_least_once(1000));
    let rig =
        with_stalled_syncs(&amps, &[QUEUE, &[("ackTimeout", "1"), ("heartbeatInterval", "1000")]])
            .await;
    publish(&amps, 1..100);
    rig.until_stored("orders", 100).await;
    // A beat follows whatever the task wrote before it, so an ack would have arrived by then.
    rig.pass(Duration::from_secs(1001));
    rig.until("a beat", |_| amps.stats().beats > 0).await;
    assert_eq!(acks(&amps), [1]);

    rig.model.with(|state| state.stalled_syncs.clear());
    expect_drained(&rig, &amps, 0..100).await;
    assert_eq!(rig.status().guarantee, Guarantee::Queue);
    assert!(rig.checkpoint()["held"].is_null(), "a clean stop waits for its acks to be persisted");
}

#[tokio::test]
async fn the_default_backlog_of_one_does_not_wait_for_a_full_ack_or_a_timeout() {
    let amps = queue(QueueConfig::at_least_once(1000));
    publish(&amps, 0..300);
    let rig = Rig::started(&amps.uri(), &[("isQueue", "y")]);
    expect_drained(&rig, &amps, 0..300).await;
    assert_eq!(acks(&amps), [1; 300]);
}

#[tokio::test]
async fn acks_keep_within_their_size_and_the_backlog_that_was_granted() {
    for (granted, size, largest) in [(1000, "7", 7), (5, "3000", 5)] {
        let amps = queue(QueueConfig::at_least_once(granted));
        publish(&amps, 0..200);
        let rig = Rig::started(&amps.uri(), &[QUEUE, &[("ackBatchSize", size)]].concat());
        expect_drained(&rig, &amps, 0..200).await;
        assert_eq!(acks(&amps).into_iter().max(), Some(largest));
    }
}

#[tokio::test]
async fn messages_stored_before_a_crash_are_acked_and_not_stored_again() {
    for survives in [true, false] {
        let amps = queue(QueueConfig::at_least_once(1000));
        let mut rig = with_stalled_syncs(&amps, &[QUEUE]).await;
        publish(&amps, 1..100);
        rig.until_stored("orders", 100).await;
        rig.crash(|unsynced| if survives { unsynced } else { 0 }).await;
        rig.start();
        expect_drained(&rig, &amps, 0..100).await;
        assert_eq!(rig.status().counters.messages, if survives { 0 } else { 99 });
    }
}

#[tokio::test]
async fn an_entry_is_checkpointed_until_its_ack_is_persisted() {
    let amps = queue(QueueConfig::at_least_once(1000));
    amps.on_command(|it| {
        if it.command() == Command::SowDelete { Verdict::Ignore } else { Verdict::Handle }
    });
    publish(&amps, 0..30);
    let mut rig = Rig::started(&amps.uri(), QUEUE);
    rig.until("a checkpoint beyond the records", |rig| {
        rig.hurry();
        rig.checkpoint()["writing"]["offsets"]["orders"][0] == 30
    })
    .await;
    assert_eq!(rig.checkpoint()["held"].as_str().unwrap().matches(":1-10").count(), 3);

    rig.kill().await;
    amps.on_command(|_| Verdict::Handle);
    rig.set(TWO_TASKS).start();
    expect_drained(&rig, &amps, 0..30).await;
}

#[tokio::test]
async fn a_message_is_not_taken_for_held_because_a_later_one_is() {
    let amps = queue(QueueConfig::at_least_once(1000));
    amps.set_faults(|faults| faults.hold_persisted = true);
    publish(&amps, 0..30);
    let mut rig = Rig::started(&amps.uri(), &[QUEUE, &[("filter", "/id >= 15")]].concat());
    rig.until_stored("orders", 15).await;
    rig.kill().await;
    amps.set_faults(|faults| faults.hold_persisted = false);
    rig.set(&[("filter", "")]).start();
    expect_drained(&rig, &amps, 0..30).await;
}

#[tokio::test]
async fn a_redelivery_after_a_lease_is_not_stored_twice_nor_acked_early() {
    let amps = queue(QueueConfig::at_least_once(1000).lease(LEASE));
    let rig = with_stalled_syncs(&amps, &[QUEUE]).await;
    publish(&amps, 1..32);
    rig.until_stored("orders", 32).await;
    for round in 1..=3 {
        amps.advance(LEASE);
        rig.until("the redeliveries", |rig| rig.status().counters.duplicates == 31 * round).await;
    }
    assert_eq!(amps.queue("orders").unwrap().acknowledged, 1);
    rig.model.with(|state| state.stalled_syncs.clear());
    expect_drained(&rig, &amps, 0..32).await;
}

#[tokio::test]
async fn a_redelivery_to_another_task_waits_for_the_fate_of_the_first_copy() {
    for is_stored in [true, false] {
        let (listener, rig) = listen(&[QUEUE, TWO_TASKS, &[("subscriptionId", "s1")]]).await;
        rig.model.with(|state| state.create("orders", 1).logs[0].stalled = Some(Vec::new()));
        let delivery = r#"{"c":"p","t":"orders","sids":"s1","bm":"77|2|"}job"#;
        let (mut first, _) = Peer::accept(&listener, "5.3.4").await;
        let (mut second, _) = Peer::accept(&listener, "5.3.4").await;
        second
            .send(&[ACCEPTED, r#"{"c":"p","t":"orders","sids":"s1","bm":"77|1|"}opens the topic"#])
            .await;
        let queued = |rig: &Rig| rig.model.with(|it| it.log("orders", 0).waiting_bytes().len());
        rig.until("the first batch", |rig| queued(rig) == 1).await;
        rig.model.with(|state| state.log("orders", 0).release());
        assert_eq!(second.receive().await["bm"], "77|1|");

        rig.model.with(|state| state.log("orders", 0).stalled = Some(Vec::new()));
        first.send(&[ACCEPTED, delivery]).await;
        rig.until("the first copy", |rig| queued(rig) == 1).await;
        second.send(&[delivery]).await;
        rig.until("the redelivery", |rig| {
            rig.source().status().iter().any(|it| it.counters.duplicates == 1)
        })
        .await;
        if is_stored {
            rig.model.with(|state| state.log("orders", 0).release());
            assert_eq!(second.receive().await["bm"], "77|2|");
        } else {
            // Hanging up gives the lease back, so the server will deliver it a third time.
            rig.model.with(|state| state.log("orders", 0).stalled = None);
            second.expect_hang_up().await;
        }
        assert_eq!(rig.count("orders"), 1 + usize::from(is_stored));
    }
}

#[tokio::test]
async fn two_queues_over_one_topic_deliver_the_same_bookmarks_and_both_count() {
    let over_orders = |name| {
        let mut config = QueueConfig::at_least_once(1000);
        config.underlying = Some("orders".into());
        TopicConfig::queue(name, config)
    };
    let amps = simulator(Config::default().topic(over_orders("q.a")).topic(over_orders("q.b")));
    publish(&amps, 0..10);
    let rig = Rig::started(&amps.uri(), &[QUEUE, &[("ampsTopic", "^q")]].concat());
    for name in ["q.a", "q.b"] {
        rig.until("the acks", |_| amps.queue(name).unwrap().acknowledged == 10).await;
        assert_eq!(rig.ids(name), Vec::from_iter(0..10));
    }
}

#[tokio::test]
async fn a_message_that_cannot_be_stored_stays_in_the_queue_unless_it_may_be_skipped() {
    let amps = queue(QueueConfig::at_least_once(1000));
    publish(&amps, 0..5);
    amps.publish("orders", order(5) + &" ".repeat(2000)).unwrap();
    publish(&amps, 6..10);
    let mut rig = Rig::started(
        &amps.uri(),
        &[QUEUE, &[("topic.creation.default.max.message.bytes", "1000")]].concat(),
    );
    rig.failure().await;
    assert_eq!((rig.count("orders"), amps.queue("orders").unwrap().acknowledged), (5, 5));

    rig.set(&[("errors.tolerance", "all")]).start();
    expect_drained(&rig, &amps, (0..10).filter(|&id| id != 5)).await;

    publish(&amps, 10..20);
    rig.set(&[("cmdTypeFilter", "8")]).start();
    expect_drained(&rig, &amps, (0..10).filter(|&id| id != 5)).await;
}

#[tokio::test]
async fn a_refused_ack_is_reported_and_sent_again() {
    let amps = queue(QueueConfig::at_least_once(1000));
    let refusal = Verdict::Refuse("not entitled".into());
    amps.on_command(move |it| {
        if it.command() == Command::SowDelete { refusal.clone() } else { Verdict::Handle }
    });
    publish(&amps, 0..5);
    let rig = Rig::started(&amps.uri(), QUEUE);
    rig.until("the refusal", |rig| {
        rig.status().last_error.is_some_and(|it| it.contains("not entitled"))
    })
    .await;
    amps.on_command(|_| Verdict::Handle);
    rig.until("the acks", |rig| {
        rig.pass(Duration::from_secs(1));
        amps.queue("orders").unwrap().acknowledged == 5
    })
    .await;
    expect_drained(&rig, &amps, 0..5).await;
}

#[tokio::test]
async fn a_clean_stop_loses_nothing_of_an_at_most_once_queue() {
    let amps = queue(QueueConfig::at_most_once(1000));
    publish(&amps, 0..10_000);
    let mut rig = Rig::new(&amps.uri(), &[QUEUE, &[("maxBatch", "10")]].concat());
    for _ in 0..3 {
        rig.start();
        rig.until_stored("orders", (rig.count("orders") + 1).min(10_000)).await;
        rig.stop().await;
    }
    rig.start();
    expect_drained(&rig, &amps, 0..10_000).await;
}
