//! Cuts a byte stream into frames: a 4-byte big-endian length, then that many bytes.

/// A frame limit that admits the largest message an AMPS server carries, about 200 MB.
pub const DEFAULT_FRAME_LIMIT: usize = 208 << 20;

pub(crate) const PREFIX_BYTES: usize = 4;

/// Large enough that a system call is spread over a thousand ordinary messages, and small enough
/// to stay in a core's own cache.
const USUAL_CAPACITY: usize = 256 << 10;

/// Bytes that are not an AMPS frame. The stream cannot be trusted after one of these.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The length prefix is over the limit.
    #[error(
        "a frame of {length} bytes is over the limit of {limit}; check that the other end speaks \
         the amps protocol, and write tcps:// if it wants TLS"
    )]
    TooLarge {
        /// What the prefix said.
        length: usize,
        /// The most that is accepted.
        limit: usize,
    },
    /// The frame does not start with a header.
    #[error(
        "a frame's header is malformed at byte {at}; check that the other end speaks the amps \
         protocol, not a legacy one such as fix or xml"
    )]
    BadHeader {
        /// Where reading stopped, counted from after the length prefix.
        at: usize,
    },
    /// A record of a SOW batch has no usable length.
    #[error(
        "the SOW record at byte {at} of its frame has no length, or one that overruns the frame"
    )]
    BadSowRecord {
        /// Where the record starts, counted from after the length prefix.
        at: usize,
    },
}

/// A receive buffer that hands out whole frames without copying them.
///
/// Read into [`spare`](Self::spare), report the count to [`filled`](Self::filled), then call
/// [`next_frame`](Self::next_frame) until it has no more.
pub struct FrameBuffer {
    bytes: Vec<u8>,
    /// The unread bytes are `start..end`.
    start: usize,
    end: usize,
    limit: usize,
}

impl FrameBuffer {
    /// An empty buffer that refuses frames longer than `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self { bytes: vec![0; USUAL_CAPACITY], start: 0, end: 0, limit }
    }

    /// Room for the next read, never empty.
    ///
    /// The buffer grows only when it is full of bytes that did arrive, never on the word of a
    /// length prefix, and shrinks again once a large frame has gone.
    pub fn spare(&mut self) -> &mut [u8] {
        if self.start > 0 {
            self.bytes.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let needed = self.announced().map_or(0, |length| length.saturating_add(PREFIX_BYTES));
        if self.end == self.bytes.len() {
            let capacity = needed.clamp(self.end + USUAL_CAPACITY, self.end * 2);
            self.bytes.reserve_exact(capacity - self.end);
            self.bytes.resize(capacity, 0);
        } else if self.bytes.len() > 16 * USUAL_CAPACITY && needed.max(self.end) < USUAL_CAPACITY {
            self.bytes.truncate(USUAL_CAPACITY);
            self.bytes.shrink_to_fit();
        }
        &mut self.bytes[self.end..]
    }

    /// Notes that the first `count` bytes of [`spare`](Self::spare) now hold data.
    ///
    /// # Panics
    /// If there was not that much room.
    pub fn filled(&mut self, count: usize) {
        assert!(
            count <= self.bytes.len() - self.end,
            "more bytes were read than there was room for"
        );
        self.end += count;
    }

    /// Copies `bytes` in, for a caller that already has them elsewhere.
    pub fn extend(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let spare = self.spare();
            let count = spare.len().min(bytes.len());
            spare[..count].copy_from_slice(&bytes[..count]);
            self.filled(count);
            bytes = &bytes[count..];
        }
    }

    /// How many bytes have arrived and not been handed out.
    pub fn buffered(&self) -> usize {
        self.end - self.start
    }

    /// Whether [`next_frame`](Self::next_frame) has a frame or an error to give.
    pub fn has_frame(&self) -> bool {
        self.announced()
            .is_some_and(|length| length > self.limit || length <= self.buffered() - PREFIX_BYTES)
    }

    /// The next whole frame, without its length prefix.
    #[inline]
    pub fn next_frame(&mut self) -> Result<Option<&[u8]>, FrameError> {
        let Some(length) = self.announced() else { return Ok(None) };
        if length > self.limit {
            return Err(FrameError::TooLarge { length, limit: self.limit });
        }
        let frame = self.bytes[self.start + PREFIX_BYTES..self.end].get(..length);
        if frame.is_some() {
            self.start += PREFIX_BYTES + length;
        }
        Ok(frame)
    }

    #[inline]
    fn announced(&self) -> Option<usize> {
        let prefix = self.bytes[self.start..self.end].first_chunk()?;
        Some(u32::from_be_bytes(*prefix) as usize)
    }
}

impl Default for FrameBuffer {
    fn default() -> Self {
        Self::new(DEFAULT_FRAME_LIMIT)
    }
}

impl std::fmt::Debug for FrameBuffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("FrameBuffer").field("buffered", &self.buffered()).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_prefix_alone_allocates_nothing() {
        let mut buffer = FrameBuffer::default();
        buffer.extend(&(100_u32 << 20).to_be_bytes());
        assert_eq!(buffer.next_frame(), Ok(None));
        assert_eq!(buffer.spare().len(), USUAL_CAPACITY - PREFIX_BYTES);
    }

    #[test]
    fn memory_is_given_back_after_a_large_frame() {
        let mut buffer = FrameBuffer::default();
        buffer.extend(&(8_u32 << 20).to_be_bytes());
        buffer.extend(&vec![7; 8 << 20]);
        assert_eq!(buffer.next_frame().unwrap().unwrap().len(), 8 << 20);
        assert_eq!(buffer.spare().len(), USUAL_CAPACITY);
    }
}
