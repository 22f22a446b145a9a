//! A cluster's [`Store`] in etcd 3.4 or later.
//!
//! It speaks JSON over HTTP/1 to the gateway that etcd serves on its client port, so the build needs
//! neither gRPC nor `protoc`. Retrying is left to the caller, except that each call finds a member
//! that works.

mod config;
mod failure;
mod member;
mod members;
mod messages;
mod prefix;
mod transaction;
mod watch;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use cluster::store::{Entry, Lease, Reply, Revision, Snapshot, Store, StoreError, Swap, Watch};

pub use self::config::Config;
use self::failure::Kind;
use self::members::Members;
use self::messages::{Grant, KeepAlive, Range, Revoke};
use self::prefix::Prefix;

const PAGE_KEYS: i64 = 2000;
const MAX_SNAPSHOT_BYTES: usize = 1 << 30;

/// A client of one etcd cluster. It connects when it is first used.
#[derive(Debug)]
pub struct Etcd {
    members: Arc<Members>,
    prefix: Prefix,
}

impl Etcd {
    /// A client that is not yet connected.
    pub fn new(config: &Config) -> Self {
        Self { members: Arc::new(Members::new(config)), prefix: config.prefix.clone() }
    }

    /// Our addresses on the routes to the members. A member with no route or no address has none.
    pub async fn local_addresses(&self) -> Vec<IpAddr> {
        let mut found = Vec::new();
        for member in self.members.all() {
            found.extend(member.local_addresses().await);
        }
        found
    }

    async fn read_all(&self) -> Result<Snapshot, StoreError> {
        let (key, range_end) = self.prefix.range();
        let mut range = Range { key, range_end, limit: PAGE_KEYS, revision: 0 };
        let (mut entries, mut bytes) = (Vec::new(), 0);
        loop {
            let page = match self.members.ask(&range).await {
                Err(failure) if failure.kind == Kind::Oversized && range.limit > 1 => {
                    range.limit = (range.limit / 8).max(1);
                    continue;
                }
                page => page?,
            };
            if range.revision == 0 {
                range.revision = page.header.revision;
            }
            bytes += page.kvs.iter().map(|kv| kv.key.0.len() + kv.value.0.len()).sum::<usize>();
            if bytes > MAX_SNAPSHOT_BYTES {
                let prefix = &self.prefix;
                return Err(StoreError::Refused(format!(
                    "etcd has over 1 GiB under {prefix}; give this cluster an etcd.prefix of its own"
                )));
            }
            let next = page.kvs.last().filter(|_| page.more).map(|last| last.key.successor());
            entries.extend(page.kvs.into_iter().filter_map(|kv| self.prefix.entry(kv)));
            match next {
                Some(key) => range.key = key,
                None => return Ok(Snapshot { revision: range.revision, entries }),
            }
        }
    }

    async fn swap_one(&self, swap: Swap) -> Result<Option<Revision>, StoreError> {
        let done = self.members.change(&transaction::single(&self.prefix, swap)).await?;
        Ok(done.succeeded.then_some(done.header.revision))
    }

    async fn swap_many(&self, swaps: Vec<Swap>) -> Result<Vec<Option<Revision>>, StoreError> {
        let mut outcomes = Vec::with_capacity(swaps.len());
        for batch in transaction::batches(&self.prefix, swaps) {
            let done = self.members.change(&batch.request).await?;
            outcomes.extend(batch.outcomes(&done).ok_or_else(|| {
                StoreError::Unavailable("etcd did not answer every part of a transaction".into())
            })?);
        }
        Ok(outcomes)
    }
}

impl Store for Etcd {
    fn get<'a>(&'a self, key: &'a str) -> Reply<'a, Option<Entry>> {
        Box::pin(async move {
            let found = self.members.ask(&Range::of(self.prefix.key(key))).await?;
            Ok(found.kvs.into_iter().next().and_then(|kv| self.prefix.entry(kv)))
        })
    }

    fn snapshot(&self) -> Reply<'_, Snapshot> {
        Box::pin(self.read_all())
    }

    fn swap(&self, swap: Swap) -> Reply<'_, Option<Revision>> {
        Box::pin(self.swap_one(swap))
    }

    fn swap_each(&self, swaps: Vec<Swap>) -> Reply<'_, Vec<Option<Revision>>> {
        Box::pin(self.swap_many(swaps))
    }

    fn watch(&self, after: Revision) -> Reply<'_, Box<dyn Watch>> {
        Box::pin(async move {
            let opening = watch::open(Arc::clone(&self.members), self.prefix.clone(), after);
            Ok(Box::new(opening.await?) as Box<dyn Watch>)
        })
    }

    fn grant(&self, time_to_live: Duration) -> Reply<'_, Lease> {
        Box::pin(async move {
            // If two members each grant one, the spare lease runs out with no key under it.
            let seconds = time_to_live.as_secs_f64().ceil() as i64;
            Ok(Lease(self.members.ask(&Grant { seconds }).await?.id))
        })
    }

    fn renew(&self, Lease(id): Lease) -> Reply<'_, bool> {
        Box::pin(async move {
            match self.members.ask(&KeepAlive { id }).await {
                Err(failure) if failure.kind == Kind::NoLease => Ok(false),
                renewed => Ok(renewed?.result.seconds > 0),
            }
        })
    }

    fn revoke(&self, Lease(id): Lease) -> Reply<'_, ()> {
        Box::pin(async move {
            match self.members.ask(&Revoke { id }).await {
                Err(failure) if failure.kind != Kind::NoLease => Err(failure.into()),
                _ => Ok(()),
            }
        })
    }
}
