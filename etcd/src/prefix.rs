//! The part of etcd's keys that belongs to one cluster.

use std::fmt;
use std::sync::Arc;

use cluster::store::{Change, Entry, Lease};

use crate::messages::{Base64, Event, KeyValue};

/// It ends in a slash, so that `/blue` does not take in the keys of `/blue2`.
#[derive(Debug, Clone)]
pub(crate) struct Prefix(Arc<str>);

impl Prefix {
    pub(crate) fn new(text: &str) -> Self {
        Self(format!("{}/", text.strip_suffix('/').unwrap_or(text)).into())
    }

    pub(crate) fn key(&self, key: &str) -> Base64 {
        Base64(format!("{}{key}", self.0).into())
    }

    /// The first key, and the one after the last.
    pub(crate) fn range(&self) -> (Base64, Base64) {
        let stem = &self.0[..self.0.len() - 1];
        // '0' follows '/'.
        (self.key(""), Base64(format!("{stem}0").into()))
    }

    pub(crate) fn entry(&self, kv: KeyValue) -> Option<Entry> {
        Some(Entry {
            key: self.strip(&kv.key)?,
            value: kv.value.0,
            revision: kv.mod_revision,
            lease: (kv.lease != 0).then_some(Lease(kv.lease)),
        })
    }

    pub(crate) fn change(&self, event: Event) -> Option<Change> {
        let is_put = event.is_put();
        let Entry { key, value, revision, .. } = self.entry(event.kv)?;
        Some(Change { key, value: is_put.then_some(value), revision })
    }

    /// A key that is not text is someone else's.
    fn strip(&self, key: &Base64) -> Option<String> {
        str::from_utf8(&key.0).ok()?.strip_prefix(&*self.0).map(str::to_owned)
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
