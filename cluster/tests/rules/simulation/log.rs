//! A replica's log.

use cluster::Position;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Record {
    pub(super) epoch: i32,
    /// No two records have the same. Each names the one that it was written after, so logs that
    /// have a record in common are the same up to it.
    serial: u64,
    follows: Option<u64>,
}

#[derive(Debug, Default)]
pub(super) struct Log {
    records: Vec<Record>,
    pub(super) synced: i64,
    pub(super) high_watermark: i64,
    /// The epoch in which a sync failed. It is offline until it is cut back to the one before.
    pub(super) failed_in: Option<i32>,
}

impl Log {
    pub(super) fn records(&self) -> &[Record] {
        &self.records
    }

    pub(super) fn end(&self) -> i64 {
        self.records.len() as i64
    }

    pub(super) fn position(&self) -> Position {
        Position { epoch: self.records.last().map_or(-1, |last| last.epoch), end: self.end() }
    }

    pub(super) fn starts_with(&self, records: &[Record]) -> bool {
        records.last().is_none_or(|last| self.records.get(records.len() - 1) == Some(last))
    }

    pub(super) fn write(&mut self, epoch: i32, serial: u64) {
        let follows = self.records.last().map(|last| last.serial);
        self.records.push(Record { epoch, serial, follows });
    }

    pub(super) fn copy(&mut self, record: Record) {
        let last = self.records.last().map(|last| last.serial);
        assert_eq!(record.follows, last, "a follower appended to a log that had diverged");
        self.records.push(record);
    }

    /// Removes the records from `end` on, and says whether there were any.
    pub(super) fn cut(&mut self, end: i64) -> bool {
        let had_more = self.end() > end;
        self.records.truncate(end as usize);
        (self.synced, self.high_watermark) = (self.synced.min(end), self.high_watermark.min(end));
        had_more
    }

    /// The greatest epoch here that is not after `epoch`, and where it ends.
    pub(super) fn end_of_epoch(&self, epoch: i32) -> Position {
        let end = self.records.partition_point(|record| record.epoch <= epoch);
        let epoch = self.records[..end].last().map_or(epoch, |last| last.epoch);
        Position { epoch, end: end as i64 }
    }
}
