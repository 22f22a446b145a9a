//! A bound on the threads that one partition's readers can hold.
//!
//! Without it, enough readers of a stalled partition would fill the blocking pool, and no other
//! partition could sync or be read. A place is held for one read and never while waiting for
//! another, so a request that names several partitions takes no places from the healthy ones.

use tokio::sync::Semaphore;

use super::Partition;

const MAX_THREADS: usize = 16;

#[derive(Debug)]
pub(super) struct Readers(Semaphore);

impl Default for Readers {
    fn default() -> Self {
        Self(Semaphore::new(MAX_THREADS))
    }
}

/// A partition had no place for another read. Give the thread up, and try again once it has
/// [eased](Self::eased).
#[derive(Debug)]
pub(crate) struct Crowded(Partition);

impl Crowded {
    pub(crate) async fn eased(self) {
        drop(self.0.0.readers.0.acquire().await);
    }
}

impl Partition {
    /// Runs `read`, which may wait for this partition's disk, if there is a place for it.
    pub(crate) fn reading<T>(&self, read: impl FnOnce() -> T) -> Result<T, Crowded> {
        let _place = self.0.readers.0.try_acquire().map_err(|_| Crowded(self.clone()))?;
        Ok(read())
    }
}
