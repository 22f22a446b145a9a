//! Writes messages.

use bytes::{BufMut, BytesMut};

use super::{Field, MAX_STRING_BYTES, Wire};
use crate::{EncodeError, ErrorCode, Hole, Records};

/// Appends one message to a buffer.
///
/// Failure is rare, so it is remembered and reported once, at the end, and not by each write.
#[derive(Debug)]
pub struct Encoder<'a> {
    out: &'a mut BytesMut,
    version: i16,
    flexible: bool,
    holes: Vec<Hole>,
    error: Option<EncodeError>,
    /// The first code written that is an error.
    pub(crate) outcome: ErrorCode,
}

impl<'a> Encoder<'a> {
    pub(crate) fn new(out: &'a mut BytesMut, version: i16, flexible: bool) -> Self {
        Self { out, version, flexible, holes: Vec::new(), error: None, outcome: ErrorCode::NONE }
    }

    pub(crate) fn finish(self) -> Result<Vec<Hole>, EncodeError> {
        self.error.map_or(Ok(self.holes), Err)
    }

    /// The version being written.
    #[inline]
    pub fn version(&self) -> i16 {
        self.version
    }

    /// Writes a field, if this version has it at this place.
    #[inline]
    pub fn field(&mut self, field: Field, value: &impl Wire) {
        if field.is_inline() {
            if field.nullable { value.write(self) } else { value.write_non_null(self) }
        }
    }

    /// Writes the section that ends a struct in a flexible version.
    #[inline]
    pub fn tagged_fields(&mut self, write: impl FnOnce(&mut TaggedFields<'_, 'a>)) {
        if self.flexible {
            let count_at = self.out.len();
            self.put(&[0]);
            write(&mut TaggedFields { encoder: self, count_at });
        }
    }

    #[inline]
    pub(super) fn put(&mut self, bytes: &[u8]) {
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    fn varint(&mut self, mut value: u32) {
        while value >= 0x80 {
            self.out.put_u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.put(&[value as u8]);
    }

    /// Writes the length of a list or of bytes; `None` stands for null.
    #[inline]
    pub(super) fn length(&mut self, len: Option<usize>) {
        match len.map_or(Ok(-1), i32::try_from) {
            Ok(len) if self.flexible => self.varint(len.cast_unsigned().wrapping_add(1)),
            Ok(len) => len.write(self),
            Err(_) => self.fail(EncodeError::TooLarge),
        }
    }

    pub(crate) fn string(&mut self, text: Option<&str>) {
        match text.map(str::len) {
            Some(len) if len > MAX_STRING_BYTES => return self.fail(EncodeError::LongString(len)),
            len if self.flexible => self.length(len),
            len => len.map_or(-1, |len| len as i16).write(self),
        }
        self.put(text.unwrap_or_default().as_bytes());
    }

    pub(super) fn records(&mut self, records: &Records) {
        self.length(Some(records.len()));
        match *records {
            Records::Bytes(ref bytes) => self.put(bytes),
            Records::External(len) => self.holes.push(Hole { position: self.out.len(), len }),
        }
    }

    #[cold]
    fn fail(&mut self, error: EncodeError) {
        self.error.get_or_insert(error);
    }
}

/// The tagged section of one struct, being written.
#[derive(Debug)]
pub struct TaggedFields<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    count_at: usize,
}

impl TaggedFields<'_, '_> {
    /// Adds a field. Tags must rise from one call to the next.
    pub fn add(&mut self, tag: u32, value: &impl Wire) {
        // The size comes first and its own width varies, so the value is encoded aside.
        let mut bytes = BytesMut::new();
        let mut aside = Encoder::new(&mut bytes, self.encoder.version, true);
        value.write(&mut aside);
        match aside.finish() {
            Ok(holes) if holes.is_empty() => {}
            Ok(_) => return self.encoder.fail(EncodeError::ExternalRecords),
            Err(error) => return self.encoder.fail(error),
        }
        let Ok(len) = u32::try_from(bytes.len()) else {
            return self.encoder.fail(EncodeError::TooLarge);
        };
        self.encoder.varint(tag);
        self.encoder.varint(len);
        self.encoder.put(&bytes);

        let count = &mut self.encoder.out[self.count_at];
        assert!(*count < 0x7f, "a struct declares more tags than a one-byte varint can count");
        *count += 1;
    }
}
