//! What the comparison with Kafka cannot show: changes under open connections, crashes and limits.

use std::net::IpAddr;
use std::pin::pin;

use broker::access::Operation::{All, Describe, Read, Write};
use broker::access::Permission::{Allow, Deny};
use broker::access::ResourceType::{Group, Topic};
use broker::access::{Acl, AclFilter, Operation, Permission};
use kafka_proto::ErrorCode;
use kafka_proto::messages::{ConsumerGroupHeartbeatRequest, FetchRequest};
use platform::SimFileSystem;
use security::sasl::{Hash, SaltedPassword};

use crate::support::*;

const DENIED: ErrorCode = ErrorCode::TOPIC_AUTHORIZATION_FAILED;
const LOOPBACK: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);

pub(crate) fn with_authorizer(setup: Setup) -> Setup {
    setup.set("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer")
}

fn on_topic(permission: Permission, operation: Operation, name: &str) -> Acl {
    Acl::new(permission, "User:ANONYMOUS", operation, Topic, name)
}

/// A node with the topic `t`, which its client may use.
async fn guarded() -> Node {
    let node = with_authorizer(Setup::new()).start().await;
    node.create("t", 2, &[]).await;
    node.broker.add_acls(&[on_topic(Allow, All, "t")]).unwrap();
    node
}

fn remove_denials(node: &Node) {
    let mut denials = AclFilter::default();
    denials.permission = Some(Deny);
    node.broker.remove_acls(&[denials]).unwrap();
}

#[tokio::test]
async fn a_producer_meets_each_change_on_the_connection_that_it_has() {
    let node = guarded().await;
    assert_eq!(node.produce(0, batch(&["a"])).await, Ok(0));
    node.broker.add_acls(&[on_topic(Deny, Write, "*")]).unwrap();
    assert_eq!(node.produce(0, batch(&["denied"])).await, Err(DENIED));
    remove_denials(&node);
    assert_eq!(node.produce(0, batch(&["b"])).await, Ok(1));
}

#[tokio::test]
async fn a_fetch_session_meets_each_change_even_while_it_waits() {
    let node = guarded().await;
    let reader = node.connect().await;
    let turn = async |request: FetchRequest| {
        let response = reader.call_at(BY_NAME, &request).await.unwrap();
        let id = response.session_id;
        let entry = fetched(response).remove(0);
        (id, entry.error_code.into_result().map(|()| values(&entry)))
    };
    let (id, _) = turn(fetch_request([(0, 0)]).session_epoch(0)).await;
    let next = |epoch: i32| fetch_request([]).session_id(id).session_epoch(epoch);

    let mut waiting = pin!(turn(next(1).max_wait_ms(600_000)));
    assert_waits(&mut waiting).await;
    node.broker.add_acls(&[on_topic(Deny, Read, "t")]).unwrap();
    node.produce(0, batch(&["secret"])).await.unwrap();
    assert_eq!(waiting.await.1, Err(DENIED));
    assert_eq!(turn(next(2)).await.1, Err(DENIED));

    remove_denials(&node);
    assert_eq!(turn(next(3)).await.1.unwrap(), ["secret"]);
    assert_eq!(turn(next(4).replica_id(2)).await.1, Err(DENIED));
}

#[tokio::test]
async fn a_regular_expression_follows_what_its_subscriber_may_describe() {
    let node = guarded().await;
    node.create("tt", 1, &[]).await;
    node.broker.add_acls(&[Acl::new(Allow, "User:*", Read, Group, "g")]).unwrap();
    let beat = ConsumerGroupHeartbeatRequest::default().group_id("g").member_id("m");
    let join = beat.clone().subscribed_topic_regex("t+").rebalance_timeout_ms(60_000);
    let joined = node.client.call(&join.topic_partitions(Some(Vec::new()))).await.unwrap();
    let assigned = joined.assignment.unwrap().topic_partitions;
    let ids: Vec<_> = assigned.iter().map(|topic| topic.topic_id).collect();
    assert_eq!(ids, [node.broker.topic("t").unwrap().id()]);

    node.broker.add_acls(&[on_topic(Allow, Describe, "tt")]).unwrap();
    let later = node.client.call(&beat.member_epoch(joined.member_epoch)).await.unwrap();
    assert_eq!(later.assignment.unwrap().topic_partitions.len(), 2);
}

#[tokio::test]
async fn one_acl_for_anybody_closes_a_resource_that_was_open_to_everyone() {
    let setup = Setup::new().set("allow.everyone.if.no.acl.found", "true");
    let node = with_authorizer(setup).set("super.users", "User:root").start().await;
    let reads = |user, name| node.broker.allows(user, LOOPBACK, Read, Topic, name);
    assert!(node.broker.allows_every("User:alice", LOOPBACK, Read, Topic));
    node.broker.add_acls(&[Acl::new(Deny, "User:root", Read, Topic, "t")]).unwrap();
    assert!(!reads("User:alice", "t") && reads("User:alice", "tt") && reads("User:root", "t"));
    assert!(!node.broker.allows_every("User:alice", LOOPBACK, Read, Topic));
}

#[tokio::test]
async fn acls_and_users_outlast_a_power_cut_and_so_does_their_removal() {
    let node = guarded().await;
    node.broker.add_acls(&[on_topic(Deny, All, "t"), on_topic(Deny, All, "t")]).unwrap();
    for hash in Hash::ALL {
        node.broker.set_password("a/b", &SaltedPassword::new(hash, &"pw".into(), 4096)).unwrap();
    }
    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.produce(0, batch(&["a"])).await, Err(DENIED));
    remove_denials(&node);
    node.broker.remove_password("a/b", Hash::Sha256).unwrap();

    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(node.broker.acls(&AclFilter::default()), [on_topic(Allow, All, "t")]);
    let users: Vec<_> = node.broker.users().into_iter().map(|it| (it.user, it.hash)).collect();
    assert_eq!(users, [("a/b".to_owned(), Hash::Sha512)]);
}

#[tokio::test]
async fn a_change_that_is_refused_has_no_effect() {
    let node = guarded().await;
    let denial = on_topic(Deny, All, "t");
    let too_long = on_topic(Allow, All, &"x".repeat(1025));
    let refusal = node.broker.add_acls(&[denial.clone(), too_long]).unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::INVALID_REQUEST);
    let many = (0..10_000).map(|number| on_topic(Allow, All, &number.to_string()));
    let refusal = node.broker.add_acls(&Vec::from_iter(many.chain([denial]))).unwrap_err();
    assert_eq!(refusal.code(), ErrorCode::POLICY_VIOLATION);
    assert_eq!(node.broker.acls(&AclFilter::default()).len(), 1);
    assert_eq!(node.produce(0, batch(&["a"])).await, Ok(0));
}

#[tokio::test]
async fn a_full_set_of_acls_takes_no_more_until_one_goes() {
    let node = Setup::new().start().await;
    let acls: Vec<_> = (0..=100_000).map(|n| on_topic(Allow, All, &n.to_string())).collect();
    let (fitting, one_more) = acls.split_at(100_000);
    fitting.chunks(10_000).for_each(|acls| node.broker.add_acls(acls).unwrap());
    assert_eq!(node.broker.add_acls(one_more).unwrap_err().code(), ErrorCode::POLICY_VIOLATION);
    node.broker.add_acls(&acls[..1]).unwrap();

    let mut first = AclFilter::default();
    first.name = Some("0".into());
    assert_eq!(node.broker.remove_acls(&[first]).unwrap(), [&acls[..1]]);
    node.broker.add_acls(one_more).unwrap();
}
