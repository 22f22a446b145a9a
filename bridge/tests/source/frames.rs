//! The same messages give the same records, however they arrive.

use std::time::Duration;

use amps_sim::{Config, Simulator};
use bridge::source::{ConnectionState, Guarantee, TaskState};

use crate::rig::{LOGGED, MEMORY, Rig, publish, simulator};

fn bodies(largest: usize) -> Vec<Vec<u8>> {
    let binary = (0..=255).collect();
    let odd =
        [vec![], binary, "größe: 日本".into(), b"}{\"c\":\"ack\"}".to_vec(), vec![b'x'; largest]];
    odd.into_iter().chain((0..40).map(|id| format!("message {id}").into_bytes())).collect()
}

async fn carries_every_body(largest: usize, arrange: impl AsyncFn(&Simulator, &mut Rig)) {
    for store in [MEMORY, LOGGED] {
        let (amps, bodies) = (simulator(Config::default()), bodies(largest));
        bodies.iter().for_each(|body| _ = amps.publish("orders", body).unwrap());
        let mut rig = Rig::new(&amps.uri(), store);
        arrange(&amps, &mut rig).await;
        rig.until_stored("orders", bodies.len()).await;
        rig.stop().await;
        let values: Vec<_> =
            rig.records("orders").into_iter().map(|it| it.value.unwrap()).collect();
        assert!(values == bodies, "{} records differ from the bodies", values.len());
    }
}

#[tokio::test]
async fn bodies_are_stored_byte_for_byte_and_in_order() {
    carries_every_body(900_000, async |_, rig| rig.start()).await;
}

#[tokio::test]
async fn frames_may_arrive_a_byte_at_a_time() {
    carries_every_body(500, async |amps, rig| {
        amps.set_faults(|faults| faults.byte_at_a_time = true);
        rig.start();
    })
    .await;
}

#[tokio::test]
async fn header_fields_may_have_their_long_names() {
    carries_every_body(900_000, async |amps, rig| {
        amps.set_faults(|faults| faults.long_names = true);
        rig.start();
    })
    .await;
}

#[tokio::test]
async fn amps_may_start_after_the_task() {
    carries_every_body(900_000, async |amps, rig| {
        amps.stop();
        rig.start();
        rig.until("a failed attempt", |rig| rig.status().last_error.is_some()).await;
        let status = rig.status();
        assert_eq!(status.state, TaskState::Running);
        assert!(status.last_error.unwrap().contains(&amps.address().to_string()));
        amps.restart().unwrap();
    })
    .await;
}

#[tokio::test]
async fn the_connection_may_drop_between_frames_or_within_one() {
    carries_every_body(900_000, async |amps, rig| {
        amps.drop_after(20);
        rig.start();
        rig.until("a second connection", |_| amps.stats().logons == 2).await;
    })
    .await;
    carries_every_body(900_000, async |amps, rig| {
        amps.drop_mid_frame_after(4);
        rig.start();
        rig.until("a second connection", |_| amps.stats().logons == 2).await;
    })
    .await;
}

#[tokio::test]
async fn a_silent_server_is_left_after_two_intervals_for_the_next_uri() {
    let [first, second] = Simulator::start_pair(Config::default()).unwrap();
    let mut rig = Rig::new(&format!("{},{}", first.uri(), second.uri()), MEMORY);
    rig.set(&[("heartbeatInterval", "100")]).start();
    publish(&first, 0..10);
    rig.until_stored("orders", 10).await;

    first.set_faults(|faults| faults.silent = true);
    publish(&second, 10..20);
    rig.until("the failover", |rig| {
        if rig.status().last_error.is_none() {
            rig.pass(Duration::from_secs(1));
        }
        rig.count("orders") == 20
    })
    .await;
    let status = rig.status();
    assert_eq!(status.server, Some(second.address().to_string()));
    assert!(status.last_error.unwrap().contains("sent nothing for 200s"));
    rig.expect_exactly(0..20).await;
}

#[tokio::test]
async fn a_plain_subscription_counts_each_outage_as_a_possible_gap() {
    let amps = simulator(Config::default());
    let rig = Rig::started(&amps.uri(), &[]);
    rig.until_connected().await;
    publish(&amps, 0..5);
    rig.until_stored("orders", 5).await;

    amps.stop();
    rig.until("the outage", |rig| rig.status().connection != ConnectionState::Connected).await;
    publish(&amps, 5..10);
    amps.restart().unwrap();
    rig.until_connected().await;
    publish(&amps, 10..15);
    rig.expect_exactly((0..5).chain(10..15)).await;

    let status = rig.status();
    assert_eq!((status.guarantee, status.counters.possible_gaps), (Guarantee::AtMostOnce, 1));
    assert_eq!((status.state, status.counters.messages), (TaskState::Stopped, 10));
    assert!(status.last_message_ms.is_some());
    assert_eq!(rig.source().topics(), ["orders"]);
}
