//! A store in memory, in place of etcd. Its leases end only when a test says so.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cluster::store::{
    Change, Entry, Lease, Reply, Revision, Snapshot, Store, StoreError, Swap, Watch, Write,
};
use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Debug, Clone, Default)]
pub(crate) struct MemoryStore(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    contents: Mutex<Contents>,
    /// Told of each change to the contents or to a link.
    stirred: watch::Sender<()>,
}

#[derive(Debug, Clone, Default)]
struct Contents {
    revision: Revision,
    entries: BTreeMap<String, Entry>,
    history: Vec<Change>,
    /// Whether each lease that was ever granted still lasts, by its number less one.
    leases: Vec<bool>,
}

/// One process's way to the store.
#[derive(Debug, Clone)]
pub(crate) struct Link {
    store: MemoryStore,
    is_cut: Arc<AtomicBool>,
    is_deaf: Arc<AtomicBool>,
    granted: Arc<Mutex<Vec<Lease>>>,
}

impl MemoryStore {
    pub(crate) fn link(&self) -> Link {
        let (is_cut, is_deaf, granted) = Default::default();
        Link { store: self.clone(), is_cut, is_deaf, granted }
    }

    /// Another store, with what this one has now, less whatever lives by a lease.
    pub(crate) fn backup(&self) -> Self {
        let mut contents = self.0.contents.lock().clone();
        contents.entries.retain(|_, entry| entry.lease.is_none());
        Self(Arc::new(Shared { contents: Mutex::new(contents), ..Shared::default() }))
    }

    /// The entries whose keys start with `prefix`.
    pub(crate) fn entries(&self, prefix: &str) -> Vec<Entry> {
        let contents = self.0.contents.lock();
        contents.entries.values().filter(|entry| entry.key.starts_with(prefix)).cloned().collect()
    }
}

impl Link {
    /// Makes every call fail, or work again.
    pub(crate) fn set_cut(&self, is_cut: bool) {
        self.is_cut.store(is_cut, Ordering::SeqCst);
        self.store.0.stirred.send_replace(());
    }

    /// Holds back what its watches have to tell, or lets it through.
    pub(crate) fn set_deaf(&self, is_deaf: bool) {
        self.is_deaf.store(is_deaf, Ordering::SeqCst);
        self.store.0.stirred.send_replace(());
    }

    /// Ends the leases that were granted through it, as if their time had run out.
    pub(crate) fn end_leases(&self) {
        let granted = std::mem::take(&mut *self.granted.lock());
        granted.into_iter().for_each(|lease| self.store.0.contents.lock().revoke(lease));
        self.store.0.stirred.send_replace(());
    }

    /// Whether changes reach it.
    pub(crate) fn hears(&self) -> bool {
        self.check().is_ok() && !self.is_deaf.load(Ordering::SeqCst)
    }

    fn check(&self) -> Result<(), StoreError> {
        match self.is_cut.load(Ordering::SeqCst) {
            true => Err(StoreError::Unavailable("the store cannot be reached".into())),
            false => Ok(()),
        }
    }

    fn call<'a, T: Send + 'a>(
        &'a self,
        work: impl FnOnce(&mut Contents) -> Result<T, StoreError> + Send + 'a,
    ) -> Reply<'a, T> {
        Box::pin(async move {
            // Others get a turn, as they would during a round trip.
            tokio::task::yield_now().await;
            let mut contents = self.store.0.contents.lock();
            self.check()?;
            let answer = work(&mut contents);
            self.store.0.stirred.send_replace(());
            answer
        })
    }
}

impl Store for Link {
    fn get<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Entry>> {
        self.call(move |contents| Ok(contents.entries.get(key).cloned()))
    }

    fn snapshot(&self) -> Reply<'_, Snapshot> {
        self.call(|contents| {
            let entries = contents.entries.values().cloned().collect();
            Ok(Snapshot { revision: contents.revision, entries })
        })
    }

    fn swap(&self, swap: Swap) -> Reply<'_, Option<Revision>> {
        self.call(|contents| contents.swap(swap))
    }

    fn swap_each(&self, swaps: Vec<Swap>) -> Reply<'_, Vec<Option<Revision>>> {
        self.call(|contents| swaps.into_iter().map(|swap| contents.swap(swap)).collect())
    }

    fn watch(&self, after: Revision) -> Reply<'_, Box<dyn Watch>> {
        self.call(move |_| Ok(Box::new(Watcher { link: self.clone(), after }) as Box<dyn Watch>))
    }

    fn grant(&self, _time_to_live: Duration) -> Reply<'_, Lease> {
        self.call(|contents| {
            contents.leases.push(true);
            let lease = Lease(contents.leases.len() as i64);
            self.granted.lock().push(lease);
            Ok(lease)
        })
    }

    fn renew(&self, lease: Lease) -> Reply<'_, bool> {
        self.call(move |contents| Ok(contents.lasts(lease)))
    }

    fn revoke(&self, lease: Lease) -> Reply<'_, ()> {
        self.call(move |contents| {
            contents.revoke(lease);
            Ok(())
        })
    }
}

impl Contents {
    fn lasts(&self, lease: Lease) -> bool {
        self.leases[lease.0 as usize - 1]
    }

    fn swap(&mut self, swap: Swap) -> Result<Option<Revision>, StoreError> {
        let keys: BTreeSet<_> = swap.writes.iter().map(|write| &write.key).collect();
        assert_eq!(keys.len(), swap.writes.len(), "a key is written twice: {swap:?}");
        let revision_of = |key| self.entries.get(key).map_or(0, |entry| entry.revision);
        if swap.expected.iter().any(|(key, revision)| revision_of(key) != *revision) {
            return Ok(None);
        }
        if swap.writes.iter().filter_map(|write| write.lease).any(|lease| !self.lasts(lease)) {
            return Err(StoreError::Unavailable("the lease has ended".into()));
        }
        self.write(swap.writes);
        Ok(Some(self.revision))
    }

    fn revoke(&mut self, lease: Lease) {
        self.leases[lease.0 as usize - 1] = false;
        let leased = self.entries.values().filter(|entry| entry.lease == Some(lease));
        let removal = |entry: &Entry| Write { key: entry.key.clone(), value: None, lease: None };
        self.write(leased.map(removal).collect());
    }

    /// As in etcd, removing a key that is absent is no change, and uses no revision.
    fn write(&mut self, writes: Vec<Write>) {
        let revision = self.revision + 1;
        for Write { key, value, lease } in writes {
            let entry = |value| Entry { key: key.clone(), value, revision, lease };
            let earlier = match value.clone().map(entry) {
                Some(entry) => self.entries.insert(key.clone(), entry),
                None => self.entries.remove(&key),
            };
            if value.is_some() || earlier.is_some() {
                self.history.push(Change { key, value, revision });
                self.revision = revision;
            }
        }
    }
}

struct Watcher {
    link: Link,
    after: Revision,
}

impl Watcher {
    fn news(&mut self) -> Result<Vec<Change>, StoreError> {
        let contents = self.link.store.0.contents.lock();
        self.link.check()?;
        if !self.link.hears() {
            return Ok(Vec::new());
        }
        let seen = contents.history.partition_point(|change| change.revision <= self.after);
        self.after = contents.revision;
        Ok(contents.history[seen..].to_vec())
    }
}

impl Watch for Watcher {
    fn next(&mut self) -> Reply<'_, Vec<Change>> {
        Box::pin(async {
            let mut stirred = self.link.store.0.stirred.subscribe();
            loop {
                let news = self.news()?;
                if !news.is_empty() {
                    return Ok(news);
                }
                stirred.changed().await.unwrap();
            }
        })
    }
}
