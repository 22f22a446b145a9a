//! Who runs what, as nodes come, go and lose the store.

mod rig;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use self::rig::{Node, Rig, pass, source};
use crate::config::{Environment, Providers, TargetState};
use crate::partitions::PartitionId;
use crate::worker::WorkerError;

fn counts(nodes: &[&Node]) -> Vec<usize> {
    nodes.iter().map(|node| node.running().len()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_change_on_any_node_is_in_effect_on_the_owner_when_it_returns() {
    let rig = Arc::<Rig>::default();
    let [one, two, three] = rig.nodes().await;
    three.worker.create(source("a", "old")).await.unwrap();
    assert_eq!(three.sees("a"), "old Running node1 [Running]");
    assert!(matches!(two.worker.create(source("a", "t")).await, Err(WorkerError::Exists(_))));

    two.worker.put(source("a", "new")).await.unwrap();
    three.worker.set_target("a", TargetState::Paused).await.unwrap();
    assert_eq!([one.sees("a"), three.sees("a")], ["new Paused node1 [Paused]"; 2]);
    two.worker.delete("a").await.unwrap();
    assert!(one.worker.connectors().is_empty());
    pass(1).await;
    assert!(rig.maps.lock().owners.is_empty());
}

#[tokio::test(start_paused = true)]
async fn of_creations_on_several_nodes_at_once_only_those_that_clash_are_refused() {
    let [one, two, three] = Arc::<Rig>::default().nodes().await;
    let mut rival = source("b", "t");
    rival.set("clientName", "a");
    let (a, b, c) = tokio::join!(
        one.worker.create(source("a", "t")),
        two.worker.create(rival),
        three.worker.create(source("c", "t"))
    );
    assert!(a.is_ok() != b.is_ok() && c.is_ok(), "{a:?} {b:?} {c:?}");
    assert!(matches!(a.and(b), Err(WorkerError::Invalid(_))));
}

#[tokio::test(start_paused = true)]
async fn connectors_are_spread_and_those_of_a_dead_node_move() {
    let rig = Arc::<Rig>::default();
    let [one, two, three] = rig.nodes().await;
    for name in ["a", "b", "c", "d", "e", "f"] {
        one.worker.create(source(name, "t")).await.unwrap();
    }
    pass(5).await;
    let revision = rig.maps.lock().revision;
    pass(60).await;
    assert_eq!((counts(&[&one, &two, &three]), rig.maps.lock().revision), (vec![2; 3], revision));

    drop(one);
    pass(15).await;
    assert_eq!(two.sees("a"), "t Unassigned nowhere [Unassigned]");
    rig.expire(1);
    pass(2).await;
    assert_eq!(counts(&[&two, &three]), [3, 3]);
    assert_eq!(three.sees("a"), "t Running node2 [Running]");
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_hands_connectors_over_while_the_node_is_still_there() {
    let [one, two, three] = Arc::<Rig>::default().nodes().await;
    one.worker.create(source("a", "t")).await.unwrap();
    one.worker.shutdown().await;
    pass(1).await;
    assert_eq!(counts(&[&two, &three]), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_of_the_store_stops_and_moves_nothing() {
    let rig = Arc::<Rig>::default();
    let nodes = rig.nodes().await;
    nodes[0].worker.create(source("a", "t")).await.unwrap();
    nodes[0].worker.create(source("stopped", "t")).await.unwrap();
    nodes[0].worker.set_target("stopped", TargetState::Stopped).await.unwrap();
    pass(1).await;
    nodes.iter().for_each(Node::cut_off);
    (1..=3).for_each(|id| rig.expire(id));
    pass(60).await;
    assert_eq!(nodes[1].sees("a"), "t Running node1 [Running]");
    let refused = nodes[1].worker.set_target("a", TargetState::Paused).await;
    assert!(matches!(refused, Err(WorkerError::Unavailable(_))));
    nodes[1].worker.restart_task("a", 0).await.unwrap();
    let refused = nodes[0].worker.reset_offsets("stopped").await;
    assert!(matches!(refused, Err(WorkerError::Unavailable(_))));

    for node in nodes.iter().rev() {
        node.reconnect();
        pass(1).await;
    }
    pass(60).await;
    assert_eq!(counts(&nodes.each_ref()), [1, 0, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_succeeded_ends_and_only_the_true_owner_starts_another() {
    let rig = Arc::<Rig>::default();
    let [one, two, _three] = rig.nodes().await;
    let succeed = |node: &Node| node.partitions.is_succeeded.lock().store(true, Ordering::Relaxed);
    one.worker.create(source("a", "t")).await.unwrap();
    one.cut_off();
    rig.expire(1);
    pass(5).await;
    assert_eq!(counts(&[&one, &two]), [1, 1], "only the logs can tell the first");

    // Each may have announced itself after the other.
    [&one, &two].into_iter().for_each(succeed);
    pass(5).await;
    assert_eq!(counts(&[&one, &two]), [0, 1]);
    assert!(!two.partitions.is_succeeded.lock().load(Ordering::Relaxed));
    one.reconnect();
    pass(5).await;
    assert_eq!(one.sees("a"), "t Running node2 [Running]");
}

#[tokio::test(start_paused = true)]
async fn a_file_counts_when_it_differs_from_the_last_that_a_node_was_given() {
    let (rig, file) = (Arc::<Rig>::default(), [source("a", "old")]);
    let (one, two) = (rig.node(1, &file).await, rig.node(2, &file).await);
    pass(5).await;
    assert_eq!(counts(&[&one, &two]), [1, 0]);

    two.worker.set_target("a", TargetState::Paused).await.unwrap();
    let _three = rig.node(3, &file).await;
    pass(5).await;
    assert_eq!(two.sees("a"), "old Paused node1 [Paused]");
    let _four = rig.node(4, &[source("a", "new")]).await;
    pass(5).await;
    assert_eq!(two.sees("a"), "new Running node1 [Running]");

    let mut renamed = source("b", "new");
    renamed.set("clientName", "a");
    let clash = rig.join(5, &[renamed], Environment::new("/bookmarks")).await.err().unwrap();
    assert!(clash.to_string().contains("also used by the connector \"a\""), "{clash}");
}

#[tokio::test(start_paused = true)]
async fn a_connector_goes_to_a_node_that_can_resolve_its_placeholders() {
    let (rig, mut able) = (Arc::<Rig>::default(), Environment::new("/bookmarks"));
    able.providers = Providers::from_settings([("config.providers", "env")]).unwrap();
    let (one, two) = (rig.node(1, &[]).await, rig.join(2, &[], able.clone()).await.unwrap());
    let mut settings = source("a", "t");
    settings.set("filter", "/path = '${env:PATH}'");
    two.worker.create(settings).await.unwrap();
    pass(5).await;
    assert_eq!(one.sees("a"), "t Running node2 [Running]");
    assert!(rig.maps.lock().configs["a"].escape_ascii().to_string().contains("${env:PATH}"));

    drop(two);
    rig.expire(2);
    pass(5).await;
    assert_eq!(one.sees("a"), "t Failed node1 []");
    let _two = rig.join(2, &[], able).await.unwrap();
    pass(5).await;
    assert_eq!(one.sees("a"), "t Running node2 [Running]");
}

#[tokio::test(start_paused = true)]
async fn a_new_node_is_given_only_work_that_loses_nothing_by_a_move() {
    let rig = Arc::<Rig>::default();
    let one = rig.node(1, &[]).await;
    let mut logged = source("logged", "t");
    let keys = ["subscriptionId", "bookmark", "bookmarkStoreType", "bookmarkLog"];
    keys.into_iter().zip(["s", "EPOCH", "logged", "log"]).for_each(|(k, v)| logged.set(k, v));
    for settings in [source("a", "t"), source("b", "t"), source("c", "t"), logged] {
        one.worker.create(settings).await.unwrap();
    }
    let two = rig.node(2, &[]).await;
    pass(60).await;
    assert_eq!((one.running().len(), two.running()), (3, vec!["logged".to_owned()]));
}

#[tokio::test(start_paused = true)]
async fn every_node_holds_what_a_recovery_would_read_until_the_next_owner_lets_go() {
    let rig = Arc::<Rig>::default();
    let [one, _two, three] = rig.nodes().await;
    let held = || three.partitions.holds.lock()["a"].clone();
    let from = vec![(PartitionId::new("t", 0), 40)];
    one.worker.create(source("a", "t")).await.unwrap();
    pass(1).await;
    one.worker.roster.context.note_hold("a", 0, from.clone());
    pass(3).await;
    drop(one);
    pass(60).await;
    assert_eq!(held(), from);
    rig.expire(1);
    pass(5).await;
    assert_eq!(held(), []);
}
