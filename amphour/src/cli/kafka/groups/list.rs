//! `groups --list`.

use std::io::{self, Write};

use kafka_client::{Client, Error, Target};
use kafka_proto::ErrorCode;
use kafka_proto::messages::consumer_protocol::PROTOCOL_TYPE;
use kafka_proto::messages::list_groups::{ListGroupsRequest, ResponseGroup};

use super::Args;
use crate::cli::Failure;
use crate::cli::kafka::metadata;
use crate::cli::output::{print_json, say};
use crate::cli::table::Table;

pub(super) const STATES: [&str; 7] = [
    "Stable",
    "Empty",
    "PreparingRebalance",
    "CompletingRebalance",
    "Assigning",
    "Reconciling",
    "Dead",
];
pub(super) const TYPES: [&str; 2] = ["Classic", "Consumer"];
const MAX_DEPARTURES: usize = 3;

/// The consumer groups of every broker, in order.
pub(super) async fn all(client: &Client) -> kafka_client::Result<Vec<ResponseGroup>> {
    // A broker that leaves the cluster meanwhile may hand its groups to one that has answered.
    for _ in 0..MAX_DEPARTURES {
        match of_each_broker(client).await {
            Err(error) if error.code() == Some(ErrorCode::BROKER_NOT_AVAILABLE) => {}
            outcome => return outcome,
        }
    }
    of_each_broker(client).await
}

async fn of_each_broker(client: &Client) -> kafka_client::Result<Vec<ResponseGroup>> {
    let (mut groups, request) = (Vec::new(), ListGroupsRequest::default());
    for id in metadata(client, Some(&[])).await?.brokers.iter().map(|broker| broker.node_id) {
        let listed = client.ask(Target::Broker(id), &request, |answer| {
            let subject = || format!("cannot list the groups of broker {id}");
            Error::check(answer.error_code, None, subject).map(|()| answer.groups)
        });
        groups.extend(listed.await?);
    }
    // A group that only stores offsets has no protocol type.
    groups.retain(|group| group.protocol_type.is_empty() || group.protocol_type == PROTOCOL_TYPE);
    groups.sort_by(|a, b| a.group_id.cmp(&b.group_id));
    groups.dedup_by(|a, b| a.group_id == b.group_id);
    Ok(groups)
}

/// A broker that does not say has only classic groups.
fn kind(group: &ResponseGroup) -> &'static str {
    TYPES.into_iter().find(|name| name.eq_ignore_ascii_case(&group.group_type)).unwrap_or(TYPES[0])
}

pub(super) async fn print(client: &Client, args: &Args) -> Result<(), Failure> {
    let admits = |filter: &Option<Vec<String>>, word: &str| {
        let filter = filter.as_deref().unwrap_or_default();
        filter.is_empty() || filter.iter().any(|wanted| wanted.eq_ignore_ascii_case(word))
    };
    let mut groups = all(client).await?;
    groups
        .retain(|group| admits(&args.state, &group.group_state) && admits(&args.kind, kind(group)));
    if !args.json && args.state.is_none() && args.kind.is_none() {
        return Ok(groups.iter().try_for_each(|group| say(&group.group_id))?);
    }
    let width = groups.iter().map(|group| group.group_id.chars().count()).fold(15, usize::max) + 10;
    let table = Table::default()
        .column("GROUP", width, &groups, |group| group.group_id.as_str())
        .column("TYPE", 20, &groups, kind)
        .shown(args.kind.is_some())
        .column("STATE", 20, &groups, |group| group.group_state.as_str())
        .shown(args.state.is_some());
    Ok(if args.json { print_json(&table.to_json()) } else { write!(io::stdout(), "{table}") }?)
}
