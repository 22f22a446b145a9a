//! The keys that say what to ask AMPS for, and the combinations of them that cannot work.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use amps_proto::{Options, Replay};

use crate::config::reader::Reader;
use crate::config::{
    BookmarkConfig, BookmarkLog, BookmarkStore, QueueConfig, StartBookmark, SubscribeCommand,
    Subscription, keys,
};

pub(super) fn command(reader: &mut Reader) -> SubscribeCommand {
    match reader.choice(keys::COMMAND) {
        Some("sow") => SubscribeCommand::Sow,
        Some("sow_and_subscribe") => SubscribeCommand::SowAndSubscribe,
        Some("delta_subscribe") => SubscribeCommand::DeltaSubscribe,
        Some("sow_and_delta_subscribe") => SubscribeCommand::SowAndDeltaSubscribe,
        _ => SubscribeCommand::Subscribe,
    }
}

pub(super) fn options(reader: &mut Reader) -> String {
    let options = reader.text(keys::OPTIONS).unwrap_or_default();
    if let Err(error) = Options::parse(&options) {
        reader.fail(keys::OPTIONS.name, error);
    }
    options
}

pub(super) fn tasks(reader: &mut Reader) -> (u32, Option<String>) {
    const EXAMPLE: &str = "/id MOD %d = %d";
    let (count, template) = (reader.number(keys::TASKS_MAX), reader.text(keys::TASK_FILTER));
    match &template {
        Some(template) if template.replace("%%", " ").matches("%d").count() != 2 => {
            let complaint = format!("needs two %d, for the task count and the task index, as in {EXAMPLE}");
            reader.reject(keys::TASK_FILTER.name, template, complaint);
        }
        None if count > 1 => reader.fail(
            keys::TASK_FILTER.name,
            format!("is required when tasks.max is above 1, to give each task its share; set it to a filter such as {EXAMPLE}"),
        ),
        _ => {}
    }
    (count, template)
}

pub(super) fn kind(
    reader: &mut Reader,
    command: SubscribeCommand,
    bookmark_dir: &Path,
) -> Subscription {
    let (start, store, queue) =
        (start(reader, command), store(reader, bookmark_dir), queue(reader, command));
    match (start, queue) {
        (Some(start), None) => Subscription::Bookmark(BookmarkConfig { start, store }),
        (None, Some(queue)) => Subscription::Queue(queue),
        (None, None) => Subscription::Plain,
        (Some(_), Some(_)) => {
            let message = "cannot go with isQueue: AMPS would replay the topic and consume nothing; remove one of them";
            reader.fail(keys::BOOKMARK.name, message);
            Subscription::Plain
        }
    }
}

fn start(reader: &mut Reader, command: SubscribeCommand) -> Option<StartBookmark> {
    let key = keys::BOOKMARK.name;
    let text = reader.text(keys::BOOKMARK)?;
    if !reader.is_given(keys::SUBSCRIPTION_ID) {
        reader.fail(
            keys::SUBSCRIPTION_ID.name,
            "is required with bookmark; set it to any name, such as sub-1",
        );
    }
    if matches!(command, SubscribeCommand::DeltaSubscribe | SubscribeCommand::SowAndDeltaSubscribe)
    {
        reader.fail(
            key,
            "AMPS takes no bookmark with a delta command; remove it, or set command to subscribe",
        );
    }
    Some(match text.to_ascii_uppercase().as_str() {
        "EPOCH" | "0" => StartBookmark::Epoch,
        "NOW" | "0|1|" => StartBookmark::Now,
        "MOST_RECENT" | "RECENT" => StartBookmark::MostRecent,
        _ => {
            // Bookmarks are opaque, so one of an unfamiliar form may be right. AMPS would take a
            // mistyped word for a bookmark too, fail to find it, and silently start at the end.
            let is_opaque = text.ends_with('|') && text.starts_with(|c: char| c.is_ascii_digit());
            if text.parse::<Replay>().is_err() && !is_opaque {
                let complaint = "is not a bookmark; write EPOCH, NOW, MOST_RECENT, a bookmark such as 77|12|, \
                                 or a UTC time such as 20250102T030405Z";
                reader.reject(key, &text, complaint);
            }
            StartBookmark::Given(text)
        }
    })
}

fn store(reader: &mut Reader, bookmark_dir: &Path) -> BookmarkStore {
    let (kind, written) = (reader.choice(keys::BOOKMARK_STORE), reader.text(keys::BOOKMARK_LOG));
    let prune_interval =
        Some(Duration::from_millis(reader.number(keys::PRUNE_TIME))).filter(|time| !time.is_zero());
    if kind.is_some() && !reader.is_given(keys::BOOKMARK) {
        let message = "has no effect without bookmark; to resume after an outage, set bookmark to EPOCH or NOW";
        reader.warn(keys::BOOKMARK_STORE.name, message);
    }
    let key = keys::BOOKMARK_LOG.name;
    match (kind, written) {
        (Some("logged"), Some(written)) => {
            match log_path(Path::new(&written), bookmark_dir, reader.settings.file().is_some()) {
                Ok(path) => {
                    return BookmarkStore::Logged(BookmarkLog { path, written_path: written.into(), prune_interval });
                }
                Err(complaint) => reader.reject(key, &written, complaint),
            }
        }
        (Some("logged"), None) => reader
            .fail(key, "is required when bookmarkStoreType is logged; set it to a file name, such as orders.bookmarks"),
        (_, Some(_)) if !reader.has_failed(keys::BOOKMARK_STORE.name) => {
            reader.warn(key, "has no effect unless bookmarkStoreType is logged");
        }
        _ => {}
    }
    BookmarkStore::Memory
}

fn log_path(written: &Path, bookmark_dir: &Path, trusted: bool) -> Result<PathBuf, &'static str> {
    let text = written.to_string_lossy();
    if written.file_name().is_none() || text.ends_with('/') || text.contains(char::is_control) {
        return Err("does not name a file; write a name such as orders.bookmarks");
    }
    let bookmark_dir =
        normalize(&std::path::absolute(bookmark_dir).unwrap_or_else(|_| bookmark_dir.to_owned()));
    let path = normalize(&bookmark_dir.join(written));
    let climbs = written.components().any(|step| step == Component::ParentDir);
    let is_inside =
        !climbs && path.parent().is_some_and(|parent| parent.starts_with(&bookmark_dir));
    if !is_inside && !trusted {
        return Err(
            "is outside the data directory's bookmarks/, which only a file on the command line may ask for; \
                    write a plain name such as orders.bookmarks",
        );
    }
    Ok(path)
}

/// Removes `.` and `..` without looking at the disk, where the directories may not exist yet.
fn normalize(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut normal, step| {
        match step {
            Component::ParentDir => drop(normal.pop()),
            step => normal.push(step),
        }
        normal
    })
}

fn queue(reader: &mut Reader, command: SubscribeCommand) -> Option<QueueConfig> {
    let key = keys::IS_QUEUE.name;
    let config = QueueConfig {
        max_backlog: reader.number(keys::MAX_BACKLOG),
        ack_batch_size: reader.number(keys::ACK_BATCH_SIZE),
        ack_timeout: Duration::from_millis(reader.number(keys::ACK_TIMEOUT)),
    };
    let answer = reader.text(keys::IS_QUEUE).unwrap_or_default();
    match answer.to_ascii_lowercase().as_str() {
        "y" if command == SubscribeCommand::Sow => {
            reader.fail(
                key,
                "cannot go with command sow, which only looks at a queue; remove one of them",
            );
        }
        "y" => return Some(config),
        "" if !reader.has_failed(key) => {
            for setting in [keys::MAX_BACKLOG, keys::ACK_BATCH_SIZE, keys::ACK_TIMEOUT] {
                if reader.is_given(setting) {
                    reader.warn(setting.name, "has no effect unless isQueue is y");
                }
            }
        }
        "" | "n" | "no" | "false" => {}
        // Only `y` means yes to 60East's connector. Reading `true` as its author meant it would
        // start to drain a queue that has never been acknowledged.
        _ => reader.reject(key, &answer, "is not one of its values; write y for a queue, or n"),
    }
    None
}
