//! Two instances that replicate to each other.

use std::time::Duration;

use amps_sim::{Config, QueueConfig, Simulator, TopicConfig};

use crate::{Client, wait_until};

fn log_of(amps: &Simulator) -> String {
    amps.journal()
        .iter()
        .map(|stored| String::from_utf8_lossy(&stored.body))
        .collect::<Vec<_>>()
        .join(" ")
}

fn pause(amps: &Simulator, paused: bool) {
    amps.set_faults(|faults| faults.pause_replication = paused);
}

#[test]
fn replica_keeps_each_publishers_order_and_interleaves_them_differently() {
    let [first, second] = Simulator::start_pair(Config::default()).unwrap();
    // Paused, so that no tick splits the run.
    pause(&first, true);
    let mut bookmarks =
        ["a1", "b1", "a2", "b2"].map(|body| first.publish_as(&body[..1], "t", body).unwrap());
    pause(&first, false);
    assert_eq!([log_of(&first), log_of(&second)], ["a1 b1 a2 b2", "b1 b2 a1 a2"]);
    let mut replicated: Vec<_> =
        second.journal().iter().map(|stored| stored.bookmark.unwrap()).collect();
    bookmarks.sort();
    replicated.sort();
    assert_eq!(replicated, bookmarks);
}

#[test]
fn publisher_that_fails_over_carries_on_and_the_stopped_instance_catches_up() {
    let [first, second] = Simulator::start_pair(Config::default()).unwrap();
    first.publish("t", "1").unwrap();
    first.stop();
    assert_eq!(second.publish("t", "2").unwrap().sequence, 2);
    first.restart().unwrap();
    assert_eq!([log_of(&first), log_of(&second)], ["1 2", "1 2"]);
}

#[test]
fn persisted_acks_and_durable_subscriptions_wait_for_the_replica() {
    let [first, _second] =
        Simulator::start_pair(Config::default().persisted_interval(Duration::ZERO)).unwrap();
    pause(&first, true);
    let mut client = Client::replay(&first, "fully_durable");
    client.send(r#"{"c":"p","t":"t","s":1,"a":"persisted"}m"#);
    client.assert_idle();
    first.advance(Duration::from_secs(5));
    client.assert_idle();
    pause(&first, false);
    let frames = client.frame().unwrap() + &client.frame().unwrap();
    assert!(frames.contains("persisted") && frames.contains("}m"), "{frames}");
}

#[test]
fn queue_acks_and_sow_deletes_replicate() {
    let config = Config::default()
        .topic(TopicConfig::queue("q", QueueConfig::default()))
        .topic(TopicConfig::sow("s", &["/id"]));
    let [first, second] = Simulator::start_pair(config).unwrap();
    let [done, _] = ["1", "2"].map(|body| first.publish("q", body).unwrap());
    first.publish("s", r#"{"id":1}"#).unwrap();
    first.delete("s", "/id = 1").unwrap();
    first.publish("s", r#"{"id":2}"#).unwrap();
    let mut client = Client::logon(&first, "n");
    client.send(&format!(r#"{{"c":"sow_delete","t":"q","bm":"{done}"}}"#));
    wait_until(|| second.queue("q").unwrap().acknowledged == 1);
    assert_eq!(second.queue("q").unwrap().depth, 1);
    assert_eq!(
        second.sow("s").into_iter().map(|stored| stored.body).collect::<Vec<_>>(),
        [br#"{"id":2}"#]
    );
}
