use super::Compression;

/// Why bytes are not a record batch, or why one cannot be built.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// The bytes end before the batch does.
    #[error("the batch needs {needed} bytes but only {available} are there")]
    Truncated {
        /// The least that would do.
        needed: usize,
        /// What there is.
        available: usize,
    },
    /// Bytes follow where one batch was expected.
    #[error("{0} bytes follow the batch")]
    TrailingBytes(usize),
    /// The length field cannot be that of a batch.
    #[error("the batch gives its length as {0}, which is less than its own header")]
    BadLength(i32),
    /// The batch is in another format than 2.
    #[error("the batch is in record format {0}; only format 2 (Kafka 0.11 and later) is supported")]
    UnsupportedFormat(i8),
    /// The contents do not match the checksum.
    #[error("the batch stores checksum {stored:#010x} but its bytes give {computed:#010x}")]
    BadChecksum {
        /// The checksum in the header.
        stored: u32,
        /// The checksum of the bytes.
        computed: u32,
    },
    /// The attributes name a codec that Kafka does not have.
    #[error("the batch names compression codec {0}, which does not exist")]
    UnknownCompression(u8),
    /// The codec's Cargo feature is off.
    #[error("this build has no {0} support; turn on the `compression` Cargo feature")]
    CompressionDisabled(Compression),
    /// The codec refused the bytes.
    #[error("the {codec} codec failed: {reason}")]
    Codec {
        /// The codec.
        codec: Compression,
        /// What it said.
        reason: String,
    },
    /// The records take more room than a batch may have.
    #[error("the batch's records take more than {limit} bytes; use smaller batches")]
    TooLarge {
        /// The limit in bytes.
        limit: usize,
    },
    /// A record's fields do not add up to its length.
    #[error("record {index} of the batch is malformed")]
    BadRecord {
        /// The record's place in the batch, from 0.
        index: i32,
    },
    /// The batch does not hold as many records as its header says.
    #[error("the batch does not hold the {declared} records that its header declares")]
    BadCount {
        /// The count in the header.
        declared: i32,
    },
}
