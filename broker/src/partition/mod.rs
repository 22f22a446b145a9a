//! A partition: a log, the queue that feeds it, and the readers that wait on it.

mod appender;
mod follower;
mod freshness;
mod full_disk;
mod guard;
mod mending;
mod placement;
mod readers;
mod replica;
mod reply;
mod stable;
mod unwritten;
mod watchers;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::Member;
use kafka_proto::ErrorCode;
use log_store::{EpochEnd, Error, Log, Upto};
use parking_lot::Mutex;
use platform::Clock;

pub use self::appender::Appender;
pub(crate) use self::follower::Copy;
use self::freshness::Freshness;
pub(crate) use self::guard::Guard;
use self::guard::Guards;
pub use self::placement::Placement;
pub(crate) use self::readers::Crowded;
use self::readers::Readers;
pub(crate) use self::replica::Known;
use self::replica::{Replica, not_leader};
pub(crate) use self::reply::Acks;
use self::reply::Reply;
pub use self::reply::{Pending, Stored};
use self::watchers::Watchers;
pub(crate) use self::watchers::{KeySet, Watch};
use self::writer::Writer;
use crate::metrics::{Meter, Metrics};
use crate::{Config, Durability, Refusal, blocking};

/// How often a partition in trouble says so, and tries to come back.
const TROUBLE_INTERVAL: Duration = Duration::from_secs(2);

/// One partition of a topic. Clones share it.
#[derive(Debug, Clone)]
pub struct Partition(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    /// Only in a cluster can it be missing.
    log: Option<Log>,
    role: Role,
    durability: Durability,
    clock: Arc<dyn Clock>,
    writer: Writer,
    guards: Guards,
    readers: Readers,
    watchers: Watchers,
    meter: Meter,
    freshness: Freshness,
    last_trouble: Mutex<Option<Instant>>,
}

#[derive(Debug)]
enum Role {
    /// A lone node leads for ever, under whichever epoch the log had reached.
    Alone {
        node: i32,
        epoch: i32,
    },
    Replica(Box<Replica>),
}

/// Keeps retention and compaction below an offset until it is dropped.
#[derive(Debug)]
pub struct Hold {
    _held: Option<log_store::Hold>,
}

impl Partition {
    pub(crate) fn alone(log: Log, node: i32, config: &Config, metrics: &Arc<Metrics>) -> Self {
        let epoch = log.latest_epoch().unwrap_or(0);
        Self::new(Some(log), Role::Alone { node, epoch }, config, metrics)
    }

    /// A partition of a cluster. It keeps its log, or its lack of one, until it is
    /// [retired](Self::retire) and another takes its place.
    pub(crate) fn replicated(
        log: Option<Log>,
        member: Member,
        known: Known,
        config: &Config,
        metrics: &Arc<Metrics>,
    ) -> Self {
        let role = Role::Replica(Box::new(Replica::new(member, known.clone())));
        let partition = Self::new(log, role, config, metrics);
        partition.learn(known);
        partition
    }

    fn new(log: Option<Log>, role: Role, config: &Config, metrics: &Arc<Metrics>) -> Self {
        Self(Arc::new(Shared {
            log,
            role,
            durability: config.durability,
            clock: Arc::clone(&config.clock),
            writer: Writer::default(),
            guards: Guards::default(),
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
        let log = self.held()?.clone();
        let read = blocking(move || {
            let fetched = log.fetch(offset, Upto::HighWatermark, max_bytes, true)?;
            fetched.range.map_or(Ok(Bytes::new()), |range| range.read())
        });
        read.await.map_err(|error| self.refusal(error))
    }

    /// Keeps retention and compaction away from `offset` and all that follows it.
    pub fn hold(&self, offset: i64) -> Hold {
        Hold { _held: self.0.log.as_ref().map(|log| log.hold(offset)) }
    }

    /// Starts a run of appends that must not leave a hole.
    pub fn appender(&self) -> Appender {
        self.appender_in(self.leader_epoch())
    }

    pub(crate) fn appender_in(&self, leader_epoch: i32) -> Appender {
        Appender::new(self.clone(), leader_epoch)
    }

    /// Whether this node leads it, and is not handing it over.
    pub(crate) fn takes_records(&self) -> bool {
        self.term().is_some()
    }

    /// Whether it also has enough replicas in sync to commit them.
    pub(crate) fn can_commit(&self) -> bool {
        self.term().is_some_and(|term| !term.has_too_few_in_sync)
    }

    /// The log of a partition that is known to be [held](Self::held) here, as one is that has ever
    /// been led here. Pass its errors through [`refusal`](Self::refusal).
    pub(crate) fn log(&self) -> &Log {
        self.0.log.as_ref().expect("the partition is held here")
    }

    /// The log, unless it is only on other nodes.
    pub(crate) fn held(&self) -> Result<&Log, Refusal> {
        self.0.log.as_ref().ok_or_else(not_leader)
    }

    pub(crate) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether this is its log, given the one that the store now has under its name.
    pub(crate) fn has_log(&self, in_store: Option<&Log>) -> bool {
        let own = self.0.log.as_ref().map(|log| !matches!(log.check(), Err(Error::Deleted(_))));
        own == in_store.map(|_| true)
    }

    pub(crate) fn meter(&self) -> &Meter {
        &self.0.meter
    }

    /// The log, unless it is offline or deleted. It does no I/O.
    pub(crate) fn online(&self) -> Result<&Log, Refusal> {
        let log = self.held()?;
        log.check().map(|()| log).map_err(|error| self.refusal(error))
    }

    /// Whether the records from `offset` on were written moments ago, and so are still in memory.
    pub(crate) fn is_fresh(&self, offset: i64) -> bool {
        self.0.freshness.covers(offset, Instant::now())
    }

    /// Makes waiting fetches look again.
    pub(crate) fn wake_watchers(&self) {
        self.0.watchers.wake();
    }

    /// Where a leader epoch ends, if it is one that we know of.
    pub(crate) fn end_of_epoch(&self, epoch: i32) -> Option<EpochEnd> {
        match epoch {
            ..0 => None,
            // The log learns of an epoch only with its first record.
            _ if Some(epoch) == self.epoch_led() => {
                Some(EpochEnd { epoch, end: self.log().offsets().end })
            }
            _ => self.log().end_of_epoch(epoch),
        }
    }

    /// What to tell the client. Storage trouble is also logged, and starts a recovery: clients
    /// retry, so a partition that is wanted comes back without a timer watching over all of them.
    pub(crate) fn refusal(&self, error: Error) -> Refusal {
        let needs_repair = needs_repair(&error);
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

/// Whether the log is offline for a reason that loading it again would not cure.
pub(crate) fn needs_repair(error: &Error) -> bool {
    matches!(error, Error::Offline { cause, .. } if matches!(**cause, Error::Damaged { .. }))
}
