use kafka_proto::ErrorCode;
use kafka_proto::messages::common::config_source as source;
use kafka_proto::messages::common::resource_type::{BROKER, GROUP, TOPIC};
use kafka_proto::messages::describe_configs::ResponseConfig;
use kafka_proto::messages::incremental_alter_configs::{APPEND, DELETE, SET, SUBTRACT};
use kafka_proto::messages::{
    AlterConfigsRequest, DescribeConfigsRequest, IncrementalAlterConfigsRequest, alter_configs,
    describe_configs, incremental_alter_configs,
};
use platform::SimFileSystem;

use crate::support::*;

type Resource = (i8, &'static str);
const T: Resource = (TOPIC, "t");
const NODE: Resource = (BROKER, "1");
const CLUSTER: Resource = (BROKER, "");

async fn describe(node: &Node, (kind, name): Resource) -> Vec<ResponseConfig> {
    let asked =
        describe_configs::RequestResource::default().resource_type(kind).resource_name(name);
    let request = DescribeConfigsRequest::default().resources([asked]).include_synonyms(true);
    node.client.call(&request).await.unwrap().results.remove(0).configs
}

async fn value(node: &Node, resource: Resource, name: &str) -> (String, i8) {
    let setting = describe(node, resource).await.into_iter().find(|s| s.name == name).unwrap();
    (setting.value.unwrap_or_default().into(), setting.config_source)
}

fn edits((kind, name): Resource, edits: &[(i8, &str, &str)]) -> IncrementalAlterConfigsRequest {
    use incremental_alter_configs::{RequestConfig, RequestResource};
    let edits = edits.iter().map(|&(operation, name, value)| {
        RequestConfig::default().config_operation(operation).name(name).value(value)
    });
    let resource =
        RequestResource::default().resource_type(kind).resource_name(name).configs(edits);
    IncrementalAlterConfigsRequest::default().resources([resource])
}

pub(crate) async fn alter(
    node: &Node,
    resource: Resource,
    changes: &[(i8, &str, &str)],
) -> ErrorCode {
    node.client.call(&edits(resource, changes)).await.unwrap().responses[0].error_code
}

#[tokio::test]
async fn only_a_topics_own_settings_have_the_topic_as_their_source() {
    let node = Node::with_topic(&[("retention.ms", "5")]).await;
    let settings = describe(&node, T).await;
    assert_eq!(settings.len(), log_store::LogConfig::settings().len());
    let own = settings.iter().filter(|setting| setting.config_source != source::DEFAULT);
    assert_eq!(
        own.map(|s| (&*s.name, s.config_source)).collect::<Vec<_>>(),
        [("retention.ms", source::TOPIC)]
    );
    assert_eq!(value(&node, NODE, "num.partitions").await, ("1".into(), source::DEFAULT));
}

#[tokio::test]
async fn each_layer_gives_way_to_the_one_above_and_survives_a_power_cut() {
    let mut node = Setup::new().set("log.retention.hours", "1").start().await;
    node.create("t", 1, &[]).await;
    assert_eq!(value(&node, T, "retention.ms").await, ("3600000".into(), source::STATIC_BROKER));
    let layers = [
        (CLUSTER, "log.retention.ms", "3", source::DYNAMIC_DEFAULT_BROKER),
        (NODE, "log.retention.ms", "2", source::DYNAMIC_BROKER),
        (T, "retention.ms", "1", source::TOPIC),
    ];
    for (resource, name, given, from) in layers {
        assert_eq!(alter(&node, resource, &[(SET, name, given)]).await, ErrorCode::NONE);
        assert_eq!(node.broker.topic("t").unwrap().config().retention_ms.to_string(), given);
        node = node.crash(SimFileSystem::power_cut_losing_all).await.start().await;
        assert_eq!(value(&node, T, "retention.ms").await, (given.into(), from));
    }
    let described =
        describe(&node, T).await.into_iter().find(|s| s.name == "retention.ms").unwrap();
    assert_eq!(described.synonyms.iter().map(|s| s.source).collect::<Vec<_>>(), [1, 2, 3, 4, 5]);
    alter(&node, T, &[(DELETE, "retention.ms", "")]).await;
    assert_eq!(value(&node, T, "retention.ms").await, ("2".into(), source::DYNAMIC_BROKER));
}

#[tokio::test]
async fn a_change_reaches_the_log_at_once() {
    let node = Node::with_topic(&[]).await;
    alter(&node, NODE, &[(SET, "message.max.bytes", "100")]).await;
    let large = builder(&[&"x".repeat(100)]).finish().unwrap();
    assert_eq!(
        node.produce(0, large.clone().into_bytes()).await,
        Err(ErrorCode::MESSAGE_TOO_LARGE)
    );
    let appended = node.broker.topic("t").unwrap().partitions()[0].appender().append(large).await;
    assert_eq!(appended.unwrap_err().code(), ErrorCode::MESSAGE_TOO_LARGE);
}

#[tokio::test]
async fn lists_are_added_to_and_taken_from() {
    let node = Node::with_topic(&[]).await;
    let policy = || node.broker.topic("t").unwrap().config().cleanup_policy;
    alter(&node, T, &[(APPEND, "cleanup.policy", "compact")]).await;
    assert!(policy().compact && policy().delete);
    alter(&node, T, &[(SUBTRACT, "cleanup.policy", "delete")]).await;
    assert!(policy().compact && !policy().delete);
}

#[tokio::test]
async fn the_older_api_resets_what_it_leaves_out() {
    let node = Node::with_topic(&[("retention.ms", "5")]).await;
    let setting = alter_configs::RequestConfig::default().name("segment.ms").value("9");
    let resource =
        alter_configs::RequestResource::default().resource_type(TOPIC).resource_name("t");
    node.client
        .call(&AlterConfigsRequest::default().resources([resource.configs([setting])]))
        .await
        .unwrap();
    assert_eq!(value(&node, T, "segment.ms").await, ("9".into(), source::TOPIC));
    assert_eq!(value(&node, T, "retention.ms").await, ("604800000".into(), source::DEFAULT));
}

#[tokio::test]
async fn a_refused_or_trial_change_changes_nothing() {
    let node = Node::with_topic(&[]).await;
    let before = (describe(&node, T).await, describe(&node, NODE).await);
    let good = (SET, "segment.ms", "9");
    for (resource, bad, code) in [
        (T, (SET, "retention.ms", "soon"), ErrorCode::INVALID_CONFIG),
        (T, (SET, "no.such", "1"), ErrorCode::INVALID_CONFIG),
        (T, (APPEND, "retention.ms", "1"), ErrorCode::INVALID_CONFIG),
        (T, good, ErrorCode::INVALID_REQUEST),
        ((TOPIC, "u"), (SET, "retention.ms", "1"), ErrorCode::UNKNOWN_TOPIC_OR_PARTITION),
        (NODE, (SET, "num.partitions", "2"), ErrorCode::INVALID_REQUEST),
        (NODE, (SET, "log.retention.ms", "soon"), ErrorCode::INVALID_REQUEST),
        ((BROKER, "2"), (SET, "log.retention.ms", "1"), ErrorCode::INVALID_REQUEST),
    ] {
        assert_eq!(alter(&node, resource, &[good, bad]).await, code, "{bad:?}");
    }
    let trial = node.client.call(&edits(T, &[good]).validate_only(true)).await.unwrap();
    assert_eq!(trial.responses[0].error_code, ErrorCode::NONE);
    assert_eq!((describe(&node, T).await, describe(&node, NODE).await), before);
}

#[tokio::test]
async fn an_unknown_broker_setting_is_kept_and_its_value_never_shown() {
    let node = Setup::new().start().await;
    assert_eq!(alter(&node, NODE, &[(SET, "plugin.password", "hunter2")]).await, ErrorCode::NONE);
    assert_eq!(
        value(&node, NODE, "plugin.password").await,
        (String::new(), source::DYNAMIC_BROKER)
    );
    assert!(!format!("{:?}", describe(&node, NODE).await).contains("hunter2"));
}

#[test]
fn the_manual_has_every_setting() {
    let pages = [
        "access-control",
        "cluster",
        "configuration",
        "groups",
        "limits",
        "security",
        "transactions",
    ];
    let pages = pages.map(|page| {
        std::fs::read_to_string(format!("{}/../docs/{page}.md", env!("CARGO_MANIFEST_DIR")))
            .unwrap_or_default()
    });
    let topic_settings = log_store::LogConfig::settings().iter().map(|setting| setting.name);
    let missing = broker::Settings::names()
        .chain(topic_settings)
        .filter(|name| !pages.iter().any(|page| page.contains(&format!("`{name}`"))));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}

#[tokio::test]
async fn one_request_describes_the_settings_of_ten_thousand_groups() {
    let node = Node::with_topic(&[]).await;
    let named = |kind, name: String| {
        describe_configs::RequestResource::default().resource_type(kind).resource_name(name)
    };
    let groups = (0..10_001).map(|number| named(GROUP, number.to_string()));
    let resources = groups.chain([named(TOPIC, "t".into())]);
    let request = DescribeConfigsRequest::default().resources(resources);
    let results = node.client.call(&request).await.unwrap().results;
    let codes: Vec<_> = results[9_999..].iter().map(|result| result.error_code).collect();
    assert_eq!(codes, [ErrorCode::NONE, ErrorCode::POLICY_VIOLATION, ErrorCode::NONE]);
}
