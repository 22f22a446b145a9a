//! Reads typed values by the table of keys, and collects every problem rather than the first.
//!
//! A method that finds a problem records it and returns `None` or a harmless stand-in, so that
//! checking can go on. What is built from stand-ins is thrown away with the error.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use super::keys::{Absent, Key, Kind, names_class, simple_name};
use super::{Problem, Providers, Settings, placeholder, secrets};

pub(super) struct Reader<'a> {
    pub(super) settings: &'a Settings,
    /// The values that are not empty, trimmed and with their placeholders resolved.
    pub(super) values: BTreeMap<String, String>,
    read: BTreeSet<String>,
    pub(super) problems: Vec<Problem>,
}

/// A key of the table under the name that it has in this connector.
#[derive(Clone, Copy)]
pub(super) struct Named<'k> {
    pub(super) name: &'k str,
    pub(super) key: &'static Key,
}

impl From<&'static Key> for Named<'static> {
    fn from(key: &'static Key) -> Self {
        Self { name: key.name, key }
    }
}

pub(super) fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

impl<'a> Reader<'a> {
    pub(super) fn new(settings: &'a Settings, providers: &Providers) -> Self {
        let mut reader = Self {
            settings,
            values: BTreeMap::new(),
            read: BTreeSet::new(),
            problems: settings.problems.clone(),
        };
        for (key, written) in settings.pairs() {
            match providers.resolve(written, settings.file.is_some()) {
                Ok(value) if value.trim().is_empty() => {}
                Ok(value) => drop(reader.values.insert(key.to_owned(), value.trim().to_owned())),
                Err(cause) => reader.fail(key, cause),
            }
        }
        reader
    }

    /// Records an error, unless the key has one: a second would only follow from the first.
    pub(super) fn fail(&mut self, name: &str, message: impl Display) {
        if !self.has_failed(name) {
            self.problems.push(Problem::error(self.settings.line(name), Some(name), message));
        }
    }

    pub(super) fn warn(&mut self, name: &str, message: impl Display) {
        if !self.has_failed(name) {
            self.problems.push(Problem::warning(self.settings.line(name), Some(name), message));
        }
    }

    pub(super) fn has_failed(&self, name: &str) -> bool {
        self.problems.iter().any(|problem| problem.is_error && problem.key.as_deref() == Some(name))
    }

    /// Records an error that begins by quoting `found`, which is all or part of the key's value.
    /// No other error may quote a value.
    pub(super) fn reject(&mut self, name: &str, found: &str, complaint: impl Display) {
        let shown = |text| secrets::redact_uris(text).chars().take(100).collect::<String>();
        let quoted = match self.has_placeholder(name) {
            true => format!(
                "the value of {}",
                shown(self.settings.get(name).unwrap_or_default().trim())
            ),
            false if secrets::has_private_key(found) => "a private key".to_owned(),
            false => format!("{:?}", shown(found)),
        };
        self.fail(name, format!("{quoted} {complaint}"));
    }

    pub(super) fn has_placeholder(&self, name: &str) -> bool {
        self.settings
            .get(name)
            .is_some_and(|written| placeholder::find_all(written).next().is_some())
    }

    /// Whether the key was given a value, be it a good one or not.
    pub(super) fn is_given(&self, key: &Key) -> bool {
        self.values.contains_key(key.name) || self.has_failed(key.name)
    }

    /// The value under a name that is not in the table.
    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.read.insert(name.to_owned());
        self.values.get(name).cloned()
    }

    /// The names that nothing has read yet, in order.
    pub(super) fn unread(&self) -> Vec<&'a str> {
        self.settings
            .pairs()
            .map(|(name, _)| name)
            .filter(|name| !self.read.contains(*name))
            .collect()
    }

    pub(super) fn text<'k>(&mut self, key: impl Into<Named<'k>>) -> Option<String> {
        let Named { name, key } = key.into();
        self.take(name).or_else(|| match key.absent {
            Absent::Means(default) => Some(default.to_owned()),
            Absent::Unset => None,
            Absent::Required => {
                self.fail(name, format!("is required; set it to {}", key.doc));
                None
            }
        })
    }

    /// The table's own spelling of the word or class that was chosen.
    pub(super) fn choice<'k>(&mut self, key: impl Into<Named<'k>>) -> Option<&'static str> {
        let named = key.into();
        let text = self.text(named)?;
        let (chosen, complaint) = match named.key.kind {
            Kind::Class(classes) => (
                classes.iter().find(|class| names_class(&text, class)),
                format!(
                    "is not built in, and Java classes cannot be loaded; use {}",
                    one_of(classes.iter().map(|class| simple_name(class)))
                ),
            ),
            kind => {
                let words = if let Kind::Choice(words) = kind { words } else { &["true", "false"] };
                let complaint =
                    format!("is not one of its values; write {}", one_of(words.iter().copied()));
                (words.iter().find(|word| word.eq_ignore_ascii_case(&text)), complaint)
            }
        };
        if chosen.is_none() {
            self.reject(named.name, &text, complaint);
        }
        chosen.copied()
    }

    pub(super) fn flag(&mut self, key: &'static Key) -> bool {
        self.choice(key) == Some("true")
    }

    /// The number, which the table's bounds let fit in `T`, or else zero.
    pub(super) fn number<T: TryFrom<i64> + Default>(&mut self, key: &'static Key) -> T {
        let Kind::Number(min, max) = key.kind else { unreachable!("{} is not a number", key.name) };
        let text = self.text(key).unwrap_or_default();
        let number = text.parse().ok().filter(|number| (min..=max).contains(number));
        number.and_then(|number| T::try_from(number).ok()).unwrap_or_else(|| {
            self.reject(
                key.name,
                &text,
                format!("is not a whole number from {min} to {max}; set it to {}", key.doc),
            );
            T::default()
        })
    }
}

/// `a, b or c`.
pub(super) fn one_of<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    let words: Vec<_> = words.into_iter().collect();
    match words.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => words.concat(),
    }
}
