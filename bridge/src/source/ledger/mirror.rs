//! The keys that a connector has left alive in its topics, so that it can delete those that a new
//! snapshot lacks. AMPS says nothing of a record that went while we were away.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::partitions::PartitionId;

/// Shared by a connector's tasks, since a change in their filters moves keys between them.
#[derive(Debug, Default)]
pub(crate) struct Mirror {
    /// With who last wrote each. A key that was read back from its partition has no writer.
    keys: HashMap<PartitionId, HashMap<Box<[u8]>, Option<Writing>>>,
    snapshots_begun: u64,
    /// The tasks that have had a whole snapshot.
    complete: BTreeSet<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Writing {
    task: u32,
    snapshot: u64,
}

impl Mirror {
    /// Adds keys that a partition was found to hold.
    pub(crate) fn found(
        &mut self,
        partition: PartitionId,
        keys: impl IntoIterator<Item = Box<[u8]>>,
    ) {
        let known = self.keys.entry(partition).or_default();
        for key in keys {
            known.entry(key).or_default();
        }
    }
}

/// One task's use of the [`Mirror`].
#[derive(Debug, Clone)]
pub(crate) struct MirrorShare {
    mirror: Arc<Mutex<Mirror>>,
    tasks: u32,
    writing: Writing,
    /// Whether the latest snapshot has ended. Until then, a key that it lacks may yet come.
    is_whole: bool,
}

impl MirrorShare {
    pub(crate) fn new(mirror: Arc<Mutex<Mirror>>, task: u32, tasks: u32) -> Self {
        Self { mirror, tasks, writing: Writing { task, snapshot: 0 }, is_whole: false }
    }

    pub(crate) fn begin_snapshot(&mut self) {
        let mut mirror = self.mirror.lock();
        mirror.snapshots_begun += 1;
        self.writing.snapshot = mirror.snapshots_begun;
        self.is_whole = false;
    }

    pub(crate) fn end_snapshot(&mut self) {
        self.is_whole = true;
    }

    pub(super) fn written(&self, partition: &PartitionId, key: &[u8], has_value: bool) {
        let mut mirror = self.mirror.lock();
        let keys = mirror.keys.entry(partition.clone()).or_default();
        match keys.get_mut(key) {
            Some(writer) if has_value => *writer = Some(self.writing),
            Some(_) => drop(keys.remove(key)),
            None if has_value => drop(keys.insert(key.into(), Some(self.writing))),
            None => {}
        }
    }

    /// After a whole snapshot: removes up to `limit` keys that it lacked, from partitions that
    /// the caller `can_write`, and has `delete` append their tombstones. Says whether more remain.
    ///
    /// `delete` runs under the lock, so no other task can put a new value ahead of a tombstone.
    pub(crate) fn sweep(
        &self,
        limit: usize,
        can_write: impl Fn(&PartitionId) -> bool,
        delete: impl FnOnce(Vec<(PartitionId, Box<[u8]>)>),
    ) -> bool {
        if !self.is_whole {
            return false;
        }
        let mut mirror = self.mirror.lock();
        mirror.complete.insert(self.writing.task);
        let all_complete = mirror.complete.len() == self.tasks as usize;
        let is_stale = |writer: Option<Writing>| {
            writer.map_or(all_complete, |it| it.task == self.writing.task && it != self.writing)
        };
        let mut stale = Vec::new();
        for (partition, keys) in mirror.keys.iter_mut().filter(|(it, _)| can_write(it)) {
            let found = keys.extract_if(|_, writer| is_stale(*writer)).take(limit - stale.len());
            stale.extend(found.map(|(key, _)| (partition.clone(), key)));
        }
        let more = stale.len() == limit;
        delete(stale);
        more
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_snapshot_halts_a_sweep_until_it_is_whole() {
        let (partition, mut share) =
            (PartitionId::new("t", 0), MirrorShare::new(Arc::default(), 0, 1));
        let sweep = |share: &MirrorShare| {
            let mut deleted = Vec::new();
            share.sweep(10, |_| true, |stale| deleted.extend(stale.into_iter().map(|it| it.1[0])));
            deleted
        };
        share.begin_snapshot();
        [b"a", b"b"].iter().for_each(|key| share.written(&partition, *key, true));
        share.end_snapshot();

        share.begin_snapshot();
        assert_eq!(sweep(&share), b"");
        share.written(&partition, b"a", true);
        share.end_snapshot();
        assert_eq!(sweep(&share), b"b");
    }
}
