//! Creating, altering and deleting topics.

use kafka_client::{Client, Error, Target};
use kafka_proto::ErrorCode;
use kafka_proto::messages::common::resource_type;
use kafka_proto::messages::metadata::ResponseTopic;
use kafka_proto::messages::{
    create_partitions, create_topics, delete_topics, incremental_alter_configs,
};

use super::{Args, Replicas};
use crate::cli::Failure;
use crate::cli::kafka::{TIMEOUT_MS, name_of, settle};
use crate::cli::output::say;

pub(super) async fn create(client: &Client, args: &Args) -> Result<(), Failure> {
    use create_topics::{CreateTopicsRequest, RequestAssignment, RequestConfig, RequestTopic};

    let name = args.topic.as_deref().unwrap_or_default();
    let replicas = args.replica_assignment.iter().flat_map(|Replicas(all)| (0..).zip(all.clone()));
    let topic = RequestTopic::default()
        .name(name)
        .num_partitions(args.partitions.unwrap_or(-1))
        .replication_factor(args.replication_factor.unwrap_or(-1))
        .assignments(replicas.map(|(index, brokers): (i32, _)| {
            RequestAssignment::default().partition_index(index).broker_ids(brokers)
        }))
        .configs(
            args.config.iter().map(|c| RequestConfig::default().name(&c.key).value(c.value.trim())),
        );
    let request = CreateTopicsRequest::default().timeout_ms(TIMEOUT_MS).topics([topic]);
    let created = client.ask(Target::Controller, &request, |answer| {
        answer.topics.into_iter().try_for_each(|topic| {
            Error::check(topic.error_code, topic.error_message, || format!("cannot create {name}"))
        })
    });
    match created.await {
        Err(e) if args.if_not_exists && e.code() == Some(ErrorCode::TOPIC_ALREADY_EXISTS) => {
            return Ok(());
        }
        outcome => outcome?,
    }
    settle(client, &[name], |topic| !topic.partitions.is_empty()).await;
    Ok(say(format_args!("Created topic {name}."))?)
}

pub(super) async fn alter(
    client: &Client,
    topics: &[ResponseTopic],
    args: &Args,
) -> Result<(), Failure> {
    // Settings go first, since they can be changed back if the partitions are refused.
    for topic in topics {
        if !args.config.is_empty() || !args.delete_config.is_empty() {
            change_settings(client, name_of(topic), args).await?;
        }
        if let Some(count) = args.partitions {
            add_partitions(client, topic, count, args.replica_assignment.as_ref()).await?;
        }
    }
    let names = Vec::from_iter(topics.iter().map(name_of));
    settle(client, &names, |topic| topic.partitions.len() as i32 >= args.partitions.unwrap_or(0))
        .await;
    Ok(names.iter().try_for_each(|name| say(format_args!("Altered topic {name}.")))?)
}

async fn change_settings(client: &Client, name: &str, args: &Args) -> kafka_client::Result<()> {
    use incremental_alter_configs::{
        DELETE, IncrementalAlterConfigsRequest, RequestConfig, RequestResource, SET,
    };

    let change =
        |key: &str, operation: i8| RequestConfig::default().name(key).config_operation(operation);
    let set = args.config.iter().map(|config| change(&config.key, SET).value(config.value.trim()));
    let topic = RequestResource::default()
        .resource_type(resource_type::TOPIC)
        .resource_name(name)
        .configs(set.chain(args.delete_config.iter().map(|key| change(key, DELETE))));
    let request = IncrementalAlterConfigsRequest::default().resources([topic]);
    let changed = client.ask(Target::Controller, &request, |answer| {
        answer.responses.into_iter().try_for_each(|topic| {
            Error::check(topic.error_code, topic.error_message, || format!("cannot alter {name}"))
        })
    });
    changed.await
}

async fn add_partitions(
    client: &Client,
    topic: &ResponseTopic,
    count: i32,
    replicas: Option<&Replicas>,
) -> kafka_client::Result<()> {
    use create_partitions::{CreatePartitionsRequest, RequestAssignment, RequestTopic};

    // The flag lists the old partitions too.
    let new = replicas.map(|Replicas(all)| {
        let new = all.iter().skip(topic.partitions.len()).cloned();
        Vec::from_iter(new.map(|brokers| RequestAssignment::default().broker_ids(brokers)))
    });
    let name = name_of(topic);
    let grown = RequestTopic::default().name(name).count(count).assignments(new);
    let request = CreatePartitionsRequest::default().timeout_ms(TIMEOUT_MS).topics([grown]);
    let added = client.ask(Target::Controller, &request, |answer| {
        answer.results.into_iter().try_for_each(|topic| {
            Error::check(topic.error_code, topic.error_message, || format!("cannot alter {name}"))
        })
    });
    added.await
}

pub(super) async fn delete(client: &Client, topics: &[ResponseTopic]) -> Result<(), Failure> {
    use delete_topics::{DeleteTopicsRequest, RequestTopic};

    let (mut deleted, mut failures) = (Vec::new(), Vec::new());
    for name in topics.iter().map(name_of) {
        let request = DeleteTopicsRequest::default()
            .timeout_ms(TIMEOUT_MS)
            .topics([RequestTopic::default().name(name)])
            .topic_names([name]);
        let outcome = client.ask(Target::Controller, &request, |answer| {
            // It was there a moment ago, so this is the retry of a deletion that took effect.
            let answers = answer.responses.into_iter();
            answers
                .filter(|topic| topic.error_code != ErrorCode::UNKNOWN_TOPIC_OR_PARTITION)
                .try_for_each(|topic| {
                    Error::check(topic.error_code, topic.error_message, || {
                        format!("cannot delete {name}")
                    })
                })
        });
        match outcome.await {
            Ok(()) => deleted.push(name),
            Err(refusal @ Error::Refused { .. }) => failures.push(refusal),
            Err(error) => {
                failures.push(error);
                break;
            }
        }
    }
    settle(client, &deleted, |topic| topic.partitions.is_empty()).await;
    let said = deleted.iter().try_for_each(|name| say(format_args!("Deleted topic {name}.")));
    Failure::of_all(failures)?;
    Ok(said?)
}
