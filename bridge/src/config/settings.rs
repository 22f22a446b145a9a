//! A connector's keys and values as they were written, before any is checked.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Direction, Problem, Problems, keys, secrets};

/// What a connector has been told to do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum TargetState {
    /// Run its tasks.
    #[default]
    Running,
    /// Read nothing, but keep its tasks.
    Paused,
    /// Have no tasks, so that its offsets can be changed.
    Stopped,
}

/// A connector's keys and values as written, with their passwords and placeholders. Only
/// [`Settings::redacted`] is fit to be shown.
#[derive(Clone, Default)]
pub struct Settings {
    /// The file that was named on the command line. Settings without one are trusted less.
    pub(super) file: Option<PathBuf>,
    pub(super) entries: BTreeMap<String, Setting>,
    pub(super) initial_state: TargetState,
    /// Faults of the file's form that did not stop the rest of it from being read.
    pub(super) problems: Vec<Problem>,
}

#[derive(Clone)]
pub(super) struct Setting {
    /// `None` is JSON's `null`, which leaves a key unset, or unsets it in a patch.
    pub(super) value: Option<String>,
    pub(super) line: Option<usize>,
}

impl Settings {
    /// Settings that came from no file.
    pub fn from_pairs<K: Into<String>, V: Into<String>>(
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let mut settings = Self::default();
        for (key, value) in pairs {
            settings.set(&key.into(), value);
        }
        settings
    }

    /// The connector's name, or nothing if it is missing.
    pub fn name(&self) -> &str {
        self.get(keys::NAME.name).unwrap_or_default().trim()
    }

    /// That of `connector.class` as it is written, if that is built in.
    pub fn direction(&self) -> Option<Direction> {
        Direction::of_class(self.get(keys::CLASS.name)?)
    }

    /// The file that these settings were read from.
    pub fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The `initial_state` that came with these settings.
    pub fn initial_state(&self) -> TargetState {
        self.initial_state
    }

    /// Gives `key` a value.
    pub fn set(&mut self, key: &str, value: impl Into<String>) {
        self.entries.insert(key.to_owned(), Setting { value: Some(value.into()), line: None });
    }

    /// The keys and values with passwords hidden, and placeholders as they were written.
    pub fn redacted(&self) -> BTreeMap<String, String> {
        self.pairs().map(|(key, value)| (key.to_owned(), secrets::redact(key, value))).collect()
    }

    /// The body of a `POST /connectors` that creates this connector, passwords included, and any
    /// warnings about the form of its file. The keys are not checked.
    pub fn to_rest_body(&self) -> Result<(serde_json::Value, Problems), Problems> {
        let problems = Problems::new(self.file(), self.problems.clone());
        if problems.errors().next().is_some() {
            return Err(problems);
        }
        let config = BTreeMap::from_iter(self.pairs());
        let mut body = serde_json::json!({ "name": self.name(), "config": config });
        // Workers older than Kafka 3.7 refuse the field.
        if self.initial_state != TargetState::Running {
            body["initial_state"] = serde_json::json!(self.initial_state);
        }
        Ok((body, problems))
    }

    /// For settings that were read from `file` on some node of a cluster, and are trusted as such.
    pub(crate) fn with_file(self, file: Option<PathBuf>) -> Self {
        Self { file, ..self }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        self.entries.get(key)?.value.as_deref()
    }

    pub(crate) fn line(&self, key: &str) -> Option<usize> {
        self.entries.get(key)?.line
    }

    pub(crate) fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries
            .iter()
            .filter_map(|(key, setting)| Some((key.as_str(), setting.value.as_deref()?)))
    }

    /// Adds the keys of `current` that these settings do not mention.
    pub(crate) fn fill_from(&mut self, current: &Self) {
        for (key, value) in current.pairs() {
            if !self.entries.contains_key(key) {
                self.set(key, value);
            }
        }
    }

    /// Puts back each value that is here just as a reply showed it. Without this, reading a
    /// config, changing one key and sending it back would set the password to asterisks.
    pub(crate) fn restore_secrets(&mut self, current: &Self) {
        for (key, value) in current.pairs() {
            if self.get(key) == Some(&secrets::redact(key, value)) {
                self.set(key, value);
            }
        }
    }

    /// Adds an entry of a file. As in Connect, the last of two with one key wins.
    pub(super) fn read_entry(&mut self, key: &str, value: Option<String>, line: usize) {
        let key = key.trim();
        if let Some(earlier) =
            self.entries.insert(key.to_owned(), Setting { value, line: Some(line) })
        {
            let message = format!(
                "replaces the value on line {}; remove one of them",
                earlier.line.unwrap_or(line)
            );
            self.problems.push(Problem::warning(Some(line), Some(key), message));
        }
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.redacted().fmt(f)
    }
}
