//! Reading the records of a batch in place.
//!
//! A record is its length, an unused byte, its time and offset relative to the batch's, a key, a
//! value and a list of headers. Numbers are [varints](super::varint), and a length of -1 is null.

use super::{BatchError, BatchHeader, Survey, TimestampType, survey, varint};

/// One record, borrowed from its batch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// Its place in the partition.
    pub offset: i64,
    /// Milliseconds since 1970, or [`NO_TIMESTAMP`](super::NO_TIMESTAMP).
    pub timestamp: i64,
    /// The key, if it has one.
    pub key: Option<&'a [u8]>,
    /// The value. A record with a key and no value is a tombstone.
    pub value: Option<&'a [u8]>,
    /// The headers, in order.
    pub headers: Headers<'a>,
}

/// A name and a value that travel with a record. Names may repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header<'a> {
    /// The name. It is meant to be UTF-8, which brokers do not check.
    pub key: &'a [u8],
    /// The value, which may be null.
    pub value: Option<&'a [u8]>,
}

impl<'a> Header<'a> {
    /// A header with a value.
    pub fn new(key: &'a str, value: &'a [u8]) -> Self {
        Self { key: key.as_bytes(), value: Some(value) }
    }
}

/// The headers of a [`Record`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Headers<'a> {
    pub(super) count: usize,
    pub(super) encoded: &'a [u8],
}

impl<'a> Headers<'a> {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Each header in order.
    pub fn iter(&self) -> impl Iterator<Item = Header<'a>> + use<'a> {
        let mut rest = self.encoded;
        std::iter::from_fn(move || take_header(&mut rest))
    }

    /// The value of the last header of this name.
    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        self.iter().filter(|header| header.key == key.as_bytes()).last()?.value
    }
}

/// The records of one batch. A fault is given once, and ends the iteration.
#[derive(Debug, Clone)]
pub struct Records<'a> {
    header: &'a BatchHeader,
    rest: &'a [u8],
    taken: i32,
}

impl<'a> Records<'a> {
    pub(super) fn new(header: &'a BatchHeader, plain: &'a [u8]) -> Self {
        Self { header, rest: plain, taken: 0 }
    }

    /// A quick check of a batch as a producer sends it, before any record has been taken. `None`
    /// does not prove a fault: a rare encoding gives it too. Iterating decides.
    pub fn survey(&self) -> Option<Survey> {
        (self.taken == 0).then(|| survey::survey(self.header, self.rest))?
    }

    #[inline(always)]
    fn take_record(&mut self) -> Option<Record<'a>> {
        let (_attributes, mut fields) = take_bytes(&mut self.rest)??.split_first()?;
        let created = self.header.base_timestamp.wrapping_add(varint::take(&mut fields)?);
        let offset_delta = i32::try_from(varint::take(&mut fields)?).ok()?;
        let key = take_bytes(&mut fields)?;
        let value = take_bytes(&mut fields)?;
        let count = usize::try_from(varint::take(&mut fields)?).ok()?;
        let headers = Headers { count, encoded: fields };
        for _ in 0..count {
            take_header(&mut fields)?;
        }
        let timestamp = match self.header.attributes.timestamp_type() {
            TimestampType::CreateTime => created,
            TimestampType::LogAppendTime => self.header.max_timestamp,
        };
        let offset = self.header.base_offset.wrapping_add(offset_delta.into());
        fields.is_empty().then_some(Record { offset, timestamp, key, value, headers })
    }

    #[cold]
    fn fail(&mut self, error: BatchError) -> Option<Result<Record<'a>, BatchError>> {
        (self.rest, self.taken) = (&[], self.header.record_count);
        Some(Err(error))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>, BatchError>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let declared = self.header.record_count;
        if self.rest.is_empty() && self.taken == declared {
            return None;
        }
        if self.rest.is_empty() || self.taken >= declared {
            return self.fail(BatchError::BadCount { declared });
        }
        let Some(record) = self.take_record() else {
            return self.fail(BatchError::BadRecord { index: self.taken });
        };
        self.taken += 1;
        Some(Ok(record))
    }
}

/// The outer `None` is a malformed field and the inner one a null.
#[inline(always)]
fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match varint::take(input)? {
        ..0 => Some(None),
        len => input.split_off(..usize::try_from(len).ok()?).map(Some),
    }
}

#[inline]
fn take_header<'a>(input: &mut &'a [u8]) -> Option<Header<'a>> {
    Some(Header { key: take_bytes(input)??, value: take_bytes(input)? })
}
