//! One index of a segment: a file that is mapped for reading, and a tail in memory.
//!
//! New entries gather in memory and are written many at a time, with `pwrite`. An append thus
//! costs one system call, readers near the end touch no file, and a full disk is an error where a
//! store through the mapping would be a SIGBUS. Entries that a crash loses are above the recovery
//! point, and are made again from the log.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use platform::{File, Mapping, OpenMode};

use super::entries::Entry;
use super::{Fault, SegmentFiles};
use crate::error::{Doing, if_found};
use crate::pool::Slot;
use crate::{AbortedTransaction, Offset, Result};

const MAX_ENTRY_LEN: usize = AbortedTransaction::LEN;

/// Any thread may search it. Only the holder of the log's writer lock may change it.
#[derive(Debug)]
pub(super) struct Index<E> {
    state: Mutex<State<E>>,
    mapping: Slot<dyn Mapping>,
}

#[derive(Debug)]
struct State<E> {
    /// How many entries are in the file.
    written: usize,
    /// The entries after those.
    pending: Vec<E>,
    /// Whether the file may be longer than its entries, or be missing.
    padded: bool,
}

impl<E> State<E> {
    fn count_pending_as_written(&mut self) {
        self.written += std::mem::take(&mut self.pending).len();
    }
}

impl<E: Entry> Index<E> {
    /// An index with no entries, whatever its file holds.
    pub(super) fn empty() -> Self {
        Self::with(0, true)
    }

    fn with(written: usize, padded: bool) -> Self {
        let state = State { written, pending: Vec::new(), padded };
        Self { state: Mutex::new(state), mapping: Slot::default() }
    }

    /// Takes the file's entries for offsets under `below`, and returns the last of them too.
    ///
    /// What follows them may be zeros, later entries, or pieces of those. A piece can pass for an
    /// entry, so the caller checks the last against the log.
    pub(super) fn load(files: &SegmentFiles, below: Offset) -> Result<(Self, Option<E>), Fault> {
        let path = Self::path(files);
        let Some(file) = if_found(files.fs().open(&path, OpenMode::Read).doing("open", &path))?
        else {
            return if E::OPTIONAL {
                Ok((Self::with(0, false), None))
            } else {
                Err(files.bad_index())
            };
        };
        let size = file.size().doing("read", &path)?;
        let wanted = |number: usize| -> Result<Option<E>> {
            let bytes = &mut [0; MAX_ENTRY_LEN][..E::LEN];
            file.read_exact_at(bytes, Self::bytes(number)).doing("read", &path)?;
            Ok(E::decode(bytes, files.base).filter(|entry| entry.offset() < below))
        };

        let slots = (size / E::LEN as u64) as usize;
        if let Some(last) = slots.checked_sub(1).map(wanted).transpose()?.flatten() {
            return Ok((Self::with(slots, Self::bytes(slots) != size), Some(last)));
        }
        // Doubling first, since most of an untrimmed file is usually a hole.
        let mut bound = 1;
        while bound < slots && wanted(bound - 1)?.is_some() {
            bound *= 2;
        }
        let written =
            partition_point(bound / 2..bound.min(slots), |n| wanted(n).map(|e| e.is_some()))?;
        let last = written.checked_sub(1).map(wanted).transpose()?.flatten();
        Ok((Self::with(written, Self::bytes(written) != size), last))
    }

    pub(super) fn len(&self) -> usize {
        let state = self.state.lock();
        state.written + state.pending.len()
    }

    pub(super) fn pending(&self) -> usize {
        self.state.lock().pending.len()
    }

    pub(super) fn is_padded(&self) -> bool {
        self.state.lock().padded
    }

    pub(super) fn push(&self, entry: E) {
        self.state.lock().pending.push(entry);
    }

    /// The last entry for which `before` holds. It must hold for a prefix of the index.
    pub(super) fn last_where(
        &self,
        files: &SegmentFiles,
        before: impl Fn(&E) -> bool,
    ) -> Result<Option<E>, Fault> {
        let written = {
            let state = self.state.lock();
            match state.pending.partition_point(&before) {
                0 if state.written > 0 => state.written,
                count => return Ok(count.checked_sub(1).map(|last| state.pending[last])),
            }
        };
        let entry = self.written_entries(files, written)?;
        let count = partition_point(0..written, |number| entry(number).map(|e| before(&e)))?;
        count.checked_sub(1).map(entry).transpose()
    }

    /// Shows `visit` the entries from offset `from` on, until it breaks.
    pub(super) fn visit_from(
        &self,
        files: &SegmentFiles,
        from: Offset,
        mut visit: impl FnMut(E) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>, Fault> {
        let (written, pending) = {
            let state = self.state.lock();
            let skipped = state.pending.partition_point(|entry| entry.offset() < from);
            (if skipped > 0 { 0 } else { state.written }, state.pending[skipped..].to_vec())
        };
        if written > 0 {
            let entry = self.written_entries(files, written)?;
            let first = partition_point(0..written, |n| entry(n).map(|e| e.offset() < from))?;
            for number in first..written {
                if visit(entry(number)?).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(pending.into_iter().try_for_each(visit))
    }

    /// Gives access to the first `written` entries of the file.
    fn written_entries(
        &self,
        files: &SegmentFiles,
        written: usize,
    ) -> Result<impl Fn(usize) -> Result<E, Fault>, Fault> {
        let mapping = match self.mapping.get() {
            Some(mapping) if mapping.size() >= Self::bytes(written) => mapping,
            _ => self.map(files)?,
        };
        Ok(move |number| {
            let bytes = &mut [0; MAX_ENTRY_LEN][..E::LEN];
            let read = mapping.read_exact_at(bytes, Self::bytes(number));
            read.ok().and_then(|()| E::decode(bytes, files.base)).ok_or_else(|| files.bad_index())
        })
    }

    fn map(&self, files: &SegmentFiles) -> Result<Arc<dyn Mapping>, Fault> {
        let path = Self::path(files);
        let file = if_found(files.fs().open(&path, OpenMode::Read).doing("open", &path))?;
        let file = file.ok_or_else(|| files.bad_index())?;
        // SAFETY: only entries below `written` are read. They have been written, and are cut or
        // overwritten only after the segment is released, which waits for lookups and ends them.
        let mapping = unsafe { file.map() }.doing("map", &path)?;
        self.mapping.fill(&files.dir.data.mappings, Arc::clone(&mapping));
        Ok(mapping)
    }

    pub(super) fn unmap(&self) {
        self.mapping.empty();
    }

    /// Writes the pending entries, without syncing.
    pub(super) fn spill(&self, files: &SegmentFiles) -> Result<()> {
        let (bytes, position) = self.encode_pending(files.base);
        if !bytes.is_empty() {
            self.change_file(files, "write", |file| file.write_all_at(&bytes, position))?;
            self.state.lock().count_pending_as_written();
        }
        Ok(())
    }

    /// Atomically and durably makes the file of an index that is all in memory, and stays there
    /// until [`Self::use_stored`].
    pub(super) fn store(&self, files: &SegmentFiles) -> Result<()> {
        let Some(path) = self.file(files) else { return Ok(()) };
        files.fs().write_atomic(&path, &self.encode_pending(files.base).0).doing("write", &path)
    }

    pub(super) fn use_stored(&self) {
        let mut state = self.state.lock();
        state.count_pending_as_written();
        state.padded = false;
    }

    /// The pending entries, and where in the file they go.
    fn encode_pending(&self, base: Offset) -> (Vec<u8>, u64) {
        let (state, mut bytes) = (self.state.lock(), Vec::new());
        state.pending.iter().for_each(|entry| entry.encode(base, &mut bytes));
        (bytes, Self::bytes(state.written))
    }

    /// Extends the file, with a hole, to as many entries as fit in `max_bytes`.
    pub(super) fn reserve(&self, files: &SegmentFiles, max_bytes: i32) -> Result<()> {
        let slots = Self::slots(max_bytes).max(self.len());
        self.state.lock().padded = true;
        self.change_file(files, "extend", |file| file.set_len(Self::bytes(slots)))
    }

    /// Cuts the file down to the entries that have been written.
    pub(super) fn trim(&self, files: &SegmentFiles) -> Result<()> {
        let written = match &*self.state.lock() {
            State { padded: false, .. } => return Ok(()),
            state => state.written,
        };
        match E::OPTIONAL && written == 0 {
            true => files.dir.remove_if_found(&Self::path(files))?,
            false => self.change_file(files, "trim", |file| file.set_len(Self::bytes(written)))?,
        }
        self.state.lock().padded = false;
        Ok(())
    }

    fn change_file(
        &self,
        files: &SegmentFiles,
        action: &'static str,
        change: impl FnOnce(&dyn File) -> std::io::Result<()>,
    ) -> Result<()> {
        let path = Self::path(files);
        files
            .fs()
            .open(&path, OpenMode::Create)
            .and_then(|file| change(&*file))
            .doing(action, &path)
    }

    /// The path of the file, if the index has one.
    pub(super) fn file(&self, files: &SegmentFiles) -> Option<PathBuf> {
        (!E::OPTIONAL || self.len() > 0).then(|| Self::path(files))
    }

    pub(super) fn slots(max_bytes: i32) -> usize {
        max_bytes.unsigned_abs() as usize / E::LEN
    }

    fn path(files: &SegmentFiles) -> PathBuf {
        files.dir.file(files.base, E::EXTENSION)
    }

    fn bytes(entries: usize) -> u64 {
        entries as u64 * E::LEN as u64
    }
}

/// The first number in `range` for which `before` does not hold, or its end.
fn partition_point<Failure>(
    mut range: std::ops::Range<usize>,
    before: impl Fn(usize) -> Result<bool, Failure>,
) -> Result<usize, Failure> {
    while !range.is_empty() {
        let middle = range.start + range.len() / 2;
        range = if before(middle)? { middle + 1..range.end } else { range.start..middle };
    }
    Ok(range.start)
}
