//! What a cluster needs of etcd: keys with revisions, compare-and-swap, leases and a watch.

use std::fmt::Debug;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;

/// Counts the changes to a store. A key's revision is that of its last change, or 0 if it is absent.
pub type Revision = i64;

/// An answer that is on its way.
pub type Reply<'a, T> = Pin<Box<dyn Future<Output = Result<T, StoreError>> + Send + 'a>>;

/// A linearizable map that every node shares. Every call but [`Watch::next`] ends within seconds.
pub trait Store: Debug + Send + Sync {
    /// The entry under `key`.
    fn get<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Entry>>;

    /// Every entry, as of one revision.
    fn snapshot(&self) -> Reply<'_, Snapshot>;

    /// Makes all of the writes at one revision and gives it, or gives `None` if a key is not as
    /// expected.
    fn swap(&self, swap: Swap) -> Reply<'_, Option<Revision>>;

    /// Makes any number of swaps on different keys, each on its own terms, in few round trips.
    /// After an error any of them may have been made.
    fn swap_each(&self, swaps: Vec<Swap>) -> Reply<'_, Vec<Option<Revision>>>;

    /// Every change after a revision.
    fn watch(&self, after: Revision) -> Reply<'_, Box<dyn Watch>>;

    /// Starts a lease that lasts at least `time_to_live` from each renewal.
    fn grant(&self, time_to_live: Duration) -> Reply<'_, Lease>;

    /// Says whether the lease was still there to renew.
    fn renew(&self, lease: Lease) -> Reply<'_, bool>;

    /// Ends the lease and removes its keys. It is no error if it has ended already.
    fn revoke(&self, lease: Lease) -> Reply<'_, ()>;
}

/// A stream of changes, in order and with no gap.
pub trait Watch: Send {
    /// Waits for the changes of one or more whole revisions. It fails, rather than wait for ever,
    /// if the store stops answering. After an error the watch is of no use.
    fn next(&mut self) -> Reply<'_, Vec<Change>>;
}

/// Keys that are put under a lease vanish when it ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lease(pub i64);

/// A key that is present.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The key.
    pub key: String,
    /// Its value.
    pub value: Bytes,
    /// When it last changed.
    pub revision: Revision,
    /// What it lives by.
    pub lease: Option<Lease>,
}

/// The whole store.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Snapshot {
    /// When it was like this.
    pub revision: Revision,
    /// In order of key.
    pub entries: Vec<Entry>,
}

/// A key that was put or removed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    /// The key.
    pub key: String,
    /// Its new value, unless it was removed.
    pub value: Option<Bytes>,
    /// When.
    pub revision: Revision,
}

/// Writes that are made only if some keys have the expected revisions.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Swap {
    /// The keys and their revisions.
    pub expected: Vec<(String, Revision)>,
    /// No key may be written twice.
    pub writes: Vec<Write>,
}

/// One write of a [`Swap`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Write {
    /// The key.
    pub key: String,
    /// Its new value, or `None` to remove it.
    pub value: Option<Bytes>,
    /// What it is to live by.
    pub lease: Option<Lease>,
}

impl Swap {
    /// A swap that depends on one key. Revision 0 expects it to be absent.
    pub fn expecting(key: impl Into<String>, revision: Revision) -> Self {
        Self { expected: vec![(key.into(), revision)], writes: Vec::new() }
    }

    /// The same, also setting a key, or removing it if `value` is `None`.
    pub fn write(mut self, key: impl Into<String>, value: impl Into<Option<Bytes>>) -> Self {
        self.writes.push(Write { key: key.into(), value: value.into(), lease: None });
        self
    }

    /// The same, also setting a key for as long as a lease lasts.
    pub fn write_leased(mut self, key: impl Into<String>, value: Bytes, lease: Lease) -> Self {
        self.writes.push(Write { key: key.into(), value: Some(value), lease: Some(lease) });
        self
    }
}

/// Why a call failed. Each text names the store and the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It may work later. A write may have been made, or may be made yet.
    #[error("{0}")]
    Unavailable(String),
    /// Nothing was changed, and someone has to act: a password is wrong, say, or a change too large.
    #[error("{0}")]
    Refused(String),
    /// A watch began further back than the store remembers. Start again from a snapshot.
    #[error("etcd has compacted the changes that were asked for")]
    Compacted,
}
