//! Writing a batch, one record at a time.

use bytes::Bytes;

use super::{
    Attributes, Batch, BatchError, BatchHeader, Compression, Header, MAX_DECOMPRESSED_BYTES,
    Producer, Record, TimestampType, varint,
};

/// Builds one [`Batch`]. Each key and value is copied once, to its final place.
#[derive(Debug, Clone)]
pub struct BatchBuilder {
    pub(super) header: BatchHeader,
    /// Room for the header, then the records so far.
    buffer: Vec<u8>,
    last: Option<LastRecord>,
}

/// Where the two numbers are that change when the last record gains a header.
#[derive(Debug, Clone, Copy)]
struct LastRecord {
    length_at: usize,
    header_count_at: usize,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        Self::new()
    }
}

impl BatchBuilder {
    /// Starts an uncompressed batch at offset 0, from no producer.
    pub fn new() -> Self {
        Self::with_capacity(BatchHeader::LEN)
    }

    /// Like [`new`](Self::new), with room for a batch of `bytes`.
    pub fn with_capacity(bytes: usize) -> Self {
        let mut buffer = Vec::with_capacity(bytes.max(BatchHeader::LEN));
        buffer.resize(BatchHeader::LEN, 0);
        Self { header: BatchHeader::EMPTY, buffer, last: None }
    }

    /// Starts a batch that takes the place of `original` and [keeps](Self::keep) some of its
    /// records, or none. It spans the same offsets and sequence numbers, so that consumers and
    /// producers notice nothing.
    ///
    /// `delete_horizon` is stamped on it unless the original has one.
    pub fn replacing(original: &BatchHeader, delete_horizon: Option<i64>) -> Self {
        let mut builder = Self::with_capacity(original.size.min(1 << 20));
        builder.header = BatchHeader { record_count: 0, ..*original };
        if let Some(horizon) = original.delete_horizon().or(delete_horizon) {
            builder.header.attributes = original.attributes.with(Attributes::DELETE_HORIZON, true);
            builder.header.base_timestamp = horizon;
        }
        builder
    }

    /// Sets the codec that [`finish`](Self::finish) packs the records with.
    pub fn set_compression(&mut self, codec: Compression) -> &mut Self {
        self.header.attributes = self.header.attributes.with_compression(codec);
        self
    }

    /// Makes the batch idempotent: its first record has `base_sequence` among `producer`'s.
    pub fn set_producer(&mut self, producer: Producer, base_sequence: i32) -> &mut Self {
        (self.header.producer, self.header.base_sequence) = (producer, base_sequence);
        self
    }

    /// Makes the batch part of its producer's open transaction.
    pub fn set_transactional(&mut self) -> &mut Self {
        self.header.attributes = self.header.attributes.with(Attributes::TRANSACTIONAL, true);
        self
    }

    /// How many records it holds.
    #[inline]
    pub fn len(&self) -> usize {
        self.header.record_count as usize
    }

    /// Whether it holds no records.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    /// The bytes of the batch so far, before compression.
    pub fn size(&self) -> usize {
        self.buffer.len()
    }

    /// What [`size`](Self::size) would be after a [`push`](Self::push) of this record.
    #[inline]
    pub fn size_with(
        &self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) -> usize {
        let deltas = [self.timestamp_delta(timestamp), self.next_offset_delta().into()];
        let len = record_len(deltas, key, value, headers.len(), headers_len(headers));
        self.size() + varint::len(len as i64) + len
    }

    /// Adds a record at the next offset.
    #[inline(always)]
    pub fn push(
        &mut self,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        headers: &[Header<'_>],
    ) {
        let delta = self.next_offset_delta();
        self.put_up_to_headers(delta, timestamp, key, value, headers.len(), headers_len(headers));
        headers.iter().for_each(|header| put_header(&mut self.buffer, header));
    }

    /// Adds a record of the batch that this one is [`replacing`](Self::replacing), at its old offset.
    pub fn keep(&mut self, record: &Record<'_>) {
        let Record { offset, timestamp, key, value, headers } = *record;
        let delta = offset.wrapping_sub(self.header.base_offset) as i32;
        self.put_up_to_headers(delta, timestamp, key, value, headers.count, headers.encoded.len());
        self.buffer.extend_from_slice(headers.encoded);
    }

    /// Gives the last record one more header, for what is known only once the batch is full.
    /// The batch grows by the header's name and value and at most 16 bytes more.
    ///
    /// # Panics
    ///
    /// If the batch has no record.
    pub fn push_header(&mut self, header: Header<'_>) {
        let last = self.last.as_mut().expect("a header needs a record to go on");
        let size_before = self.buffer.len();
        put_header(&mut self.buffer, &header);
        add_to_varint(&mut self.buffer, last.header_count_at, 1);
        let growth = self.buffer.len() - size_before;
        last.header_count_at += add_to_varint(&mut self.buffer, last.length_at, growth);
    }

    /// Compresses the records if asked to, and completes the header.
    pub fn finish(self) -> Result<Batch, BatchError> {
        let Self { mut header, mut buffer, last } = self;
        if buffer.len() - BatchHeader::LEN > MAX_DECOMPRESSED_BYTES {
            return Err(BatchError::TooLarge { limit: MAX_DECOMPRESSED_BYTES });
        }
        if last.is_none() {
            header.attributes = header.attributes.with_compression(Compression::None);
        }
        let codec = header.attributes.compression()?;
        if codec != Compression::None {
            let plain = std::mem::replace(&mut buffer, vec![0; BatchHeader::LEN]);
            codec.compress(&plain[BatchHeader::LEN..], &mut buffer)?;
        }
        let (front, body) = buffer.split_at_mut(BatchHeader::LEN);
        header.seal(body);
        front.copy_from_slice(&header.to_bytes());
        Ok(Batch { header, bytes: Bytes::from(buffer) })
    }

    #[inline]
    fn next_offset_delta(&self) -> i32 {
        self.header.last_offset_delta.saturating_add(1)
    }

    /// Times count from the first record's, unless a delete horizon occupies that field.
    #[inline]
    fn timestamp_delta(&self, timestamp: i64) -> i64 {
        if self.is_empty() && self.header.delete_horizon().is_none() {
            return 0;
        }
        timestamp.wrapping_sub(self.header.base_timestamp)
    }

    #[inline(always)]
    fn put_up_to_headers(
        &mut self,
        offset_delta: i32,
        timestamp: i64,
        key: Option<&[u8]>,
        value: Option<&[u8]>,
        header_count: usize,
        headers_len: usize,
    ) {
        let timestamp_delta = self.timestamp_delta(timestamp);
        let header = &mut self.header;
        if self.last.is_none() {
            header.base_timestamp = timestamp.wrapping_sub(timestamp_delta);
            if header.attributes.timestamp_type() == TimestampType::CreateTime {
                header.max_timestamp = timestamp;
            }
        }
        header.max_timestamp = header.max_timestamp.max(timestamp);
        header.last_offset_delta = header.last_offset_delta.max(offset_delta);
        header.record_count += 1;

        let deltas = [timestamp_delta, offset_delta.into()];
        let len = record_len(deltas, key, value, header_count, headers_len);
        let out = &mut self.buffer;
        let length_at = out.len();
        out.reserve(varint::len(len as i64) + len);
        varint::put(out, len as i64);
        out.push(0);
        deltas.into_iter().for_each(|delta| varint::put(out, delta));
        put_bytes(out, key);
        put_bytes(out, value);
        self.last = Some(LastRecord { length_at, header_count_at: out.len() });
        varint::put(out, header_count as i64);
    }
}

/// A record's bytes after its length field.
#[inline]
fn record_len(
    [timestamp_delta, offset_delta]: [i64; 2],
    key: Option<&[u8]>,
    value: Option<&[u8]>,
    header_count: usize,
    headers_len: usize,
) -> usize {
    let front = 1 + varint::len(timestamp_delta) + varint::len(offset_delta);
    front + bytes_len(key) + bytes_len(value) + varint::len(header_count as i64) + headers_len
}

#[inline]
fn headers_len(headers: &[Header<'_>]) -> usize {
    headers.iter().map(|header| bytes_len(Some(header.key)) + bytes_len(header.value)).sum()
}

#[inline]
fn bytes_len(bytes: Option<&[u8]>) -> usize {
    bytes.map_or(1, |bytes| varint::len(bytes.len() as i64) + bytes.len())
}

#[inline(always)]
fn put_bytes(out: &mut Vec<u8>, bytes: Option<&[u8]>) {
    match bytes {
        None => varint::put(out, -1),
        Some(bytes) => {
            varint::put(out, bytes.len() as i64);
            out.extend_from_slice(bytes);
        }
    }
}

fn put_header(out: &mut Vec<u8>, header: &Header<'_>) {
    put_bytes(out, Some(header.key));
    put_bytes(out, header.value);
}

/// Raises the number at `at`, and says how many bytes longer that made it.
fn add_to_varint(buffer: &mut Vec<u8>, at: usize, amount: usize) -> usize {
    let old = varint::take(&mut &buffer[at..]).expect("the builder wrote a number here");
    let mut new = Vec::new();
    varint::put(&mut new, old + amount as i64);
    let growth = new.len() - varint::len(old);
    buffer.splice(at..at + varint::len(old), new);
    growth
}
