//! The records that await storing, sorted into partitions and batches. No I/O.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU32;

use kafka_proto::record::{Batch, BatchBuilder, BatchError, Header, partition_for_key};

use super::{ProducerConfig, Progress};
use crate::Error;

/// One request may carry the whole buffer, and brokers take 100 MiB.
const MAX_BUFFER_BYTES: usize = 32 << 20;

/// As in Java, records without keys keep to one partition for this long, so a few stay in order.
const STICKY_BYTES: usize = 16 << 10;

/// The partitions of a topic.
#[derive(Debug)]
pub(super) struct Layout {
    pub(super) count: NonZeroU32,
    /// Where records without keys go: those that are online, or else all. Never empty.
    pub(super) open: Vec<i32>,
}

/// Records for one batch.
#[derive(Debug, Default)]
pub(super) struct Draft {
    pub(super) builder: BatchBuilder,
    /// Each record's place among all that were sent, from 0.
    pub(super) numbers: Vec<u64>,
}

impl Draft {
    pub(super) fn bytes(&self) -> usize {
        self.builder.size() + size_of_val(&self.numbers[..])
    }
}

#[derive(Debug, Default)]
struct Queue {
    drafts: VecDeque<Draft>,
    in_flight: Option<InFlight>,
}

#[derive(Debug)]
struct InFlight {
    first_number: u64,
    records: usize,
    bytes: usize,
}

#[derive(Debug)]
pub(super) struct Buffer {
    pub(super) layout: Layout,
    pub(super) failure: Option<Error>,
    queues: BTreeMap<i32, Queue>,
    batch_bytes: usize,
    max_bytes: usize,
    bytes: usize,
    /// Divided by [`STICKY_BYTES`], it chooses the partition for a record without a key.
    keyless_bytes: usize,
    sent: u64,
    stored: u64,
    /// Someone waits for the records that were sent before this one.
    awaited: u64,
}

impl Buffer {
    pub(super) fn new(config: &ProducerConfig, layout: Layout) -> Self {
        Self {
            keyless_bytes: fastrand::usize(..layout.open.len()) * STICKY_BYTES,
            layout,
            failure: None,
            queues: BTreeMap::new(),
            batch_bytes: config.batch_bytes,
            max_bytes: config.buffer_bytes.clamp(1, MAX_BUFFER_BYTES),
            bytes: 0,
            sent: 0,
            stored: 0,
            awaited: 0,
        }
    }

    pub(super) fn has_room(&self) -> bool {
        self.bytes < self.max_bytes
    }

    pub(super) fn is_empty(&self) -> bool {
        self.stored == self.sent
    }

    /// Lets nothing linger that is here now.
    pub(super) fn hurry(&mut self) {
        self.awaited = self.sent;
    }

    /// Whether there is no point in waiting for more records.
    pub(super) fn is_due(&self) -> bool {
        self.progress().stored_in_a_row < self.awaited
            || self.queues.values().any(|queue| queue.drafts.len() > 1)
    }

    /// Adds a record, and says whether it began a batch.
    pub(super) fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> bool {
        let Layout { count, open } = &self.layout;
        let partition = match key {
            Some(key) => partition_for_key(key, *count) as i32,
            None => open[self.keyless_bytes / STICKY_BYTES % open.len()],
        };
        let drafts = &mut self.queues.entry(partition).or_default().drafts;
        let draft = draft_for(drafts, self.batch_bytes, timestamp, key, value, headers);
        let is_new = draft.numbers.is_empty();
        let bytes_before = if is_new { 0 } else { draft.bytes() };
        draft.builder.push(timestamp, key, value, headers);
        draft.numbers.push(self.sent);
        let growth = draft.bytes() - bytes_before;
        self.bytes += growth;
        if key.is_none() {
            self.keyless_bytes = self.keyless_bytes.wrapping_add(growth);
        }
        self.sent += 1;
        is_new
    }

    /// Takes the oldest draft of each partition that has nothing in flight.
    pub(super) fn take(&mut self) -> Vec<(i32, Draft)> {
        let idle = self.queues.iter_mut().filter(|(_, queue)| queue.in_flight.is_none());
        idle.filter_map(|(&partition, queue)| {
            let draft = queue.drafts.pop_front()?;
            let (first_number, records) = (draft.numbers[0], draft.numbers.len());
            queue.in_flight = Some(InFlight { first_number, records, bytes: draft.bytes() });
            Some((partition, draft))
        })
        .collect()
    }

    /// The batch that `partition` had in flight is stored.
    pub(super) fn stored(&mut self, partition: i32) {
        if let Some(batch) = self.queues.entry(partition).or_default().in_flight.take() {
            self.stored += batch.records as u64;
            self.bytes -= batch.bytes;
        }
    }

    /// Takes back the batch in flight, which was too large for the topic, as smaller ones.
    pub(super) fn split(
        &mut self,
        partition: i32,
        batch: &Batch,
        numbers: &[u64],
    ) -> Result<(), BatchError> {
        let queue = self.queues.entry(partition).or_default();
        let Some(refused) = &queue.in_flight else { return Ok(()) };
        self.batch_bytes = self.batch_bytes.min((refused.bytes - size_of_val(numbers)) / 2);
        let (mut pieces, mut scratch) = (VecDeque::new(), Vec::new());
        for (record, &number) in batch.records(&mut scratch)?.zip(numbers) {
            let record = record?;
            let (time, key, value) = (record.timestamp, record.key, record.value);
            let headers: Vec<_> = record.headers.iter().collect();
            let piece = draft_for(&mut pieces, self.batch_bytes, time, key, value, &headers);
            piece.builder.push(time, key, value, &headers);
            piece.numbers.push(number);
        }
        self.bytes = self.bytes - refused.bytes + pieces.iter().map(Draft::bytes).sum::<usize>();
        pieces.append(&mut queue.drafts);
        *queue = Queue { drafts: pieces, in_flight: None };
        Ok(())
    }

    pub(super) fn progress(&self) -> Progress {
        let oldest = self.queues.values().filter_map(|queue| match &queue.in_flight {
            Some(batch) => Some(batch.first_number),
            None => queue.drafts.front().map(|draft| draft.numbers[0]),
        });
        Progress { stored: self.stored, stored_in_a_row: oldest.min().unwrap_or(self.sent) }
    }
}

/// The last draft if the record fits it, or else a new one, which takes a record of any size.
fn draft_for<'a>(
    drafts: &'a mut VecDeque<Draft>,
    limit: usize,
    timestamp: i64,
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    headers: &[Header<'_>],
) -> &'a mut Draft {
    if drafts
        .back()
        .is_none_or(|last| last.builder.size_with(timestamp, key, value, headers) > limit)
    {
        drafts.push_back(Draft::default());
    }
    drafts.back_mut().expect("there is a draft now")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buffer(count: u32, open: &[i32]) -> Buffer {
        let layout = Layout { count: NonZeroU32::new(count).unwrap(), open: open.to_vec() };
        Buffer::new(&ProducerConfig::default(), layout)
    }

    #[test]
    fn a_few_keyless_records_stay_together_and_many_spread_over_the_led_partitions() {
        let mut buffer = buffer(4, &[0, 2, 3]);
        (0..100).for_each(|_| _ = buffer.push(0, None, Some(b"short"), &[]));
        assert_eq!(buffer.queues.len(), 1);
        (0..100).for_each(|_| _ = buffer.push(0, None, Some(&[0; 1000]), &[]));
        assert_eq!(Vec::from_iter(buffer.queues.keys().copied()), [0, 2, 3]);
    }

    #[test]
    fn progress_stops_at_the_first_record_that_is_not_stored() {
        let mut buffer = buffer(1000, &[0]);
        for key in ["21", "21", "abc", "21"] {
            buffer.push(0, Some(key.as_bytes()), None, &[]);
        }
        let partitions: Vec<_> = buffer.take().into_iter().map(|(index, _)| index).collect();
        assert_eq!(partitions, [107, 340]);
        buffer.stored(340);
        assert_eq!(buffer.progress(), Progress { stored: 3, stored_in_a_row: 2 });
        buffer.stored(107);
        assert_eq!(buffer.progress(), Progress { stored: 4, stored_in_a_row: 4 });
    }

    #[test]
    fn a_split_batch_keeps_its_order_and_its_place() {
        let mut buffer = buffer(1, &[0]);
        (0..10).for_each(|_| _ = buffer.push(0, None, Some(&[0; 100]), &[]));
        let (_, Draft { builder, numbers }) = buffer.take().remove(0);
        buffer.push(0, None, Some(b"later"), &[]);
        assert!(buffer.take().is_empty(), "one batch at a time");

        buffer.split(0, &builder.finish().unwrap(), &numbers).unwrap();
        let mut batches = Vec::new();
        while let Some((_, draft)) = buffer.take().pop() {
            batches.push(draft.numbers);
            buffer.stored(0);
        }
        assert_eq!(batches, [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9], &[10]]);
        assert_eq!(buffer.bytes, 0);
    }
}
