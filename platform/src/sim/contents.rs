//! A simulated file's bytes: what reads see, and what the disk holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::sync::Arc;

use fastrand::Rng;

const PAGE: u64 = 4096;

/// Sparse bytes. A page is only as long as its last written byte, and the rest reads as zeros.
/// Pages are shared between the two images of a file, so synced bytes are held once.
#[derive(Debug, Clone, Default)]
struct Image {
    len: u64,
    pages: BTreeMap<u64, Arc<Vec<u8>>>,
}

impl Image {
    fn read(&self, buffer: &mut [u8], position: u64) {
        let mut done = 0;
        while done < buffer.len() {
            let (number, start, len) = piece(position + done as u64, buffer.len() - done);
            let stored = self.page(number).get(start..).unwrap_or_default();
            let (filled, hole) = buffer[done..done + len].split_at_mut(len.min(stored.len()));
            filled.copy_from_slice(&stored[..filled.len()]);
            hole.fill(0);
            done += len;
        }
    }

    fn page(&self, number: u64) -> &[u8] {
        self.pages.get(&number).map_or(&[], |page| page)
    }

    /// Returns the numbers of the pages that lost bytes.
    fn set_len(&mut self, len: u64) -> Vec<u64> {
        self.len = len;
        let mut cut: Vec<u64> = self.pages.split_off(&len.div_ceil(PAGE)).into_keys().collect();
        let kept = (len % PAGE) as usize;
        if let Some(page) = self.pages.get_mut(&(len / PAGE)).filter(|page| page.len() > kept) {
            Arc::make_mut(page).truncate(kept);
            cut.push(len / PAGE);
        }
        cut
    }

    fn copy_page(&mut self, from: &Self, number: u64) {
        match from.pages.get(&number) {
            Some(page) => self.pages.insert(number, Arc::clone(page)),
            None => self.pages.remove(&number),
        };
    }

    fn stored_bytes(&self) -> u64 {
        self.pages.values().map(|page| page.len() as u64).sum()
    }
}

/// The page that holds `position`, where in it that is, and how many of `len` bytes it takes.
fn piece(position: u64, len: usize) -> (u64, usize, usize) {
    let start = (position % PAGE) as usize;
    (position / PAGE, start, len.min(PAGE as usize - start))
}

#[derive(Debug, Default)]
pub(super) struct Contents {
    cached: Image,
    durable: Image,
    dirty_pages: BTreeSet<u64>,
    stored_bytes: u64,
    pub(super) modified_ms: i64,
    /// An unlinked file no longer counts towards the disk's use.
    pub(super) unlinked: bool,
}

impl Contents {
    pub(super) fn len(&self) -> u64 {
        self.cached.len
    }

    /// The disk space that the file takes. Holes take none.
    pub(super) fn stored_bytes(&self) -> u64 {
        if self.unlinked { 0 } else { self.stored_bytes }
    }

    pub(super) fn read(&self, buffer: &mut [u8], position: u64) -> io::Result<()> {
        if !buffer.is_empty() && position.saturating_add(buffer.len() as u64) > self.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        self.cached.read(buffer, position);
        Ok(())
    }

    pub(super) fn durable_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.durable.len as usize];
        self.durable.read(&mut bytes, 0);
        bytes
    }

    /// Writes as much as fits in `room` more bytes of disk, and takes what it uses from `room`.
    pub(super) fn write(&mut self, bytes: &[u8], position: u64, room: &mut u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            let (number, start, wanted) = piece(position + done as u64, bytes.len() - done);
            let stored = self.cached.page(number).len();
            let end = (start + wanted).min(stored + PAGE.min(*room) as usize);
            if end <= start {
                return Err(ErrorKind::StorageFull.into());
            }
            let page = Arc::make_mut(self.cached.pages.entry(number).or_default());
            let (over, beyond) =
                bytes[done..][..end - start].split_at(stored.clamp(start, end) - start);
            page.reserve_exact(end.next_power_of_two().saturating_sub(stored));
            page.resize(stored.max(start), 0);
            page[start..start + over.len()].copy_from_slice(over);
            page.extend_from_slice(beyond);

            let grown = (page.len() - stored) as u64;
            *room -= grown;
            self.stored_bytes += grown;
            self.dirty_pages.insert(number);
            done += end - start;
            self.cached.len = self.cached.len.max(position + done as u64);
        }
        Ok(())
    }

    pub(super) fn set_len(&mut self, len: u64) {
        let cut = self.cached.set_len(len);
        if !cut.is_empty() {
            self.dirty_pages.extend(cut);
            self.stored_bytes = self.cached.stored_bytes();
        }
    }

    pub(super) fn sync(&mut self) {
        for number in std::mem::take(&mut self.dirty_pages) {
            self.durable.copy_page(&self.cached, number);
        }
        self.durable.set_len(self.cached.len);
    }

    /// What Linux does when write-back fails: the pages stay readable but are no longer dirty, so
    /// no later sync writes them.
    pub(super) fn fail_sync(&mut self) {
        self.dirty_pages.clear();
    }

    /// Keeps what was synced and, given `luck`, a random part of the rest.
    pub(super) fn lose_power(&mut self, luck: Option<&mut Rng>) {
        if let Some(rng) = luck {
            match rng.u8(0..4) {
                0 => {}
                1 => self.sync(),
                _ => self.tear(rng),
            }
        }
        self.dirty_pages.clear();
        self.cached = self.durable.clone();
        self.stored_bytes = self.cached.stored_bytes();
    }

    fn tear(&mut self, rng: &mut Rng) {
        for &number in &self.dirty_pages {
            let (old, new) = (self.durable.page(number), self.cached.page(number));
            let (head, tail) = match rng.u8(0..5) {
                0 => (old, old),
                1 => (old, new),
                2 => (new, old),
                _ => (new, new),
            };
            let seam = rng.usize(..=old.len().max(new.len()));
            let mut page = head.to_vec();
            page.resize(seam, 0);
            page.extend_from_slice(tail.get(seam..).unwrap_or_default());
            self.durable.pages.insert(number, Arc::new(page));
        }
        let (old, new) = (self.durable.len, self.cached.len);
        let len = match rng.u8(0..4) {
            0 => old,
            1 => rng.u64(old.min(new)..=old.max(new)),
            _ => new,
        };
        self.durable.set_len(len);
    }
}
