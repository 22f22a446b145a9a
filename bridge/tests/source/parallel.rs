//! Several tasks, and a change in how they share the messages.

use amps_proto::Field;
use amps_sim::Config;
use bridge::source::{POSITIONS_TOPIC, TaskState};

use crate::rig::{LOGGED, Rig, Settings, order, publish, simulator, subscribed_with};

const TWO_TASKS: Settings = &[("tasks.max", "2"), ("taskFilter", "/id MOD %d = %d")];

#[tokio::test]
async fn each_task_logs_on_under_its_own_name_for_its_own_share() {
    let amps = simulator(Config::default());
    publish(&amps, 0..100);
    let rig = Rig::started(&amps.uri(), &[LOGGED, TWO_TASKS, &[("filter", "/id < 50")]].concat());
    rig.until_connected().await;
    let mut names: Vec<_> = amps.clients().into_iter().map(|client| client.name).collect();
    let mut filters = subscribed_with(&amps, Field::Filter);
    names.sort();
    filters.sort();
    assert_eq!(names, ["bridge_0", "bridge_1"]);
    assert_eq!(filters, ["(/id < 50) AND (/id MOD 2 = 0)", "(/id < 50) AND (/id MOD 2 = 1)"]);
    rig.expect_exactly(0..50).await;
    assert!(rig.source().status().iter().all(|task| task.counters.messages == 25));
}

/// Task 1 fails at order 101, while task 0 gets to the end. Then the cause is removed.
async fn leave_one_task_behind(amps: &amps_sim::Simulator) -> Rig {
    publish(amps, 0..101);
    amps.publish_as("p2", "orders", order(101) + &" ".repeat(2000)).unwrap();
    publish(amps, 102..300);
    let small: Settings = &[("topic.creation.default.max.message.bytes", "1000")];
    let rig = Rig::started(&amps.uri(), &[LOGGED, TWO_TASKS, small].concat());
    rig.until("one task to fail", |rig| rig.source().status()[1].state == TaskState::Failed).await;
    rig.until_stored("orders", 200).await;
    rig.model.with(|state| state.create("orders", 1).settings.clear());
    rig
}

#[tokio::test]
async fn one_task_can_fail_and_be_restarted_while_the_other_goes_on() {
    let amps = simulator(Config::default());
    let rig = leave_one_task_behind(&amps).await;
    assert!(rig.source().restart_task(1).await);
    rig.expect_exactly(0..300).await;
    assert_eq!(rig.status().counters.connections, 1);
}

#[tokio::test]
async fn a_new_task_count_neither_loses_nor_repeats_where_the_old_tasks_differed() {
    for (tasks, is_clean) in [("3", true), ("1", true), ("3", false)] {
        let amps = simulator(Config::default());
        let mut rig = leave_one_task_behind(&amps).await;
        if is_clean {
            rig.stop().await
        } else {
            rig.kill().await
        }
        publish(&amps, 300..400);
        rig.set(&[("tasks.max", tasks)]).start();
        rig.expect_exactly(0..400).await;
        let offsets = rig.context.read_offsets(&rig.config()).await.unwrap();
        assert_eq!(offsets.len().to_string(), tasks);
    }
}

#[tokio::test]
async fn a_new_filter_inherits_the_floors() {
    let amps = simulator(Config::default());
    publish(&amps, 0..11);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, &[("filter", "/id MOD 2 = 0")]].concat());
    rig.expect_exactly((0..11).step_by(2)).await;
    publish(&amps, 11..20);
    rig.set(&[("filter", "/id MOD 2 = 0 OR /id > 10")]).start();
    rig.expect_exactly((0..11).step_by(2).chain(11..20)).await;
    assert_eq!(amps.stats().logons, 2, "a task that stopped cleanly has nothing to catch up on");
}

#[tokio::test]
async fn after_a_crash_the_old_filter_fills_its_holes_before_the_new_one_applies() {
    let amps = simulator(Config::default());
    let mut rig = Rig::new(&amps.uri(), &[LOGGED, &[("keyField", "/id")]].concat());
    rig.crash_with_a_hole(&amps).await;
    publish(&amps, 1000..1100);
    rig.set(&[("filter", "/id > 900 AND /id < 1000 OR /id >= 1050")]).start();
    rig.expect_exactly((0..1000).chain(1050..1100)).await;
}

#[tokio::test]
async fn the_log_restores_every_tasks_position() {
    let amps = simulator(Config::default());
    publish(&amps, 0..100);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, TWO_TASKS].concat());
    rig.expect_exactly(0..100).await;
    rig.model.with(|state| state.topics.remove(POSITIONS_TOPIC));
    rig.kill().await;
    publish(&amps, 100..200);
    rig.start();
    rig.expect_exactly(0..200).await;
}

#[tokio::test]
async fn what_the_old_tasks_pass_by_while_catching_up_goes_to_the_new_ones() {
    let amps = simulator(Config::default());
    publish(&amps, 0..100);
    let mut rig = Rig::started(&amps.uri(), &[LOGGED, TWO_TASKS].concat());
    rig.expect_exactly(0..100).await;
    publish(&amps, 100..200);
    rig.set(&[("tasks.max", "3")]).start();
    rig.expect_exactly(0..200).await;
}
