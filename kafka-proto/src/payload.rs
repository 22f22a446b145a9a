//! Record batches as a field of a message.

use bytes::Bytes;

/// The record batches of one partition in a Produce request or a Fetch response.
///
/// The protocol allows null here, but librdkafka cannot parse it. Null is therefore read as empty
/// and never written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Records {
    /// Batches in memory. Decoding always gives this, as a slice of the frame.
    Bytes(Bytes),
    /// This many bytes, which the sender puts on the socket itself, with `sendfile` for example.
    /// Encoding leaves a [`Hole`] for them.
    External(usize),
}

impl Records {
    /// The size of the batches in bytes.
    pub fn len(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::External(len) => *len,
        }
    }

    /// Whether there are no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that are held in memory: none, for [`Records::External`].
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::External(_) => Bytes::new(),
        }
    }
}

impl Default for Records {
    fn default() -> Self {
        Self::Bytes(Bytes::new())
    }
}

impl From<Bytes> for Records {
    fn from(bytes: Bytes) -> Self {
        Self::Bytes(bytes)
    }
}

/// The place of one [`Records::External`] in an encoded frame.
///
/// The frame's length counts the missing bytes, but the buffer has no gap for them: send the
/// buffer up to `position`, then the records, then go on from `position`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Hole {
    /// Where the records belong, counted from the start of the buffer (not of the frame).
    pub position: usize,
    /// How many bytes belong there.
    pub len: usize,
}
