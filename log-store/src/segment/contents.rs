//! What is known of a segment's batches: their extent and the three indexes.
//!
//! The log file is the truth. Everything here can be made again from it, and an index is believed
//! only as far as the log bears it out.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use kafka_proto::record::{BatchHeader, NO_TIMESTAMP, Outcome};
use parking_lot::Mutex;

use super::entries::{Entry, OffsetEntry, TimeEntry};
use super::index::Index;
use super::{Fault, Scanner, SegmentFiles};
use crate::error::best_effort;
use crate::{AbortedTransaction, Error, LogConfig, Offset, Position, Result};

/// How many entries an index gathers before an append writes them.
const SPILL_ENTRIES: usize = 256;
const DEFAULT_INDEX_INTERVAL: u64 = 4096;

/// How far a segment reaches.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    /// The bytes of its batches. The file may be longer.
    pub(crate) size: Position,
    /// The offset after its last batch.
    pub(crate) end: Offset,
    /// The time of its first batch.
    pub(crate) first_timestamp: i64,
    pub(crate) newest: Option<TimeEntry>,
    /// The last entry of each index.
    indexed_position: Position,
    indexed_timestamp: i64,
}

#[derive(Debug)]
pub(crate) struct Contents {
    extent: Mutex<Extent>,
    pub(super) offsets: Index<OffsetEntry>,
    pub(super) times: Index<TimeEntry>,
    pub(super) aborts: Index<AbortedTransaction>,
    /// Whether there was no room to store the indexes. Until there is, no offset index may be
    /// made, since its absence is what tells recovery that the others are missing too.
    only_in_memory: AtomicBool,
}

impl Contents {
    pub(crate) fn empty(base: Offset) -> Self {
        let extent = Extent {
            size: 0,
            end: base,
            first_timestamp: NO_TIMESTAMP,
            newest: None,
            indexed_position: 0,
            indexed_timestamp: 0,
        };
        Self::with(extent, Index::empty(), Index::empty(), Index::empty())
    }

    fn with(
        extent: Extent,
        offsets: Index<OffsetEntry>,
        times: Index<TimeEntry>,
        aborts: Index<AbortedTransaction>,
    ) -> Self {
        let (extent, only_in_memory) = (Mutex::new(extent), AtomicBool::new(false));
        Self { extent, offsets, times, aborts, only_in_memory }
    }

    /// Learns of the batches under offset `below` from the index files, and reads only those that
    /// follow the last entry. It changes no file.
    pub(crate) fn load(files: &SegmentFiles, below: Offset) -> Result<Self, Fault> {
        let (offsets, last_indexed) = Index::<OffsetEntry>::load(files, below)?;
        let (times, newest) = Index::<TimeEntry>::load(files, below)?;
        let (aborts, last_abort) = Index::<AbortedTransaction>::load(files, below)?;
        // Nothing would show that an abort had been left out, so any stray byte counts.
        if aborts.is_padded() {
            return Err(files.bad_index());
        }
        let size = files.io("read", |file| file.size())?;
        let position = last_indexed.map_or(0, |entry| entry.position);
        let first = Scanner::new(files, 0..size)?.below(below).peek()?;
        let extent = Extent {
            size: position,
            end: files.base,
            first_timestamp: first.map_or(NO_TIMESTAMP, |batch| batch.header.max_timestamp),
            newest,
            indexed_position: position,
            indexed_timestamp: newest.map_or(0, |entry| entry.timestamp),
        };
        let contents = Self::with(extent, offsets, times, aborts);
        contents.read_unindexed(files, last_indexed, size, below)?;

        if let Some(entry) = newest {
            contents.seek_time(files, entry)?;
        }
        if let Some(abort) = last_abort {
            let (mut scanner, marker) = contents.find(files, abort.last_offset)?;
            let is_its_marker = abort.holds(&marker.header)
                && scanner.marker(&marker)?.is_some_and(|found| found.outcome == Outcome::Abort);
            if !is_its_marker {
                return Err(files.bad_index());
            }
        }
        Ok(contents)
    }

    fn read_unindexed(
        &self,
        files: &SegmentFiles,
        from: Option<OffsetEntry>,
        size: Position,
        below: Offset,
    ) -> Result<(), Fault> {
        let config = files.dir.config();
        let mut scanner = super::lookup::scan_from(files, from, size)?.below(below);
        // The two indexes gain entries together, so the time index must have reached this batch.
        if from.is_some()
            && let Some(batch) = scanner.peek()?
            && batch.header.record_count > 0
            && batch.header.max_timestamp > self.extent().indexed_timestamp
        {
            return Err(files.bad_index());
        }
        // Entries may be missing only because the interval has been lowered since.
        let start = from.map_or(0, |entry| entry.position);
        let excusable = if from.is_some() { DEFAULT_INDEX_INTERVAL } else { 0 };
        while let Some(batch) = scanner.next()? {
            if batch.position - start > interval(&config).max(excusable) {
                return Err(files.bad_index());
            }
            scanner.batch(&batch)?;
            self.note(&batch.header, &config);
        }
        Ok(())
    }

    /// For new indexes of a closed segment, before they replace the old. Kafka's compaction may end
    /// a segment short of `ceiling`, but then the old indexes would not name an offset in the gap.
    pub(crate) fn check_not_shortened(&self, files: &SegmentFiles, ceiling: Offset) -> Result<()> {
        fn last_offset<E: Entry>(files: &SegmentFiles, below: Offset) -> Option<Offset> {
            Some(Index::<E>::load(files, below).ok()?.1?.offset())
        }
        let Extent { end, size, .. } = self.extent();
        match last_offset::<OffsetEntry>(files, ceiling)
            .max(last_offset::<TimeEntry>(files, ceiling))
        {
            Some(indexed) if indexed >= end => Err(files
                .damaged(size, format!("the file ends here, but its index has offset {indexed}"))),
            _ => Ok(()),
        }
    }

    pub(crate) fn extent(&self) -> Extent {
        *self.extent.lock()
    }

    /// Takes note of a batch that has been written after the others.
    pub(crate) fn note(&self, header: &BatchHeader, config: &LogConfig) {
        let mut extent = self.extent.lock();
        let (position, offset) = (extent.size, header.last_offset());
        if position == 0 {
            extent.first_timestamp = header.max_timestamp;
        }
        // A batch that compaction has emptied keeps the time of records that are gone.
        let newest = extent.newest.map_or(NO_TIMESTAMP, |entry| entry.timestamp);
        if header.max_timestamp > newest && header.record_count > 0 {
            extent.newest = Some(TimeEntry { timestamp: header.max_timestamp, offset });
        }
        if position - extent.indexed_position > interval(config) {
            extent.indexed_position = position;
            self.offsets.push(OffsetEntry { offset, position });
            self.index_newest(&mut extent);
        }
        (extent.size, extent.end) = (position + header.size as u64, header.next_offset());
    }

    pub(crate) fn note_abort(&self, abort: AbortedTransaction) {
        self.aborts.push(abort);
    }

    /// Kafka takes a closed segment's age from the last entry of its time index.
    pub(crate) fn finish(&self) {
        self.index_newest(&mut self.extent.lock());
    }

    fn index_newest(&self, extent: &mut Extent) {
        if let Some(newest) = extent.newest.filter(|new| new.timestamp > extent.indexed_timestamp) {
            extent.indexed_timestamp = newest.timestamp;
            self.times.push(newest);
        }
    }

    /// Whether the indexes are sure to have room for the entries of `batches` more batches.
    pub(crate) fn has_room(&self, batches: usize, config: &LogConfig) -> bool {
        let max_bytes = config.segment_index_bytes;
        // The time index keeps a slot for `finish`.
        self.offsets.len() + batches <= Index::<OffsetEntry>::slots(max_bytes)
            && self.times.len() + batches < Index::<TimeEntry>::slots(max_bytes)
    }

    pub(crate) fn should_spill(&self) -> bool {
        self.offsets.pending() + self.aborts.pending() >= SPILL_ENTRIES
    }

    pub(crate) fn spill(&self, files: &SegmentFiles) -> Result<()> {
        if self.only_in_memory.load(Ordering::Relaxed) {
            return self.persist(files);
        }
        self.aborts.spill(files)?;
        self.times.spill(files)?;
        self.offsets.spill(files)
    }

    pub(crate) fn trim(&self, files: &SegmentFiles) -> Result<()> {
        if self.only_in_memory.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.aborts.trim(files)?;
        self.times.trim(files)?;
        self.offsets.trim(files)
    }

    pub(super) fn reserve(&self, files: &SegmentFiles, config: &LogConfig) -> Result<()> {
        if self.only_in_memory.load(Ordering::Relaxed) {
            return Ok(());
        }
        self.times.reserve(files, config.segment_index_bytes)?;
        self.offsets.reserve(files, config.segment_index_bytes)
    }

    /// Durably replaces the index files with indexes that are all in memory. On a full disk they
    /// go on working from there.
    pub(crate) fn persist_if_room(&self, files: &SegmentFiles) -> Result<()> {
        match self.persist(files) {
            full @ Err(Error::DiskFull(_)) => best_effort(full),
            persisted => persisted?,
        }
        Ok(())
    }

    /// The offset index goes first and comes back last, so that a crash leaves it missing.
    fn persist(&self, files: &SegmentFiles) -> Result<()> {
        self.only_in_memory.store(true, Ordering::Relaxed);
        files.dir.remove_if_found(&files.dir.file(files.base, OffsetEntry::EXTENSION))?;
        files.dir.sync()?;
        files.dir.remove_indexes(files.base)?;
        self.aborts.store(files)?;
        self.times.store(files)?;
        self.offsets.store(files)?;
        self.aborts.use_stored();
        self.times.use_stored();
        self.offsets.use_stored();
        self.only_in_memory.store(false, Ordering::Relaxed);
        Ok(())
    }

    pub(crate) fn index_files(
        &self,
        files: &SegmentFiles,
    ) -> impl Iterator<Item = PathBuf> + use<> {
        [self.offsets.file(files), self.times.file(files), self.aborts.file(files)]
            .into_iter()
            .flatten()
    }

    pub(super) fn unmap(&self) {
        self.offsets.unmap();
        self.times.unmap();
        self.aborts.unmap();
    }
}

fn interval(config: &LogConfig) -> u64 {
    config.index_interval_bytes.unsigned_abs().into()
}
