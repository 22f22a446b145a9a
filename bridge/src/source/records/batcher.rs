//! One open batch for each partition, and the rules that close it.

use std::collections::HashMap;
use std::sync::Arc;

use amps_proto::Bookmark;
use kafka_proto::record::{BatchBuilder, BatchHeader, Compression};

use super::headers::HeaderList;
use crate::partitions::PartitionId;
use crate::source::storage::{Owner, Stamp};

/// Every batch closes once this much is open, however many partitions share it.
const MAX_OPEN_BYTES: usize = 8 << 20;
/// The most that a record takes besides its key, value and headers.
const RECORD_FRAMING_BYTES: usize = 36;

/// A topic's place in the [`Batcher`].
#[derive(Debug, Clone, Copy)]
pub(super) struct Lane(usize);

/// A record on its way into a batch.
pub(super) struct Record<'a> {
    pub(super) timestamp: i64,
    pub(super) key: Option<&'a [u8]>,
    pub(super) value: Option<&'a [u8]>,
    pub(super) headers: &'a HeaderList,
    /// What recovery must learn if the record turns out to be stored.
    pub(super) bookmark: Option<Bookmark>,
    pub(super) queue: Option<&'a Arc<str>>,
}

/// A batch that is ready to append.
#[derive(Debug)]
pub(crate) struct Closed {
    pub(crate) partition: PartitionId,
    pub(crate) batch: BatchBuilder,
    pub(crate) stamp: Stamp,
}

#[derive(Debug)]
struct Slot {
    partition: PartitionId,
    open: Option<(BatchBuilder, Stamp)>,
    /// The size that a batch may reach before compression.
    room: usize,
    /// The next batch is likely to be as large as the last, and growing it would copy payloads.
    last_size: usize,
}

#[derive(Debug)]
pub(crate) struct Batcher {
    max_records: usize,
    compression: Compression,
    /// Whose name goes in the position header, if batches get one.
    owner: Option<Owner>,
    lanes: HashMap<Arc<str>, Lane>,
    slots: Vec<Vec<Slot>>,
    /// Each slot that has been open since the last flush.
    used: Vec<(Lane, u32)>,
    open_bytes: usize,
    closed: Vec<Closed>,
}

impl Batcher {
    pub(super) fn new(max_records: usize, compression: Compression, owner: Option<Owner>) -> Self {
        Self {
            max_records,
            compression,
            owner,
            lanes: HashMap::new(),
            slots: Vec::new(),
            used: Vec::new(),
            open_bytes: 0,
            closed: Vec::new(),
        }
    }

    /// Makes room for a topic, or follows a change in it.
    pub(super) fn open(&mut self, topic: &str, partitions: u32, max_batch_bytes: usize) {
        let topic = Arc::<str>::from(topic);
        let lane = *self.lanes.entry(topic.clone()).or_insert(Lane(self.slots.len()));
        self.slots.resize_with(self.lanes.len(), Vec::new);
        let slots = &mut self.slots[lane.0];
        slots.extend((slots.len() as u32..partitions).map(|index| Slot {
            partition: PartitionId { topic: topic.clone(), index },
            open: None,
            room: 0,
            last_size: 0,
        }));
        // A codec makes random bytes a little longer, and the limit applies after it.
        let margin = match self.compression {
            Compression::None => 0,
            _ => max_batch_bytes / 64 + 128,
        };
        let room = max_batch_bytes.saturating_sub(margin).min(MAX_OPEN_BYTES);
        slots.iter_mut().for_each(|slot| slot.room = room);
    }

    pub(super) fn lane(&self, topic: &str) -> Option<Lane> {
        self.lanes.get(topic).copied()
    }

    pub(super) fn partition(&self, lane: Lane, index: u32) -> &PartitionId {
        &self.slots[lane.0][index as usize].partition
    }

    /// The most that a batch of this one record takes.
    #[inline]
    pub(super) fn size_alone(&self, record: &Record<'_>) -> usize {
        let position = self.owner.map_or(0, |_| Stamp::first_entry_bytes(record.queue));
        let payload = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        BatchHeader::LEN + position + RECORD_FRAMING_BYTES + payload + record.headers.bytes()
    }

    #[inline(always)]
    pub(super) fn push(&mut self, lane: Lane, index: u32, record: &Record<'_>) {
        let needed = self.size_alone(record);
        let slot = &self.slots[lane.0][index as usize];
        if let Some((batch, stamp)) = &slot.open
            && batch.size() + self.owner.map_or(0, |_| stamp.bytes()) + needed > slot.room
        {
            self.close(lane, index);
        }
        let slot = &mut self.slots[lane.0][index as usize];
        let (batch, stamp) = slot.open.get_or_insert_with(|| {
            self.used.push((lane, index));
            let likely = slot.last_size.min(MAX_OPEN_BYTES / self.used.len());
            (BatchBuilder::with_capacity((likely + likely / 8).max(needed)), Stamp::default())
        });
        let size_before = batch.size();
        record.headers.lend(|all| batch.push(record.timestamp, record.key, record.value, all));
        self.open_bytes += batch.size() - size_before;
        if let Some(bookmark) = record.bookmark {
            stamp.add(bookmark, record.queue);
        }
        if batch.len() >= self.max_records {
            self.close(lane, index);
        }
        if self.open_bytes >= MAX_OPEN_BYTES {
            self.flush();
        }
    }

    /// Closes every batch.
    pub(crate) fn flush(&mut self) {
        for (lane, index) in std::mem::take(&mut self.used) {
            self.close(lane, index);
        }
        self.open_bytes = 0;
    }

    fn close(&mut self, lane: Lane, index: u32) {
        let slot = &mut self.slots[lane.0][index as usize];
        let Some((mut batch, mut stamp)) = slot.open.take() else { return };
        if let Some(owner) = self.owner {
            stamp.put_on(&mut batch, owner);
        }
        // One record can be too near the limit to risk a codec on.
        if batch.size() <= slot.room {
            batch.set_compression(self.compression);
        }
        slot.last_size = batch.size();
        self.closed.push(Closed { partition: slot.partition.clone(), batch, stamp });
    }

    /// How many batches wait to be taken.
    #[inline]
    pub(crate) fn closed(&self) -> usize {
        self.closed.len()
    }

    /// The closed batches, each partition's in order.
    pub(crate) fn take(&mut self) -> impl Iterator<Item = Closed> {
        self.closed.drain(..)
    }
}
