//! Why a task stops, or a change to its offsets is refused.

use std::io;
use std::path::PathBuf;

use amps_proto::{Bookmark, Field, Message, SessionError};

use crate::amps::LogonFailure;
use crate::partitions::PartitionError;
use crate::scan::ScanError;

const HOW_TO_RESET: &str = "stop the connector (PUT /connectors/NAME/stop), reset its offsets \
                            (DELETE /connectors/NAME/offsets) and resume it";

/// Why a task cannot go on, or an operation on offsets failed. Its text names the cause and the fix.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message says what its variant and fields mean")]
pub enum SourceError {
    #[error(transparent)]
    Partitions(#[from] PartitionError),
    #[error("cannot create the topic {topic}: {cause}; check the topic.creation.default.* keys")]
    Creation { topic: String, cause: PartitionError },
    #[error("{server}: {cause}")]
    Logon { server: String, cause: SessionError },
    #[error("AMPS refused the subscription to {topic:?}: {reason}; {advice}")]
    Subscription { topic: String, reason: String, advice: String },
    #[error(
        "cannot store {message}: {why}; or set errors.tolerance=all to pass over such messages"
    )]
    Unstorable { message: String, why: String },
    #[error("cannot store a dead letter: {0}; or name another errors.deadletterqueue.topic.name")]
    DeadLetter(String),
    #[error(
        "AMPS no longer has this task's position, and its oldest messages include {bookmark} though \
         that publisher had reached {floor}. The transaction log may have been rebuilt, so nothing \
         was dropped as a duplicate. To take the log as it now is, {HOW_TO_RESET}"
    )]
    JournalRebuilt { bookmark: Bookmark, floor: u64 },
    #[error(
        "bookmark is MOST_RECENT and no position is stored, but {evidence}, so starting at the oldest \
         message would probably repeat what is already in Kafka. Set bookmark to where the last \
         connector stopped (a bookmark, or a UTC time such as 20250102T030405Z), or to EPOCH for \
         everything"
    )]
    NeedsBookmark { evidence: String },
    #[error("cannot read the stored position: {0}. To start again from bookmark, {HOW_TO_RESET}")]
    Unreadable(String),
    #[error("cannot read bookmarkLog {}: {cause}; make it readable, or name another path", path.display())]
    BookmarkLog { path: PathBuf, cause: io::Error },
    #[error(
        "the former task {task} has messages to store before the new filter or task count can \
         apply, and failed: {cause}"
    )]
    Handover { task: u32, cause: Box<SourceError> },
    /// The settings or the request make no sense.
    #[error("{0}")]
    Settings(String),
}

impl From<LogonFailure> for SourceError {
    fn from(LogonFailure { server, cause }: LogonFailure) -> Self {
        Self::Logon { server, cause }
    }
}

impl From<ScanError> for SourceError {
    fn from(error: ScanError) -> Self {
        match error {
            ScanError::Partitions(error) => error.into(),
            ScanError::Unreadable(why) => Self::Unreadable(why),
        }
    }
}

impl SourceError {
    /// Whether the fault lies in what was asked for.
    pub fn is_bad_request(&self) -> bool {
        matches!(self, Self::Settings(_))
    }

    pub(super) fn unstorable(message: &Message<'_>, why: Unstorable) -> Self {
        let name = (message.text(Field::Bookmark).map(|it| format!(" with bookmark {it}")))
            .or_else(|| message.text(Field::SowKey).map(|it| format!(" with SOW key {it}")));
        let message = format!(
            "the message of {} bytes{} on AMPS topic {:?}",
            message.body().len(),
            name.unwrap_or_default(),
            String::from_utf8_lossy(&message.topic()),
        );
        Self::Unstorable { message, why: why.to_string() }
    }
}

/// Why a message cannot become a record.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unstorable {
    #[error(
        "{topic:?} is not a name that a Kafka topic can have (up to 249 letters, digits, '.', '_' and \
         '-'); rename it with transforms=rename, \
         transforms.rename.type=org.apache.kafka.connect.transforms.RegexRouter, {}",
        renaming(topic)
    )]
    Name { topic: String },
    #[error(
        "it needs a batch of {size} bytes, and max.message.bytes of the topic {topic} is {limit}; raise \
         that (for new topics, topic.creation.default.max.message.bytes)"
    )]
    Size { topic: String, size: usize, limit: usize },
    #[error(
        "it has no key, which a tombstone or a compacted topic such as {topic} needs; set keyField to a \
         field that every message has"
    )]
    Keyless { topic: String },
}

/// A `RegexRouter` that puts a dot for each run of illegal characters in names like this one.
fn renaming(topic: &str) -> String {
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let parts = topic.split(|c| !is_legal(c)).filter(|part| !part.is_empty()).count();
    let (regex, replacement) = if parts == 0 || topic.chars().all(is_legal) || topic.len() > 249 {
        (".*".to_owned(), "NEW_NAME".to_owned())
    } else {
        let only_slashes = topic.chars().all(|c| is_legal(c) || c == '/');
        let (part, gap) =
            if only_slashes { ("([^/]+)", "/") } else { ("([a-zA-Z0-9._-]+)", "[^a-zA-Z0-9._-]") };
        let groups: Vec<_> = (1..=parts).map(|group| format!("${group}")).collect();
        (format!("{gap}*{}{gap}*", vec![part; parts].join(&format!("{gap}+"))), groups.join("."))
    };
    format!("transforms.rename.regex={regex} and transforms.rename.replacement={replacement}")
}
