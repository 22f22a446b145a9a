//! Waking the fetches that wait on a partition.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Partition;

#[derive(Debug, Default)]
pub(super) struct Watchers(Mutex<Vec<Arc<Notify>>>);

impl Watchers {
    pub(super) fn wake(&self) {
        self.0.lock().iter().for_each(|watcher| watcher.notify_one());
    }
}

/// Watches some partitions until it is dropped.
pub(crate) struct Watch<'a> {
    partitions: Vec<&'a Partition>,
    changed: Arc<Notify>,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(partitions: impl IntoIterator<Item = &'a Partition>) -> Self {
        let watch = Self { partitions: partitions.into_iter().collect(), changed: Arc::default() };
        for partition in &watch.partitions {
            partition.0.watchers.0.lock().push(Arc::clone(&watch.changed));
        }
        watch
    }

    /// Waits for a commit or a failure in any of them. One that came since the last wait counts,
    /// so looking first and then waiting misses nothing.
    pub(crate) async fn changed(&self) {
        self.changed.notified().await;
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        for partition in &self.partitions {
            partition.0.watchers.0.lock().retain(|other| !Arc::ptr_eq(other, &self.changed));
        }
    }
}
