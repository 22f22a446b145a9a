//! Where the console reads logs: off the runtime's threads, and only a few reads at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;

/// Bounds the memory that unpacked batches take, and the threads that a stalled disk can hold.
const READS_AT_ONCE: usize = 3;

#[derive(Clone)]
pub(in crate::http) struct Disk(Arc<Semaphore>);

impl Default for Disk {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(READS_AT_ONCE)))
    }
}

impl Disk {
    /// What `work` gives, unless that takes longer than `patience`.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let read = async {
            // The thread holds the turn, since it goes on after its caller has given up.
            let turn = Arc::clone(&self.0).acquire_owned().await.ok()?;
            let reading = tokio::task::spawn_blocking(move || {
                let _turn = turn;
                work()
            });
            reading.await.ok()
        };
        tokio::time::timeout(patience, read).await.ok().flatten()
    }
}
