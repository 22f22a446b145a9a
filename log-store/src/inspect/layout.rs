//! Telling what a path is, and what its data directory says of it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use platform::FileSystem;

use crate::checkpoint::{Checkpoints, Mark};
use crate::error::{Doing, if_found};
use crate::log_dir::{
    EPOCHS_FILE, LOG, METADATA_FILE, OFFSET_INDEX, SNAPSHOT, SWAP_LOG, TIME_INDEX, TXN_INDEX,
    file_name, parse_file_name,
};
use crate::recovery::History;
use crate::store::{CLEAN_STOP_FILE, KAFKA_METADATA_TOPIC, LOCK_FILE};
use crate::{Error, LogName, Offset, Result};

#[derive(Debug)]
pub(super) enum Target {
    /// A data directory and all its logs.
    Store {
        root: PathBuf,
        logs: Vec<PathBuf>,
    },
    /// One log's directory, which may have been copied out of its data directory.
    Log {
        root: PathBuf,
        log: PathBuf,
    },
    File {
        path: PathBuf,
        kind: Kind,
    },
}

impl Target {
    pub(super) fn find(fs: &dyn FileSystem, path: &Path) -> Result<Self> {
        if !fs.metadata(path).doing("read", path)?.is_dir {
            let kind = Kind::of(path).ok_or_else(|| {
                refuse(
                    "read",
                    path,
                    "it is not named like a segment, index, snapshot or checkpoint",
                )
            })?;
            return Ok(Self::File { path: path.into(), kind });
        }
        let has_log_files = !LogFiles::list(fs, path)?.numbered.is_empty();
        let mut names: Vec<LogName> = (fs.list(path).doing("list", path)?.iter())
            .filter_map(|entry| entry.name.to_str().filter(|_| entry.is_dir)?.parse().ok())
            .filter(|name: &LogName| name.topic() != KAFKA_METADATA_TOPIC)
            .collect();
        names.sort_unstable();

        if !has_log_files && (!names.is_empty() || is_data_dir(fs, path)) {
            let logs = names.iter().map(|name| path.join(name.to_string())).collect();
            Ok(Self::Store { root: path.into(), logs })
        } else if has_log_files || log_name(path).is_some() {
            let root = path.parent().filter(|parent| !parent.as_os_str().is_empty());
            Ok(Self::Log { root: root.unwrap_or(Path::new(".")).into(), log: path.into() })
        } else {
            Err(refuse("read", path, "it is neither a data directory nor a partition's directory"))
        }
    }

    pub(super) fn logs(&self) -> &[PathBuf] {
        match self {
            Self::Store { logs, .. } => logs,
            Self::Log { log, .. } => std::slice::from_ref(log),
            Self::File { .. } => &[],
        }
    }

    /// What cannot be read counts as nothing. The work itself reports it.
    pub(super) fn size(&self, fs: &dyn FileSystem) -> u64 {
        let size = |path: &Path| fs.metadata(path).map_or(0, |found| found.size);
        if let Self::File { path, .. } = self {
            return size(path);
        }
        let logs = self.logs().iter().flat_map(|log| LogFiles::list(fs, log));
        logs.map(|log| log.offsets(LOG).map(|base| size(&log.file(base, LOG))).sum::<u64>()).sum()
    }
}

/// What a file holds, going by its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Batches,
    OffsetIndex,
    TimeIndex,
    TxnIndex,
    Snapshot,
    Offsets,
    Epochs,
    Metadata,
}

impl Kind {
    pub(super) fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        match name {
            EPOCHS_FILE => return Some(Self::Epochs),
            METADATA_FILE => return Some(Self::Metadata),
            _ if Mark::ALL.iter().any(|mark| mark.file_name() == name) => {
                return Some(Self::Offsets);
            }
            _ => {}
        }
        // Not only the last part: `.index.deleted` is an index too.
        name.split('.').skip(1).find_map(|part| match part {
            LOG | "cut" => Some(Self::Batches),
            OFFSET_INDEX => Some(Self::OffsetIndex),
            TIME_INDEX => Some(Self::TimeIndex),
            TXN_INDEX => Some(Self::TxnIndex),
            SNAPSHOT => Some(Self::Snapshot),
            _ => None,
        })
    }
}

/// The files in a log's directory that are named for an offset, in order.
pub(super) struct LogFiles {
    pub(super) dir: PathBuf,
    numbered: Vec<(Offset, String)>,
}

impl LogFiles {
    pub(super) fn list(fs: &dyn FileSystem, dir: &Path) -> Result<Self> {
        let entries = fs.list(dir).doing("list", dir)?;
        let files = entries.iter().filter_map(|entry| parse_file_name(entry.name.to_str()?));
        let mut numbered: Vec<_> = files.map(|(offset, rest)| (offset, rest.to_owned())).collect();
        numbered.sort_unstable();
        Ok(Self { dir: dir.into(), numbered })
    }

    pub(super) fn offsets(&self, extension: &str) -> impl Iterator<Item = Offset> {
        self.numbered.iter().filter(move |file| file.1 == extension).map(|file| file.0)
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.numbered.iter().map(|(offset, extension)| self.file(*offset, extension)).collect()
    }

    /// Each segment's base, and that of the next.
    pub(super) fn segments(&self) -> impl Iterator<Item = (Offset, Option<Offset>)> {
        self.offsets(LOG).zip(self.offsets(LOG).skip(1).map(Some).chain([None]))
    }

    /// Whether a compaction was interrupted while it replaced segments.
    pub(super) fn is_mid_swap(&self) -> bool {
        self.offsets(SWAP_LOG).next().is_some()
    }

    pub(super) fn file(&self, offset: Offset, extension: &str) -> PathBuf {
        self.dir.join(file_name(offset, extension))
    }
}

/// What a data directory records of its logs and of its last stop.
pub(super) struct Standing {
    pub(super) checkpoints: Checkpoints,
    pub(super) stopped_cleanly: bool,
}

impl Standing {
    pub(super) fn read(fs: &dyn FileSystem, root: &Path) -> Result<Self> {
        let marker = root.join(CLEAN_STOP_FILE);
        let stopped_cleanly = if_found(fs.metadata(&marker).doing("read", &marker))?.is_some();
        Ok(Self { checkpoints: Checkpoints::read(fs, root)?, stopped_cleanly })
    }

    /// What a store would make of the directory if it opened it now.
    pub(super) fn history(&self) -> History {
        match !self.stopped_cleanly && self.checkpoints.is_saved(Mark::RecoveryPoint) {
            true => History::Crash,
            false => History::Intact,
        }
    }

    /// The mark of the log in `dir`, or 0 if it has none.
    pub(super) fn mark(&self, mark: Mark, dir: &Path) -> Offset {
        log_name(dir).map_or(0, |name| self.checkpoints.get(mark, &name))
    }
}

pub(super) fn is_data_dir(fs: &dyn FileSystem, dir: &Path) -> bool {
    let signs = [LOCK_FILE, "meta.properties", Mark::RecoveryPoint.file_name()];
    signs.iter().any(|name| fs.metadata(&dir.join(name)).is_ok())
}

pub(super) fn log_name(dir: &Path) -> Option<LogName> {
    dir.file_name()?.to_str()?.parse().ok()
}

/// The offset that a file is named for.
pub(super) fn named_offset(file: &Path) -> Option<Offset> {
    Some(parse_file_name(file.file_name()?.to_str()?)?.0)
}

pub(super) fn read_if_found(fs: &dyn FileSystem, path: &Path) -> Result<Option<Vec<u8>>> {
    if_found(fs.read(path).doing("read", path))
}

/// The error for a path that is the wrong thing to ask about.
pub(super) fn refuse(action: &'static str, path: &Path, why: &str) -> Error {
    Error::io(action, path, io::Error::new(ErrorKind::InvalidInput, why))
}
