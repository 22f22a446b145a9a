//! The fixed part at the front of every batch.
//!
//! ```text
//!  0 base offset        i64    23 last offset delta  i32    51 producer epoch  i16
//!  8 length after here  i32    27 base timestamp     i64    53 base sequence   i32
//! 12 leader epoch       i32    35 max timestamp      i64    57 record count    i32
//! 16 format (2)         i8     43 producer id        i64    61 records
//! 17 CRC-32C            u32
//! 21 attributes         u16
//! ```
//!
//! The checksum covers everything from the attributes on. A broker can therefore set the base
//! offset and the leader epoch without reading the records.

use bytes::{Buf, BufMut};

use super::{BatchError, Compression};

/// Stands for a time that is not known.
pub const NO_TIMESTAMP: i64 = -1;

const FORMAT: i8 = 2;
const FORMAT_AT: usize = 16;
/// The base offset and the length field, which the length does not count.
const PREFIX_LEN: usize = 12;
pub(super) const CHECKED_FROM: usize = 21;

/// What a batch says about itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchHeader {
    /// The offset that the records' offsets count from. Producers send 0.
    pub base_offset: i64,
    /// The bytes of the whole batch, this header included.
    pub size: usize,
    /// The epoch of the leader that appended the batch, or -1.
    pub leader_epoch: i32,
    /// CRC-32C of the batch from the attributes on.
    pub crc: u32,
    /// The codec and the flags.
    pub attributes: Attributes,
    /// The last offset less the base offset. Compaction leaves it alone.
    pub last_offset_delta: i32,
    /// The time that the records' times count from, or the [delete horizon](Self::delete_horizon).
    pub base_timestamp: i64,
    /// The latest time of any record, in milliseconds since 1970.
    pub max_timestamp: i64,
    /// Who wrote the batch.
    pub producer: Producer,
    /// The producer's sequence number for the base offset, or -1.
    pub base_sequence: i32,
    /// How many records follow. After compaction it can be 0.
    pub record_count: i32,
}

impl BatchHeader {
    /// The bytes that a header takes.
    pub const LEN: usize = 61;

    pub(super) const EMPTY: Self = Self {
        base_offset: 0,
        size: Self::LEN,
        leader_epoch: -1,
        crc: 0,
        attributes: Attributes(0),
        last_offset_delta: -1,
        base_timestamp: NO_TIMESTAMP,
        max_timestamp: NO_TIMESTAMP,
        producer: Producer::NONE,
        base_sequence: -1,
        record_count: 0,
    };

    /// Reads the header at the front of `bytes`. The rest of the batch need not be there, so the
    /// checksum is not checked.
    #[inline]
    pub fn parse(bytes: &[u8]) -> Result<Self, BatchError> {
        // Every format has its number here, and the older ones can be shorter than our header.
        if let Some(&format) = bytes.get(FORMAT_AT)
            && format as i8 != FORMAT
        {
            return Err(match (&bytes[8..]).get_i32() {
                length @ ..=0 => BatchError::BadLength(length),
                _ => BatchError::UnsupportedFormat(format as i8),
            });
        }
        let Some(mut fields) = bytes.get(..Self::LEN) else {
            return Err(BatchError::Truncated { needed: Self::LEN, available: bytes.len() });
        };
        let base_offset = fields.get_i64();
        let length = fields.get_i32();
        if length < (Self::LEN - PREFIX_LEN) as i32 {
            return Err(BatchError::BadLength(length));
        }
        let leader_epoch = fields.get_i32();
        fields.advance(size_of_val(&FORMAT));
        Ok(Self {
            base_offset,
            size: PREFIX_LEN + length as usize,
            leader_epoch,
            crc: fields.get_u32(),
            attributes: Attributes(fields.get_u16()),
            last_offset_delta: fields.get_i32(),
            base_timestamp: fields.get_i64(),
            max_timestamp: fields.get_i64(),
            producer: Producer { id: fields.get_i64(), epoch: fields.get_i16() },
            base_sequence: fields.get_i32(),
            record_count: fields.get_i32(),
        })
    }

    /// The header as it is stored, with the checksum as it stands.
    #[inline]
    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let mut out = &mut bytes[..];
        out.put_i64(self.base_offset);
        out.put_i32(self.size.saturating_sub(PREFIX_LEN) as i32);
        out.put_i32(self.leader_epoch);
        out.put_i8(FORMAT);
        out.put_u32(self.crc);
        out.put_u16(self.attributes.0);
        out.put_i32(self.last_offset_delta);
        out.put_i64(self.base_timestamp);
        out.put_i64(self.max_timestamp);
        out.put_i64(self.producer.id);
        out.put_i16(self.producer.epoch);
        out.put_i32(self.base_sequence);
        out.put_i32(self.record_count);
        bytes
    }

    /// Brings the size and the checksum in line with the other fields and with `body`, the
    /// records as they are stored.
    pub fn seal(&mut self, body: &[u8]) {
        self.size = Self::LEN + body.len();
        self.crc = crc32c::crc32c_append(crc32c::crc32c(&self.to_bytes()[CHECKED_FROM..]), body);
    }

    /// The last offset that the batch spans, whether or not its record is still there.
    pub fn last_offset(&self) -> i64 {
        self.base_offset.saturating_add(self.last_offset_delta.into())
    }

    /// The offset that follows the batch.
    pub fn next_offset(&self) -> i64 {
        self.last_offset().saturating_add(1)
    }

    /// The producer's sequence number for the last offset, or -1. After `i32::MAX` comes 0.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence {
            ..0 => -1,
            base => base.wrapping_add(self.last_offset_delta) & i32::MAX,
        }
    }

    /// When compaction may drop the batch's tombstones or marker, if it has set a time.
    #[inline]
    pub fn delete_horizon(&self) -> Option<i64> {
        self.attributes.has(Attributes::DELETE_HORIZON).then_some(self.base_timestamp)
    }
}

/// One incarnation of an idempotent producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Producer {
    /// The id that a broker gave it.
    pub id: i64,
    /// A higher epoch shuts out every lower one.
    pub epoch: i16,
}

impl Producer {
    /// What a producer without idempotence writes.
    pub const NONE: Self = Self { id: -1, epoch: -1 };

    /// Whether this names a producer at all.
    pub fn is_some(self) -> bool {
        self.id >= 0
    }
}

/// Whose clock a batch's times come from.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum TimestampType {
    /// The producer's: each record has its own time.
    #[default]
    CreateTime,
    /// The broker's: every record has the batch's latest time.
    LogAppendTime,
}

/// A batch's codec and flags.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Attributes(u16);

impl Attributes {
    const CODEC: u16 = 0b111;
    const LOG_APPEND_TIME: u16 = 1 << 3;
    pub(super) const TRANSACTIONAL: u16 = 1 << 4;
    pub(super) const CONTROL: u16 = 1 << 5;
    pub(super) const DELETE_HORIZON: u16 = 1 << 6;

    /// The codec of the records.
    pub fn compression(self) -> Result<Compression, BatchError> {
        Compression::from_id((self.0 & Self::CODEC) as u8)
    }

    /// Whose clock the times come from.
    #[inline]
    pub fn timestamp_type(self) -> TimestampType {
        match self.has(Self::LOG_APPEND_TIME) {
            true => TimestampType::LogAppendTime,
            false => TimestampType::CreateTime,
        }
    }

    /// Whether the batch is part of a transaction, or ends one.
    pub fn is_transactional(self) -> bool {
        self.has(Self::TRANSACTIONAL)
    }

    /// Whether the batch is the broker's own, such as a [`Marker`](super::Marker). Consumers do
    /// not hand its records to the application.
    pub fn is_control(self) -> bool {
        self.has(Self::CONTROL)
    }

    /// These attributes with another timestamp type.
    #[must_use]
    pub fn with_timestamp_type(self, kind: TimestampType) -> Self {
        self.with(Self::LOG_APPEND_TIME, kind == TimestampType::LogAppendTime)
    }

    pub(super) fn with_compression(self, codec: Compression) -> Self {
        Self(self.0 & !Self::CODEC | codec as u16)
    }

    pub(super) fn with(self, flag: u16, on: bool) -> Self {
        Self(if on { self.0 | flag } else { self.0 & !flag })
    }

    #[inline]
    fn has(self, flag: u16) -> bool {
        self.0 & flag != 0
    }
}
