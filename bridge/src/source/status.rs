//! What a task says about itself.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::AddAssign;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

/// One task at one moment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TaskStatus {
    /// The task's number, from 0.
    pub id: u32,
    /// A task that has lost AMPS or its disk is still running: it keeps trying.
    pub state: TaskState,
    /// Why it failed, if it has.
    pub trace: Option<String>,
    /// How it stands with AMPS.
    pub connection: ConnectionState,
    /// The `host:port` that it is connected to, or last tried.
    pub server: Option<String>,
    /// The last thing that went wrong, even if it has since recovered.
    pub last_error: Option<String>,
    /// When the last message arrived or left, in milliseconds since the Unix epoch.
    pub last_message_ms: Option<i64>,
    /// What it promises.
    pub guarantee: Guarantee,
    /// What weakens that promise or holds the task up, in a Kafka cluster that it writes to or reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Where another client could take over a bookmark subscription, as of the last checkpoint.
    pub bookmark: Option<String>,
    /// Totals since the connector was started.
    pub counters: Counters,
}

/// Declares an enum whose variants have one name, in JSON and in text.
macro_rules! named_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $text)] $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $text,)* })
            }
        }
    };
}

named_enum! {
    /// Whether a task is at work.
    TaskState {
        /// It is moving messages, or trying to.
        Running = "running",
        /// It met something that only a person can put right.
        Failed = "failed",
        /// It was told to stop.
        Stopped = "stopped",
    }
}

named_enum! {
    /// How a task stands with AMPS.
    ConnectionState {
        /// It is finding its position in the partitions, and has not connected yet.
        Recovering = "recovering",
        /// It is connecting, logging on or subscribing.
        Connecting = "connecting",
        /// It is subscribed, or for a sink logged on.
        Connected = "connected",
        /// It has no connection. If it is running, it will try again shortly.
        Disconnected = "disconnected",
        /// Its query or its range of bookmarks has ended, and nothing more will come.
        Finished = "finished",
    }
}

named_enum! {
    /// How often a message becomes a record, or a record a message.
    Guarantee {
        /// Once, through crashes, reconnects and failovers.
        ExactlyOnce = "exactly_once",
        /// Once while the process lives. A restart begins again at `bookmark`.
        ExactlyOnceUntilRestart = "exactly_once_until_restart",
        /// Once or more, because repeats cannot be recognised.
        AtLeastOnce = "at_least_once",
        /// Never twice, and always once if the queue is at-least-once.
        Queue = "queue",
        /// The whole state again on every connection, and its updates while connected.
        Snapshot = "snapshot",
        /// Once, or never if the task was away.
        AtMostOnce = "at_most_once",
    }
}

/// What has become of a task's messages.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// Messages that were made into records, or records that were sent to AMPS.
    pub messages: u64,
    /// The bytes of their bodies.
    pub bytes: u64,
    /// Messages that were dropped, by a source or by AMPS, because they are already stored.
    pub duplicates: u64,
    /// Messages that `cmdTypeFilter` dropped.
    pub filtered: u64,
    /// Messages that could not be stored and were passed over under `errors.tolerance=all`.
    pub skipped: u64,
    /// Those of them that went to the dead-letter topic.
    pub dead_letters: u64,
    /// Records with a null value. A source writes them for an `oof` or for a key that a snapshot
    /// lacked, and a sink skips them.
    pub tombstones: u64,
    /// Times when messages may have been missed.
    pub possible_gaps: u64,
    /// Publishes that a sink sent again because their answer was lost, and whose numbers AMPS had
    /// passed. Had AMPS refused one the first time only, nobody would know.
    pub in_doubt: u64,
    /// Subscriptions that AMPS accepted, or a sink's logons.
    pub connections: u64,
}

impl AddAssign for Counters {
    fn add_assign(&mut self, more: Self) {
        self.messages += more.messages;
        self.bytes += more.bytes;
        self.duplicates += more.duplicates;
        self.filtered += more.filtered;
        self.skipped += more.skipped;
        self.dead_letters += more.dead_letters;
        self.tombstones += more.tombstones;
        self.possible_gaps += more.possible_gaps;
        self.in_doubt += more.in_doubt;
        self.connections += more.connections;
    }
}

/// Where a task reports, to whoever asks and to the log.
#[derive(Debug)]
pub(crate) struct Report {
    /// Names the task in the log.
    label: String,
    status: Mutex<TaskStatus>,
    /// The faults that have been logged since things last went well.
    logged: Mutex<BTreeSet<String>>,
}

impl Report {
    const MAX_LOGGED: usize = 16;

    pub(crate) fn new(connector: &str, id: u32, guarantee: Guarantee) -> Self {
        let status = TaskStatus {
            id,
            state: TaskState::Running,
            trace: None,
            connection: ConnectionState::Recovering,
            server: None,
            last_error: None,
            last_message_ms: None,
            guarantee,
            warnings: Vec::new(),
            bookmark: None,
            counters: Counters::default(),
        };
        let label = format!("connector {connector}, task {id}");
        Self { label, status: status.into(), logged: Mutex::default() }
    }

    pub(crate) fn status(&self) -> TaskStatus {
        self.status.lock().clone()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut TaskStatus)) {
        change(&mut self.status.lock());
    }

    pub(crate) fn started(&self) {
        self.logged.lock().clear();
        self.update(|status| (status.state, status.trace) = (TaskState::Running, None));
    }

    pub(crate) fn connection(&self, state: ConnectionState) {
        self.update(|status| status.connection = state);
    }

    /// Something that belongs in the log, and is no fault.
    pub(crate) fn note(&self, what: impl fmt::Display) {
        tracing::info!("{}: {what}", self.label);
    }

    pub(crate) fn connected(&self, how: impl fmt::Display) {
        self.note(how);
        self.logged.lock().clear();
        self.update(|status| {
            status.connection = ConnectionState::Connected;
            status.counters.connections += 1;
        });
    }

    /// Something went wrong that the task will get over. Retrying does not fill the log.
    pub(crate) fn trouble(&self, what: impl fmt::Display) {
        let (what, mut logged) = (what.to_string(), self.logged.lock());
        if logged.len() < Self::MAX_LOGGED && logged.insert(what.clone()) {
            tracing::warn!("{}: {what}", self.label);
        }
        self.update(|status| status.last_error = Some(what));
    }

    pub(crate) fn possible_gap(&self, why: impl fmt::Display) {
        self.warn(format_args!("possible gap: {why}"));
        self.update(|status| status.counters.possible_gaps += 1);
    }

    /// Something went wrong that is worth a line each time.
    pub(crate) fn warn(&self, what: impl fmt::Display) {
        tracing::warn!("{}: {what}", self.label);
        self.update(|status| status.last_error = Some(what.to_string()));
    }

    pub(crate) fn ended(&self, failure: Option<String>) {
        let mut status = self.status.lock();
        match (&failure, &status.bookmark) {
            (Some(why), _) => tracing::error!("{} failed: {why}", self.label),
            (None, Some(bookmark)) => {
                tracing::info!("{}: stopped at bookmark {bookmark}", self.label)
            }
            (None, None) => {}
        }
        status.state = if failure.is_some() { TaskState::Failed } else { TaskState::Stopped };
        status.connection = ConnectionState::Disconnected;
        status.last_error = failure.clone().or(status.last_error.take());
        status.trace = failure;
    }
}
