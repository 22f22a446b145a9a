//! Random schedules of every fault at once. The seed fixes the faults, though not their timing.

use std::time::Duration;

use amps_sim::{Config, QueueConfig, Simulator, TopicConfig};
use bridge::source::POSITIONS_TOPIC;

use crate::rig::{LOGGED, Rig, Settings, publish};

const ROUNDS: u64 = 60;
const ORDERS_PER_ROUND: u64 = 50;

async fn torment(
    seed: u64,
    config: Config,
    settings: Settings<'_>,
    servers: usize,
) -> (Rig, [Simulator; 2]) {
    println!("seed {seed}");
    let mut random = fastrand::Rng::with_seed(seed);
    let pair = Simulator::start_pair(config.persisted_interval(Duration::from_millis(5))).unwrap();
    let uris: Vec<_> = pair[..servers].iter().map(Simulator::uri).collect();
    let mut rig = Rig::new(&uris.join(","), settings);
    rig.model.with(|state| _ = state.create("orders", 3));
    rig.set(&[("maxBatch", "8"), ("maxBuffers", "50")]).start();
    for round in 0..ROUNDS {
        publish(&pair[0], round * ORDERS_PER_ROUND..(round + 1) * ORDERS_PER_ROUND);
        let partition = random.usize(..3);
        match random.u8(..10) {
            0 => {
                rig.model.with(|it| _ = it.log("orders", partition).stalled.get_or_insert_default())
            }
            1 => rig.model.with(|it| it.log("orders", partition).next_fails = Some(random.bool())),
            2 => rig.model.with(|it| _ = it.stalled_syncs.insert("orders".into())),
            3 => rig.model.with(|it| _ = it.stalled_syncs.insert(POSITIONS_TOPIC.into())),
            4 => rig.model.with(|it| _ = it.create("orders", 3 + round as usize / 10)),
            5 => pair.iter().for_each(|amps| amps.drop_mid_frame_after(random.u64(..40))),
            6 => pair[0]
                .set_faults(|it| it.refuse_connections = servers == 2 && !it.refuse_connections),
            _ => rig.pass(Duration::from_secs(2)),
        }
        tokio::time::sleep(Duration::from_millis(random.u64(5..30))).await;
        if random.u8(..3) == 0 {
            rig.crash(|unsynced| random.usize(..=unsynced)).await;
            rig.set(&[("keyField", random.choice(["", "/id", "/desk"]).unwrap())]);
            if rig.config().task_filter_template.is_some() {
                rig.set(&[("tasks.max", &random.u8(1..4).to_string())]);
            }
            rig.start();
        }
    }
    rig.kill().await;
    rig.start();
    (rig, pair)
}

#[tokio::test]
async fn a_logged_replay_is_exact_through_any_faults() {
    for seed in 0..2 {
        let (rig, _servers) = torment(seed, Config::default(), LOGGED, 2).await;
        rig.expect_exactly(0..ROUNDS * ORDERS_PER_ROUND).await;
    }
}

#[tokio::test]
async fn a_changing_number_of_tasks_is_exact_through_any_faults() {
    for seed in 2..4 {
        let settings = [LOGGED, &[("taskFilter", "/id MOD %d = %d")]].concat();
        let (rig, _servers) = torment(seed, Config::default(), &settings, 2).await;
        rig.expect_exactly(0..ROUNDS * ORDERS_PER_ROUND).await;
    }
}

#[tokio::test]
async fn an_at_least_once_queue_is_exact_through_any_faults() {
    for seed in 4..6 {
        let config =
            Config::default().topic(TopicConfig::queue("orders", QueueConfig::at_least_once(100)));
        let settings = [("isQueue", "y"), ("maxBacklog", "100"), ("taskFilter", "%d > %d")];
        let (rig, [amps, _]) = torment(seed, config, &settings, 1).await;
        rig.until("an empty queue", |_| amps.queue("orders").unwrap().depth == 0).await;
        rig.expect_exactly(0..ROUNDS * ORDERS_PER_ROUND).await;
    }
}
