//! One task's acknowledgements to a queue: none before its message is durable, and none so late
//! that the queue stalls.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use amps_proto::{Bookmark, Field, Message, Session, SessionError};
use parking_lot::Mutex;

use super::held::{Custody, Delivery, Held};
use crate::config::QueueConfig;

/// Bounds the set, and so the checkpoint, if a server never says that acks are persisted.
const MAX_UNCONFIRMED: usize = 250_000;
const REFUSAL_PAUSE: Duration = Duration::from_secs(5);

/// What it takes to acknowledge a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Receipt {
    queue: Arc<str>,
    /// As AMPS wrote it, if it is not two numbers.
    bookmark: Result<Bookmark, Box<[u8]>>,
}

impl Receipt {
    fn delivery(&self) -> Option<Delivery> {
        Some(Delivery { bookmark: *self.bookmark.as_ref().ok()?, queue: self.queue.clone() })
    }
}

impl From<Delivery> for Receipt {
    fn from(Delivery { bookmark, queue }: Delivery) -> Self {
        Self { queue, bookmark: Ok(bookmark) }
    }
}

/// A receipt goes from `unsynced` through the caller's sync to `ready`, then `sent`, then away.
#[derive(Debug)]
pub(crate) struct Acks {
    task: u32,
    config: QueueConfig,
    held: Arc<Mutex<Held>>,
    last_queue: Arc<str>,
    /// A sync starts once this many wait for one.
    threshold: usize,
    unsynced: Vec<Receipt>,
    unsynced_since: Option<Instant>,
    /// Redeliveries of messages that are still on their way to the disk.
    waiting: Vec<Delivery>,
    ready: Vec<Receipt>,
    /// Each ack by its sequence number, until the server reports it persisted.
    sent: VecDeque<(u64, Vec<Receipt>)>,
    unconfirmed: usize,
    refused: Option<(Instant, Vec<Receipt>)>,
    met_opaque_bookmark: bool,
}

impl Acks {
    /// What the task already holds is acknowledged again: the last ack may never have arrived,
    /// and if it did, no redelivery will come to say so.
    pub(crate) fn new(task: u32, config: QueueConfig, queue: &str, held: Arc<Mutex<Held>>) -> Self {
        let ready = held.lock().of_task(task).cloned().map(Receipt::from).collect();
        Self {
            task,
            config,
            held,
            last_queue: queue.into(),
            threshold: 1,
            unsynced: Vec::new(),
            unsynced_since: None,
            waiting: Vec::new(),
            ready,
            sent: VecDeque::new(),
            unconfirmed: 0,
            refused: None,
            met_opaque_bookmark: false,
        }
    }

    /// The server has accepted the subscription, and perhaps said what backlog it allows.
    pub(crate) fn subscribed(&mut self, granted: Option<u64>, now: Instant) {
        let backlog = granted.unwrap_or(u64::MAX).min(self.config.max_backlog.into());
        self.threshold = (backlog as usize / 3).clamp(1, self.config.ack_batch_size);
        self.held.lock().drained(self.task, now);
    }

    pub(super) fn queue_of(&mut self, message: &Message<'_>) -> Arc<str> {
        let name = message.topic();
        if !name.is_empty() && *name != *self.last_queue.as_bytes() {
            self.last_queue = String::from_utf8_lossy(&name).into();
        }
        self.last_queue.clone()
    }

    /// Takes custody of a message, unless the connector has it already.
    pub(super) fn admit(&mut self, message: &Message<'_>) -> bool {
        let Some(receipt) = self.receipt(message) else { return true };
        if let Some(delivery) = receipt.delivery() {
            let mut held = self.held.lock();
            match held.custody(&delivery) {
                None => held.insert(delivery, self.task, Custody::Pending),
                Some(Custody::Pending) => {
                    self.waiting.push(delivery);
                    return false;
                }
                Some(Custody::Safe) => {
                    self.ready.push(receipt);
                    return false;
                }
            }
        }
        self.unsynced.push(receipt);
        true
    }

    /// Acknowledges a message that gives no record.
    pub(super) fn pass_over(&mut self, message: &Message<'_>) {
        let receipt = self.receipt(message);
        self.ready.extend(receipt);
    }

    fn receipt(&mut self, message: &Message<'_>) -> Option<Receipt> {
        let bookmark = message.bookmark();
        self.met_opaque_bookmark |= bookmark.is_none();
        let written = message.bytes(Field::Bookmark)?;
        let bookmark = bookmark.ok_or_else(|| written.into());
        Some(Receipt { queue: self.queue_of(message), bookmark })
    }

    /// The receipts that it is time to sync for. They go to [`synced`](Self::synced) afterwards.
    pub(crate) fn due_for_sync(&mut self, is_idle: bool, now: Instant) -> Option<Vec<Receipt>> {
        if self.unsynced.is_empty() {
            return None;
        }
        let waited = now - *self.unsynced_since.get_or_insert(now);
        let is_due =
            is_idle || self.unsynced.len() >= self.threshold || waited >= self.config.ack_timeout;
        is_due.then(|| {
            self.unsynced_since = None;
            std::mem::take(&mut self.unsynced)
        })
    }

    pub(crate) fn synced(&mut self, receipts: Vec<Receipt>) {
        let mut held = self.held.lock();
        for delivery in receipts.iter().filter_map(Receipt::delivery) {
            held.insert(delivery, self.task, Custody::Safe);
        }
        self.ready.extend(receipts);
    }

    /// Looks again at redeliveries. Says whether one was dropped in favour of a copy that has since
    /// been lost, in which case only a new connection makes the server send it once more.
    pub(crate) fn missed_a_delivery(&mut self) -> bool {
        let mut missed = false;
        if !self.waiting.is_empty() {
            let held = self.held.lock();
            for delivery in std::mem::take(&mut self.waiting) {
                match held.custody(&delivery) {
                    Some(Custody::Pending) => self.waiting.push(delivery),
                    Some(Custody::Safe) => self.ready.push(delivery.into()),
                    None => missed = true,
                }
            }
        }
        missed
    }

    /// Writes every ack that is ready.
    pub(crate) fn send(&mut self, session: &mut Session, now: Instant) -> Result<(), SessionError> {
        if let Some((_, receipts)) = self.refused.take_if(|(until, _)| now >= *until) {
            // On their own, so that they cannot get others refused.
            self.write(receipts, session)?;
        }
        let ready = std::mem::take(&mut self.ready);
        self.write(ready, session)?;
        while self.unconfirmed > MAX_UNCONFIRMED
            && let Some(&(oldest, _)) = self.sent.front()
        {
            self.confirmed(oldest);
        }
        Ok(())
    }

    fn write(
        &mut self,
        mut receipts: Vec<Receipt>,
        session: &mut Session,
    ) -> Result<(), SessionError> {
        receipts.sort_by(|a, b| a.queue.cmp(&b.queue));
        let by_queue = receipts.chunk_by(|a, b| a.queue == b.queue);
        for ack in by_queue.flat_map(|receipts| receipts.chunks(self.config.ack_batch_size)) {
            let mut list = Vec::new();
            for receipt in ack {
                match &receipt.bookmark {
                    Ok(bookmark) => bookmark.write_to(&mut list),
                    Err(written) => list.extend_from_slice(written),
                }
                list.push(b',');
            }
            list.pop();
            let mut held = self.held.lock();
            let sequence = held.last_acks.entry(self.task).or_default();
            session.skip_through(*sequence);
            *sequence = session.acknowledge(&*ack[0].queue, list)?;
            self.sent.push_back((*sequence, ack.to_vec()));
            self.unconfirmed += ack.len();
        }
        Ok(())
    }

    /// The server has persisted the acks up to `sequence`.
    pub(crate) fn confirmed(&mut self, sequence: u64) {
        let mut held = self.held.lock();
        while let Some((_, receipts)) = self.sent.pop_front_if(|(sent, _)| *sent <= sequence) {
            self.unconfirmed -= receipts.len();
            receipts.iter().filter_map(Receipt::delivery).for_each(|it| held.retire(it));
        }
    }

    /// The server has refused one ack, which is tried again later.
    pub(crate) fn refused(&mut self, sequence: u64, now: Instant) {
        let index = self.sent.iter().position(|(sent, _)| *sent == sequence);
        if let Some((_, receipts)) = index.and_then(|index| self.sent.remove(index)) {
            self.unconfirmed -= receipts.len();
            self.refused.get_or_insert((now + REFUSAL_PAUSE, Vec::new())).1.extend(receipts);
        }
    }

    /// Everything that the server has sent has been read.
    pub(crate) fn idle(&mut self, now: Instant) {
        self.held.lock().drained(self.task, now);
    }

    /// Acks without an answer will be sent again on the next connection.
    pub(crate) fn disconnected(&mut self) {
        self.ready.extend(self.sent.drain(..).flat_map(|(_, receipts)| receipts));
        self.unconfirmed = 0;
        self.waiting.clear();
        self.held.lock().disconnected(self.task);
    }

    pub(crate) fn has_unsynced(&self) -> bool {
        !self.unsynced.is_empty()
    }

    /// Whether any ack has yet to be sent or answered.
    pub(crate) fn is_busy(&self) -> bool {
        !(self.ready.is_empty() && self.sent.is_empty())
    }

    /// Whether some message could not have been told from a redelivery of itself.
    pub(super) fn is_at_least_once(&self) -> bool {
        self.met_opaque_bookmark
    }
}

impl Drop for Acks {
    fn drop(&mut self) {
        self.held.lock().disconnected(self.task);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(60);

    fn acks(granted: u64, now: Instant) -> Acks {
        let config = QueueConfig { max_backlog: 3000, ack_batch_size: 100, ack_timeout: TIMEOUT };
        let mut acks = Acks::new(0, config, "jobs", Arc::default());
        acks.subscribed(Some(granted), now);
        acks
    }

    fn deliver(acks: &mut Acks, sequence: u64) -> bool {
        let frame = format!(r#"{{"c":"p","t":"jobs","bm":"7|{sequence}|"}}"#);
        acks.admit(&Message::parse(frame.as_bytes()).unwrap())
    }

    #[test]
    fn a_busy_queue_syncs_at_a_third_of_its_backlog_or_at_a_full_ack() {
        for (granted, expected) in [(1, 1), (30, 10), (3000, 100)] {
            let now = Instant::now();
            let mut acks = acks(granted, now);
            let first_sync =
                (1..).find(|&it| deliver(&mut acks, it) && acks.due_for_sync(false, now).is_some());
            assert_eq!(first_sync, Some(expected));
        }
    }

    #[test]
    fn a_lone_message_waits_for_the_timeout_only_while_the_socket_is_busy() {
        let start = Instant::now();
        let mut acks = acks(3000, start);
        deliver(&mut acks, 1);
        assert_eq!(acks.due_for_sync(false, start), None);
        assert_eq!(acks.due_for_sync(false, start + TIMEOUT / 2), None);
        assert!(acks.due_for_sync(false, start + TIMEOUT).is_some());
        deliver(&mut acks, 2);
        assert!(acks.due_for_sync(true, start + TIMEOUT).is_some());
    }
}
