//! Topics, settings, ACLs and users are the cluster's, whichever node is asked.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use broker::NewTopic;
use broker::access::{Acl, AclFilter, Operation, Permission, ResourceType};
use kafka_proto::ErrorCode;
use kafka_proto::messages::InitProducerIdRequest;
use kafka_proto::messages::common::resource_type::{BROKER, TOPIC};
use kafka_proto::messages::incremental_alter_configs::SET;
use platform::FileSystem;
use security::sasl::{Hash, SaltedPassword};

use super::rig::*;
use crate::settings::alter;
use crate::support::*;

async fn delete(node: &Node, name: &str) {
    node.broker.delete_topic(node.broker.topic(name).unwrap().id()).await.unwrap();
}

#[tokio::test]
async fn a_node_that_was_down_drops_a_deleted_topic_and_does_not_mistake_its_namesake() {
    let mut cluster = Cluster::with_topic(&[]).await;
    cluster.create("gone", 1, 3, &[]).await;
    // A node is expected back while it holds a replica of anything.
    cluster.create("kept", 1, 3, &[]).await;
    cluster.produce(&["old", "older"]).await.unwrap();
    cluster.crash(&[3]).await;
    delete(cluster.node(1), "gone").await;
    delete(cluster.node(1), "t").await;
    cluster.create("t", 1, 3, &[]).await;
    assert_eq!(cluster.produce(&["new"]).await, Ok(0));
    cluster.start(3).await;
    assert_eq!(cluster.converged().await, ["new"]);
    assert!(cluster.node(3).setup.fs.metadata(Path::new("/data/gone-0")).is_err());
    let names = cluster.node(3).setup.fs.list(Path::new("/data")).unwrap();
    assert!(names.iter().all(|entry| !entry.name.to_string_lossy().ends_with("-stray")));
}

#[tokio::test]
async fn a_setting_that_is_changed_on_one_node_counts_on_the_others() {
    let cluster = Cluster::with_topic(&[]).await;
    let [_, second, third] = cluster.roles().await;
    let large = "x".repeat(200);
    let change = [(SET, "message.max.bytes", "100")];
    assert_eq!(alter(cluster.node(second), (BROKER, ""), &change).await, ErrorCode::NONE);
    eventually(async || cluster.produce(&[&large]).await == Err(ErrorCode::MESSAGE_TOO_LARGE))
        .await;
    let change = [(SET, "max.message.bytes", "1000")];
    assert_eq!(alter(cluster.node(third), (TOPIC, "t"), &change).await, ErrorCode::NONE);
    eventually(async || cluster.produce(&[&large]).await.is_ok()).await;
}

#[tokio::test]
async fn acls_and_users_that_are_changed_on_one_node_count_on_the_others() {
    let mut cluster = Cluster::of_three(&[
        ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer"),
        ("allow.everyone.if.no.acl.found", "true"),
    ])
    .await;
    cluster.create("t", 1, 3, &[]).await;
    let [leader, second, third] = cluster.roles().await;
    cluster.stop(third).await;
    let broker = Arc::clone(&cluster.node(second).broker);
    let denial = Acl::new(Permission::Deny, "User:*", Operation::Write, ResourceType::Topic, "t");
    broker::blocking(move || {
        broker.set_password("alice", &SaltedPassword::new(Hash::Sha256, &"pw".into(), 4096))?;
        broker.add_acls(&[denial])
    })
    .await
    .unwrap();
    let denied = Err(ErrorCode::TOPIC_AUTHORIZATION_FAILED);
    eventually(async || cluster.produce(&["a"]).await == denied).await;
    assert_eq!(cluster.node(leader).broker.users()[0].user, "alice");

    cluster.start(third).await;
    let broker = Arc::clone(&cluster.node(third).broker);
    let removed = broker::blocking(move || {
        broker.remove_password("alice", Hash::Sha256)?;
        broker.remove_acls(&[AclFilter::default()])
    });
    assert_eq!(removed.await.unwrap()[0].len(), 1);
    eventually(async || cluster.produce(&["b"]).await.is_ok()).await;
    assert!(cluster.node(leader).broker.users().is_empty());
}

#[tokio::test]
async fn of_nodes_that_create_one_name_at_once_one_succeeds() {
    let cluster = Cluster::of_three(&[]).await;
    let create = |id, name: String| cluster.node(id).broker.create_topic(NewTopic::new(name));
    for round in 0..5 {
        // The last collides with the others, though it has a key of its own.
        let (same, alike) = (format!("t.{round}"), format!("t_{round}"));
        let made = tokio::join!(create(1, same.clone()), create(2, same), create(3, alike));
        let made = [made.0, made.1, made.2].map(|it| it.map(drop).map_err(|why| why.code()));
        assert_eq!(made.iter().flatten().count(), 1, "{made:?}");
        let refusals = [ErrorCode::TOPIC_ALREADY_EXISTS, ErrorCode::INVALID_TOPIC_EXCEPTION];
        assert!(made.iter().filter_map(|it| it.err()).all(|code| refusals.contains(&code)));
    }
    let ids = |node: &Node| node.broker.topics().iter().map(|it| it.id()).collect::<Vec<_>>();
    eventually(async || cluster.nodes().all(|node| ids(node) == ids(cluster.node(1)))).await;
    assert_eq!(ids(cluster.node(1)).len(), 5);
}

#[tokio::test]
async fn no_producer_id_is_given_twice_by_any_run_of_any_node() {
    let (mut cluster, mut given) = (Cluster::of_three(&[]).await, BTreeSet::new());
    let mut ask_each = async |cluster: &Cluster| {
        for node in cluster.nodes().chain(cluster.nodes()) {
            let request = InitProducerIdRequest::default().transactional_id(None);
            let answer = node.client.call(&request).await.unwrap();
            assert_eq!(answer.error_code, ErrorCode::NONE);
            assert!(given.insert(answer.producer_id), "{} again", answer.producer_id);
        }
    };
    ask_each(&cluster).await;
    cluster.crash(&[1, 2]).await;
    cluster.wipe(1);
    cluster.start_all(&[1, 2]).await;
    // They need no store for it.
    (1..=3).for_each(|id| cluster.link(id).set_cut(true));
    ask_each(&cluster).await;
}
