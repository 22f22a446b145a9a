//! What the broker must remember besides records: topics, producer ids, and its embedder's keys.
//!
//! It is a map in memory, over a [log](local) on a lone node and over [etcd](shared) in a cluster.
//! Keys are paths such as `topics/orders`, and each value starts with its own version.

mod local;
mod shared;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bytes::Bytes;
use cluster::store::Revision;
use kafka_proto::ErrorCode;
use log_store::{CleanupPolicy, Log, LogConfig};
use parking_lot::{Mutex, RwLock};
use platform::Clock;
use serde::Serialize;
use serde::de::DeserializeOwned;

use self::local::LocalLog;
use self::shared::SharedKeys;
use crate::Refusal;
use crate::cluster::Cluster;

/// The log's topic. No client can see it, or make a topic of this name.
pub(crate) const TOPIC: &str = log_store::PRIVATE_TOPIC;

/// A key with its new value, or with `None` to remove it.
pub(crate) type Change = (String, Option<Bytes>);

/// A small, durable map from text to bytes.
///
/// Reads come from memory. A write waits for the disk under either durability, or for etcd, so keep
/// it off the runtime's threads. Keys under `topics/` and `broker/` are the broker's own.
#[derive(Debug)]
pub struct MetadataStore {
    entries: RwLock<BTreeMap<String, Bytes>>,
    backing: Backing,
    /// Held through a whole [update](Self::update), so that they happen one at a time.
    updating: Mutex<()>,
}

#[derive(Debug)]
enum Backing {
    /// Locked from a change's append until it is in `entries`, so that both see one order.
    Local(Mutex<LocalLog>),
    Shared(SharedKeys),
}

/// The right to change the metadata, as it stands.
pub(crate) struct Update<'a> {
    store: &'a MetadataStore,
    serial: Revision,
    is_overtaken: Cell<bool>,
}

impl MetadataStore {
    pub(crate) fn log_config() -> Arc<LogConfig> {
        let mut config = LogConfig::default();
        config.cleanup_policy = CleanupPolicy::COMPACT;
        config.segment_bytes = 16 << 20;
        Arc::new(config)
    }

    pub(crate) fn load(log: Log, clock: Arc<dyn Clock>) -> Result<Self, log_store::Error> {
        let (mut entries, offsets) = (BTreeMap::new(), log.offsets());
        log.advance_high_watermark(offsets.synced);
        for record in log.reader(offsets.start) {
            let record = record?;
            let key = record.key.unwrap_or_default();
            apply(&mut entries, &String::from_utf8_lossy(&key), record.value.as_deref());
        }
        let backing = Backing::Local(Mutex::new(LocalLog { log, clock }));
        Ok(Self { entries: RwLock::new(entries), backing, updating: Mutex::default() })
    }

    /// It is empty until the cluster's mirror has it [absorb](Self::absorb) the keys.
    pub(crate) fn shared(cluster: &Arc<Cluster>) -> Self {
        let keys =
            SharedKeys { cluster: Arc::clone(cluster), runtime: tokio::runtime::Handle::current() };
        Self {
            entries: RwLock::default(),
            backing: Backing::Shared(keys),
            updating: Mutex::default(),
        }
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<Bytes> {
        self.entries.read().get(key).cloned()
    }

    /// Each key that starts with `prefix`, less the prefix, and its value, in order of key.
    pub fn list(&self, prefix: &str) -> Vec<(String, Bytes)> {
        let entries = self.entries.read();
        let from_prefix = entries.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from_prefix
            .map_while(|(key, value)| Some((key.strip_prefix(prefix)?.to_owned(), value.clone())))
            .collect()
    }

    /// Sets each key, or removes it where the value is `None`. A crash keeps all of the changes or
    /// none, and once this has returned it keeps all.
    pub fn write(&self, changes: &[(String, Option<Bytes>)]) -> Result<(), Refusal> {
        match &self.backing {
            _ if changes.is_empty() => Ok(()),
            Backing::Local(log) => {
                let log = log.lock();
                log.write(self, changes).map(|()| self.absorb(changes))
            }
            Backing::Shared(_) => self.update(|update| update.write(changes)),
        }
    }

    /// Like [`write`](Self::write), but only if something holds of the metadata at that very
    /// moment, whatever other nodes are doing. It says whether it did.
    pub fn write_if(
        &self,
        holds: impl Fn(&Self) -> bool,
        changes: &[(String, Option<Bytes>)],
    ) -> Result<bool, Refusal> {
        self.update(|update| match holds(self) {
            true => update.write(changes).map(|()| true),
            false => Ok(false),
        })
    }

    /// Waits until the changes that other nodes had made before the call can be read here.
    pub fn catch_up(&self) -> Result<(), Refusal> {
        self.update(|_| Ok(()))
    }

    /// Runs a change that depends on what the metadata holds. In a cluster it is run again if
    /// another node's change gets in first, and it may write only once.
    pub(crate) fn update<T>(
        &self,
        mut change: impl FnMut(&Update<'_>) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let _one_at_a_time = self.updating.lock();
        let update = |serial| Update { store: self, serial, is_overtaken: false.into() };
        match &self.backing {
            Backing::Local(_) => change(&update(0)),
            Backing::Shared(keys) => keys.until_uncontended(|serial| {
                let update = update(serial);
                Some(change(&update)).filter(|_| !update.is_overtaken.get())
            }),
        }
    }

    /// Takes in changes that are durable.
    pub(crate) fn absorb(&self, changes: &[Change]) {
        let mut entries = self.entries.write();
        changes.iter().for_each(|(key, value)| apply(&mut entries, key, value.as_deref()));
    }
}

impl Update<'_> {
    /// In a cluster, the mirror has put the changes into effect by the time that this returns. On a
    /// lone node that is left to the caller.
    pub(crate) fn write(&self, changes: &[Change]) -> Result<(), Refusal> {
        match &self.store.backing {
            _ if changes.is_empty() => Ok(()),
            Backing::Local(_) => self.store.write(changes),
            Backing::Shared(keys) if keys.write(self.serial, changes)? => Ok(()),
            Backing::Shared(_) => {
                self.is_overtaken.set(true);
                Err(ErrorCode::REQUEST_TIMED_OUT.into())
            }
        }
    }
}

fn apply(entries: &mut BTreeMap<String, Bytes>, key: &str, value: Option<&[u8]>) {
    match value {
        Some(value) => entries.insert(key.to_owned(), Bytes::copy_from_slice(value)),
        None => entries.remove(key),
    };
}

/// The broker's own values are JSON objects that start with `"version"`.
#[derive(Serialize, serde::Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    value: T,
}

const VERSION: u32 = 1;

pub(crate) fn encode(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(&Versioned { version: VERSION, value }).expect("keys are strings").into()
}

pub(crate) fn decode<T: DeserializeOwned>(key: &str, bytes: &[u8]) -> Result<T, String> {
    let unreadable = |error| format!("the entry {key} cannot be read: {error}");
    let stored: Versioned<serde_json::Value> = serde_json::from_slice(bytes).map_err(unreadable)?;
    if stored.version != VERSION {
        let version = stored.version;
        return Err(format!(
            "the entry {key} is in format {version}; run the newer amphour that wrote it"
        ));
    }
    serde_json::from_value(stored.value).map_err(unreadable)
}

/// A value that says nothing, for a key whose revision is all that matters.
pub(crate) fn blank() -> Bytes {
    encode(&BTreeMap::<(), ()>::new())
}

/// Stores a field as the text that it is shown as.
pub(crate) mod as_text {
    use std::fmt::Display;
    use std::str::FromStr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub(crate) fn serialize<S: Serializer>(
        value: &impl Display,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        out.collect_str(value)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
        from: D,
    ) -> Result<T, D::Error> {
        String::deserialize(from)?.parse().map_err(D::Error::custom)
    }
}
