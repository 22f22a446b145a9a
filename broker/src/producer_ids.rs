//! Hands out producer ids, none of them twice, whatever crashes in between.

use std::ops::Range;

use bytes::Bytes;
use kafka_proto::ErrorCode;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Refusal;
use crate::metadata::{self, MetadataStore};

const KEY: &str = "broker/producer-ids";
/// Ids are reserved on disk this many at a time. A restart skips the rest of the block.
const BLOCK: i64 = 1000;
/// A node of a cluster takes enough to outlast any outage of etcd.
const CLUSTER_BLOCK: i64 = 1_000_000;

#[derive(Serialize, Deserialize)]
struct Reserved {
    below: i64,
}

#[derive(Debug)]
pub(crate) struct ProducerIds {
    unused: Mutex<Range<i64>>,
    is_shared: bool,
}

impl ProducerIds {
    pub(crate) fn load(store: &MetadataStore, is_shared: bool) -> Result<Self, String> {
        let next = reserved_below(store)?;
        Ok(Self { unused: Mutex::new(next..next), is_shared })
    }

    /// Whether [`next`](Self::next) would have one at once.
    pub(crate) fn has_some(&self) -> bool {
        self.unused.try_lock().is_some_and(|unused| !unused.is_empty())
    }

    /// Waits for the disk when a block runs out.
    pub(crate) fn next(&self, store: &MetadataStore, now_ms: i64) -> Result<i64, Refusal> {
        let mut unused = self.unused.lock();
        if unused.is_empty() && self.is_shared {
            *unused = store.update(|update| {
                let unreadable = |why| Refusal::new(ErrorCode::UNKNOWN_SERVER_ERROR, why);
                // By the clock, so that no id comes twice even if etcd is restored from a backup.
                let first = past_the_clock(store, now_ms).map_err(unreadable)?;
                let below = first.saturating_add(CLUSTER_BLOCK);
                update.write(&[reserve(below)]).map(|()| first..below)
            })?;
        } else if unused.is_empty() {
            store.write(&[reserve(unused.end + BLOCK)])?;
            unused.end += BLOCK;
        }
        unused.start += 1;
        Ok(unused.start - 1)
    }

    /// The change that keeps our ids clear of those in another broker's logs. A new producer with
    /// an old one's id would have its first batches dropped as duplicates.
    ///
    /// Brokers count up from 0, far more slowly than a thousand a millisecond.
    pub(crate) fn skip_foreign(
        store: &MetadataStore,
        now_ms: i64,
    ) -> Result<(String, Option<Bytes>), String> {
        past_the_clock(store, now_ms).map(reserve)
    }
}

fn past_the_clock(store: &MetadataStore, now_ms: i64) -> Result<i64, String> {
    Ok(reserved_below(store)?.max(now_ms.saturating_mul(BLOCK)))
}

fn reserved_below(store: &MetadataStore) -> Result<i64, String> {
    let reserved = store.get(KEY).map(|bytes| metadata::decode::<Reserved>(KEY, &bytes));
    Ok(reserved.transpose()?.map_or(0, |reserved| reserved.below))
}

fn reserve(below: i64) -> (String, Option<Bytes>) {
    (KEY.to_owned(), Some(metadata::encode(&Reserved { below })))
}
