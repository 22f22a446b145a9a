use kafka_proto::messages::common::resource_type;
use kafka_proto::messages::{
    ConsumerGroupDescribeRequest, DeleteGroupsRequest, DescribeGroupsRequest,
    IncrementalAlterConfigsRequest, OffsetDeleteRequest, incremental_alter_configs, offset_delete,
};
use platform::SimFileSystem;

use super::*;

/// A group of each kind with a member, and one that only has an offset, in different shards.
async fn three_groups() -> Node {
    let node = Setup::new().set("offsets.topic.num.partitions", "5").start().await;
    node.create("t", 2, &[]).await;
    lone_member(&node.client, "classic").await;
    node.client.call(&joining("modern")).await.unwrap();
    commit(&node.client, "idle", 3).await.unwrap();
    node
}

#[tokio::test]
async fn groups_are_listed_by_state_and_by_type_even_before_their_shards_are_loaded() {
    let setup = three_groups().await.stop().await;
    // The topic's own count must win, or the groups would be looked for in the wrong places.
    let node = setup.set("offsets.topic.num.partitions", "2").start().await;
    assert_eq!(states(&node.client).await, ["classic Stable", "idle Empty", "modern Stable"]);
    let stable = ListGroupsRequest::default().states_filter(["STABLE"]);
    assert_eq!(listed(&node.client, stable.clone()).await, ["classic Stable", "modern Stable"]);
    assert_eq!(listed(&node.client, stable.types_filter(["Consumer"])).await, ["modern Stable"]);
    assert_eq!(offset(&node.client, "idle").await, Ok(3));
}

#[tokio::test]
async fn each_describe_knows_only_its_own_kind() {
    let node = three_groups().await;
    let request = DescribeGroupsRequest::default().groups(["classic", "modern", "unknown"]);
    for (version, missing) in [(5, ErrorCode::NONE), (6, ErrorCode::GROUP_ID_NOT_FOUND)] {
        let groups = node.client.call_at(version, &request).await.unwrap().groups;
        let found = Vec::from_iter(groups.iter().map(|g| (&*g.group_state, g.error_code)));
        assert_eq!(found, [("Stable", ErrorCode::NONE), ("Dead", missing), ("Dead", missing)]);
        let member = &groups[0].members[0];
        assert_eq!(
            (&*member.client_host, &*member.member_assignment),
            ("/127.0.0.1", &b"share"[..])
        );
    }
    let request = ConsumerGroupDescribeRequest::default().group_ids(["modern", "classic", ""]);
    let groups = node.client.call(&request).await.unwrap().groups;
    let codes = Vec::from_iter(groups.iter().map(|group| group.error_code));
    assert_eq!(
        codes,
        [ErrorCode::NONE, ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::INVALID_GROUP_ID]
    );
    let assigned = &groups[0].members[0].assignment.topic_partitions[0];
    assert_eq!((&*assigned.topic_name, &*assigned.partitions), ("t", &[0, 1][..]));
}

#[tokio::test]
async fn only_an_empty_group_is_deleted_and_a_power_cut_does_not_bring_it_back() {
    let node = three_groups().await;
    let request = DeleteGroupsRequest::default().groups_names(["classic", "unknown", "idle"]);
    let results = node.client.call(&request).await.unwrap().results;
    let codes = Vec::from_iter(results.iter().map(|result| result.error_code));
    assert_eq!(codes, [ErrorCode::NON_EMPTY_GROUP, ErrorCode::GROUP_ID_NOT_FOUND, ErrorCode::NONE]);

    let node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
    assert_eq!(states(&node.client).await, ["classic Stable", "modern Stable"]);
    assert_eq!(offset(&node.client, "idle").await, Ok(-1));
}

#[tokio::test]
async fn offsets_go_on_request_and_with_their_topic() {
    let node = three_groups().await;
    let partitions = [0, 2].map(|i| offset_delete::RequestPartition::default().partition_index(i));
    let topic = offset_delete::RequestTopic::default().name("t").partitions(partitions);
    let request = OffsetDeleteRequest::default().group_id("idle").topics([topic]);
    let entries = node.client.call(&request).await.unwrap().topics.remove(0).partitions;
    let codes = Vec::from_iter(entries.iter().map(|entry| entry.error_code));
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::UNKNOWN_TOPIC_OR_PARTITION]);
    assert_eq!(offset(&node.client, "idle").await, Ok(-1));

    commit(&node.client, "idle", 4).await.unwrap();
    let node = node.stop().await.start().await;
    node.broker.delete_topic(node.broker.topic("t").unwrap().id()).await.unwrap();
    assert_eq!(offset(&node.client, "idle").await, Ok(-1));
}

#[tokio::test]
async fn a_groups_own_settings_set_its_pace_even_after_a_restart() {
    let node = Node::with_topic(&[]).await;
    let own =
        [("consumer.heartbeat.interval.ms", "7000"), ("consumer.session.timeout.ms", "60000")];
    let own = own.map(|(name, value)| {
        incremental_alter_configs::RequestConfig::default().name(name).value(value)
    });
    let resource = incremental_alter_configs::RequestResource::default();
    let resource = resource.resource_type(resource_type::GROUP).resource_name("slow").configs(own);
    node.client
        .call(&IncrementalAlterConfigsRequest::default().resources([resource]))
        .await
        .unwrap();
    for (group, interval_ms) in [("slow", 7000), ("usual", 5000)] {
        let joined = node.client.call(&joining(group)).await.unwrap();
        assert_eq!(joined.heartbeat_interval_ms, interval_ms);
    }
    node.setup.clock.advance(Duration::from_secs(59));
    assert_eq!(states(&node.client).await, ["slow Stable", "usual Empty"]);

    let node = node.stop().await.start().await;
    node.setup.clock.advance(Duration::from_secs(59));
    assert_eq!(states(&node.client).await, ["slow Stable", "usual Empty"]);
    node.setup.clock.advance(Duration::from_secs(1));
    assert_eq!(states(&node.client).await, ["slow Empty", "usual Empty"]);
}

#[test]
fn settings_that_contradict_each_other_are_refused_by_name() {
    for (name, other) in [
        ("group.max.session.timeout.ms", "group.min.session.timeout.ms"),
        ("group.consumer.session.timeout.ms", "group.consumer.heartbeat.interval.ms"),
    ] {
        let refusal = broker::Settings::new([(name, "5000")]).unwrap_err().to_string();
        assert!(refusal.starts_with(name) && refusal.contains(other), "{refusal}");
    }
}
