//! What a connector's settings imply: what it has to remember, and what it asks AMPS for.

use std::time::Duration;

use amps_proto::{Command, CommandMask, Options, parse_interval};
use serde::{Deserialize, Serialize};

use super::storage::Share;
use super::{Guarantee, SourceError};
use crate::config::{
    BookmarkStore, EventHeader, RecordTimestamp, SourceConfig, StartBookmark, SubscribeCommand,
    Subscription,
};

/// Larger `sow` frames save little, and each has to fit in memory whole.
const SOW_BATCH_RECORDS: u32 = 100;
/// Allowed on top of a conflation interval, and in place of one that the server chooses.
const CONFLATION_SLACK: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Mode {
    Plain,
    /// Starts with the state of the world on every connection.
    Snapshot,
    /// A snapshot that also deletes the keys that it lacks.
    Mirror,
    /// A bookmark subscription whose position lasts as long as the process.
    Memory,
    /// A bookmark subscription whose position is stored with its records.
    Logged,
    Queue,
}

impl Mode {
    pub(super) fn of(config: &SourceConfig) -> Self {
        let keeps_snapshot = CommandMask::from_bits(config.command_mask).contains(Command::Sow);
        match (&config.subscription, config.command.has_snapshot()) {
            (Subscription::Queue(_), _) => Self::Queue,
            // A snapshot from a bookmark needs history that the server may not keep.
            (_, true) if config.oof_as_tombstone && keeps_snapshot => Self::Mirror,
            (_, true) => Self::Snapshot,
            (Subscription::Plain, false) => Self::Plain,
            (Subscription::Bookmark(bookmark), false) => match bookmark.store {
                BookmarkStore::Memory => Self::Memory,
                BookmarkStore::Logged(_) => Self::Logged,
            },
        }
    }

    /// Whether checkpoints go to the positions topic.
    pub(super) fn is_durable(self) -> bool {
        matches!(self, Self::Mirror | Self::Logged | Self::Queue)
    }

    pub(super) fn is_replay(self) -> bool {
        matches!(self, Self::Memory | Self::Logged)
    }

    /// Whether recovery looks for the batches that follow a checkpoint.
    pub(super) fn recovers_batches(self) -> bool {
        self.is_replay() || self == Self::Queue
    }

    pub(super) fn has_position_header(self) -> bool {
        matches!(self, Self::Logged | Self::Queue)
    }
}

/// The guarantee that `config` earns, unless the server's bookmarks turn out to be unusable.
pub(super) fn guarantee(config: &SourceConfig) -> Guarantee {
    match Mode::of(config) {
        Mode::Plain => Guarantee::AtMostOnce,
        Mode::Snapshot | Mode::Mirror => Guarantee::Snapshot,
        Mode::Memory | Mode::Logged if conflation(config).is_some() => Guarantee::AtLeastOnce,
        Mode::Memory => Guarantee::ExactlyOnceUntilRestart,
        Mode::Logged => Guarantee::ExactlyOnce,
        Mode::Queue => Guarantee::Queue,
    }
}

/// The longest that the server may hold an update back, if it conflates.
pub(super) fn conflation(config: &SourceConfig) -> Option<Duration> {
    let options = Options::parse(&config.options).ok().filter(Options::conflates)?;
    let interval = options.get("conflation").and_then(parse_interval).unwrap_or(CONFLATION_SLACK);
    Some(interval + CONFLATION_SLACK)
}

/// The subscription for one task's share. A replay's bookmark is left to the caller.
pub(super) fn subscription(
    config: &SourceConfig,
    share: &Share,
) -> Result<amps_proto::Subscription, SourceError> {
    let mode = Mode::of(config);
    let id = config.subscription_id.as_deref().unwrap_or("1");
    let mut request = amps_proto::Subscription::new(id, &share.topic);
    request.filter.clone_from(&share.filter);
    request.batch_size = SOW_BATCH_RECORDS;
    request.command = match config.command {
        SubscribeCommand::Subscribe => Command::Subscribe,
        SubscribeCommand::Sow => Command::Sow,
        SubscribeCommand::SowAndSubscribe => Command::SowAndSubscribe,
        SubscribeCommand::DeltaSubscribe => Command::DeltaSubscribe,
        SubscribeCommand::SowAndDeltaSubscribe => Command::SowAndDeltaSubscribe,
    };

    let mut options = Options::parse(&config.options)
        .map_err(|why| SourceError::Settings(format!("options: {why}")))?;
    let wants = |header| config.event_headers.contains(&header);
    // A replay needs the server's times to know where to resume on another server.
    if mode.is_replay()
        || config.record_timestamp == RecordTimestamp::Amps
        || wants(EventHeader::AmpsTimestamp)
    {
        options.set_flag("timestamp");
    }
    if mode == Mode::Plain && wants(EventHeader::Bookmark) {
        options.set_flag("bookmark");
    }
    if config.oof_as_tombstone && config.command != SubscribeCommand::Sow && !mode.is_replay() {
        options.set_flag("oof");
    }
    match &config.subscription {
        Subscription::Queue(queue) => options.set("max_backlog", queue.max_backlog),
        Subscription::Bookmark(bookmark) if !mode.is_replay() => {
            request.bookmark = Some(start_text(&bookmark.start).to_owned());
        }
        _ => {}
    }
    request.options = options;
    Ok(request)
}

/// What AMPS is sent for a `bookmark` setting.
pub(super) fn start_text(start: &StartBookmark) -> &str {
    match start {
        StartBookmark::Epoch | StartBookmark::MostRecent => amps_proto::Bookmark::EPOCH,
        StartBookmark::Now => amps_proto::Bookmark::NOW,
        StartBookmark::Given(bookmark) => bookmark,
    }
}
