//! A partition: a log, the queue that feeds it, and the readers that wait on it.

mod appender;
mod freshness;
mod readers;
mod stable;
mod watchers;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use kafka_proto::ErrorCode;
use log_store::{EpochEnd, Error, Log, Upto};
use parking_lot::Mutex;
use platform::Clock;

pub use self::appender::Appender;
use self::freshness::Freshness;
pub(crate) use self::readers::Crowded;
use self::readers::Readers;
use self::watchers::Watchers;
pub(crate) use self::watchers::{KeySet, Watch};
use self::writer::Writer;
pub use self::writer::{Pending, Stored};
use crate::metrics::{Meter, Metrics};
use crate::{Config, Durability, Refusal, blocking};

/// How often a partition in trouble says so, and tries to come back.
const TROUBLE_INTERVAL: Duration = Duration::from_secs(2);

/// One partition of a topic. Clones share it.
#[derive(Debug, Clone)]
pub struct Partition(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    log: Log,
    leader_epoch: i32,
    durability: Durability,
    clock: Arc<dyn Clock>,
    writer: Writer,
    readers: Readers,
    watchers: Watchers,
    meter: Meter,
    freshness: Freshness,
    last_trouble: Mutex<Option<Instant>>,
}

/// Keeps retention and compaction below an offset until it is dropped.
#[derive(Debug)]
pub struct Hold {
    _held: log_store::Hold,
}

impl Partition {
    pub(crate) fn new(log: Log, config: &Config, metrics: &Arc<Metrics>) -> Self {
        Self(Arc::new(Shared {
            // A lone node leads for ever, under whichever epoch the log had reached.
            leader_epoch: log.latest_epoch().unwrap_or(0),
            log,
            durability: config.durability,
            clock: Arc::clone(&config.clock),
            writer: Writer::default(),
            readers: Readers::default(),
            watchers: Watchers::default(),
            meter: Meter::new(metrics),
            freshness: Freshness::default(),
            last_trouble: Mutex::new(None),
        }))
    }

    /// From the oldest offset that can be read to the one after the last committed record.
    pub fn offsets(&self) -> Result<Range<i64>, Refusal> {
        let offsets = self.online()?.offsets();
        Ok(offsets.start..offsets.high_watermark)
    }

    /// Committed batches, from the first that ends at or after `offset`. It gives up to
    /// `max_bytes`, but one whole batch if there is one.
    pub async fn read(&self, offset: i64, max_bytes: usize) -> Result<Bytes, Refusal> {
        let log = self.0.log.clone();
        let read = blocking(move || {
            let fetched = log.fetch(offset, Upto::HighWatermark, max_bytes, true)?;
            fetched.range.map_or(Ok(Bytes::new()), |range| range.read())
        });
        read.await.map_err(|error| self.refusal(error))
    }

    /// Keeps retention and compaction away from `offset` and all that follows it.
    pub fn hold(&self, offset: i64) -> Hold {
        Hold { _held: self.0.log.hold(offset) }
    }

    /// Starts a run of appends that must not leave a hole.
    pub fn appender(&self) -> Appender {
        Appender::new(self.clone())
    }

    /// Pass the log's errors through [`refusal`](Self::refusal).
    pub(crate) fn log(&self) -> &Log {
        &self.0.log
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// The log, unless it is offline or deleted. It does no I/O.
    pub(crate) fn online(&self) -> Result<&Log, Refusal> {
        self.0.log.check().map(|()| &self.0.log).map_err(|error| self.refusal(error))
    }

    /// Whether the records from `offset` on were written moments ago, and so are still in memory.
    pub(crate) fn is_fresh(&self, offset: i64) -> bool {
        self.0.freshness.covers(offset, Instant::now())
    }

    /// Makes waiting fetches look again.
    pub(crate) fn wake_watchers(&self) {
        self.0.watchers.wake();
    }

    pub(crate) fn leader_epoch(&self) -> i32 {
        self.0.leader_epoch
    }

    /// Where a leader epoch ends, if it is one that we know of.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<EpochEnd> {
        match epoch {
            ..0 => None,
            // The log learns of an epoch only with its first record.
            _ if epoch == self.0.leader_epoch => {
                Some(EpochEnd { epoch, end: self.0.log.offsets().end })
            }
            _ => self.0.log.end_of_epoch(epoch),
        }
    }

    /// Compares the epoch that a client believes in with ours. -1 asks for no check.
    pub(crate) fn check_leader_epoch(&self, believed: i32) -> Result<(), ErrorCode> {
        match believed {
            -1 => Ok(()),
            older if older < self.0.leader_epoch => Err(ErrorCode::FENCED_LEADER_EPOCH),
            newer if newer > self.0.leader_epoch => Err(ErrorCode::UNKNOWN_LEADER_EPOCH),
            _ => Ok(()),
        }
    }

    /// What to tell the client. Storage trouble is also logged, and starts a recovery: clients
    /// retry, so a partition that is wanted comes back without a timer watching over all of them.
    pub(crate) fn refusal(&self, error: Error) -> Refusal {
        let is_damage = |error: &Error| matches!(error, Error::Damaged { .. });
        let needs_repair = matches!(&error, Error::Offline { cause, .. } if is_damage(cause));
        let refusal = Refusal::from(error);
        if refusal.code() == ErrorCode::KAFKA_STORAGE_ERROR && self.trouble_is_news() {
            tracing::error!("{refusal}");
            if !needs_repair {
                self.request_recovery();
            }
        }
        refusal
    }

    fn trouble_is_news(&self) -> bool {
        let now = self.0.clock.monotonic();
        let mut last = self.0.last_trouble.lock();
        let is_news = last.is_none_or(|last| now - last >= TROUBLE_INTERVAL);
        if is_news {
            *last = Some(now);
        }
        is_news
    }
}
