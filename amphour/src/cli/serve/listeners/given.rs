//! The settings by key, and which of them have been of use.

use std::collections::{BTreeMap, HashSet};

use anyhow::anyhow;
use bridge::config::Providers;

#[derive(Debug, Default)]
pub(in crate::cli::serve) struct Given<'a> {
    pub(in crate::cli::serve) in_file: BTreeMap<&'a str, &'a str>,
    pub(in crate::cli::serve) by_flag: BTreeMap<&'a str, &'a str>,
}

impl<'a> Given<'a> {
    pub(in crate::cli::serve) fn get(&self, key: &str) -> Option<&'a str> {
        self.by_flag.get(key).or(self.in_file.get(key)).copied()
    }

    pub(in crate::cli::serve) fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.in_file.keys().chain(self.by_flag.keys()).copied()
    }
}

/// Gives values with their placeholders resolved.
pub(in crate::cli::serve) struct Reader<'a> {
    given: &'a Given<'a>,
    providers: &'a Providers,
    used: HashSet<String>,
    unresolved: Option<String>,
}

impl<'a> Reader<'a> {
    pub(in crate::cli::serve) fn new(given: &'a Given<'a>, providers: &'a Providers) -> Self {
        Self { given, providers, used: HashSet::new(), unresolved: None }
    }

    pub(in crate::cli::serve) fn get(&mut self, key: &str) -> Option<String> {
        let resolved = self.providers.resolve_own(self.given.get(key)?);
        self.used.insert(key.to_owned());
        resolved.map_err(|cause| self.unresolved = Some(format!("{key}: {cause}"))).ok()
    }

    /// The keys that were asked for. A placeholder that failed made its setting seem to be missing,
    /// so report this error before any other.
    pub(in crate::cli::serve) fn finish(self) -> anyhow::Result<HashSet<String>> {
        self.unresolved.map_or(Ok(self.used), |problem| Err(anyhow!(problem)))
    }
}
