//! A log's directory and the names of its files.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;
use platform::FileSystem;

use crate::data_dir::DataDir;
use crate::error::{Doing, best_effort, if_found};
use crate::{LogConfig, LogName, Offset, Result};

pub(crate) const LOG: &str = "log";
pub(crate) const OFFSET_INDEX: &str = "index";
pub(crate) const TIME_INDEX: &str = "timeindex";
pub(crate) const TXN_INDEX: &str = "txnindex";
pub(crate) const SNAPSHOT: &str = "snapshot";
/// Compaction's output while it is being written.
pub(crate) const CLEANED_LOG: &str = "log.cleaned";
/// Compaction's output once it is complete, and counts in place of the segments that it spans.
pub(crate) const SWAP_LOG: &str = "log.swap";
pub(crate) const DELETED_LOG: &str = "log.deleted";

pub(crate) const EPOCHS_FILE: &str = "leader-epoch-checkpoint";
pub(crate) const METADATA_FILE: &str = "partition.metadata";

/// An empty file that tells the next process of an I/O failure. It need not be synced: it matters
/// only while the page cache that the failure may have spoilt is still there.
pub(crate) const FAILURE_FILE: &str = "io-failed";

const OFFSET_DIGITS: usize = 20;
/// No log gets this far, and stopping here keeps a stray name from overflowing the arithmetic.
pub(crate) const MAX_BASE: Offset = Offset::MAX / 2;

pub(crate) fn file_name(offset: Offset, extension: &str) -> String {
    format!("{offset:0OFFSET_DIGITS$}.{extension}")
}

/// The reverse of [`file_name`].
pub(crate) fn parse_file_name(name: &str) -> Option<(Offset, &str)> {
    let (digits, extension) = name.split_once('.')?;
    let is_offset = digits.len() == OFFSET_DIGITS && digits.bytes().all(|b| b.is_ascii_digit());
    Some((digits.parse().ok().filter(|&offset| is_offset && offset <= MAX_BASE)?, extension))
}

/// What the parts of one log share.
#[derive(Debug)]
pub(crate) struct LogDir {
    pub(crate) data: Arc<DataDir>,
    pub(crate) name: LogName,
    pub(crate) path: PathBuf,
    config: RwLock<Arc<LogConfig>>,
    cuts: AtomicU64,
}

impl LogDir {
    pub(crate) fn new(data: Arc<DataDir>, name: LogName, config: Arc<LogConfig>) -> Arc<Self> {
        let path = data.root.join(name.to_string());
        Arc::new(Self { data, name, path, config: RwLock::new(config), cuts: AtomicU64::new(0) })
    }

    pub(crate) fn fs(&self) -> &dyn FileSystem {
        self.data.fs()
    }

    pub(crate) fn config(&self) -> Arc<LogConfig> {
        Arc::clone(&self.config.read())
    }

    pub(crate) fn set_config(&self, config: Arc<LogConfig>) {
        *self.config.write() = config;
    }

    /// How often the log has been cut back. Bytes found before a cut may be others after it.
    pub(crate) fn cuts(&self) -> u64 {
        self.cuts.load(Ordering::SeqCst)
    }

    pub(crate) fn count_cut(&self) {
        self.cuts.fetch_add(1, Ordering::SeqCst);
    }

    pub(crate) fn file(&self, offset: Offset, extension: &str) -> PathBuf {
        self.path.join(file_name(offset, extension))
    }

    pub(crate) fn sync(&self) -> Result<()> {
        self.fs().sync_dir(&self.path).doing("sync", &self.path)
    }

    pub(crate) fn read_if_found(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        if_found(self.fs().read(path).doing("read", path))
    }

    /// Has the next recovery write the unsynced bytes again before it trusts a sync of them.
    pub(crate) fn note_failure(&self) {
        let path = self.path.join(FAILURE_FILE);
        best_effort(self.fs().write(&path, &[]).doing("create", &path));
    }

    pub(crate) fn remove_if_found(&self, path: &Path) -> Result<()> {
        if_found(self.fs().remove_file(path).doing("remove", path)).map(drop)
    }

    pub(crate) fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.fs().rename(from, to).doing("rename", from)
    }

    pub(crate) fn remove_indexes(&self, base: Offset) -> Result<()> {
        [OFFSET_INDEX, TIME_INDEX, TXN_INDEX]
            .into_iter()
            .try_for_each(|extension| self.remove_if_found(&self.file(base, extension)))
    }
}
