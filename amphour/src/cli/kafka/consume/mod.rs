//! `amphour consume`, with the flags of `kafka-console-consumer.sh`.

mod follow;
mod format;
mod printer;
mod source;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;
use clap::{ArgGroup, value_parser};
use kafka_client::{Config, GroupProtocol, Isolation, Member, MemberConfig, Place};

use super::pattern::Pattern;
use super::settings::{KeyValue, Settings};
use super::{Cluster, time, wind_up};
use crate::cli::output::remark;
use crate::cli::{Failure, interrupted};
use follow::{Follower, Plan};
use format::RecordFormat;
use printer::Printer;
use source::Source;

const EXAMPLES: &str = "\
Examples:
  amphour consume --topic orders --from-beginning
  amphour consume --topic orders --partition 0 --offset 2 --max-messages 1
  amphour consume --topic orders --from-time 10m --until-end --json
  amphour consume --topic orders --group audit --property print.key=true

On a terminal, control characters show as escapes. A pipe or a file gets the exact bytes.";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    infer_long_args = true,
    arg_required_else_help = true,
    group = ArgGroup::new("topics").required(true),
    group = ArgGroup::new("start"),
)]
pub(in crate::cli) struct Args {
    /// The topic to read
    #[arg(long, value_name = "NAME", group = "topics")]
    topic: Option<String>,
    /// Read every topic that this regular expression matches
    #[arg(long, alias = "whitelist", value_name = "REGEX", group = "topics")]
    include: Option<Pattern>,
    /// Read only this partition
    #[arg(long, value_name = "N", conflicts_with = "include", value_parser = value_parser!(i32).range(0..))]
    partition: Option<i32>,
    /// Share the partitions with this group's members, start at its offsets, and commit what is
    /// printed
    #[arg(long, value_name = "ID")]
    group: Option<String>,
    /// Start at the oldest record, rather than wait for new ones
    #[arg(long, group = "start")]
    from_beginning: bool,
    /// Start at a UTC time (2025-01-02T03:04:05), so long ago (10m), or at milliseconds since 1970
    #[arg(long, value_name = "TIME", group = "start", value_parser = time::any)]
    from_time: Option<i64>,
    /// Start at this offset of --partition, or at `earliest` or `latest`
    #[arg(long, group = "start", requires = "partition", allow_negative_numbers = true, value_parser = start)]
    offset: Option<Start>,
    /// Stop after this many records
    #[arg(long, value_name = "N", allow_negative_numbers = true, value_parser = value_parser!(i64).range(-1..))]
    max_messages: Option<i64>,
    /// Stop when no record has come for this long
    #[arg(long, value_name = "MS", allow_negative_numbers = true, value_parser = value_parser!(i32).range(-1..))]
    timeout_ms: Option<i32>,
    /// Stop where the partitions end now
    #[arg(long)]
    until_end: bool,
    /// read_committed leaves out open and aborted transactions [default: read_uncommitted]
    #[arg(long, value_name = "LEVEL")]
    isolation_level: Option<String>,

    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    cluster: Cluster,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
struct Output {
    /// What a line shows: print.key, print.value, print.timestamp, print.partition, print.offset,
    /// print.epoch, print.headers, key.separator, line.separator, headers.separator or
    /// null.literal; repeatable
    #[arg(long, visible_alias = "formatter-property", value_name = "KEY=VALUE")]
    property: Vec<KeyValue>,
    /// A .properties file of those
    #[arg(long, value_name = "FILE")]
    formatter_config: Option<PathBuf>,
    /// One of Kafka's deserializers for strings and numbers, such as LongDeserializer
    #[arg(long, value_name = "CLASS")]
    key_deserializer: Option<String>,
    /// The same, for values
    #[arg(long, value_name = "CLASS")]
    value_deserializer: Option<String>,
    /// Kafka's DefaultMessageFormatter, which tutorials spell out
    #[arg(long, hide = true, value_parser = default_formatter)]
    formatter: Option<String>,
    /// Print all of each record, as a JSON object on one line
    #[arg(long, conflicts_with_all = ["property", "formatter_config", "key_deserializer", "value_deserializer"])]
    json: bool,
}

/// Where to begin in a partition for which no group has an offset.
#[derive(Debug, Clone, Copy)]
enum Start {
    Place(Place),
    Offset(i64),
}

fn start(text: &str) -> Result<Start, &'static str> {
    match text.to_lowercase().as_str() {
        "earliest" => Ok(Start::Place(Place::Start)),
        "latest" => Ok(Start::Place(Place::End)),
        number => match number.parse() {
            Ok(offset @ 0..) => Ok(Start::Offset(offset)),
            _ => Err("give a number from 0 up, `earliest` or `latest`"),
        },
    }
}

fn default_formatter(class: &str) -> Result<String, &'static str> {
    let refusal = "amphour runs no Java classes; --property or --json sets the format of a line";
    class.ends_with(".DefaultMessageFormatter").then(|| class.to_owned()).ok_or(refusal)
}

fn auto_offset_reset(text: &str) -> Result<Place, &'static str> {
    match (text.to_lowercase().as_str(), text.strip_prefix("by_duration:")) {
        ("earliest", _) => Ok(Place::Start),
        ("latest", _) => Ok(Place::End),
        (_, Some(age)) => time::ago(age).map(Place::Time),
        _ => Err("choose from earliest, latest, by_duration:PT1H"),
    }
}

impl Args {
    fn format(&self) -> Result<RecordFormat, Failure> {
        let output = &self.output;
        if output.json {
            return Ok(RecordFormat::Json);
        }
        let mut settings = Settings::new(output.formatter_config.as_deref(), &output.property)?;
        settings.flag("key.deserializer", output.key_deserializer.as_ref());
        settings.flag("value.deserializer", output.value_deserializer.as_ref());
        RecordFormat::text(settings)
    }

    fn plan(&self, settings: &mut Settings, in_group: bool) -> Result<Plan, Failure> {
        let reset = settings.take_with("auto.offset.reset", auto_offset_reset)?;
        let place = self.from_time.map(Place::Time).or(self.from_beginning.then_some(Place::Start));
        settings.flag("isolation.level", self.isolation_level.as_ref());
        let levels = [
            ("read_uncommitted", Isolation::ReadUncommitted),
            ("read_committed", Isolation::ReadCommitted),
        ];
        let start = self.offset.or(place.or(reset).map(Start::Place));
        Ok(Plan {
            source: match (&self.include, &self.topic) {
                (Some(pattern), _) => Source::Pattern(pattern.clone()),
                (None, topic) => Source::Topic(topic.clone().unwrap_or_default(), self.partition),
            },
            start: start.unwrap_or(Start::Place(Place::End)),
            isolation: settings.take_choice("isolation.level", &levels)?.unwrap_or_default(),
            until_end: self.until_end,
            is_unexplained_wait: start.is_none()
                && !in_group
                && !self.until_end
                && io::stdout().is_terminal(),
        })
    }

    fn group(&self, settings: &mut Settings) -> Result<Option<String>, Failure> {
        settings.flag("group.id", self.group.as_ref());
        let group = settings.take::<String>("group.id")?;
        if group.is_some() && (self.partition.is_some() || self.until_end) {
            let rule = "a group decides who reads what, so it goes with neither --partition nor --until-end";
            return Err(Failure::usage(rule));
        }
        Ok(group)
    }
}

fn member_config(settings: &mut Settings) -> Result<MemberConfig, Failure> {
    let mut config = MemberConfig::default();
    let protocols = [("classic", GroupProtocol::Classic), ("consumer", GroupProtocol::Consumer)];
    config.protocol = settings.take_choice("group.protocol", &protocols)?.unwrap_or_default();
    settings.set_millis("auto.commit.interval.ms", &mut config.commit_interval)?;
    if config.protocol == GroupProtocol::Classic {
        settings.set_millis("session.timeout.ms", &mut config.session_timeout)?;
        settings.set_millis("heartbeat.interval.ms", &mut config.heartbeat_interval)?;
    }
    if config.heartbeat_interval >= config.session_timeout {
        return Err(Failure::usage("heartbeat.interval.ms must be less than session.timeout.ms"));
    }
    Ok(config)
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    let format = args.format()?;
    let mut settings = args.cluster.settings()?;
    let group = args.group(&mut settings)?;
    let plan = args.plan(&mut settings, group.is_some())?;
    let member_config = member_config(&mut settings)?;
    let commits = settings.take_bool("enable.auto.commit", true)?;
    let mut config = Config::default();
    if !args.until_end {
        // A command that waits for records waits for their broker too.
        config.retry_timeout = Duration::MAX;
    }
    let client = args.cluster.connect(settings, config).await?;

    let mut member = group.map(|group| Member::new(&client, &group, member_config));
    let marks = member.as_ref().filter(|_| commits).map(Member::marks);
    let printer = Printer::start(format, args.max_messages.and_then(|n| n.try_into().ok()), marks);
    let patience = args.timeout_ms.and_then(|ms| ms.try_into().ok()).map(Duration::from_millis);
    let interrupted = interrupted()?;
    let outcome = tokio::select! {
        outcome = Follower::run(&client, plan, member.as_mut(), &printer) => outcome,
        () = printer.ended() => Ok(()),
        () = printer.idle_for(patience) => Ok(()),
        () = interrupted => match args.until_end {
            true => Err(anyhow!("interrupted before the end").into()),
            false => Ok(()),
        },
    };
    printer.abandon().await;
    let left = match member {
        Some(member) => match wind_up(member.leave()).await? {
            Some(left) => left.map_err(|error| error.to_string()),
            None => Err("the coordinator did not answer".to_owned()),
        },
        None => Ok(()),
    };
    outcome?;
    left.map_err(|why| {
        anyhow!("{}; the group may read the last records again", platform::escaped(&why))
    })?;
    remark(format_args!("Processed a total of {} messages", printer.finish()?));
    Ok(())
}
