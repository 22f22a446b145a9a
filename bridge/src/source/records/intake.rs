//! What becomes of each message: a record, a dead letter, or nothing.

use std::sync::Arc;

use amps_proto::{Bookmark, Command, CommandMask, Field, Message};

use super::Routes;
use super::batcher::{Batcher, Lane, Record};
use super::headers::HeaderList;
use super::routing::{NoTarget, Shape};
use crate::config::{OnError, RecordTimestamp, SourceConfig};
use crate::partitions::PartitionId;
use crate::source::error::Unstorable;
use crate::source::ledger::{Ledger, Screening};
use crate::source::storage::Owner;
use crate::source::{Counters, SourceError};

/// Why a message has not been dealt with. After the first two it is to be offered again.
#[derive(Debug)]
pub(crate) enum Halt {
    /// It goes to a topic that has to be opened first.
    Open(String),
    /// A checkpoint has to be stored first.
    Checkpoint,
    /// The task cannot go on.
    Fail(Box<SourceError>),
}

impl From<SourceError> for Halt {
    fn from(error: SourceError) -> Self {
        Self::Fail(error.into())
    }
}

/// Turns messages into batches, and keeps the ledger in step: whatever the ledger counts as
/// handled is in a batch, or is meant not to be.
#[derive(Debug)]
pub(crate) struct Intake {
    config: Arc<SourceConfig>,
    task: u32,
    pub(crate) routes: Routes,
    pub(crate) batcher: Batcher,
    pub(crate) ledger: Ledger,
    /// Since they were last taken.
    pub(crate) counters: Counters,
    /// Why a message was last skipped, until that has been reported.
    pub(crate) last_skipped: Option<Unstorable>,
    /// When the messages now being read arrived.
    pub(crate) arrival_ms: i64,
    headers: HeaderList,
    /// Stands in for a sequence number, to spread messages that have none.
    unnumbered: u64,
}

/// How an attempt to make a record of a message ended.
enum Placed {
    Added,
    AlreadyHeld,
    Refused(Unstorable),
}

impl Intake {
    /// Batches get a position header if they have an `owner`.
    pub(crate) fn new(
        config: Arc<SourceConfig>,
        task: u32,
        routes: Routes,
        ledger: Ledger,
        owner: Option<Owner>,
    ) -> Self {
        Self {
            batcher: Batcher::new(config.max_batch, config.compression, owner),
            config,
            task,
            routes,
            ledger,
            counters: Counters::default(),
            last_skipped: None,
            arrival_ms: 0,
            headers: HeaderList::default(),
            unnumbered: 0,
        }
    }

    /// Starts writing to a topic, or follows a change in it. Says whether the routing changed.
    pub(crate) fn open(&mut self, topic: &str, shape: &Shape) -> bool {
        self.batcher.open(topic, shape.partitions.get(), shape.max_batch_bytes);
        self.routes.adopt(topic, shape)
    }

    #[inline]
    pub(crate) fn message(&mut self, message: &Message<'_>) -> Result<(), Halt> {
        let bookmark = match self.ledger.screen(message)? {
            Screening::New(bookmark) => bookmark,
            Screening::Duplicate => {
                self.counters.duplicates += 1;
                return Ok(());
            }
            Screening::Outside => return Ok(()),
        };
        if !CommandMask::from_bits(self.config.command_mask).contains(message.command()) {
            let is_frame = matches!(message.command(), Command::GroupBegin | Command::GroupEnd);
            self.counters.filtered += u64::from(!is_frame);
            self.ledger.pass_over(message, bookmark);
            return Ok(());
        }
        match self.place(message, bookmark)? {
            Placed::Added => {
                self.counters.messages += 1;
                self.counters.bytes += message.body().len() as u64;
            }
            Placed::AlreadyHeld => self.counters.duplicates += 1,
            Placed::Refused(why) => self.set_aside(message, bookmark, why)?,
        }
        Ok(())
    }

    #[inline]
    fn place(&mut self, message: &Message<'_>, bookmark: Option<Bookmark>) -> Result<Placed, Halt> {
        let identity = self.identity(bookmark);
        let router = self.routes.router(bookmark);
        let name = message.topic();
        let name = if name.is_empty() { self.config.amps_topic.as_bytes() } else { &name };
        let target = match router.route(name, &self.batcher) {
            Ok(target) => target,
            Err(NoTarget::Closed(topic)) => return Err(Halt::Open(topic)),
            Err(NoTarget::Illegal(topic)) => {
                return Ok(Placed::Refused(Unstorable::Name { topic }));
            }
        };
        self.headers.describe(message, router.headers(), self.arrival_ms);
        let key = self.routes.key_rule(bookmark).key(message);
        let is_tombstone = self.config.oof_as_tombstone && message.command() == Command::Oof;
        let queue = self.ledger.queue_of(message);
        let record = Record {
            timestamp: self.timestamp(message),
            key: key.as_deref(),
            value: (!is_tombstone).then(|| message.body()),
            headers: &self.headers,
            bookmark,
            queue: queue.as_ref(),
        };

        let index = target.partition(record.key, identity);
        let partition = self.batcher.partition(target.lane, index);
        let (size, limit) = (self.batcher.size_alone(&record), target.max_batch_bytes);
        if size > limit {
            let topic = partition.topic.to_string();
            return Ok(Placed::Refused(Unstorable::Size { topic, size, limit }));
        }
        if record.key.is_none() && (target.compacted || is_tombstone) {
            return Ok(Placed::Refused(Unstorable::Keyless { topic: partition.topic.to_string() }));
        }
        let placed = add(
            &self.routes,
            &mut self.ledger,
            &mut self.batcher,
            message,
            &record,
            (target.lane, index),
        );
        self.counters.tombstones += u64::from(is_tombstone);
        Ok(placed)
    }

    /// Applies `errors.tolerance`.
    #[cold]
    fn set_aside(
        &mut self,
        message: &Message<'_>,
        bookmark: Option<Bookmark>,
        why: Unstorable,
    ) -> Result<(), Halt> {
        let config = self.config.clone();
        let why = match &config.on_error {
            OnError::Fail => return Err(SourceError::unstorable(message, why).into()),
            OnError::Skip => {
                self.ledger.pass_over(message, bookmark);
                why
            }
            OnError::DeadLetter(topic) => match self.dead_letter(message, bookmark, topic, &why)? {
                Placed::Added => {
                    self.counters.dead_letters += 1;
                    why
                }
                Placed::AlreadyHeld => {
                    self.counters.duplicates += 1;
                    return Ok(());
                }
                Placed::Refused(why) => return Err(SourceError::DeadLetter(why.to_string()).into()),
            },
        };
        self.counters.skipped += 1;
        self.last_skipped = Some(why);
        Ok(())
    }

    fn dead_letter(
        &mut self,
        message: &Message<'_>,
        bookmark: Option<Bookmark>,
        topic: &str,
        why: &Unstorable,
    ) -> Result<Placed, Halt> {
        let identity = self.identity(bookmark);
        let router = self.routes.router(bookmark);
        let target = match router.target(topic, &self.batcher) {
            Ok(target) => target,
            Err(NoTarget::Closed(topic)) => return Err(Halt::Open(topic)),
            Err(NoTarget::Illegal(topic)) => {
                return Ok(Placed::Refused(Unstorable::Name { topic }));
            }
        };
        let headers = &mut self.headers;
        headers.describe(message, router.headers(), self.arrival_ms);
        headers.add("__connect.errors.connector.name", Some(self.config.name.as_bytes()));
        headers.add_number("__connect.errors.task.id", self.task.into());
        headers.add("__connect.errors.topic", Some(&message.topic()));
        headers.add("__connect.errors.exception.message", Some(why.to_string().as_bytes()));
        headers.add("amphour.error.bookmark", message.bytes(Field::Bookmark).as_deref());
        headers.add_number("amphour.error.length", message.body().len() as i64);

        let queue = self.ledger.queue_of(message);
        let mut record = Record {
            timestamp: self.arrival_ms,
            key: None,
            value: None,
            headers: &self.headers,
            bookmark,
            queue: queue.as_ref(),
        };
        let (topic, size, limit) =
            (topic.into(), self.batcher.size_alone(&record), target.max_batch_bytes);
        let Some(room) = limit.checked_sub(size) else {
            return Ok(Placed::Refused(Unstorable::Size { topic, size, limit }));
        };
        if target.compacted {
            let why =
                format!("{topic} is compacted, and dead letters have no key; make it uncompacted");
            return Err(SourceError::DeadLetter(why).into());
        }
        record.value = Some(&message.body()[..room.min(message.body().len())]);
        let slot = (target.lane, target.partition(None, identity));
        Ok(add(&self.routes, &mut self.ledger, &mut self.batcher, message, &record, slot))
    }

    /// Deletes a key that a new snapshot no longer has.
    pub(crate) fn tombstone(&mut self, partition: &PartitionId, key: &[u8]) {
        let Some(lane) = self.batcher.lane(&partition.topic) else { return };
        self.headers.clear();
        let record = Record {
            timestamp: self.arrival_ms,
            key: Some(key),
            value: None,
            headers: &self.headers,
            bookmark: None,
            queue: None,
        };
        self.batcher.push(lane, partition.index, &record);
        self.counters.tombstones += 1;
    }

    #[inline]
    fn identity(&mut self, bookmark: Option<Bookmark>) -> Bookmark {
        bookmark.unwrap_or_else(|| {
            self.unnumbered += 1;
            Bookmark::new(self.task.into(), self.unnumbered)
        })
    }

    #[inline]
    fn timestamp(&self, message: &Message<'_>) -> i64 {
        match self.config.record_timestamp {
            RecordTimestamp::Arrival => self.arrival_ms,
            RecordTimestamp::Amps => {
                message.timestamp().map_or(self.arrival_ms, |time| time.unix_millis())
            }
        }
    }
}

/// Puts the record in its batch, unless a mark or the ledger says that it is there already.
#[inline(always)]
fn add(
    routes: &Routes,
    ledger: &mut Ledger,
    batcher: &mut Batcher,
    message: &Message<'_>,
    record: &Record<'_>,
    (lane, index): (Lane, u32),
) -> Placed {
    let partition = batcher.partition(lane, index);
    if let Some(bookmark) = record.bookmark
        && routes.holds(partition, bookmark)
    {
        ledger.pass_over(message, record.bookmark);
        return Placed::AlreadyHeld;
    }
    if !ledger.admit(message, record.bookmark, partition, record.key, record.value.is_some()) {
        return Placed::AlreadyHeld;
    }
    batcher.push(lane, index, record);
    Placed::Added
}
