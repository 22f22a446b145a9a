//! Reading a Kafka broker's `server.properties`.
//!
//! A real file has much that means nothing here, and that only earns a warning. But what the file
//! means to keep shut is never opened: a security setting that we cannot honour is an error.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use amphour::Settings;
use anyhow::{Context, bail, ensure};
use bridge::config::Providers;
use properties::Properties;

use super::listeners;

const MAX_FILE_BYTES: usize = 1 << 20;

/// The ends of the keys that hold one.
const SECRETS: [&str; 4] = ["password", "sasl.jaas.config", "ssl.keystore.key", "http.basic.auth"];

/// Keys that name a Java class which turns requests away, and what that class is for.
const GUARDS: [(&str, &str); 2] = [
    ("create.topic.policy.class.name", "a policy on new topics"),
    ("alter.config.policy.class.name", "a policy on changes of settings"),
];

/// With `replica.*`, the keys that do nothing for a node that is alone.
const CLUSTER_KEYS: [&str; 7] = [
    "auto.leader.rebalance.enable",
    "broker.session.timeout.ms",
    "inter.broker.listener.name",
    "leader.imbalance.check.interval.seconds",
    "offsets.topic.replication.factor",
    "security.inter.broker.protocol",
    "transaction.state.log.replication.factor",
];

#[derive(Debug, Default, PartialEq)]
pub(super) struct ServerProperties {
    pub(super) settings: Vec<(String, String)>,
    data_dirs: Vec<String>,
    ignored: Vec<String>,
}

impl ServerProperties {
    /// `has_etcd` is whether the flags put this node in a cluster.
    pub(super) fn read(path: &Path, has_etcd: bool) -> anyhow::Result<Self> {
        let read = || {
            let bytes = platform::read_small_file(path, MAX_FILE_BYTES)?;
            Self::interpret(&Properties::from_bytes(&bytes)?, has_etcd)
        };
        let file = read().with_context(|| path.display().to_string())?;
        if file == Self::default() {
            tracing::warn!("{} sets nothing; is it the right file?", path.display());
        }
        let is_secret = |(key, value): &(String, String)| {
            SECRETS.iter().any(|end| key.ends_with(end)) && !value.contains("${")
        };
        if file.settings.iter().any(is_secret) {
            security::warn_if_public(path);
        }
        if !file.ignored.is_empty() {
            let ignored = file.ignored.join(", ");
            tracing::warn!("{}: these settings have no effect here: {ignored}", path.display());
        }
        Ok(file)
    }

    /// Ask only if no flag gives the directory, since a flag is the way round these errors.
    pub(super) fn data_dir(&self) -> anyhow::Result<Option<PathBuf>> {
        match &self.data_dirs[..] {
            [_, _, ..] => bail!(
                "log.dirs names several directories, and amphour uses one; \
                 gather the partitions in one, and give it with --data-dir"
            ),
            [dir] if dir.contains("${") => {
                bail!("log.dirs has a placeholder, {dir}; give the directory with --data-dir")
            }
            one_or_none => Ok(one_or_none.first().map(PathBuf::from)),
        }
    }

    fn interpret(file: &Properties, has_etcd: bool) -> anyhow::Result<Self> {
        ensure!(
            list(file, "process.roles").all(|role| role != "controller")
                || list(file, "process.roles").any(|role| role == "broker"),
            "it is a controller's file (process.roles); give that of a broker"
        );
        check_guards(file)?;
        let dirs_key = if value(file, "log.dirs").is_some() { "log.dirs" } else { "log.dir" };
        let mut found = Self {
            settings: node_id(file)?.map(|id| ("node.id".into(), id.into())).into_iter().collect(),
            data_dirs: list(file, dirs_key).map(str::to_owned).collect(),
            ignored: Vec::new(),
        };

        let (known, mut seen) = (Settings::names().collect::<HashSet<_>>(), HashSet::new());
        let providers = usable_providers(file);
        let is_alone = !has_etcd && file.get(super::ETCD).is_none();
        for key in file.entries().iter().map(|entry| &*entry.key).filter(|&key| seen.insert(key)) {
            let given = || file.get(key).unwrap_or_default();
            let setting = match key {
                "broker.id" | "node.id" | "log.dir" | "log.dirs" => continue,
                _ if listeners::is_setting(key) => Some(given().to_owned()),
                _ if key.starts_with("etcd.") => Some(given().to_owned()),
                _ if is_alone && is_for_clusters(key) => None,
                #[cfg(feature = "etcd")]
                _ if super::cluster::is_setting(key) => Some(given().to_owned()),
                // A cluster's numbers. Taking the first would refuse every topic that leaves it out.
                "default.replication.factor" | "min.insync.replicas"
                    if is_alone
                        && given().trim().parse().is_ok_and(|replicas: i32| replicas > 1) =>
                {
                    None
                }
                "config.providers" => (!providers.is_empty()).then(|| providers.join(",")),
                _ if Providers::is_setting(key) => {
                    // One that no listed provider has is passed on, to be refused as a mistake.
                    let owner = list(file, "config.providers").find(|name| is_key_of(name, key));
                    owner.is_none_or(|name| providers.contains(&name)).then(|| given().to_owned())
                }
                #[cfg(feature = "http")]
                _ if amphour::HttpSettings::is_setting(key) => Some(given().to_owned()),
                _ => known.contains(key).then(|| given().to_owned()),
            };
            match setting {
                Some(value) => found.settings.push((key.to_owned(), value)),
                None => found.ignored.push(key.to_owned()),
            }
        }
        Ok(found)
    }
}

fn is_for_clusters(key: &str) -> bool {
    CLUSTER_KEYS.contains(&key) || key.starts_with("replica.")
}

fn check_guards(file: &Properties) -> anyhow::Result<()> {
    for (key, purpose) in GUARDS {
        ensure!(
            value(file, key).is_none(),
            "{key} asks for {purpose}, which amphour does not have; remove it to serve without any"
        );
    }
    Ok(())
}

/// `broker.id` is the older name. -1 leaves the choice to the broker.
fn node_id(file: &Properties) -> anyhow::Result<Option<&str>> {
    match ["node.id", "broker.id"].map(|key| value(file, key).filter(|&id| id != "-1")) {
        [Some(new), Some(old)] if new != old => {
            bail!("node.id is {new}, but broker.id, its older name, is {old}; keep one")
        }
        [new, old] => Ok(new.or(old)),
    }
}

/// The others are Java classes. A setting that needs one fails when it is read.
fn usable_providers(file: &Properties) -> Vec<&str> {
    let is_usable = |&name: &&str| {
        let class_key = format!("config.providers.{name}.class");
        let class = file.get(&class_key).map(|class| (&*class_key, class));
        Providers::from_settings([("config.providers", name)].into_iter().chain(class)).is_ok()
    };
    list(file, "config.providers").filter(is_usable).collect()
}

fn is_key_of(provider: &str, key: &str) -> bool {
    key.starts_with(&format!("config.providers.{provider}."))
}

/// A value that is not blank.
fn value<'a>(file: &'a Properties, key: &str) -> Option<&'a str> {
    file.get(key).map(str::trim).filter(|value| !value.is_empty())
}

fn list<'a>(file: &'a Properties, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    split(file.get(key).unwrap_or_default())
}

pub(super) fn split(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(|item| !item.is_empty())
}
