//! Kafka's checkpoint files: a version line, a count line, then one line for each entry.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use platform::FileSystem;

use crate::error::{Doing, if_found};
use crate::{Error, LogName, Offset, Result};

const VERSION: &str = "0";

pub(crate) fn encode<T>(entries: &[T], mut line: impl FnMut(&mut String, &T)) -> Vec<u8> {
    let mut text = format!("{VERSION}\n{}\n", entries.len());
    for entry in entries {
        line(&mut text, entry);
        text.push('\n');
    }
    text.into_bytes()
}

/// `None` if the file is not well formed. `entry` is given each line's fields.
pub(crate) fn decode<T>(bytes: &[u8], entry: impl Fn(&[&str]) -> Option<T>) -> Option<Vec<T>> {
    let mut lines = str::from_utf8(bytes).ok()?.lines();
    lines.next().filter(|&version| version == VERSION)?;
    let count: usize = lines.next()?.parse().ok()?;
    let entries = lines.map(|line| entry(&line.split_whitespace().collect::<Vec<_>>()));
    entries.collect::<Option<Vec<T>>>().filter(|entries| entries.len() == count)
}

/// The entries of one of the four offset checkpoints.
pub(crate) fn decode_offsets(bytes: &[u8]) -> Option<Vec<(LogName, Offset)>> {
    decode(bytes, |fields| {
        let [topic, partition, offset] = fields else { return None };
        Some((LogName::new(topic, partition.parse().ok()?).ok()?, offset.parse().ok()?))
    })
}

/// One of the four offsets that a data directory records for each log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// Records, indexes, epochs and producer state below it are synced.
    RecoveryPoint,
    /// Records below it have been deleted.
    LogStart,
    HighWatermark,
    /// Records below it have been compacted.
    Cleaned,
}

impl Mark {
    pub(crate) const ALL: [Self; 4] =
        [Self::RecoveryPoint, Self::LogStart, Self::HighWatermark, Self::Cleaned];

    pub(crate) fn file_name(self) -> &'static str {
        match self {
            Self::RecoveryPoint => "recovery-point-offset-checkpoint",
            Self::LogStart => "log-start-offset-checkpoint",
            Self::HighWatermark => "replication-offset-checkpoint",
            Self::Cleaned => "cleaner-offset-checkpoint",
        }
    }
}

/// The four offset checkpoints of a data directory.
#[derive(Debug, Default)]
pub(crate) struct Checkpoints {
    files: [OffsetFile; 4],
    /// Whether the files would mislead recovery if logs were written to now. They do while they
    /// hold a mark that has been lowered or removed, and while there are no recovery points, which
    /// says that no writer can have crashed here.
    misleading: bool,
    /// Set once the directory's lock is given up.
    frozen: bool,
}

#[derive(Debug, Default)]
struct OffsetFile {
    offsets: BTreeMap<LogName, Offset>,
    saved: bool,
}

impl Checkpoints {
    /// A file that is missing or malformed counts as empty, which is slow but safe: every record
    /// is checked again, and nothing is deleted on its account.
    pub(crate) fn read(fs: &dyn FileSystem, root: &Path) -> Result<Self> {
        let mut checkpoints = Self::default();
        for mark in Mark::ALL {
            let path = root.join(mark.file_name());
            let Some(bytes) = if_found(fs.read(&path).doing("read", &path))? else { continue };
            match decode_offsets(&bytes) {
                Some(entries) => {
                    let offsets = entries.into_iter().filter(|&(_, offset)| offset >= 0).collect();
                    checkpoints.files[mark as usize] = OffsetFile { offsets, saved: true };
                }
                // Kafka makes the file before it has anything to put in it.
                None if bytes.is_empty() => {}
                None => tracing::warn!("{} is malformed, and counts as empty", path.display()),
            }
        }
        checkpoints.misleading = !checkpoints.is_saved(Mark::RecoveryPoint);
        Ok(checkpoints)
    }

    pub(crate) fn is_saved(&self, mark: Mark) -> bool {
        self.files[mark as usize].saved
    }

    /// The mark, or 0 if the log has none.
    pub(crate) fn get(&self, mark: Mark, log: &LogName) -> Offset {
        self.files[mark as usize].offsets.get(log).copied().unwrap_or(0)
    }

    pub(crate) fn set(&mut self, mark: Mark, log: &LogName, offset: Offset) {
        let file = &mut self.files[mark as usize];
        file.saved &= file.offsets.insert(log.clone(), offset) == Some(offset);
    }

    /// Brings every mark of a log down to `limit`.
    pub(crate) fn lower(&mut self, log: &LogName, limit: Offset) {
        for mark in Mark::ALL {
            if self.get(mark, log) > limit {
                self.set(mark, log, limit);
                self.misleading = true;
            }
        }
    }

    pub(crate) fn retain(&mut self, keep: impl Fn(&LogName) -> bool) {
        for file in &mut self.files {
            if file.offsets.extract_if(.., |log, _| !keep(log)).count() > 0 {
                (file.saved, self.misleading) = (false, true);
            }
        }
    }

    /// Whether logs may be written to without saving first. A mark that is too low costs only time.
    pub(crate) fn is_safe(&self) -> bool {
        !self.misleading
    }

    pub(crate) fn freeze(&mut self) {
        self.frozen = true;
    }

    /// Durably writes the files that have changed.
    pub(crate) fn save(&mut self, fs: &dyn FileSystem, root: &Path) -> Result<()> {
        if self.frozen {
            return Err(Error::Closed);
        }
        for (mark, file) in
            Mark::ALL.into_iter().zip(&mut self.files).filter(|(_, file)| !file.saved)
        {
            let entries: Vec<_> = file.offsets.iter().collect();
            let bytes = encode(&entries, |text, (log, offset)| {
                let _ = write!(text, "{} {} {offset}", log.topic(), log.partition());
            });
            let path = root.join(mark.file_name());
            fs.write_atomic(&path, &bytes).doing("write", &path)?;
            file.saved = true;
        }
        self.misleading = false;
        Ok(())
    }
}
