//! `groups --reset-offsets`. Every group's plan is made before any is carried out.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use kafka_client::{Client, Isolation, Place, TopicPartition};

use super::group::{Group, no_such_group};
use super::reset_file::{self, Plans};
use super::scope::{self, TopicScope};
use super::{NOT_RESETTING, print_tables};
use crate::cli::Failure;
use crate::cli::kafka::settings::read_text;
use crate::cli::kafka::time;
use crate::cli::output::{remark, safe_lines};
use crate::cli::table::Table;

#[derive(clap::Args)]
#[command(next_help_heading = "Resetting offsets")]
#[group(skip)]
pub(super) struct Args {
    /// To the oldest record
    #[arg(long, group = "scenario")]
    to_earliest: bool,
    /// To the end
    #[arg(long, group = "scenario")]
    to_latest: bool,
    /// To where they are, or else to the end; with --export, a backup
    #[arg(long, group = "scenario")]
    to_current: bool,
    /// To this offset, or the nearest that exists
    #[arg(long, group = "scenario", value_name = "OFFSET", allow_negative_numbers = true)]
    to_offset: Option<i64>,
    /// Forward by so many, or back if it is negative
    #[arg(long, group = "scenario", value_name = "N", allow_negative_numbers = true)]
    shift_by: Option<i64>,
    /// To a time such as 2025-01-02T03:04:05.000, in UTC unless it gives an offset
    #[arg(long, group = "scenario", value_name = "TIME", value_parser = time::datetime)]
    to_datetime: Option<i64>,
    /// To so long ago, as in PT1H30M or 90m
    #[arg(long, group = "scenario", value_name = "DURATION", value_parser = time::ago)]
    by_duration: Option<i64>,
    /// To the offsets in a file that --export wrote
    #[arg(long, group = "scenario", value_name = "FILE")]
    from_file: Option<PathBuf>,
    /// Show the new offsets and change nothing, which is the default
    #[arg(long, group = "mode")]
    dry_run: bool,
    /// Change the offsets
    #[arg(long, group = "mode")]
    execute: bool,
    /// Print the new offsets as CSV
    #[arg(long, conflicts_with_all = NOT_RESETTING)]
    export: bool,
}

pub(super) enum Scenario {
    Place(Place),
    Offset(i64),
    Shift(i64),
    Current,
    File(Plans),
}

impl Scenario {
    pub(super) fn new(all: &super::Args) -> Result<Self, Failure> {
        let args = &all.reset;
        if let Some(path) = &args.from_file {
            let only_group = all.group.first().filter(|_| all.group.len() == 1);
            let plans = reset_file::parse(&read_text(path)?, only_group.map(String::as_str));
            return plans
                .map(Self::File)
                .map_err(|why| Failure::usage(format!("{}:{why}", path.display())));
        }
        if all.topic.is_empty() && !all.all_topics {
            return Err(Failure::usage("say which offsets to reset, with --topic or --all-topics"));
        }
        let place = (args.to_datetime.or(args.by_duration).map(Place::Time))
            .or(args.to_earliest.then_some(Place::Start))
            .or(args.to_latest.then_some(Place::End));
        let chosen = place.map(Self::Place).or(args.to_offset.map(Self::Offset));
        Ok(chosen.or(args.shift_by.map(Self::Shift)).unwrap_or(Self::Current))
    }
}

pub(super) async fn reset(
    client: &Client,
    ids: &[String],
    scenario: &Scenario,
    args: &super::Args,
) -> Result<(), Failure> {
    let (mut plans, mut failures) = (Plans::new(), Vec::new());
    for id in ids {
        match (Group::find(client, id).await?, scenario) {
            (_, Scenario::File(file)) if !file.contains_key(id) => {
                failures.extend((!args.all_groups).then(|| format!("the file has no offsets for group {id:?}")));
            }
            (Some(group), _) if !group.members.is_empty() => failures.push(format!(
                "group {id:?} is {}, and offsets can be reset only while it has no members; stop them first",
                group.state
            )),
            (None, _) if args.all_topics && args.reset.from_file.is_none() => failures.push(no_such_group(id)),
            _ => _ = plans.insert(id.clone(), plan(client, id, scenario, &args.topic).await?),
        }
    }
    if args.reset.execute {
        for (id, offsets) in
            std::mem::take(&mut plans).into_iter().filter(|(_, all)| !all.is_empty())
        {
            match client.commit(&id, &offsets).await {
                Ok(()) => _ = plans.insert(id, offsets),
                Err(error) => failures.push(error.to_string()),
            }
        }
    } else if !args.reset.dry_run && !plans.is_empty() {
        remark("warning: this is a dry run; add --execute to change the offsets");
    }
    let printed = print(&plans, args);
    Failure::of_all(failures)?;
    Ok(printed?)
}

async fn plan(
    client: &Client,
    id: &str,
    scenario: &Scenario,
    topics: &[TopicScope],
) -> Result<BTreeMap<TopicPartition, i64>, Failure> {
    let committed = client.committed(id).await?;
    let each = |partitions: Vec<&TopicPartition>| {
        let topics = TopicPartition::by_topic(partitions).into_iter();
        Vec::from_iter(
            topics.map(|(topic, partitions)| TopicScope { topic: topic.into(), partitions }),
        )
    };
    let mut partitions = match scenario {
        Scenario::File(file) => scope::resolve(client, &each(file[id].keys().collect())).await?,
        _ if topics.is_empty() => scope::resolve(client, &each(committed.keys().collect())).await?,
        _ => scope::resolve(client, topics).await?,
    };
    if matches!(scenario, Scenario::File(_)) && !topics.is_empty() {
        partitions = &partitions & &scope::resolve(client, topics).await?;
    }
    let at = |place| client.offsets(&partitions, place, Isolation::ReadUncommitted);
    let wanted = |partition: &TopicPartition, end: i64| {
        let current = committed.get(partition).map(|committed| committed.offset);
        match scenario {
            Scenario::Offset(offset) => Ok(*offset),
            Scenario::File(file) => Ok(file[id][partition]),
            Scenario::Shift(by) => current
                .map(|offset| offset.saturating_add(*by))
                .ok_or_else(|| anyhow!("group {id:?} has no offset in {partition} to shift")),
            Scenario::Current | Scenario::Place(_) => Ok(current.unwrap_or(end)),
        }
    };
    if let Scenario::Place(place) = scenario {
        return Ok(at(*place).await?);
    }
    let (starts, mut offsets) = (at(Place::Start).await?, at(Place::End).await?);
    for (partition, offset) in &mut offsets {
        let (wanted, end) = (wanted(partition, *offset)?, *offset);
        // A backup keeps even an offset whose record has gone.
        let is_backup = matches!(scenario, Scenario::Current);
        *offset = if is_backup { wanted } else { wanted.max(starts[partition]).min(end) };
        if *offset != wanted {
            remark(format_args!(
                "warning: {partition} has no offset {wanted}; the nearest is {offset}"
            ));
        }
    }
    Ok(offsets)
}

fn print(plans: &Plans, args: &super::Args) -> io::Result<()> {
    if args.reset.export {
        let names_groups = args.group.len() != 1;
        let csv = reset_file::write(plans, names_groups);
        return match io::stdout().is_terminal() {
            true => write!(io::stdout(), "{}", safe_lines(csv)),
            false => write!(io::stdout(), "{csv}"),
        };
    }
    let rows: Vec<_> =
        plans.iter().flat_map(|(id, all)| all.iter().map(move |row| (id, row))).collect();
    let table = Table::default()
        .column("GROUP", 15, &rows, |(id, _)| id)
        .column("TOPIC", 15, &rows, |(_, (partition, _))| partition.topic.as_str())
        .column("PARTITION", 10, &rows, |(_, (partition, _))| partition.partition)
        .column("NEW-OFFSET", 0, &rows, |(_, (_, offset))| offset);
    print_tables(&[table], args.json)
}
