//! A log that stalls while AMPS sends as fast as it can.

use std::time::Duration;

use amps_sim::{Config, Simulator};

use crate::rig::{LOGGED, Rig, Settings, order, publish, simulator};

/// Stalls the partition, publishes `megabytes` of orders, and gives the sizes of the batches that
/// wait in it after three heartbeats, by when a task that counted silence would have hung up.
async fn flood(amps: &Simulator, megabytes: u64, settings: Settings<'_>) -> (Rig, Vec<usize>) {
    let rig =
        Rig::started(&amps.uri(), &[LOGGED, settings, &[("heartbeatInterval", "1000")]].concat());
    rig.until_checkpointed(publish(amps, 0..1)).await;
    rig.model.with(|state| state.log("orders", 0).stalled = Some(Vec::new()));
    let padding = " ".repeat(100_000);
    for id in 1..megabytes * 10 {
        amps.publish("orders", order(id) + &padding).unwrap();
    }
    let waiting = |rig: &Rig| rig.model.with(|state| state.log("orders", 0).waiting_bytes());
    let is_full = |sizes: Vec<usize>| {
        sizes.len() >= rig.config().max_buffers || sizes.iter().sum::<usize>() >= 32 << 20
    };
    rig.until("the buffers to fill", |rig| is_full(waiting(rig))).await;
    for beats in 1..=3 {
        rig.pass(Duration::from_secs(1000));
        rig.until("a beat", |_| amps.stats().beats >= beats).await;
    }
    let waiting = waiting(&rig);
    (rig, waiting)
}

#[tokio::test]
async fn reading_pauses_at_max_buffers_while_heartbeats_go_on_and_nothing_is_lost() {
    let amps = simulator(Config::default());
    let (rig, waiting) = flood(&amps, 20, &[("maxBuffers", "4")]).await;
    assert!((4..=5).contains(&waiting.len()), "{waiting:?}");
    assert!(rig.status().counters.bytes < 6 << 20);

    rig.model.with(|state| state.log("orders", 0).release());
    rig.until_stored("orders", 200).await;
    let first_id = |record: &crate::rig::Stored| record.value.as_ref().unwrap()[..12].to_vec();
    let expected = (0..200).map(|id| order(id).as_bytes()[..12].to_vec());
    assert!(rig.records("orders").iter().map(first_id).eq(expected));
    assert_eq!((amps.stats().logons, rig.status().last_error), (1, None));
}

#[tokio::test]
async fn bytes_in_flight_are_bounded_however_many_buffers_are_allowed() {
    let amps = simulator(Config::default());
    let (_, waiting) = flood(&amps, 50, &[("maxBuffers", "100000")]).await;
    assert!(waiting.iter().sum::<usize>() < 35 << 20);
}
