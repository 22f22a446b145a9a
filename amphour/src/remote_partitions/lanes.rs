//! A writer's batches that are not yet committed, and which of them may be sent now. No I/O.
//!
//! A partition refuses a batch that follows a missing one, and recognises one that it has, but only
//! while it remembers the producer. After that it takes whatever comes. So once it may have
//! forgotten, batches go one at a time, and none goes twice.

use std::collections::{BTreeMap, VecDeque};

use bridge::partitions::PartitionError;
use kafka_client::TopicPartition;
use kafka_proto::TopicId;
use kafka_proto::record::{Batch, BatchBuilder, Producer};
use tokio::sync::oneshot;

use super::Outcome;

/// A partition remembers this many batches of a producer.
const MAX_IN_FLIGHT: usize = 5;

pub(super) type ReplyTo = oneshot::Sender<Outcome<i64>>;

pub(super) struct Lanes {
    producer: Producer,
    memory_ms: i64,
    lanes: BTreeMap<TopicPartition, Lane>,
    failure: Option<PartitionError>,
}

struct Lane {
    topic_id: TopicId,
    next_sequence: i32,
    /// Until when the partition is sure to know what it last stored of ours.
    known_until_ms: i64,
    queue: VecDeque<Queued>,
    failure: Option<PartitionError>,
}

struct Queued {
    batch: Batch,
    reply: ReplyTo,
    /// Until when the partition is sure to know it, if it stores it.
    known_until_ms: i64,
    was_sent: bool,
}

/// The batches to send to one partition, in order.
pub(super) struct Flight {
    pub(super) batches: Vec<Batch>,
    /// After this they may not be sent together, or again.
    pub(super) send_by_ms: i64,
}

impl Lanes {
    pub(super) fn new(producer: Producer, memory_ms: i64) -> Self {
        Self { producer, memory_ms, lanes: BTreeMap::new(), failure: None }
    }

    pub(super) fn open(&mut self, at: TopicPartition, topic_id: TopicId, marked_ms: i64) {
        let known_until_ms = marked_ms.saturating_add(self.memory_ms);
        let queue = VecDeque::new();
        let lane = Lane { topic_id, next_sequence: 0, known_until_ms, queue, failure: None };
        self.lanes.entry(at).or_insert(lane);
    }

    pub(super) fn push(
        &mut self,
        at: &TopicPartition,
        mut batch: BatchBuilder,
        reply: ReplyTo,
        now_ms: i64,
    ) {
        let lane = match (self.lanes.get_mut(at), &self.failure) {
            (Some(lane @ Lane { failure: None, .. }), None) => lane,
            (lane, failure) => {
                let failure = lane.and_then(|lane| lane.failure.clone()).or(failure.clone());
                let unfenced = || PartitionError::Unavailable(format!("{at} has not been fenced"));
                let _ = reply.send(Err(failure.unwrap_or_else(unfenced)));
                return;
            }
        };
        batch.set_producer(self.producer, lane.next_sequence);
        lane.next_sequence = lane.next_sequence.wrapping_add(batch.len() as i32) & i32::MAX;
        match batch.finish() {
            Ok(batch) => {
                let time_ms = batch.header().max_timestamp.min(now_ms);
                let known_until_ms = time_ms.saturating_add(self.memory_ms);
                lane.queue.push_back(Queued { batch, reply, known_until_ms, was_sent: false });
            }
            Err(why) => {
                // Those before it may still be stored.
                let refusal = PartitionError::Refused(format!("{at}: {why}"));
                let _ = reply.send(Err(refusal.clone()));
                lane.failure = Some(refusal);
            }
        }
    }

    /// The partitions that have batches which somebody still waits for.
    pub(super) fn waiting(&self) -> Vec<TopicPartition> {
        let is_awaited = |lane: &Lane| lane.queue.iter().any(|it| !it.reply.is_closed());
        self.lanes.iter().filter(|(_, lane)| is_awaited(lane)).map(|(at, _)| at.clone()).collect()
    }

    /// What to send to a waiting partition, whose topic now has `topic_id`. `None` if it has failed.
    pub(super) fn flight(
        &mut self,
        at: &TopicPartition,
        topic_id: TopicId,
        now_ms: i64,
    ) -> Option<Flight> {
        let lane = self.lanes.get_mut(at)?;
        let sent = lane.queue.iter().take_while(|it| it.was_sent);
        let resend_by_ms = sent.map(|it| it.known_until_ms).min().unwrap_or(i64::MAX);
        let obstacle = match () {
            () if topic_id != lane.topic_id => Some("its topic was deleted"),
            () if resend_by_ms < now_ms => Some("it may no longer recognise a batch that it has"),
            () => None,
        };
        if let Some(obstacle) = obstacle {
            lane.fail(&PartitionError::Unavailable(format!("cannot write to {at}: {obstacle}")));
            return None;
        }
        let (mut batches, mut send_by_ms) = (Vec::new(), resend_by_ms);
        let mut known_until_ms = lane.known_until_ms;
        for queued in lane.queue.iter().take(MAX_IN_FLIGHT) {
            if !batches.is_empty() {
                if known_until_ms < now_ms {
                    break;
                }
                send_by_ms = send_by_ms.min(known_until_ms);
            }
            known_until_ms = known_until_ms.min(queued.known_until_ms);
            batches.push(queued.batch.clone());
        }
        Some(Flight { batches, send_by_ms })
    }

    /// The first `count` batches of the partition may have reached it.
    pub(super) fn sent(&mut self, at: &TopicPartition, count: usize) {
        let queue = self.lanes.get_mut(at).into_iter().flat_map(|lane| &mut lane.queue);
        queue.take(count).for_each(|queued| queued.was_sent = true);
    }

    /// The partition has committed its first batch.
    pub(super) fn committed(&mut self, at: &TopicPartition, base_offset: i64) {
        if let Some(lane) = self.lanes.get_mut(at)
            && let Some(Queued { batch, reply, known_until_ms, .. }) = lane.queue.pop_front()
        {
            lane.known_until_ms = known_until_ms;
            let _ = reply.send(Ok(base_offset + i64::from(batch.header().record_count)));
        }
    }

    pub(super) fn fail(&mut self, at: &TopicPartition, failure: &PartitionError) {
        self.lanes.get_mut(at).into_iter().for_each(|lane| lane.fail(failure));
    }

    pub(super) fn fail_all(&mut self, failure: PartitionError) {
        self.lanes.values_mut().for_each(|lane| lane.fail(&failure));
        self.failure.get_or_insert(failure);
    }
}

impl Lane {
    fn fail(&mut self, failure: &PartitionError) {
        self.failure.get_or_insert_with(|| failure.clone());
        self.queue.drain(..).for_each(|queued| drop(queued.reply.send(Err(failure.clone()))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY_MS: i64 = 1000;
    const ID: TopicId = TopicId::ZERO;

    fn at() -> TopicPartition {
        TopicPartition::new("orders", 0)
    }

    /// A lane that was marked at time 0, with a batch of two records for each of `times`.
    fn lanes(times: &[i64]) -> (Lanes, Vec<oneshot::Receiver<Outcome<i64>>>) {
        let mut lanes = Lanes::new(Producer { id: 7, epoch: 1 }, MEMORY_MS);
        lanes.open(at(), ID, 0);
        let ends = times.iter().map(|&time| push(&mut lanes, time)).collect();
        (lanes, ends)
    }

    fn push(lanes: &mut Lanes, time: i64) -> oneshot::Receiver<Outcome<i64>> {
        let ((reply, end), mut batch) = (oneshot::channel(), BatchBuilder::new());
        (0..2).for_each(|_| batch.push(time, None, None, &[]));
        lanes.push(&at(), batch, reply, i64::MAX);
        end
    }

    fn sequences(lanes: &mut Lanes, now_ms: i64) -> Vec<i32> {
        let batches = lanes.flight(&at(), ID, now_ms).into_iter().flat_map(|it| it.batches);
        batches.map(|batch| batch.header().base_sequence).collect()
    }

    #[test]
    fn no_more_batches_fly_than_a_partition_remembers() {
        let (mut lanes, mut ends) = lanes(&[0; 7]);
        assert_eq!(sequences(&mut lanes, 0), [0, 2, 4, 6, 8]);
        lanes.sent(&at(), 5);
        lanes.committed(&at(), 100);
        assert_eq!(ends[0].try_recv().unwrap(), Ok(102));
        assert_eq!(sequences(&mut lanes, 0), [2, 4, 6, 8, 10]);
    }

    #[test]
    fn a_partition_that_may_have_forgotten_us_gets_one_batch_until_it_has_stored_a_recent_one() {
        let (mut lanes, _ends) = lanes(&[5000, 5000, 10, 5000, 5000]);
        assert_eq!(sequences(&mut lanes, 5000), [0]);
        lanes.committed(&at(), 0);
        assert_eq!(sequences(&mut lanes, 5000), [2, 4], "nothing follows an old timestamp");
        assert_eq!(lanes.flight(&at(), ID, 5000).unwrap().send_by_ms, 5000 + MEMORY_MS);
    }

    #[test]
    fn a_batch_is_not_sent_again_once_it_could_be_stored_twice() {
        let (mut lanes, mut ends) = lanes(&[0, 0]);
        assert_eq!(sequences(&mut lanes, MEMORY_MS * 9), [0], "a first try is never too late");
        lanes.sent(&at(), 1);
        assert_eq!(sequences(&mut lanes, MEMORY_MS), [0, 2]);
        assert_eq!(sequences(&mut lanes, MEMORY_MS + 1), [0; 0]);
        ends.push(push(&mut lanes, MEMORY_MS));
        for end in &mut ends {
            assert!(matches!(end.try_recv(), Ok(Err(PartitionError::Unavailable(_)))));
        }
    }

    #[test]
    fn batches_that_nobody_waits_for_are_not_sent() {
        let (lanes, ends) = lanes(&[0]);
        assert_eq!(lanes.waiting(), [at()]);
        drop(ends);
        assert_eq!(lanes.waiting(), []);
    }
}
