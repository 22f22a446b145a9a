//! `amphour acls`, with the flags and the output of `kafka-acls.sh`.

mod plan;
mod store;

use std::collections::BTreeSet;
use std::io::{self, BufRead, Read, Write};

use anyhow::anyhow;
use broker::access::{Acl, AclFilter, Operation, PatternFilter};
use clap::ArgGroup;

use self::plan::{Resource, Rule};
use super::registry::{Registry, Whereabouts};
use crate::cli::Failure;
use crate::cli::output::{print_json, remark, say};

const EXAMPLES: &str = "\
Examples:
  amphour acls --add --allow-principal User:alice --producer --topic orders
  amphour acls --add --allow-principal User:bob --consumer --topic orders --group audit
  amphour acls --add --deny-principal User:eve --topic fx- --resource-pattern-type prefixed
  amphour acls --list --topic orders --resource-pattern-type match
  amphour acls --remove --topic orders --force --data-dir amphour-data";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    infer_long_args = true,
    arg_required_else_help = true,
    group = ArgGroup::new("action").required(true),
    group = ArgGroup::new("rule").multiple(true).conflicts_with("list"),
    group = ArgGroup::new("role").multiple(true).requires("topic")
        .conflicts_with_all(["list", "operation", "deny_principal", "deny_host"]),
)]
pub(in crate::cli) struct Args {
    /// Add ACLs
    #[arg(long, group = "action")]
    add: bool,
    /// Remove ACLs; with no principal, all those of the resources
    #[arg(long, group = "action")]
    remove: bool,
    /// List the ACLs of the resources, or all
    #[arg(long, group = "action")]
    list: bool,
    /// Remove without asking
    #[arg(long)]
    force: bool,
    /// List only the ACLs that name this principal; repeatable
    #[arg(long, value_name = "User:NAME", value_parser = principal)]
    #[arg(conflicts_with_all = ["add", "remove"])]
    principal: Vec<String>,
    /// Print the list as JSON
    #[arg(long, conflicts_with_all = ["add", "remove"])]
    json: bool,

    /// A topic, or * for all; repeatable
    #[arg(long, value_name = "NAME", help_heading = "Resources")]
    topic: Vec<String>,
    /// A consumer group, or * for all; repeatable
    #[arg(long, value_name = "ID", help_heading = "Resources")]
    group: Vec<String>,
    /// A transactional id, or * for all; repeatable
    #[arg(long, value_name = "ID", help_heading = "Resources")]
    transactional_id: Vec<String>,
    /// The cluster itself
    #[arg(long, help_heading = "Resources")]
    cluster: bool,
    /// One of Apache Kafka's delegation tokens; repeatable
    #[arg(long, value_name = "ID", help_heading = "Resources")]
    delegation_token: Vec<String>,
    /// A user whose delegation tokens are meant; repeatable
    #[arg(long, value_name = "User:NAME", help_heading = "Resources")]
    user_principal: Vec<String>,
    /// literal or prefixed; to list or remove, also any (both kinds) or match (all that apply)
    #[arg(long, value_name = "TYPE", default_value = "literal", value_parser = pattern)]
    #[arg(help_heading = "Resources")]
    resource_pattern_type: PatternFilter,

    /// Whom to allow, or User:* for everybody; repeatable
    #[arg(long, value_name = "User:NAME", value_parser = principal, group = "rule", help_heading = "Rules")]
    allow_principal: Vec<String>,
    /// Whom to deny, whatever allows them; repeatable
    #[arg(long, value_name = "User:NAME", value_parser = principal, group = "rule", help_heading = "Rules")]
    deny_principal: Vec<String>,
    /// Where they are allowed from; repeatable [default: *]
    #[arg(
        long,
        value_name = "ADDRESS",
        requires = "allow_principal",
        group = "rule",
        help_heading = "Rules"
    )]
    allow_host: Vec<String>,
    /// Where they are denied from; repeatable [default: *]
    #[arg(
        long,
        value_name = "ADDRESS",
        requires = "deny_principal",
        group = "rule",
        help_heading = "Rules"
    )]
    deny_host: Vec<String>,
    /// Such as Read, Write, Create, Delete, Alter, Describe or DescribeConfigs; repeatable [default: All]
    #[arg(long, value_name = "NAME", group = "rule", help_heading = "Rules")]
    operation: Vec<Operation>,
    /// Write, Describe and Create on the topics, and Write and Describe on the transactional ids
    #[arg(long, group = "role", help_heading = "Rules")]
    producer: bool,
    /// Read and Describe on the topics, and Read on the groups
    #[arg(long, group = "role", requires = "group", help_heading = "Rules")]
    consumer: bool,
    /// With --producer, IdempotentWrite on the cluster too
    #[arg(long, requires = "producer", help_heading = "Rules")]
    idempotent: bool,

    #[command(flatten)]
    whereabouts: Whereabouts,
}

fn principal(text: &str) -> Result<String, String> {
    match text.trim() {
        typed if typed.contains(':') => Ok(typed.to_owned()),
        bare => Err(format!("put its type in front, as in User:{bare}")),
    }
}

fn pattern(text: &str) -> Result<PatternFilter, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "any" => Ok(PatternFilter::Any),
        "match" => Ok(PatternFilter::Match),
        other => (other.parse().map(PatternFilter::Exactly))
            .map_err(|_| "choose literal, prefixed, any or match"),
    }
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    if args.list {
        return args.whereabouts.with(false, async |registry| list(registry, &args).await).await;
    }
    let changes = plan::changes(&args).map_err(Failure::usage)?;
    let has_principals = !args.allow_principal.is_empty() || !args.deny_principal.is_empty();
    // Kafka's tool would pass over the operation or the role, and remove everything.
    if !has_principals && (args.add || args.producer || args.consumer || !args.operation.is_empty())
    {
        return Err(Failure::usage("say who is meant, with --allow-principal or --deny-principal"));
    }
    if args.remove {
        let work = async |registry: &Registry| remove(registry, &changes, args.force).await;
        return args.whereabouts.with(false, work).await;
    }
    let acls = changes.iter().flat_map(|(on, rules)| rules.iter().map(move |rule| on.acl(rule)));
    let acls = acls.collect::<Result<Vec<_>, _>>().map_err(Failure::usage)?;
    let work = async |registry: &Registry| {
        store::add(registry, &acls).await?;
        Ok(print_by_resource("Adding", &acls)?)
    };
    args.whereabouts.with(true, work).await
}

async fn list(registry: &Registry, args: &Args) -> Result<(), Failure> {
    let mut filters = Vec::from_iter(plan::resources(args).iter().map(|it| it.filter(None)));
    if filters.is_empty() {
        filters.push(AclFilter::default());
    }
    let mut acls = BTreeSet::new();
    for filter in &filters {
        acls.extend(store::list(registry, filter).await?);
    }
    acls.retain(|acl| args.principal.is_empty() || args.principal.contains(&acl.principal));
    if args.json {
        return Ok(print_json(&acls)?);
    }
    if args.principal.is_empty() {
        print_by_resource("Current", &acls)?;
    }
    for principal in &args.principal {
        say(format_args!("ACLs for principal `{principal}`"))?;
        print_by_resource("Current", acls.iter().filter(|acl| acl.principal == *principal))?;
    }
    Ok(())
}

async fn remove(
    registry: &Registry,
    changes: &[(Resource, BTreeSet<Rule>)],
    is_forced: bool,
) -> Result<(), Failure> {
    for (resource, rules) in changes {
        if !is_forced && !confirm(resource, rules)? {
            continue;
        }
        let filters = match rules.is_empty() {
            true => vec![resource.filter(None)],
            false => rules.iter().map(|rule| resource.filter(Some(rule))).collect(),
        };
        if store::remove(registry, &filters).await? == 0 {
            remark(format_args!("warning: no ACL of `{resource}` matched"));
        }
    }
    Ok(())
}

fn confirm(resource: &Resource, rules: &BTreeSet<Rule>) -> Result<bool, Failure> {
    if rules.is_empty() {
        let all = "Are you sure you want to delete all ACLs for resource filter";
        say(format_args!("{all} `{resource}`? (y/n)"))?;
    } else {
        say("Are you sure you want to remove ACLs: ")?;
        print_rules(rules.iter().cloned())?;
        say(format_args!(" from resource filter `{resource}`? (y/n)"))?;
    }
    let mut answer = String::new();
    if io::stdin().lock().take(1024).read_line(&mut answer)? == 0 {
        return Err(anyhow!("there was no answer; --force removes without asking").into());
    }
    Ok(["y", "yes"].iter().any(|word| word.eq_ignore_ascii_case(answer.trim())))
}

/// The ACLs of each resource must lie together.
fn print_by_resource<'a>(verb: &str, acls: impl IntoIterator<Item = &'a Acl>) -> io::Result<()> {
    let acls = Vec::from_iter(acls);
    for acls in acls.chunk_by(|a, b| Resource::of(a) == Resource::of(b)) {
        say(format_args!("{verb} ACLs for resource `{}`: ", Resource::of(acls[0])))?;
        print_rules(acls.iter().copied().map(Rule::of))?;
        say("")?;
    }
    Ok(())
}

fn print_rules(mut rules: impl Iterator<Item = Rule>) -> io::Result<()> {
    rules.try_for_each(|rule| writeln!(io::stdout(), "\t{}", platform::escaped(&rule.to_string())))
}
