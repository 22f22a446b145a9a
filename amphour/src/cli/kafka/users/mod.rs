//! `amphour users`: who may log in with a password.

mod password;
mod store;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use clap::{ArgGroup, value_parser};
use security::Secret;
use security::sasl::{Hash, Mechanism, SaltedPassword};

use super::registry::{Registry, Whereabouts};
use crate::cli::Failure;
use crate::cli::output::{print_json, say};
use crate::cli::table::Table;

const EXAMPLES: &str = "\
Examples:
  amphour users --add --user admin --data-dir amphour-data
  amphour users --add --user alice --password-file alice.txt --command-config admin.properties
  amphour users --list --command-config admin.properties
  amphour users --delete --user alice --command-config admin.properties";

#[derive(clap::Args)]
#[command(
    after_help = EXAMPLES,
    arg_required_else_help = true,
    group = ArgGroup::new("action").required(true),
)]
pub(in crate::cli) struct Args {
    /// Add a user, or change its password
    #[arg(long, visible_alias = "alter", alias = "create", group = "action", requires = "user")]
    add: bool,
    /// Delete a user's passwords; its ACLs and its open connections stay
    #[arg(long, group = "action", requires = "user")]
    delete: bool,
    /// List the users and their mechanisms
    #[arg(long, alias = "describe", group = "action")]
    list: bool,

    /// The name to log in with
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    user: Option<String>,
    /// SCRAM-SHA-256 or SCRAM-SHA-512 [default: both]
    #[arg(long, value_name = "NAME", value_parser = hash)]
    mechanism: Option<Hash>,
    /// A file that holds the password [default: standard input, with a prompt on a terminal]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["delete", "list"])]
    password_file: Option<PathBuf>,
    /// How often the password is hashed
    #[arg(long, value_name = "N", conflicts_with_all = ["delete", "list"])]
    #[arg(default_value_t = *Hash::ITERATIONS.start(), value_parser = iterations())]
    iterations: u32,
    /// Print the list as JSON
    #[arg(long, conflicts_with_all = ["add", "delete"])]
    json: bool,

    #[command(flatten)]
    whereabouts: Whereabouts,
}

fn hash(name: &str) -> Result<Hash, &'static str> {
    match name.parse() {
        Ok(Mechanism::Scram(hash)) => Ok(hash),
        _ => Err("choose SCRAM-SHA-256 or SCRAM-SHA-512"),
    }
}

fn iterations() -> clap::builder::RangedI64ValueParser<u32> {
    let (least, most) = Hash::ITERATIONS.into_inner();
    value_parser!(u32).range(i64::from(least)..=i64::from(most))
}

impl Args {
    fn user(&self) -> &str {
        self.user.as_deref().unwrap_or_default()
    }

    fn hashes(&self) -> Vec<Hash> {
        self.mechanism.map_or(Hash::ALL.into(), |hash| vec![hash])
    }
}

pub(in crate::cli) async fn run(args: Args) -> Result<(), Failure> {
    let password = args.add.then(|| password::read(args.password_file.as_deref(), args.user()));
    let password = password.transpose()?;
    let work = async |registry: &Registry| match &password {
        Some(password) => add(registry, &args, password).await,
        None if args.delete => delete(registry, &args).await,
        None => list(registry, &args).await,
    };
    args.whereabouts.with(args.add, work).await
}

async fn add(registry: &Registry, args: &Args, password: &Secret) -> Result<(), Failure> {
    let (user, hashes) = (args.user(), args.hashes());
    for &hash in &hashes {
        store::set(registry, user, SaltedPassword::new(hash, password, args.iterations)).await?;
    }
    Ok(say(format_args!("Set the password of user {user} for {}.", names(&hashes)))?)
}

async fn delete(registry: &Registry, args: &Args) -> Result<(), Failure> {
    let (user, mut removed) = (args.user(), Vec::new());
    for hash in args.hashes() {
        if store::remove(registry, user, hash).await? {
            removed.push(hash);
        }
    }
    if removed.is_empty() {
        return Err(no_such_user(args));
    }
    Ok(say(format_args!("Deleted the password of user {user} for {}.", names(&removed)))?)
}

async fn list(registry: &Registry, args: &Args) -> Result<(), Failure> {
    let (mut entries, hashes) = (store::list(registry).await?, args.hashes());
    entries.retain(|it| args.user.as_ref().is_none_or(|user| *user == it.user));
    entries.retain(|it| hashes.contains(&it.hash));
    if entries.is_empty() && args.user.is_some() {
        return Err(no_such_user(args));
    }
    let table = Table::default()
        .column("USER", 15, &entries, |it| it.user.as_str())
        .column("MECHANISM", 15, &entries, |it| Mechanism::Scram(it.hash).name())
        .column("ITERATIONS", 0, &entries, |it| it.iterations);
    Ok(if args.json { print_json(&table.to_json()) } else { write!(io::stdout(), "{table}") }?)
}

fn names(hashes: &[Hash]) -> String {
    Vec::from_iter(hashes.iter().map(|&hash| Mechanism::Scram(hash).name())).join(" and ")
}

fn no_such_user(args: &Args) -> Failure {
    let mechanism = args.mechanism.map(|hash| format!(" for {}", Mechanism::Scram(hash)));
    let (user, mechanism) = (args.user(), mechanism.unwrap_or_default());
    anyhow!("there is no user {user:?}{mechanism}; `amphour users --list` shows them all").into()
}
