//! The shell that the group and transaction coordinators share.
//!
//! A coordinator is a [`Machine`], with one instance for each partition of a compacted internal
//! topic. The shell owns the clock and the disk. It creates the topic and loads a [`Shard`] when
//! they are first needed, and a request waits for that rather than being told to try again.

mod batches;
mod machine;
mod shard;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use kafka_proto::ErrorCode;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

pub(crate) use self::machine::{Machine, Now, Step};
pub(crate) use self::shard::Shard;
use crate::status::PATIENCE;
use crate::{Broker, Config, NewTopic, Topic, blocking};

/// How long a shard that could not be loaded is left alone.
const RELOAD_BACKOFF: Duration = Duration::from_millis(500);

/// The shards of one coordinator.
pub(crate) struct Coordinator<M: Machine>(Arc<Shared<M>>);

struct Shared<M: Machine> {
    /// A slot is locked while its shard loads, which is what makes other requests wait.
    slots: Mutex<HashMap<i32, Arc<tokio::sync::Mutex<Slot<M>>>>>,
    /// Since when clients could have called.
    opened: Mutex<Instant>,
    stopping: CancellationToken,
}

enum Slot<M: Machine> {
    Untouched,
    Loaded(Shard<M>),
    Unloadable { reason: String, retry_at: tokio::time::Instant },
}

impl<M: Machine> Coordinator<M> {
    pub(crate) fn new(config: &Config) -> Self {
        let (opened, stopping) = (Mutex::new(config.clock.monotonic()), CancellationToken::new());
        Self(Arc::new(Shared { slots: Mutex::default(), opened, stopping }))
    }

    /// Clients can call from now on. Their silence so far was no fault of theirs.
    pub(crate) fn open_to_clients(&self, now: Instant) {
        *self.0.opened.lock() = now;
    }

    /// The shard that has `key`.
    pub(crate) async fn shard_for(
        &self,
        broker: &Arc<Broker>,
        key: &str,
    ) -> Result<Shard<M>, ErrorCode> {
        self.shard(broker, self.partition_for(broker, key).await?).await
    }

    /// The partition that has `key`. It creates the topic if need be.
    pub(crate) async fn partition_for(
        &self,
        broker: &Arc<Broker>,
        key: &str,
    ) -> Result<i32, ErrorCode> {
        Ok(place(key, topic::<M>(broker).await?.partitions().len() as i32))
    }

    /// Every shard that may hold anything. It creates nothing.
    pub(crate) async fn shards(&self, broker: &Arc<Broker>) -> Vec<Result<Shard<M>, ErrorCode>> {
        let mut shards = Vec::new();
        let Some(topic) = broker.topic(M::TOPIC) else { return shards };
        for (partition, index) in topic.partitions().iter().zip(0..) {
            let is_empty = partition.offsets().is_ok_and(|offsets| offsets.is_empty());
            if !is_empty || self.0.slots.lock().contains_key(&index) {
                shards.push(self.shard(broker, index).await);
            }
        }
        shards
    }

    /// The shards that are in memory. It passes over one whose loading drags on.
    pub(crate) async fn loaded(&self) -> Vec<Shard<M>> {
        let slots: Vec<_> = self.0.slots.lock().values().cloned().collect();
        let (mut shards, deadline) = (Vec::new(), tokio::time::Instant::now() + PATIENCE);
        for slot in slots {
            let slot = tokio::time::timeout_at(deadline, slot.lock()).await;
            if let Ok(Slot::Loaded(shard)) = slot.as_deref() {
                shards.push(shard.clone());
            }
        }
        shards
    }

    /// The shard of one partition of the topic.
    pub(crate) async fn shard(
        &self,
        broker: &Arc<Broker>,
        index: i32,
    ) -> Result<Shard<M>, ErrorCode> {
        let partition = broker.topics.by_name(M::TOPIC)?.partition(index)?.clone();
        let untouched = || Arc::new(tokio::sync::Mutex::new(Slot::Untouched));
        let slot = Arc::clone(self.0.slots.lock().entry(index).or_insert_with(untouched));
        let mut slot = slot.lock().await;
        let unattended = match &*slot {
            _ if self.0.stopping.is_cancelled() => return Err(ErrorCode::NOT_COORDINATOR),
            Slot::Untouched => broker.config.clock.monotonic() - *self.0.opened.lock(),
            Slot::Loaded(shard) if shard.is_alive() => return Ok(shard.clone()),
            Slot::Loaded(failed) => {
                // What it had queued may yet reach the log, and the replay must see that.
                failed.drained().await;
                Duration::ZERO
            }
            Slot::Unloadable { retry_at, .. } if tokio::time::Instant::now() < *retry_at => {
                return Err(ErrorCode::COORDINATOR_NOT_AVAILABLE);
            }
            Slot::Unloadable { .. } => Duration::ZERO,
        };

        let (mut machine, source) = (M::new(&broker.config.settings), partition.clone());
        match blocking(move || batches::replay(&source, &mut machine).map(|()| machine)).await {
            Ok(mut machine) => {
                machine.configure(broker);
                let shard = Shard::start(broker, self, partition, index, machine, unattended);
                *slot = Slot::Loaded(shard.clone());
                Ok(shard)
            }
            Err(reason) => {
                if !matches!(&*slot, Slot::Unloadable { reason: said, .. } if *said == reason) {
                    tracing::error!("cannot load {}-{index}: {reason}", M::TOPIC);
                }
                let retry_at = tokio::time::Instant::now() + RELOAD_BACKOFF;
                *slot = Slot::Unloadable { reason, retry_at };
                Err(ErrorCode::COORDINATOR_NOT_AVAILABLE)
            }
        }
    }

    /// Ends the timers and turns every request away.
    pub(crate) fn stop(&self) {
        self.0.stopping.cancel();
    }
}

impl<M: Machine> Drop for Shared<M> {
    fn drop(&mut self) {
        self.stopping.cancel();
    }
}

impl<M: Machine> fmt::Debug for Coordinator<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Coordinator").field(&M::TOPIC).finish()
    }
}

async fn topic<M: Machine>(broker: &Arc<Broker>) -> Result<Arc<Topic>, ErrorCode> {
    if let Some(topic) = broker.topic(M::TOPIC) {
        return Ok(topic);
    }
    let (partitions, mut settings) = M::layout(&broker.config.settings);
    settings.insert("cleanup.policy".into(), "compact".into());
    let new = NewTopic { partitions: Some(partitions), settings, ..NewTopic::new(M::TOPIC) };
    broker.create_topic(new).await.or_else(|refusal| {
        // Another request may have been quicker.
        broker.topic(M::TOPIC).ok_or_else(|| {
            tracing::warn!("cannot create {}: {refusal}", M::TOPIC);
            ErrorCode::COORDINATOR_NOT_AVAILABLE
        })
    })
}

/// Where Kafka puts a key: by Java's hash of the string, which is over its UTF-16 code units.
fn place(key: &str, partitions: i32) -> i32 {
    let step = |hash: i32, unit| hash.wrapping_mul(31).wrapping_add(i32::from(unit));
    key.encode_utf16().fold(0, step).checked_abs().unwrap_or(0) % partitions
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use platform::SimFileSystem;

    use super::*;

    #[tokio::test]
    async fn a_machine_that_has_panicked_is_replaced() {
        let mut config = Config::new("/data");
        config.fs = Arc::new(SimFileSystem::new(1));
        let broker = Broker::open(config).unwrap();
        let first = broker.groups.shard_for(&broker, "g").await.unwrap();
        assert!(
            catch_unwind(AssertUnwindSafe(|| first.run::<()>(|_, _| panic!("a bug")))).is_err()
        );
        assert_eq!(first.run(|_, _| ()).await, Err(ErrorCode::NOT_COORDINATOR));
        assert_eq!(broker.in_group("g", |_, _| ()).await, Ok(()));
    }

    #[test]
    fn keys_are_placed_by_javas_string_hash() {
        // Java gives 99162322, -1880044555 and 1772899, and for the last its least integer.
        let keys = ["hello", "Hello, world!", "\u{1F600}", "polygenelubricants"];
        assert_eq!(keys.map(|key| place(key, 50)), [22, 5, 49, 0]);
    }
}
