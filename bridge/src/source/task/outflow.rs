//! The batches that have been appended and are not yet committed.

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Poll, ready};

use kafka_proto::record::{BatchBuilder, Producer};

use crate::partitions::{PartitionError, PartitionId, Partitions, Reply, Writer};

/// Reading pauses at this many bytes, however large `maxBuffers` is.
const MAX_BYTES: usize = 32 << 20;

enum Entry<B> {
    Append { partition: PartitionId, bytes: usize, end: Reply<i64> },
    Barrier(B),
}

/// Appends in the order in which they were made, with barriers among them. A barrier comes out
/// once everything before it is committed, so whatever waits on one needs no bookkeeping of its own.
pub(super) struct Outflow<B> {
    writer: Arc<dyn Writer>,
    max_batches: usize,
    entries: VecDeque<Entry<B>>,
    batches: usize,
    bytes: usize,
    /// In each partition, an offset above all that has come out and at or below all that is still
    /// to be appended.
    ends: BTreeMap<PartitionId, End>,
}

#[derive(Debug, Default)]
struct End {
    offset: i64,
    /// Whether no one has asked for it to be made durable yet.
    is_new: bool,
}

impl<B> Outflow<B> {
    pub(super) fn new(writer: Arc<dyn Writer>, max_batches: usize) -> Self {
        Self {
            writer,
            max_batches,
            entries: VecDeque::new(),
            batches: 0,
            bytes: 0,
            ends: BTreeMap::new(),
        }
    }

    pub(super) fn writer(&self) -> Arc<dyn Writer> {
        self.writer.clone()
    }

    pub(super) fn producer(&self) -> Producer {
        self.writer.producer()
    }

    /// How many more batches may be appended before reading has to pause.
    #[inline]
    pub(super) fn room(&self) -> usize {
        if self.bytes < MAX_BYTES { self.max_batches.saturating_sub(self.batches) } else { 0 }
    }

    pub(super) fn has_batches(&self) -> bool {
        self.batches > 0
    }

    pub(super) fn append(&mut self, partition: PartitionId, batch: BatchBuilder) {
        let bytes = batch.size();
        let end = self.writer.append(&partition, batch);
        self.entries.push_back(Entry::Append { partition, bytes, end });
        (self.batches, self.bytes) = (self.batches + 1, self.bytes + bytes);
    }

    pub(super) fn barrier(&mut self, barrier: B) {
        self.entries.push_back(Entry::Barrier(barrier));
    }

    /// Waits until a barrier comes out or, failing that, some batch does. Nothing is lost if the
    /// wait is abandoned.
    pub(super) async fn next(&mut self) -> Result<Option<B>, PartitionError> {
        poll_fn(|context| {
            let batches_before = self.batches;
            while let Some(Entry::Append { end, .. }) = self.entries.front_mut() {
                let end = match end.as_mut().poll(context) {
                    Poll::Pending if self.batches < batches_before => return Poll::Ready(Ok(None)),
                    poll => ready!(poll)?,
                };
                if let Some(Entry::Append { partition, bytes, .. }) = self.entries.pop_front() {
                    (self.batches, self.bytes) = (self.batches - 1, self.bytes - bytes);
                    self.reached(partition, end);
                }
            }
            match self.entries.pop_front() {
                Some(Entry::Barrier(barrier)) => Poll::Ready(Ok(Some(barrier))),
                _ if self.batches < batches_before => Poll::Ready(Ok(None)),
                _ => Poll::Pending,
            }
        })
        .await
    }

    /// Notes that a partition is committed up to `offset`.
    pub(super) fn reached(&mut self, partition: PartitionId, offset: i64) {
        let end = self.ends.entry(partition).or_default();
        if offset > end.offset {
            *end = End { offset, is_new: true };
        }
    }

    pub(super) fn ends(&self) -> impl Iterator<Item = (&PartitionId, i64)> {
        self.ends.iter().map(|(partition, end)| (partition, end.offset))
    }

    /// Waits until what has come out since the last such call is durable.
    pub(super) fn sync_new(&mut self, partitions: &dyn Partitions) -> Reply<()> {
        let new = self.ends.iter_mut().filter(|(_, end)| end.is_new).map(|(partition, end)| {
            end.is_new = false;
            partitions.durable(partition, end.offset)
        });
        all(new.collect())
    }

    /// Waits until everything that has come out is durable.
    pub(super) fn sync_all(&self, partitions: &dyn Partitions) -> Reply<()> {
        all(self.ends().map(|(partition, end)| partitions.durable(partition, end)).collect())
    }
}

fn all(replies: Vec<Reply<()>>) -> Reply<()> {
    Box::pin(async {
        for reply in replies {
            reply.await?;
        }
        Ok(())
    })
}
