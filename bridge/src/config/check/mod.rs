//! From settings as written to a [`ConnectorConfig`], or to everything that is wrong with them.

mod records;
mod sink;
mod subscription;
mod unused;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use amps_proto::Uri;

use super::file::{MAX_KEYS, too_many_keys};
use super::reader::Reader;
use super::{
    ConnectorConfig, Direction, Problem, Problems, Providers, Settings, SourceConfig, keys,
    secrets, tls,
};

/// What connector settings are checked against.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Environment {
    /// Where a relative `bookmarkLog` lives.
    pub bookmark_dir: PathBuf,
    /// The placeholders that settings from REST may use.
    pub providers: Providers,
    /// Checks a topic setting by name and value. Without it, a wrong one is found only when a
    /// task first creates a topic.
    pub check_topic_setting: Option<CheckTopicSetting>,
}

/// Gives the cause and the fix if a topic cannot have this setting.
pub type CheckTopicSetting = fn(name: &str, value: &str) -> Result<(), String>;

impl Environment {
    /// An environment that allows no placeholders over REST.
    pub fn new(bookmark_dir: impl Into<PathBuf>) -> Self {
        Self {
            bookmark_dir: bookmark_dir.into(),
            providers: Providers::default(),
            check_topic_setting: None,
        }
    }
}

/// A connector whose settings have no errors.
#[derive(Clone)]
#[non_exhaustive]
pub struct Checked {
    /// The settings as written.
    pub settings: Settings,
    /// What they mean.
    pub config: ConnectorConfig,
    /// What their author should know.
    pub warnings: Problems,
    resolved: BTreeMap<String, String>,
}

impl Checked {
    /// Whether both come to the same values, once their placeholders are resolved.
    pub(crate) fn has_same_values(&self, other: &Self) -> bool {
        self.resolved == other.resolved
    }
}

impl fmt::Debug for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checked").field("settings", &self.settings).finish_non_exhaustive()
    }
}

impl Settings {
    /// Resolves the placeholders, which may read files, and checks every key.
    pub fn check(&self, environment: &Environment) -> Result<Checked, Problems> {
        if self.pairs().count() > MAX_KEYS {
            return Err(Problems::new(self.file(), vec![too_many_keys()]));
        }
        let mut reader = Reader::new(self, &environment.providers);
        let config = connector(&mut reader, environment);
        let problems = Problems::new(self.file(), reader.problems);
        match config {
            Some(config) if problems.errors().next().is_none() => Ok(Checked {
                settings: self.clone(),
                config,
                warnings: problems,
                resolved: reader.values,
            }),
            _ => Err(problems),
        }
    }
}

impl SourceConfig {
    /// Checks keys and values as if they had come over REST. `connector.class` may be left out.
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
        bookmark_dir: &Path,
    ) -> Result<Self, Problems> {
        let mut settings = Settings::from_pairs(pairs);
        settings.fill_from(&Settings::from_pairs([(keys::CLASS.name, keys::SOURCE_CLASS)]));
        match settings.check(&Environment::new(bookmark_dir))?.config {
            ConnectorConfig::Source(config) => Ok(*config),
            ConnectorConfig::Sink(_) => {
                let problem = Problem::error(None, Some(keys::CLASS.name), "must be a source's");
                Err(Problems::new(None, vec![problem]))
            }
        }
    }
}

/// `None` for another class, whose keys would only bury the one error that matters. A missing class
/// is an error too, but says nothing against checking the rest.
fn connector(reader: &mut Reader, environment: &Environment) -> Option<ConnectorConfig> {
    let direction = match reader.choice(keys::CLASS) {
        Some(class) => Direction::of_class(class)?,
        None if reader.take(keys::CLASS.name).is_some() => return None,
        None if reader.is_given(keys::sink::TOPICS)
            || reader.is_given(keys::sink::TOPICS_REGEX) =>
        {
            Direction::Sink
        }
        None => Direction::Source,
    };
    // Whichever of these is chosen, the bytes are the same.
    for key in
        [keys::CLIENT_FACTORY, keys::KEY_CONVERTER, keys::VALUE_CONVERTER, keys::HEADER_CONVERTER]
    {
        reader.choice(key);
    }
    let config = match direction {
        Direction::Source => ConnectorConfig::Source(source(reader, environment).into()),
        Direction::Sink => ConnectorConfig::Sink(sink::read(reader).into()),
    };
    unused::report(reader, direction);
    Some(config)
}

fn source(reader: &mut Reader, environment: &Environment) -> SourceConfig {
    let uris = uris(reader);
    let command = subscription::command(reader);
    let (tasks, task_filter_template) = subscription::tasks(reader);
    let command_mask = reader.number(keys::CMD_TYPE_FILTER);
    let config = SourceConfig {
        name: name(reader),
        client_name: reader.text(keys::CLIENT_NAME).unwrap_or_default(),
        amps_topic: reader.text(keys::AMPS_TOPIC).unwrap_or_default(),
        command,
        filter: reader.text(keys::FILTER),
        options: subscription::options(reader),
        subscription_id: reader.text(keys::SUBSCRIPTION_ID),
        subscription: subscription::kind(reader, command, &environment.bookmark_dir),
        tasks,
        task_filter_template,
        max_batch: reader.number(keys::MAX_BATCH),
        max_buffers: reader.number(keys::MAX_BUFFERS),
        command_mask,
        key: records::key(reader, &uris),
        oof_as_tombstone: records::oof_as_tombstone(reader, command_mask),
        event_headers: records::event_headers(reader),
        record_timestamp: records::timestamp(reader),
        transforms: records::transforms(reader),
        topic_creation: records::topic_creation(reader, environment.check_topic_setting),
        compression: records::compression(reader),
        on_error: records::on_error(reader),
        heartbeat_interval: Duration::from_secs(reader.number(keys::HEARTBEAT_INTERVAL)),
        failover_rewind: Duration::from_millis(reader.number(keys::FAILOVER_REWIND)),
        tls: tls::read(reader, &uris),
        uris,
    };
    records::warn_of_illegal_topic(reader, &config);
    config
}

fn name(reader: &mut Reader) -> String {
    let key = keys::NAME.name;
    let name = reader.text(keys::NAME).unwrap_or_default();
    if reader.has_placeholder(key) {
        reader.fail(
            key,
            "cannot hold a placeholder, since positions are stored under it; write the name itself",
        );
    } else if name.contains(char::is_control) || name.len() > 255 || name == "." || name == ".." {
        reader.reject(
            key,
            &name,
            "cannot be part of a URL or a log line; use up to 255 bytes, with no control character",
        );
    }
    name
}

fn uris(reader: &mut Reader) -> Vec<Uri> {
    let Some(text) = reader.text(keys::URI) else { return Vec::new() };
    let uris = Uri::parse_list(&text).unwrap_or_else(|error| {
        reader.fail(keys::URI.name, error);
        Vec::new()
    });
    if uris
        .iter()
        .filter_map(|uri| uri.password.as_ref())
        .any(|password| password.expose() == secrets::HIDDEN)
    {
        reader.fail(
            keys::URI.name,
            "has the **** that replies show in place of a password; write the password",
        );
    }
    uris
}
