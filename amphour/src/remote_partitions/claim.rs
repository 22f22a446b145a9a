//! Which run of a connector is the latest, by the order of records in a compacted topic.
//!
//! Epochs cannot settle that. A task takes a new one whenever it recovers, so an instance that had
//! been replaced would fence its successor, and go on from a position that is out of date.

use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime};

use bridge::config::TopicCreation;
use bridge::partitions::{PartitionError, Standing};
use kafka_client::{Error, Isolation, TopicPartition};
use kafka_proto::ErrorCode;
use kafka_proto::record::BatchBuilder;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::link::{Link, failure, is_stale_epoch, not_yet};
use super::topics::Topics;
use super::{OWNERS, OWNERS_AT_HOME, Outcome, fetch, now_ms};

/// How long an instance may send after it last saw that it has no successor.
const LEASE: Duration = Duration::from_secs(2);
/// Tasks look every 2 s at most, so this long without an answer means trouble.
const DOUBT_AFTER: Duration = Duration::from_secs(4);
const VERSION: u8 = 1;
const READ_BYTES: usize = 1 << 20;

/// How the values of this process's records start: the version, and half of a token.
static PROCESS: LazyLock<String> =
    LazyLock::new(|| format!("{VERSION};{:016x}", fastrand::u64(..)));

pub(super) struct Claim {
    link: Link,
    topics: Arc<Topics>,
    connector: String,
    topic: &'static str,
    /// The value of our record: a version, a token, and words for whoever is replaced.
    value: String,
    state: Mutex<State>,
    /// What the last look found, for those who cannot wait for the next.
    last_seen: parking_lot::Mutex<Seen>,
}

#[derive(Clone, Copy)]
enum Seen {
    Nothing,
    NoSuccessor(Moment),
    Successor,
}

enum State {
    Untaken,
    Held(Held),
    Lost(PartitionError),
}

struct Held {
    /// No record below this is a successor's.
    read_to: i64,
    confirmed: Moment,
    /// When the lease of a forerunner has surely run out.
    alone_from: Instant,
}

impl State {
    fn is_fresher_than(&self, age: Duration) -> bool {
        match self {
            Self::Untaken => true,
            Self::Held(held) => held.confirmed.age() < age,
            Self::Lost(_) => false,
        }
    }
}

/// On both clocks, since one can be set back and the other stands still while a machine sleeps.
#[derive(Clone, Copy)]
struct Moment(Instant, SystemTime);

impl Moment {
    fn now() -> Self {
        Self(Instant::now(), SystemTime::now())
    }

    fn age(self) -> Duration {
        self.0.elapsed().max(self.1.elapsed().unwrap_or_default())
    }
}

impl Claim {
    pub(super) fn new(link: Link, topics: Arc<Topics>, connector: &str) -> Self {
        let (run, pid, host) = (fastrand::u64(..), std::process::id(), host_name());
        let value = format!("{}{run:016x};process {pid} on {host}", *PROCESS);
        let topic = if link.home.is_some() { OWNERS_AT_HOME } else { OWNERS };
        let (state, last_seen) = (State::Untaken.into(), Seen::Nothing.into());
        Self { link, topics, connector: connector.to_owned(), topic, value, state, last_seen }
    }

    pub(super) fn standing(&self) -> Standing {
        match *self.last_seen.lock() {
            Seen::NoSuccessor(moment) if moment.age() < DOUBT_AFTER => Standing::Latest,
            Seen::NoSuccessor(_) | Seen::Nothing => Standing::InDoubt,
            Seen::Successor => Standing::Succeeded,
        }
    }

    /// Becomes the latest run the first time. After that it only makes sure that it still is.
    pub(super) async fn take(&self) -> Outcome<()> {
        let mut state = self.state.lock().await;
        if let State::Untaken = *state {
            *state = State::Held(self.announce().await?);
        }
        self.look(&mut state, true).await
    }

    /// Fails if the claim was taken and is lost. Otherwise some of a lease is left when it returns.
    pub(super) async fn confirm(&self) -> Outcome<()> {
        let mut state = self.state.lock().await;
        if state.is_fresher_than(LEASE / 2) {
            return Ok(());
        }
        let mut retries = self.link.retries();
        loop {
            let is_cut_off = self.link.home.as_ref().is_some_and(|home| !home.is_in_touch());
            self.look(&mut state, is_cut_off).await?;
            if state.is_fresher_than(LEASE * 9 / 10) {
                return Ok(());
            }
            let subject = format!("cannot read {} within a lease of {LEASE:?}", self.topic);
            let slow = not_yet(subject, ErrorCode::REQUEST_TIMED_OUT);
            retries.wait_after(slow).await.map_err(failure)?;
        }
    }

    /// Waits until no forerunner may send any more.
    pub(super) async fn outwait_forerunner(&self) {
        let alone_from = match &*self.state.lock().await {
            State::Held(held) => held.alone_from,
            _ => return,
        };
        tokio::time::sleep_until(alone_from).await;
    }

    /// What an error means for a writer. An epoch can also be lost with no successor: to a
    /// forerunner's last gasp, or to the cluster's forgetting it.
    pub(super) async fn judge(&self, error: Error) -> PartitionError {
        match is_stale_epoch(&error) {
            true => self.take().await.err().unwrap_or_else(|| failure(error)),
            false => failure(error),
        }
    }

    async fn announce(&self) -> Outcome<Held> {
        let settings = [("cleanup.policy".to_owned(), "compact".to_owned())].into();
        let creation = TopicCreation { partitions: Some(1), replication_factor: None, settings };
        self.topics.create(self.topic, creation).await?;

        let confirmed = Moment::now();
        let offset = self.write(&self.connector, &self.value).await?;
        let mut alone_from = Instant::now();
        // One in this process has been stopped.
        if let Some(other) = self.other_in(0..offset).await?.filter(|it| !it.starts_with(&*PROCESS))
        {
            tracing::info!("connector {}: taking over from {}", self.connector, words(&other));
            alone_from += LEASE;
        }
        Ok(Held { read_to: offset + 1, confirmed, alone_from })
    }

    /// Appends a record, and gives its offset once it is committed.
    async fn write(&self, key: &str, value: &str) -> Outcome<i64> {
        let mut record = BatchBuilder::new();
        record.push(now_ms(), Some(key.as_bytes()), Some(value.as_bytes()), &[]);
        let record = record.finish().map_err(|why| failure(Error::Build(why)))?;
        self.link.retry(|| self.link.client.produce(self.topic, 0, record.clone())).await
    }

    /// A leader that has been replaced behind its back still tells where its log ends, but it can
    /// commit nothing. So before fencing others, and where that may be this very node, the end is
    /// found `by_writing`.
    async fn look(&self, state: &mut State, by_writing: bool) -> Outcome<()> {
        let held = match state {
            State::Untaken => return Ok(()),
            State::Held(held) => held,
            State::Lost(error) => return Err(error.clone()),
        };
        let began = Moment::now();
        let end = match by_writing {
            // No connector has an empty name.
            true => self.write("", &VERSION.to_string()).await? + 1,
            false => self.link.end_of(&self.partition()).await?,
        };
        if end < held.read_to {
            return Err(self.cut_short());
        }
        let Some(successor) = self.other_in(held.read_to..end).await? else {
            (held.read_to, held.confirmed) = (end, began);
            *self.last_seen.lock() = Seen::NoSuccessor(began);
            return Ok(());
        };
        let successor = words(&successor);
        let error = match self.link.home {
            // Nobody has to act: the worker sees the standing, and ends the tasks.
            Some(_) => PartitionError::Unavailable(format!("{successor} has taken over")),
            None => PartitionError::Fenced(format!(
                "fenced: {successor} has taken over. To take the connector {} back, restart this \
                 process, or pause and resume the connector",
                self.connector
            )),
        };
        *self.last_seen.lock() = Seen::Successor;
        *state = State::Lost(error.clone());
        Err(error)
    }

    /// The value of the last other run of this connector that has announced itself at these offsets.
    async fn other_in(&self, mut offsets: Range<i64>) -> Outcome<Option<String>> {
        let (at, mut other, mut scratch) = (self.partition(), None, Vec::new());
        while !offsets.is_empty() {
            let all = Isolation::ReadUncommitted;
            let read = fetch::read(&self.link, &at, None, offsets.start, READ_BYTES, all).await?;
            for batch in read.batches.iter().filter(|it| !it.header().attributes.is_control()) {
                for record in batch.records(&mut scratch).map_err(|why| failure(why.into()))? {
                    let record = record.map_err(|why| failure(why.into()))?;
                    let value = String::from_utf8_lossy(record.value.unwrap_or_default());
                    let is_rival =
                        record.key == Some(self.connector.as_bytes()) && value != self.value;
                    if is_rival && offsets.contains(&record.offset) {
                        other = Some(value.into_owned());
                    }
                }
            }
            if read.offsets.is_empty() {
                return Err(self.cut_short());
            }
            offsets.start = read.offsets.end;
        }
        Ok(other)
    }

    fn partition(&self) -> TopicPartition {
        TopicPartition::new(self.topic, 0)
    }

    fn cut_short(&self) -> PartitionError {
        PartitionError::Unavailable(format!(
            "{} ends earlier than it did; if it was deleted, restart this process",
            self.topic
        ))
    }
}

fn words(value: &str) -> &str {
    value.splitn(3, ';').nth(2).unwrap_or("another instance")
}

/// Only for people to read, so any guess will do.
fn host_name() -> String {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    let name = name.or_else(|| std::env::var("HOSTNAME").ok());
    name.map_or("another host".into(), |name| name.trim().to_owned())
}
