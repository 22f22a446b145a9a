//! Keeping a transaction's batches ahead of its markers.
//!
//! A batch that the coordinator has vouched for, and that then reached its partition after the
//! marker, would open a transaction that nobody ends. So a writer takes a [`Guard`] before it asks,
//! and a marker voids its producer's guards as it joins the queue (KIP-890). Until then the
//! coordinator's word stands, and later batches need not ask.
//!
//! None of this outlasts a leader epoch, since another leader may have written the marker.

use std::collections::HashMap;

use kafka_proto::record::{Marker, Producer};
use kafka_proto::{ErrorCode, Str};
use log_store::ValidBatch;
use parking_lot::Mutex;

use super::writer::Work;
use super::{Acks, Partition, Pending, Reply};

/// Held while a batch or a marker is queued, so that the log has them in the order seen here.
#[derive(Debug, Default)]
pub(super) struct Guards(Mutex<Option<Box<Table>>>);

#[derive(Debug, Default)]
struct Table {
    leader_epoch: i32,
    last_serial: u64,
    by_producer: HashMap<i64, Entry>,
}

/// A producer id since its last marker.
#[derive(Debug)]
struct Entry {
    /// Tells it from those before that marker.
    serial: u64,
    guards: usize,
    /// The transactional id and the epoch that have been let in.
    vouched_for: Option<(Str, i16)>,
}

/// A producer's way into a partition, until its next marker there.
pub(crate) struct Guard {
    partition: Partition,
    leader_epoch: i32,
    serial: u64,
    id: Str,
    producer: Producer,
    is_vouched_for: bool,
}

impl Partition {
    /// For a writer that is about to ask the coordinator of `id`.
    pub(crate) fn guard(&self, id: &Str, producer: Producer) -> Result<Guard, ErrorCode> {
        let mut table = self.0.guards.0.lock();
        let leader_epoch = self.epoch_led().ok_or(ErrorCode::NOT_LEADER_OR_FOLLOWER)?;
        let table = table.get_or_insert_default();
        if std::mem::replace(&mut table.leader_epoch, leader_epoch) != leader_epoch {
            table.by_producer.clear();
        }
        table.last_serial += 1;
        let new = Entry { serial: table.last_serial, guards: 0, vouched_for: None };
        let entry = table.by_producer.entry(producer.id).or_insert(new);
        entry.guards += 1;
        let (serial, vouched_for) = (entry.serial, entry.vouched_for.as_ref());
        let is_vouched_for = vouched_for.is_some_and(|it| it.0 == *id && it.1 == producer.epoch);
        let (partition, id) = (self.clone(), id.clone());
        Ok(Guard { partition, leader_epoch, serial, id, producer, is_vouched_for })
    }

    /// A guard for one who asks whether the producer's transaction is open at all. Its next batch
    /// must be vouched for anew.
    pub(crate) fn doubt(&self, producer: Producer) -> Result<Guard, ErrorCode> {
        self.0.guards.0.lock().iter_mut().for_each(|table| table.void(producer));
        self.guard(&Str::default(), producer)
    }

    /// Queues the marker that ends `producer`'s transaction.
    pub(crate) fn append_marker(&self, producer: Producer, marker: Marker, acks: Acks) -> Pending {
        let batch = ValidBatch::marker(marker, producer, self.0.clock.wall_ms());
        let mut table = self.0.guards.0.lock();
        table.iter_mut().for_each(|table| table.void(producer));
        self.produce(batch, acks)
    }
}

impl Table {
    fn void(&mut self, producer: Producer) {
        self.by_producer.remove(&producer.id);
    }
}

impl Guard {
    /// Whether the coordinator has said already that the partition is in this transaction.
    pub(crate) fn is_vouched_for(&self) -> bool {
        self.is_vouched_for
    }

    /// Has `queue` queue what the coordinator has vouched for, unless a marker has got in first.
    /// It must bind its records to a leader epoch that is no later than the guard's.
    pub(crate) fn pass<T>(&self, queue: impl FnOnce() -> T) -> Result<T, ErrorCode> {
        let mut table = self.partition.0.guards.0.lock();
        let entry = table.as_mut().and_then(|table| self.entry_in(table));
        let entry = entry.ok_or(ErrorCode::CONCURRENT_TRANSACTIONS)?;
        entry.vouched_for = Some((self.id.clone(), self.producer.epoch));
        Ok(queue())
    }

    /// [`pass`](Self::pass) for a client's batch.
    pub(crate) fn produce(&self, batch: ValidBatch, acks: Acks) -> Result<Pending, ErrorCode> {
        self.pass(|| self.enqueue(batch, acks))
    }

    /// Queues a marker, unless the producer has had a batch or a marker since the guard was taken.
    pub(crate) fn end_if_untouched(&self, marker: Marker, acks: Acks) -> Pending {
        let batch = ValidBatch::marker(marker, self.producer, self.partition.0.clock.wall_ms());
        let mut table = self.partition.0.guards.0.lock();
        let entry = table.as_mut().and_then(|table| self.entry_in(table));
        if entry.is_none_or(|entry| entry.vouched_for.is_some()) {
            return Pending::ready(Err(ErrorCode::CONCURRENT_TRANSACTIONS.into()));
        }
        table.iter_mut().for_each(|table| table.void(self.producer));
        self.enqueue(batch, acks)
    }

    fn enqueue(&self, batch: ValidBatch, acks: Acks) -> Pending {
        let (mut reply, pending) = Reply::new(acks);
        reply.epoch = Some(self.leader_epoch);
        self.partition.enqueue(Work::Append(batch), (reply, pending))
    }

    fn entry_in<'a>(&self, table: &'a mut Table) -> Option<&'a mut Entry> {
        table.by_producer.get_mut(&self.producer.id).filter(|entry| entry.serial == self.serial)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let Some(table) = &mut *self.partition.0.guards.0.lock() else { return };
        let Some(entry) = self.entry_in(table) else { return };
        entry.guards -= 1;
        // One that has been vouched for is sure of a marker, which removes it.
        if entry.guards == 0 && entry.vouched_for.is_none() {
            table.void(self.producer);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kafka_proto::record::Outcome;
    use platform::SimFileSystem;

    use super::*;
    use crate::{Broker, Config, NewTopic};

    #[tokio::test]
    async fn the_coordinators_word_is_good_for_one_id_and_epoch_until_the_marker() {
        let mut config = Config::new("/data");
        config.fs = Arc::new(SimFileSystem::new(1));
        let broker = Broker::open(config).unwrap();
        let topic = broker.create_topic(NewTopic::new("t")).await.unwrap();
        let (partition, producer) = (&topic.partitions()[0], Producer { id: 7, epoch: 0 });
        let guard = |id: &str, epoch| partition.guard(&id.into(), Producer { epoch, ..producer });

        let (quick, slow) = (guard("a", 0).unwrap(), guard("a", 0).unwrap());
        assert_eq!((quick.is_vouched_for(), quick.pass(|| ())), (false, Ok(())));
        let vouched_for = [("a", 0), ("a", 1), ("b", 0)].map(|(id, epoch)| guard(id, epoch));
        assert_eq!(vouched_for.map(|it| it.unwrap().is_vouched_for()), [true, false, false]);

        let marker = Marker { outcome: Outcome::Abort, coordinator_epoch: 0 };
        drop(partition.append_marker(producer, marker, Acks::Leader));
        let next = guard("a", 0).unwrap();
        assert!(!next.is_vouched_for());
        assert_eq!(slow.pass(|| ()), Err(ErrorCode::CONCURRENT_TRANSACTIONS));

        let doubt = partition.doubt(producer).unwrap();
        guard("a", 0).unwrap().pass(|| ()).unwrap();
        assert!(doubt.end_if_untouched(marker, Acks::Leader).await.is_err());
        assert!(
            partition.doubt(producer).unwrap().end_if_untouched(marker, Acks::Leader).await.is_ok()
        );
        drop((quick, slow, next, doubt, guard("a", 0)));
        assert!(partition.0.guards.0.lock().as_ref().unwrap().by_producer.is_empty());
    }
}
