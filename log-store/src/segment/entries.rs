//! The entries of a segment's three indexes, as Kafka lays them out. Numbers are big-endian.

use bytes::{Buf, BufMut};

use crate::log_dir::{OFFSET_INDEX, TIME_INDEX, TXN_INDEX};
use crate::{AbortedTransaction, Offset, Position};

/// An entry of fixed size in an index that is sorted by offset.
pub(crate) trait Entry: Copy {
    const EXTENSION: &str;
    const LEN: usize;
    /// Whether an index with no entries has no file.
    const OPTIONAL: bool = false;

    fn offset(&self) -> Offset;

    fn encode(&self, base: Offset, out: &mut Vec<u8>);

    /// Takes `LEN` bytes. `None` if they cannot be an entry, as the zeros of unused space cannot.
    fn decode(bytes: &[u8], base: Offset) -> Option<Self>;
}

/// A batch's last offset and its first byte: `relative offset i32, position i32`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct OffsetEntry {
    pub(crate) offset: Offset,
    pub(crate) position: Position,
}

/// The latest time so far, and the last offset of the first batch that has it:
/// `time i64, relative offset i32`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct TimeEntry {
    pub(crate) timestamp: i64,
    pub(crate) offset: Offset,
}

fn absolute(relative: i32, base: Offset) -> Option<Offset> {
    base.checked_add(relative.into()).filter(|_| relative >= 0)
}

impl Entry for OffsetEntry {
    const EXTENSION: &str = OFFSET_INDEX;
    const LEN: usize = 8;

    fn offset(&self) -> Offset {
        self.offset
    }

    fn encode(&self, base: Offset, out: &mut Vec<u8>) {
        out.put_i32((self.offset - base) as i32);
        out.put_i32(self.position as i32);
    }

    fn decode(mut bytes: &[u8], base: Offset) -> Option<Self> {
        let offset = absolute(bytes.get_i32(), base)?;
        // The first batch needs no entry, so position 0 is unused space.
        let position = Position::try_from(bytes.get_i32()).ok().filter(|&position| position > 0)?;
        Some(Self { offset, position })
    }
}

impl Entry for TimeEntry {
    const EXTENSION: &str = TIME_INDEX;
    const LEN: usize = 12;

    fn offset(&self) -> Offset {
        self.offset
    }

    fn encode(&self, base: Offset, out: &mut Vec<u8>) {
        out.put_i64(self.timestamp);
        out.put_i32((self.offset - base) as i32);
    }

    fn decode(mut bytes: &[u8], base: Offset) -> Option<Self> {
        let (timestamp, offset) = (bytes.get_i64(), absolute(bytes.get_i32(), base)?);
        (timestamp > 0).then_some(Self { timestamp, offset })
    }
}

/// `version i16 (0), producer id i64, first offset i64, last offset i64, last stable offset i64`.
impl Entry for AbortedTransaction {
    const EXTENSION: &str = TXN_INDEX;
    const LEN: usize = 34;
    const OPTIONAL: bool = true;

    fn offset(&self) -> Offset {
        self.last_offset
    }

    fn encode(&self, _: Offset, out: &mut Vec<u8>) {
        out.put_i16(0);
        out.put_i64(self.producer_id);
        out.put_i64(self.first_offset);
        out.put_i64(self.last_offset);
        out.put_i64(self.last_stable_offset);
    }

    fn decode(mut bytes: &[u8], base: Offset) -> Option<Self> {
        let version = bytes.get_i16();
        let entry = Self {
            producer_id: bytes.get_i64(),
            first_offset: bytes.get_i64(),
            last_offset: bytes.get_i64(),
            last_stable_offset: bytes.get_i64(),
        };
        let plausible = version == 0
            && entry.producer_id >= 0
            && entry.last_offset >= base
            && (0..entry.last_offset).contains(&entry.first_offset)
            && (0..=entry.last_offset.saturating_add(1)).contains(&entry.last_stable_offset);
        plausible.then_some(entry)
    }
}
