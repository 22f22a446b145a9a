//! Whole batches, checked against their checksums.

use bytes::Bytes;

use super::header::CHECKED_FROM;
use super::{BatchError, BatchHeader, Compression, MAX_DECOMPRESSED_BYTES, Records};

/// One batch whose bytes match its checksum. Its records are checked as they are read.
///
/// It owns its bytes, or borrows them as a `Batch<&[u8]>`.
#[derive(Clone, PartialEq, Eq)]
pub struct Batch<B = Bytes> {
    pub(super) header: BatchHeader,
    pub(super) bytes: B,
}

impl<B: AsRef<[u8]>> Batch<B> {
    /// Checks that `bytes` are exactly one batch.
    #[inline]
    pub fn parse(bytes: B) -> Result<Self, BatchError> {
        let header = check_first(bytes.as_ref())?;
        match bytes.as_ref().len() - header.size {
            0 => Ok(Self { header, bytes }),
            extra => Err(BatchError::TrailingBytes(extra)),
        }
    }

    /// What the batch says about itself.
    pub fn header(&self) -> &BatchHeader {
        &self.header
    }

    /// The whole batch.
    pub fn as_bytes(&self) -> &[u8] {
        self.bytes.as_ref()
    }

    /// The whole batch.
    pub fn into_bytes(self) -> B {
        self.bytes
    }

    /// What follows the header: the records, compressed if the batch is.
    pub fn body(&self) -> &[u8] {
        &self.as_bytes()[BatchHeader::LEN..]
    }

    /// The records in order. A compressed batch is unpacked into `scratch`, whose contents are
    /// replaced; any other leaves it alone.
    #[inline]
    pub fn records<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<Records<'a>, BatchError> {
        self.records_within(scratch, MAX_DECOMPRESSED_BYTES)
    }

    /// Like [`records`](Self::records), but unpacking stops with [`BatchError::TooLarge`] once it
    /// has passed `limit` bytes, or [`MAX_DECOMPRESSED_BYTES`] if that is less.
    #[inline]
    pub fn records_within<'a>(
        &'a self,
        scratch: &'a mut Vec<u8>,
        limit: usize,
    ) -> Result<Records<'a>, BatchError> {
        let plain = match self.header.attributes.compression()? {
            Compression::None => self.body(),
            // Kafka's cleaner leaves the codec on a batch that it has emptied.
            _ if self.body().is_empty() => &[],
            codec => {
                scratch.clear();
                codec.decompress(self.body(), scratch, limit.min(MAX_DECOMPRESSED_BYTES))?;
                scratch
            }
        };
        Ok(Records::new(&self.header, plain))
    }
}

impl<B> std::fmt::Debug for Batch<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Batch").field("header", &self.header).finish_non_exhaustive()
    }
}

#[inline]
fn check_first(bytes: &[u8]) -> Result<BatchHeader, BatchError> {
    let header = BatchHeader::parse(bytes)?;
    let Some(checked) = bytes.get(CHECKED_FROM..header.size) else {
        return Err(BatchError::Truncated { needed: header.size, available: bytes.len() });
    };
    match crc32c::crc32c(checked) {
        computed if computed == header.crc => Ok(header),
        computed => Err(BatchError::BadChecksum { stored: header.crc, computed }),
    }
}

/// The batches that lie end to end in a buffer.
///
/// A fetch may stop in the middle of a batch, so a partial one at the end is no error: it is left
/// in [`rest`](Self::rest). Any other fault is given once, and ends the iteration.
#[derive(Debug, Clone)]
pub struct Batches {
    rest: Bytes,
    failed: bool,
}

impl Batches {
    /// Starts at the front of `bytes`.
    pub fn new(bytes: Bytes) -> Self {
        Self { rest: bytes, failed: false }
    }

    /// The bytes that have not been given out as batches.
    pub fn rest(&self) -> &Bytes {
        &self.rest
    }
}

impl Iterator for Batches {
    type Item = Result<Batch, BatchError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.failed {
            return None;
        }
        match check_first(&self.rest) {
            Ok(header) => Some(Ok(Batch { header, bytes: self.rest.split_to(header.size) })),
            Err(BatchError::Truncated { .. }) => None,
            Err(error) => {
                self.failed = true;
                Some(Err(error))
            }
        }
    }
}
