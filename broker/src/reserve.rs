//! Room on the disk that is kept for the changes that free more.
//!
//! Deleting a topic or records, or shortening retention, begins with a write. Without a reserve,
//! a disk that producers have filled could not be emptied through the broker.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use platform::{FileSystem, OpenMode};

use crate::{Broker, Config, blocking, threads};

const FILE_NAME: &str = ".reserve";
/// Half of it holds the checkpoint of ten thousand partitions' start offsets.
const BYTES: u64 = 1 << 20;
const STEP_BYTES: usize = 16 << 10;
const REFILL_PAUSE: Duration = Duration::from_secs(5);

/// A file whose only job is to take up space.
#[derive(Debug)]
pub(crate) struct Reserve {
    fs: Arc<dyn FileSystem>,
    path: PathBuf,
    /// Whether a task is waiting to refill it. The lock is held while room is lent.
    is_refilling: Mutex<bool>,
}

impl Reserve {
    /// Takes what room it can. A broker must start on a full disk too.
    pub(crate) fn take(config: &Config) -> Arc<Self> {
        let (fs, path) = (Arc::clone(&config.fs), config.data_dir.join(FILE_NAME));
        let reserve = Self { fs, path, is_refilling: Mutex::new(false) };
        if let Err(error) = reserve.fill(OpenMode::Create) {
            tracing::warn!("cannot keep room in {}: {error}", reserve.path.display());
        }
        Arc::new(reserve)
    }

    fn fill(&self, mode: OpenMode) -> io::Result<()> {
        let file = self.fs.open(&self.path, mode)?;
        let size = file.size()?;
        if size >= BYTES || file.preallocate(BYTES).is_ok() {
            return Ok(());
        }
        let mut steps = (size..BYTES).step_by(STEP_BYTES).skip(1).chain([BYTES]);
        steps.try_for_each(|size| file.preallocate(size))
    }

    fn lend<T>(self: &Arc<Self>, change: impl FnOnce() -> T) -> T {
        let mut is_refilling = self.is_refilling.lock();
        // Only half, since producers may snatch what the change leaves, and more may be needed.
        let file = self.fs.open(&self.path, OpenMode::Write);
        let _ = file.and_then(|file| file.set_len(file.size()? / 2));
        let outcome = change();
        if self.fill(OpenMode::Write).is_err() && !std::mem::replace(&mut is_refilling, true) {
            threads::spawn(Self::refill(Arc::downgrade(self)));
        }
        outcome
    }

    /// The space that a change frees comes later, with retention or `file.delete.delay.ms`.
    async fn refill(reserve: Weak<Self>) {
        let is_still_short = |reserve: Arc<Self>| {
            let mut is_refilling = reserve.is_refilling.lock();
            let filled = reserve.fill(OpenMode::Write);
            *is_refilling = filled.is_err_and(|error| error.kind() == io::ErrorKind::StorageFull);
            *is_refilling
        };
        loop {
            tokio::time::sleep(REFILL_PAUSE).await;
            let Some(reserve) = reserve.upgrade() else { return };
            if !blocking(move || is_still_short(reserve)).await {
                return;
            }
        }
    }

    fn is_needed(&self, dir: &Path) -> bool {
        self.fs.space(dir).is_ok_and(|space| space.usable < BYTES)
    }
}

impl Broker {
    /// Makes a change that can free space or shut a writer out, with room from the reserve if the
    /// disk is nearly full. It waits for the disk.
    pub(crate) fn with_room<T>(&self, change: impl FnOnce() -> T) -> T {
        match self.reserve.as_ref().filter(|reserve| reserve.is_needed(&self.config.data_dir)) {
            Some(reserve) => reserve.lend(change),
            None => change(),
        }
    }
}
