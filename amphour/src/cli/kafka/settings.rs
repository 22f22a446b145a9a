//! Settings under Kafka's names, from a file and from flags. None is passed over in silence.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use properties::Properties;

use crate::cli::Failure;
use crate::cli::output::remark;

/// Room for an export of a million offsets.
const MAX_FILE_BYTES: usize = 64 << 20;

const SECRET_KEYS: [&str; 4] =
    ["sasl.password", "sasl.jaas.config", "ssl.key.password", "ssl.keystore.key"];

/// The value of a flag such as `--property KEY=VALUE`.
#[derive(Debug, Clone)]
pub(super) struct KeyValue {
    pub(super) key: String,
    pub(super) value: String,
}

impl FromStr for KeyValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE")?;
        Ok(Self { key: key.trim().to_owned(), value: value.to_owned() })
    }
}

/// The keys that nothing has taken yet.
#[derive(Default)]
pub(super) struct Settings {
    file: Option<PathBuf>,
    entries: BTreeMap<String, Entry>,
    known: Vec<&'static str>,
}

struct Entry {
    value: String,
    is_from_file: bool,
}

impl Settings {
    /// `flags` override the file.
    pub(super) fn new(file: Option<&Path>, flags: &[KeyValue]) -> Result<Self, Failure> {
        let mut settings = Self { file: file.map(Path::to_owned), ..Self::default() };
        if let Some(path) = file {
            let text = read_text(path)?;
            let parsed = Properties::parse(&text).map_err(|error| unreadable(path, error))?;
            if SECRET_KEYS.iter().any(|key| parsed.get(key).is_some()) {
                security::warn_if_public(path);
            }
            for entry in parsed.entries() {
                let value = entry.value.clone();
                settings.entries.insert(entry.key.clone(), Entry { value, is_from_file: true });
            }
        }
        flags.iter().for_each(|flag| settings.flag(&flag.key, Some(&flag.value)));
        Ok(settings)
    }

    /// Overrides `key` with the flag that stands for it, if that was given.
    pub(super) fn flag(&mut self, key: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.entries
                .insert(key.to_owned(), Entry { value: value.to_string(), is_from_file: false });
        }
    }

    /// The value as written, spaces and all.
    pub(super) fn take_text(&mut self, key: &'static str) -> Option<String> {
        self.known.push(key);
        Some(self.entries.remove(key)?.value)
    }

    pub(super) fn take_bytes(&mut self, key: &'static str) -> Option<Vec<u8>> {
        self.take_text(key).map(String::into_bytes)
    }

    pub(super) fn take_with<T, E: Display>(
        &mut self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        self.known.push(key);
        let Some(Entry { value, .. }) = self.entries.remove(key) else { return Ok(None) };
        let parsed = parse(value.trim());
        parsed.map(Some).map_err(|why| Failure::usage(format!("{key} cannot be {value:?}: {why}")))
    }

    pub(super) fn take<T: FromStr<Err: Display>>(
        &mut self,
        key: &'static str,
    ) -> Result<Option<T>, Failure> {
        self.take_with(key, str::parse)
    }

    /// The value that one of `choices` names, in capitals or not.
    pub(super) fn take_choice<T: Copy>(
        &mut self,
        key: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Failure> {
        self.take_with(key, |word| {
            let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(word));
            let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            chosen.map(|(_, value)| *value).ok_or_else(|| format!("choose from {}", names()))
        })
    }

    pub(super) fn take_bool(&mut self, key: &'static str, default: bool) -> Result<bool, Failure> {
        Ok(self.take_choice(key, &[("true", true), ("false", false)])?.unwrap_or(default))
    }

    pub(super) fn set<T: FromStr<Err: Display>>(
        &mut self,
        key: &'static str,
        field: &mut T,
    ) -> Result<(), Failure> {
        if let Some(value) = self.take(key)? {
            *field = value;
        }
        Ok(())
    }

    pub(super) fn set_millis(
        &mut self,
        key: &'static str,
        field: &mut Duration,
    ) -> Result<(), Failure> {
        if let Some(ms) = self.take::<u32>(key)? {
            *field = Duration::from_millis(ms.into());
        }
        Ok(())
    }

    /// Refuses what is left of the flags. A file often serves other programs too, so what is left
    /// of it gets a warning. Neither shows a value, which could be a password.
    pub(super) fn finish(mut self) -> Result<(), Failure> {
        if let Some((key, _)) = self.entries.iter().find(|(_, entry)| !entry.is_from_file) {
            if key.starts_with("ssl.") || key.starts_with("sasl.") {
                let advice = "has no effect with this security.protocol and the other settings";
                return Err(Failure::usage(format!("{key:?} {advice}")));
            }
            self.known.sort_unstable();
            self.known.dedup();
            let known = self.known.join(", ");
            return Err(Failure::usage(format!(
                "{key:?} is not supported here; these are: {known}"
            )));
        }
        if let Some(file) = self.file.filter(|_| !self.entries.is_empty()) {
            let keys = Vec::from_iter(self.entries.into_keys()).join(", ");
            remark(format_args!("warning: {}: these have no effect here: {keys}", file.display()));
        }
        Ok(())
    }
}

/// Reads a file that a flag names.
pub(super) fn read_text(path: &Path) -> Result<String, Failure> {
    let bytes = platform::read_small_file(path, MAX_FILE_BYTES);
    let bytes = bytes.map_err(|error| unreadable(path, error))?;
    properties::decode_text(&bytes).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, why: impl Display) -> Failure {
    Failure::usage(format!("cannot read {}: {why}", path.display()))
}
