//! What it takes to put one file back as it was at its last sync.

use std::io;
use std::ops::Range;

use crate::File;

const ZEROS: &[u8] = &[0; 16 << 10];

/// Appends need nothing but the length. Only bytes that were synced and then overwritten are kept.
#[derive(Debug)]
pub(super) struct Unsynced {
    synced_len: u64,
    /// Oldest first.
    overwritten: Vec<Overwritten>,
}

#[derive(Debug)]
struct Overwritten {
    range: Range<u64>,
    /// `None` for zeros, so that filling a preallocated file takes no memory.
    bytes: Option<Vec<u8>>,
}

impl Unsynced {
    pub(super) fn new(synced_len: u64) -> Self {
        Self { synced_len, overwritten: Vec::new() }
    }

    pub(super) fn before_write(&mut self, file: &dyn File, at: u64, len: u64) -> io::Result<()> {
        let range = at..at.saturating_add(len).min(self.synced_len);
        if range.is_empty() {
            return Ok(());
        }
        let mut old = vec![0; (range.end - at) as usize];
        file.read_exact_at(&mut old, at)?;
        let bytes = old.iter().any(|&byte| byte != 0).then_some(old);
        match self.overwritten.last_mut() {
            Some(last) if last.range.end == at && last.bytes.is_none() && bytes.is_none() => {
                last.range.end = range.end;
            }
            _ => self.overwritten.push(Overwritten { range, bytes }),
        }
        Ok(())
    }

    pub(super) fn truncate(&mut self, len: u64) {
        self.synced_len = self.synced_len.min(len);
    }

    pub(super) fn take_back(&mut self, file: &dyn File) -> io::Result<()> {
        for Overwritten { range, bytes } in self.overwritten.drain(..).rev() {
            match bytes {
                Some(bytes) => file.write_all_at(&bytes, range.start)?,
                None => range.clone().step_by(ZEROS.len()).try_for_each(|at| {
                    file.write_all_at(&ZEROS[..ZEROS.len().min((range.end - at) as usize)], at)
                })?,
            }
        }
        // Setting the length that a file has would still change its time.
        if file.size()? == self.synced_len { Ok(()) } else { file.set_len(self.synced_len) }
    }
}
