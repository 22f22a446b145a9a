//! `groups --describe`, in the three layouts of Kafka's tool.

use std::collections::{BTreeMap, BTreeSet};

use kafka_client::{Client, Error, Isolation, Place, Target, TopicPartition, is_online};
use kafka_proto::messages::FindCoordinatorRequest;

use super::group::{Group, Member, no_such_group};
use super::{Args, print_tables};
use crate::cli::Failure;
use crate::cli::kafka::{metadata, partitions_of};
use crate::cli::output::remark;
use crate::cli::table::Table;

pub(super) async fn describe(client: &Client, ids: &[String], args: &Args) -> Result<(), Failure> {
    let (mut tables, mut missing) = (Vec::new(), Vec::new());
    for id in ids {
        let Some(group) = Group::find(client, id).await? else {
            // One of all groups may have been deleted since they were listed.
            missing.extend((!args.all_groups).then(|| no_such_group(id)));
            continue;
        };
        match group.state.as_str() {
            "Stable" => {}
            _ if args.json => {}
            "Empty" => remark(format_args!("Consumer group '{id}' has no active members.")),
            _ => remark(format_args!("Warning: Consumer group '{id}' is rebalancing.")),
        }
        tables.push(if args.members {
            members(id, &group, args.verbose)
        } else if args.state.is_some() {
            state(id, &group, &coordinator(client, id).await?, args.verbose)
        } else {
            offsets(client, id, &group, args.verbose).await?
        });
    }
    let printed = print_tables(&tables, args.json);
    Failure::of_all(missing)?;
    Ok(printed?)
}

async fn offsets(
    client: &Client,
    id: &str,
    group: &Group,
    verbose: bool,
) -> kafka_client::Result<Table> {
    // The ends are read second, so that no lag is negative.
    let committed = client.committed(id).await?;
    let mut owners: BTreeMap<_, Option<&Member>> = committed.keys().map(|p| (p, None)).collect();
    for member in &group.members {
        owners.extend(member.assignment.iter().map(|partition| (partition, Some(member))));
    }
    let ends = ends(client, owners.keys().copied()).await?;
    let lag =
        |partition| Some(ends.get(partition)?.saturating_sub(committed.get(partition)?.offset));
    Ok(Table::default()
        .column("GROUP", 15, &owners, |_| id)
        .column("TOPIC", 15, owners.keys(), |p| p.topic.as_str())
        .column("PARTITION", 10, owners.keys(), |p| p.partition)
        .column("LEADER-EPOCH", 15, owners.keys(), |p| committed.get(p)?.leader_epoch)
        .shown(verbose)
        .column("CURRENT-OFFSET", 15, owners.keys(), |p| Some(committed.get(p)?.offset))
        .column("LOG-END-OFFSET", 15, owners.keys(), |p| ends.get(p))
        .column("LAG", 15, owners.keys().copied(), lag)
        .column("CONSUMER-ID", 15, owners.values(), |owner| owner.map(|m| m.id.as_str()))
        .column("HOST", 15, owners.values(), |owner| owner.map(|m| m.host.as_str()))
        .column("CLIENT-ID", 0, owners.values(), |owner| owner.map(|m| m.client_id.as_str())))
}

/// A partition that is offline is left out, since it is in an outage that people want this table.
async fn ends(
    client: &Client,
    partitions: impl Iterator<Item = &TopicPartition>,
) -> kafka_client::Result<BTreeMap<TopicPartition, i64>> {
    let wanted: BTreeSet<_> = partitions.cloned().collect();
    let names: BTreeSet<_> = wanted.iter().map(|partition| partition.topic.as_str()).collect();
    let mut topics = metadata(client, Some(&Vec::from_iter(names))).await?.topics;
    topics.iter_mut().for_each(|topic| topic.partitions.retain(is_online));
    client
        .offsets(&(&partitions_of(&topics) & &wanted), Place::End, Isolation::ReadUncommitted)
        .await
}

fn members(id: &str, group: &Group, verbose: bool) -> Table {
    let members = &group.members;
    let by_topic = |partitions| {
        let topics = TopicPartition::by_topic(partitions).into_iter();
        BTreeMap::from_iter(topics.map(|(name, all)| (String::from(name), all)))
    };
    let some_are = |upgraded| members.iter().any(|member| member.is_upgraded == Some(upgraded));
    Table::default()
        .column("GROUP", 15, members, |_| id)
        .column("CONSUMER-ID", 15, members, |member| member.id.as_str())
        .column("GROUP-INSTANCE-ID", 17, members, |member| member.instance_id.as_deref())
        .shown(members.iter().any(|member| member.instance_id.is_some()))
        .column("HOST", 15, members, |member| member.host.as_str())
        .column("CLIENT-ID", 15, members, |member| member.client_id.as_str())
        .column("#PARTITIONS", 15, members, |member| member.assignment.len())
        .column("CURRENT-EPOCH", 15, members, |member| member.epoch)
        .shown(verbose)
        .column("CURRENT-ASSIGNMENT", 20, members, |member| by_topic(&member.assignment))
        .shown(verbose)
        .column("TARGET-EPOCH", 15, members, |_| group.target_epoch)
        .shown(verbose)
        .column("TARGET-ASSIGNMENT", 20, members, |member| by_topic(&member.target))
        .shown(verbose)
        .column("UPGRADED", 0, members, |member| member.is_upgraded)
        .shown(verbose && some_are(true) && some_are(false))
}

fn state(id: &str, group: &Group, coordinator: &str, verbose: bool) -> Table {
    Table::default()
        .column("GROUP", 15, [id], |id| id)
        .column("COORDINATOR (ID)", 25, [coordinator], |coordinator| coordinator)
        .column("ASSIGNMENT-STRATEGY", 20, [group], |group| group.assignor.as_str())
        .column("STATE", 20, [group], |group| group.state.as_str())
        .column("GROUP-EPOCH", 15, [group], |group| group.epoch)
        .shown(verbose)
        .column("TARGET-ASSIGNMENT-EPOCH", 25, [group], |group| group.target_epoch)
        .shown(verbose)
        .column("#MEMBERS", 0, [group], |group| group.members.len())
}

async fn coordinator(client: &Client, id: &str) -> kafka_client::Result<String> {
    let request = FindCoordinatorRequest::default().key(id).coordinator_keys([id]);
    let found = client.ask(Target::AnyBroker, &request, |mut answer| {
        let (code, host, port, node) = match answer.coordinators.pop() {
            Some(one) => (one.error_code, one.host, one.port, one.node_id),
            None => (answer.error_code, answer.host, answer.port, answer.node_id),
        };
        Error::check(code, None, || format!("cannot find the coordinator of group {id}"))?;
        Ok(format!("{host}:{port}  ({node})"))
    });
    found.await
}
