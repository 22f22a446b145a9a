//! What a log remembers of idempotent and transactional producers.
//!
//! A batch is checked against this state, written, and then applied. Recovery applies stored
//! batches with the same code. Nothing here does I/O or reads a clock.

pub(crate) mod snapshot;

use std::collections::{BTreeSet, HashMap, VecDeque};

use kafka_proto::record::{BatchHeader, Marker, Outcome, Producer};

use crate::validate::Author;
use crate::{Offset, Rejection};

/// A client has at most this many batches in flight, so it can resend no older one.
const REMEMBERED_BATCHES: usize = 5;

/// A producer that a log remembers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct ActiveProducer {
    /// Its id and latest epoch.
    pub producer: Producer,
    /// The sequence number of its last record in that epoch, or -1.
    pub last_sequence: i32,
    /// The time of its last batch.
    pub last_timestamp: i64,
    /// The coordinator epoch of its last marker, or -1.
    pub coordinator_epoch: i32,
    /// The first offset of its open transaction.
    pub open_transaction: Option<Offset>,
}

/// A transaction whose records a `read_committed` consumer skips.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct AbortedTransaction {
    /// Whose transaction it was.
    pub producer_id: i64,
    /// The offset of its first record.
    pub first_offset: Offset,
    /// The offset of its marker.
    pub last_offset: Offset,
    /// Every transaction that began below this offset had ended by then.
    pub last_stable_offset: Offset,
}

impl AbortedTransaction {
    /// Whether this batch is part of it.
    pub fn holds(&self, batch: &BatchHeader) -> bool {
        batch.attributes.is_transactional()
            && batch.producer.id == self.producer_id
            && (self.first_offset..=self.last_offset).contains(&batch.base_offset)
    }
}

/// A transaction that a marker has just ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ended {
    pub(crate) first_offset: Offset,
    pub(crate) marker_offset: Offset,
    pub(crate) aborted: Option<AbortedTransaction>,
}

/// Enough of a stored batch to answer for it when it is sent again.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Remembered {
    last_sequence: i32,
    offset_delta: i32,
    pub(crate) last_offset: Offset,
    pub(crate) timestamp: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ProducerState {
    epoch: i16,
    /// Of this epoch, oldest first.
    batches: VecDeque<Remembered>,
    last_timestamp: i64,
    coordinator_epoch: i32,
    open_transaction: Option<Offset>,
    /// When it last wrote, by our clock. Kafka goes by record times, and so forgets at once a
    /// producer of old records. Those times are all that we have after a restart.
    seen_ms: i64,
}

impl ProducerState {
    fn new(epoch: i16, seen_ms: i64) -> Self {
        Self {
            epoch,
            batches: VecDeque::new(),
            last_timestamp: -1,
            coordinator_epoch: -1,
            open_transaction: None,
            seen_ms,
        }
    }

    fn last_sequence(&self) -> i32 {
        self.batches.back().map_or(-1, |batch| batch.last_sequence)
    }

    fn remember(&mut self, batch: Remembered) {
        if self.batches.len() == REMEMBERED_BATCHES {
            self.batches.pop_front();
        }
        self.batches.push_back(batch);
    }

    fn advance(&mut self, header: &BatchHeader, marker: Option<Marker>) {
        if self.epoch != header.producer.epoch {
            self.epoch = header.producer.epoch;
            self.batches.clear();
        }
        self.last_timestamp = header.max_timestamp;
        if header.attributes.is_control() {
            self.open_transaction = None;
            self.coordinator_epoch = marker.map_or(self.coordinator_epoch, |m| m.coordinator_epoch);
            return;
        }
        if header.attributes.is_transactional() {
            self.open_transaction.get_or_insert(header.base_offset);
        }
        self.remember(Remembered {
            last_sequence: header.last_sequence(),
            offset_delta: header.last_offset_delta,
            last_offset: header.last_offset(),
            timestamp: header.max_timestamp,
        });
    }

    /// For a batch whose epoch is not stale. Returns the stored batch that it repeats, if any.
    fn check(&self, header: &BatchHeader, author: Author) -> Result<Option<Remembered>, Rejection> {
        let in_transaction = header.attributes.is_transactional();
        match author {
            Author::Marker(Marker { coordinator_epoch: given, .. })
                if given < self.coordinator_epoch =>
            {
                return Err(Rejection::StaleCoordinatorEpoch {
                    given,
                    current: self.coordinator_epoch,
                });
            }
            Author::Producer => {
                if let Some(first) = self.check_sequence(header)? {
                    return Ok(Some(first));
                }
            }
            Author::Marker(_) | Author::Coordinator => {}
        }
        if self.open_transaction.is_some() && !in_transaction {
            return Err(Rejection::TransactionOpen { producer_id: header.producer.id });
        }
        Ok(None)
    }

    fn check_sequence(&self, header: &BatchHeader) -> Result<Option<Remembered>, Rejection> {
        let mut expected = 0;
        if header.producer.epoch == self.epoch {
            let sent = (header.last_sequence(), header.last_offset_delta);
            if let Some(&first) =
                self.batches.iter().find(|b| (b.last_sequence, b.offset_delta) == sent)
            {
                return Ok(Some(first));
            }
            expected = self.last_sequence().wrapping_add(1) & i32::MAX;
        }
        match (header.producer.id, header.base_sequence) {
            (_, given) if given == expected => Ok(None),
            (producer_id, given) => {
                Err(Rejection::OutOfOrderSequence { producer_id, given, expected })
            }
        }
    }
}

/// Every producer of one log.
#[derive(Debug, Default)]
pub(crate) struct Producers {
    by_id: HashMap<i64, ProducerState>,
    /// The first offsets of open transactions.
    open_transactions: BTreeSet<Offset>,
    /// Epochs that are in force though no stored batch has them, and when they were set.
    fences: HashMap<i64, (i16, i64)>,
}

/// The states that producers will have once the batches checked so far are written.
#[derive(Debug, Default)]
pub(crate) struct Staged(HashMap<i64, ProducerState>);

impl Producers {
    /// Decides on a batch that has been given its offsets and would follow those in `staged`.
    /// Returns the stored batch that it repeats, or else stages it.
    pub(crate) fn check(
        &self,
        staged: &mut Staged,
        header: &BatchHeader,
        author: Author,
    ) -> Result<Option<Remembered>, Rejection> {
        let Producer { id, epoch } = header.producer;
        if !header.producer.is_some() {
            return Ok(None);
        }
        let known = staged.0.get(&id).or_else(|| self.by_id.get(&id));
        check_epoch(header.producer, known.map(|state| state.epoch).max(self.fence_of(id)))?;
        let mut state = known.cloned().unwrap_or_else(|| ProducerState::new(epoch, 0));
        // A stranger may start at any sequence number: we may have forgotten it.
        if (known.is_some() || self.fence_of(id).is_some())
            && let Some(first) = state.check(header, author)?
        {
            return Ok(Some(first));
        }
        state.advance(header, author.marker());
        staged.0.insert(id, state);
        Ok(None)
    }

    /// Takes note of a stored batch.
    pub(crate) fn apply(
        &mut self,
        header: &BatchHeader,
        marker: Option<Marker>,
        seen_ms: i64,
    ) -> Option<Ended> {
        let Producer { id, epoch } = header.producer;
        if !header.producer.is_some() {
            return None;
        }
        let state = self.by_id.entry(id).or_insert_with(|| ProducerState::new(epoch, seen_ms));
        let was_open = state.open_transaction;
        state.advance(header, marker);
        state.seen_ms = seen_ms;
        if let Some(first_offset) = state.open_transaction {
            self.open_transactions.insert(first_offset);
            return None;
        }
        let (first_offset, last_offset) = (was_open?, header.last_offset());
        self.open_transactions.remove(&first_offset);
        let aborted = marker.filter(|marker| marker.outcome == Outcome::Abort).map(|_| {
            let last_stable_offset = self.first_open().unwrap_or(header.next_offset());
            AbortedTransaction { producer_id: id, first_offset, last_offset, last_stable_offset }
        });
        Some(Ended { first_offset, marker_offset: last_offset, aborted })
    }

    pub(crate) fn first_open(&self) -> Option<Offset> {
        self.open_transactions.first().copied()
    }

    pub(crate) fn epoch_of(&self, id: i64) -> Option<i16> {
        self.by_id.get(&id).map(|state| state.epoch).max(self.fence_of(id))
    }

    fn fence_of(&self, id: i64) -> Option<i16> {
        self.fences.get(&id).map(|&(epoch, _)| epoch)
    }

    pub(crate) fn fence(&mut self, producer: Producer, now_ms: i64) -> Result<(), Rejection> {
        check_epoch(producer, self.epoch_of(producer.id))?;
        self.fences.insert(producer.id, (producer.epoch, now_ms));
        Ok(())
    }

    /// Takes the state that was read from disk. Fences are not on disk, and stay.
    pub(crate) fn replace_stored(&mut self, stored: Self) {
        *self = Self { fences: std::mem::take(&mut self.fences), ..stored };
    }

    /// Forgets producers that last wrote before `cutoff_ms` and have no transaction open.
    pub(crate) fn expire(&mut self, cutoff_ms: i64) {
        self.by_id.retain(|_, state| state.seen_ms > cutoff_ms || state.open_transaction.is_some());
        self.fences
            .retain(|id, &mut (_, set_ms)| set_ms > cutoff_ms || self.by_id.contains_key(id));
        self.by_id.shrink_to_fit();
    }

    pub(crate) fn active(&self) -> Vec<ActiveProducer> {
        let describe = |(&id, state): (&i64, &ProducerState)| ActiveProducer {
            producer: Producer { id, epoch: state.epoch },
            last_sequence: state.last_sequence(),
            last_timestamp: state.last_timestamp,
            coordinator_epoch: state.coordinator_epoch,
            open_transaction: state.open_transaction,
        };
        let mut active: Vec<_> = self.by_id.iter().map(describe).collect();
        active.sort_unstable_by_key(|active| active.producer.id);
        active
    }

    /// Each producer's last data batch, or `None` where only a marker bears its epoch.
    pub(crate) fn last_batches(&self) -> HashMap<Producer, Option<Offset>> {
        let last = |(&id, state): (&i64, &ProducerState)| {
            (Producer { id, epoch: state.epoch }, state.batches.back().map(|b| b.last_offset))
        };
        self.by_id.iter().map(last).collect()
    }
}

fn check_epoch(producer: Producer, current: Option<i16>) -> Result<(), Rejection> {
    let Producer { id: producer_id, epoch: given } = producer;
    match current {
        Some(current) if given < current => {
            Err(Rejection::StaleProducerEpoch { producer_id, given, current })
        }
        _ => Ok(()),
    }
}
