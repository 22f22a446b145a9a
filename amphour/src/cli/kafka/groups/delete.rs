//! `groups --delete` and `groups --delete-offsets`.

use kafka_client::{Client, Error, Target, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::messages::DeleteGroupsRequest;
use kafka_proto::messages::offset_delete::{OffsetDeleteRequest, RequestPartition, RequestTopic};

use super::group::no_such_group;
use super::{Args, print_tables, scope};
use crate::cli::Failure;
use crate::cli::output::say;
use crate::cli::table::Table;

pub(super) async fn groups(client: &Client, ids: &[String]) -> Result<(), Failure> {
    let (mut deleted, mut failures) = (Vec::new(), Vec::new());
    for id in ids {
        let request = DeleteGroupsRequest::default().groups_names([id]);
        let outcome = client.ask(Target::Coordinator(id), &request, |answer| {
            answer.results.iter().try_for_each(|group| {
                Error::check(group.error_code, None, || format!("cannot delete group {id}"))
            })
        });
        match outcome.await {
            Ok(()) => deleted.push(format!("'{id}'")),
            Err(error) => failures.push(explain(id, &error)),
        }
    }
    let mut said = Ok(());
    if !deleted.is_empty() {
        let names = deleted.join(", ");
        said = say(format_args!("Deletion of requested consumer groups ({names}) was successful."));
    }
    Failure::of_all(failures)?;
    Ok(said?)
}

pub(super) async fn offsets(client: &Client, id: &str, args: &Args) -> Result<(), Failure> {
    let partitions = scope::resolve(client, &args.topic).await?;
    let topics = TopicPartition::by_topic(&partitions).into_iter().map(|(name, all)| {
        let all = all.into_iter().map(|index| RequestPartition::default().partition_index(index));
        RequestTopic::default().name(name).partitions(all)
    });
    let request = OffsetDeleteRequest::default().group_id(id).topics(topics);
    let answered = client.ask(Target::Coordinator(id), &request, |answer| {
        let subject = || format!("cannot delete the offsets of group {id}");
        Error::check(answer.error_code, None, subject).map(|()| answer.topics)
    });
    let topics = match answered.await {
        Ok(topics) => topics,
        Err(error) => return Failure::of_all([explain(id, &error)]),
    };
    let mut rows: Vec<_> = (topics.iter())
        .flat_map(|t| {
            t.partitions.iter().map(|p| (t.name.as_str(), p.partition_index, p.error_code))
        })
        .collect();
    rows.sort_unstable();
    let table = Table::default()
        .column("TOPIC", 15, &rows, |row| row.0)
        .column("PARTITION", 10, &rows, |row| row.1)
        .column("STATUS", 15, &rows, |row| match row.2 {
            ErrorCode::NONE => "Successful".to_owned(),
            code => format!("Error: {code}"),
        });
    let refusal = rows.iter().map(|row| row.2).find(|code| code.is_error());
    if refusal.is_none() && !args.json {
        say(format_args!("Request succeeded for deleting offsets from group {id}."))?;
    }
    let printed = print_tables(&[table], args.json);
    Failure::of_all(
        refusal.map(|code| format!("some offsets of group {id:?} were not deleted: {code}")),
    )?;
    Ok(printed?)
}

fn explain(id: &str, error: &Error) -> String {
    match error.code() {
        Some(ErrorCode::GROUP_ID_NOT_FOUND) => no_such_group(id),
        Some(ErrorCode::NON_EMPTY_GROUP) => format!("group {id:?} has members; stop them first"),
        _ => error.to_string(),
    }
}
