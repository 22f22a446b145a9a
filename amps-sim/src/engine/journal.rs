//! The transaction log.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use amps_proto::{Bookmark, Timestamp};

use super::topic::Record;

/// Journaled messages in the order processed. A position counts from the first message ever, so it
/// stays valid when old ones are dropped.
#[derive(Debug, Default)]
pub(super) struct Journal {
    records: VecDeque<Arc<Record>>,
    start: u64,
    bytes: usize,
    /// Each publisher's sequence numbers, rising, with their positions.
    by_publisher: HashMap<u64, VecDeque<(u64, u64)>>,
}

impl Journal {
    pub(super) fn start(&self) -> u64 {
        self.start
    }

    pub(super) fn end(&self) -> u64 {
        self.start + self.records.len() as u64
    }

    pub(super) fn get(&self, position: u64) -> Option<&Arc<Record>> {
        self.records.get(usize::try_from(position.checked_sub(self.start)?).ok()?)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Record>> {
        self.records.iter()
    }

    /// The bookmark that resumes at `position`.
    pub(super) fn bookmark_before(&self, position: u64) -> Option<Bookmark> {
        self.get(position.checked_sub(1)?)?.bookmark
    }

    pub(super) fn append(&mut self, bookmark: Bookmark, record: Arc<Record>, limit_bytes: usize) {
        let position = self.end();
        self.by_publisher
            .entry(bookmark.publisher)
            .or_default()
            .push_back((bookmark.sequence, position));
        self.bytes += record.size();
        self.records.push_back(record);
        while self.bytes > limit_bytes && self.records.len() > 1 {
            if self.start == 0 {
                tracing::warn!(
                    "the transaction log has reached store_limit_bytes and now drops its oldest messages"
                );
            }
            self.drop_oldest();
        }
    }

    pub(super) fn trim_to(&mut self, count: usize) {
        while self.records.len() > count {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        let Some(record) = self.records.pop_front() else { return };
        self.start += 1;
        self.bytes -= record.size();
        if let Some(index) =
            record.bookmark.and_then(|bookmark| self.by_publisher.get_mut(&bookmark.publisher))
        {
            index.pop_front();
        }
    }

    pub(super) fn position_of(&self, bookmark: Bookmark) -> Option<u64> {
        let index = self.by_publisher.get(&bookmark.publisher)?;
        let at = index.binary_search_by_key(&bookmark.sequence, |(sequence, _)| *sequence).ok()?;
        Some(index[at].1)
    }

    /// The position of the first message processed at or after `time`.
    pub(super) fn position_at(&self, time: Timestamp) -> u64 {
        self.start + self.records.partition_point(|record| record.time < time) as u64
    }
}
